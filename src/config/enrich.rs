//! `[enrich]`.

use super::scope::{Checked, Scope};
use super::settings::Enrich;
use crate::enrich::{Enricher, Lookup};
use crate::parse::Groups;
use crate::record::FieldPath;

pub fn paths(names: &[String]) -> Vec<FieldPath> {
    names.iter().map(|name| FieldPath::new(name.trim())).collect()
}

pub fn enricher(enrich: &Enrich, scope: &Scope<'_>) -> Checked<Enricher> {
    let mut set = enrich.set.clone();
    if enrich.hostname {
        set.entry("_host".into()).or_insert(super::host_name().into());
    }
    if let Some(reserved) = set.keys().chain(enrich.rename.values()).find(|key| matches!(key.as_str(), "" | "_fold")) {
        return Err(scope.mistake("set", format!("`{reserved}` cannot be a field's name")));
    }
    let extract = enrich.extract.iter().enumerate().map(|(index, extract)| {
        let groups = scope.check(&format!("extract.{index}.regex"), Groups::new(&extract.regex))?;
        Ok((FieldPath::new(extract.field.as_deref().unwrap_or("message")), groups))
    });
    let lookups = enrich.lookup.iter().enumerate().map(|(index, lookup)| {
        let key = format!("lookup.{index}.file");
        let table = Lookup::new(FieldPath::new(&lookup.key), &scope.text_file(&key, &lookup.file)?);
        scope.check(&key, table.map_err(|problem| format!("{}: {problem}", lookup.file.display())))
    });
    Ok(Enricher {
        set: set.iter().map(|(key, value)| (FieldPath::new(key), value.to_string())).collect(),
        extract: extract.collect::<Checked<_>>()?,
        lookups: lookups.collect::<Checked<_>>()?,
        rename: enrich
            .rename
            .iter()
            .filter(|(from, to)| from != to)
            .map(|(from, to)| (FieldPath::new(from), FieldPath::new(to)))
            .collect(),
        drop: paths(&enrich.drop),
        keep: paths(&enrich.keep),
        normalize: enrich.normalize,
    })
}
