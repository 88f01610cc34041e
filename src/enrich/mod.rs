//! Adds fields to records, and gives them the shape in which they leave.
//!
//! [`Enricher::add`] only appends, so conditions and fold keys can run before or after it and see the same own fields.
//! [`Enricher::shape`] changes and removes, and is paid for only by what leaves.

mod lookup;
mod redact;

use std::path::Path;

use bumpalo::Bump;

use crate::filter::look_up;
use crate::parse::{Groups, Matcher};
use crate::record::workload::{self, Container};
use crate::record::{Field, FieldPath, Record, Role, Value, object};
pub use lookup::Lookup;
pub use redact::Redactor;

#[derive(Clone, Debug, Default)]
pub struct Enricher {
    /// Keys, and values as JSON.
    pub set: Vec<(FieldPath, String)>,
    pub extract: Vec<(FieldPath, Groups)>,
    pub lookups: Vec<Lookup>,
    pub rename: Vec<(FieldPath, FieldPath)>,
    pub drop: Vec<FieldPath>,
    pub keep: Vec<FieldPath>,
    pub normalize: bool,
}

impl Enricher {
    /// The keys that [`Self::add`] may add.
    pub fn added_keys(&self) -> impl Iterator<Item = &str> {
        let named =
            self.set.iter().map(|(key, _)| key).chain(self.rename.iter().map(|(_, key)| key)).map(FieldPath::name);
        named
            .chain(self.extract.iter().flat_map(|(_, groups)| groups.keys()))
            .chain(self.lookups.iter().flat_map(Lookup::keys))
    }

    /// Room for the matches of each `extract`.
    pub fn matchers(&self) -> Vec<Matcher<'_>> {
        self.extract.iter().map(|(_, groups)| groups.matcher()).collect()
    }

    /// What `set` and `rename` give hides a record's own field. What is extracted or looked up only fills gaps.
    #[inline(always)]
    pub fn add<'a>(&'a self, record: &mut Record<'a>, matchers: &mut [Matcher<'a>]) {
        for (key, json) in &self.set {
            record.add(key.name(), Value::from_json(json));
        }
        if self.extract.len() + self.lookups.len() + self.rename.len() > 0 {
            self.derive(record, matchers);
        }
    }

    #[inline(never)]
    fn derive<'a>(&'a self, record: &mut Record<'a>, matchers: &mut [Matcher<'a>]) {
        let fill_gap = |record: &mut Record<'a>, key, value| {
            if record.field(key).is_none() {
                record.add(key, value);
            }
        };
        for ((field, _), matcher) in self.extract.iter().zip(matchers) {
            if let Some(value) = record.get(field) {
                matcher.capture(value.text(record.arena), 0, |key, value| fill_gap(record, key, value));
            }
        }
        for lookup in &self.lookups {
            let row = look_up(&lookup.key, record).map(|key| lookup.row(key.text(record.arena)));
            row.into_iter().flatten().for_each(|field| fill_gap(record, field.key, field.value));
        }
        for (from, to) in &self.rename {
            let is_taken = || record.fields()[record.own_fields().len()..].iter().any(|added| added.key == to.name());
            if let Some(value) = record.get(from).filter(|_| !is_taken()) {
                record.add(to.name(), value);
            }
        }
    }

    #[inline(always)]
    pub fn shape(&self, record: &mut Record<'_>) {
        if self.normalize || self.rename.len() + self.drop.len() + self.keep.len() > 0 {
            self.reshape(record);
        } else {
            record.absorb_added();
        }
    }

    #[inline(never)]
    fn reshape(&self, record: &mut Record<'_>) {
        for (from, to) in &self.rename {
            if record.field(to.name()).is_some_and(|renamed| Some(renamed) == record.get(from)) {
                remove(from, record);
            }
        }
        record.absorb_added();
        if self.normalize {
            normalize(record);
        }
        self.drop.iter().for_each(|path| remove(path, record));
        if !self.keep.is_empty() {
            let arena = record.arena;
            let paths =
                bumpalo::collections::Vec::from_iter_in(self.keep.iter().map(|path| key_of(path, record)), arena);
            record.edit(|field| if field.key == "_fold" { Some(field) } else { only(&paths, field, arena) });
        }
    }
}

/// The path, or for a role the key of the field that plays it.
fn key_of<'p>(path: &'p FieldPath, record: &Record<'p>) -> &'p str {
    path.role().and_then(|role| record.role_position(role)).map_or(path.name(), |index| record.fields()[index].key)
}

fn remove(path: &FieldPath, record: &mut Record<'_>) {
    let (key, arena) = (key_of(path, record), record.arena);
    if let Some(index) = record.position(key) {
        return record.remove(index);
    }
    let holder = record.fields().iter().position(|field| FieldPath::below(path.name(), field.key).is_some());
    if let Some((index, field)) =
        holder.and_then(|index| Some((index, without(path.name(), record.fields()[index], arena)?)))
    {
        record.replace(index, field);
    }
}

/// `field` without what `path` leads to.
fn without<'a>(path: &str, field: Field<'a>, arena: &'a Bump) -> Option<Field<'a>> {
    match FieldPath::below(path, field.key).filter(|_| field.value.is_object()) {
        Some(inner) => Some(Field {
            value: object(field.value.members().filter_map(|member| without(inner, member, arena)), arena),
            ..field
        }),
        None => Some(field).filter(|_| field.key != path),
    }
}

/// As much of `field` as `paths` lead to.
fn only<'a>(paths: &[&str], field: Field<'a>, arena: &'a Bump) -> Option<Field<'a>> {
    if paths.contains(&field.key) {
        return Some(field);
    }
    let inner = bumpalo::collections::Vec::from_iter_in(
        paths.iter().filter_map(|path| FieldPath::below(path, field.key)),
        arena,
    );
    let mut kept = field
        .value
        .members()
        .take_while(|_| !inner.is_empty())
        .filter_map(|member| only(&inner, member, arena))
        .peekable();
    kept.peek()?;
    Some(Field { value: object(kept, arena), ..field })
}

/// Gives each role its own name and canonical form. A value that cannot be understood is left as it is.
fn normalize(record: &mut Record<'_>) {
    let places = Role::ALL.map(|role| record.role_position(role));
    let time = record.time().map(|time| Value::Escaped(record.calendar.format(time, record.arena)));
    let values = [time, record.level().map(|level| Value::Escaped(level.name())), record.role(Role::Message)];
    // What comes from an envelope or is only implied is added, and replaces nothing.
    let is_stated = [
        places[0].is_some_and(|at| record.fields()[at].key != "_time")
            && (record.field("_time").is_none() || record.own_time().is_some()),
        record.stated_level().is_some(),
        true,
    ];
    for (role, value) in Role::ALL.into_iter().zip(values) {
        let (key, Some(value)) = (role.name(), value) else { continue };
        let place = places[role as usize].filter(|_| is_stated[role as usize]);
        if let Some(other) = record.position(key).filter(|&other| Some(other) != place) {
            record.set_aside(other);
        }
        match place.map(|index| (index, record.fields()[index])) {
            Some((_, field)) if field.key == key && field.value == value => {}
            Some((index, _)) => record.replace(index, Field { key, value }),
            None => record.push(key, value),
        }
    }
}

/// The `_k8s` object for a container's log file.
pub fn kubernetes_fields(path: &Path) -> Option<String> {
    let Container { namespace, pod, name } = Container::from_log_path(path)?;
    let workload = workload::of_pod(pod).unwrap_or(pod);
    Some(serde_json::json!({ "namespace": namespace, "pod": pod, "container": name, "workload": workload }).to_string())
}

#[cfg(test)]
mod tests;
