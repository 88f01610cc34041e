//! A field's name as users write it: a key, a role, or a dotted path into objects.

use bumpalo::Bump;

use super::{Record, Role, Value, escape};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath {
    /// Escaped, as keys are.
    name: String,
    role: Option<Role>,
}

impl FieldPath {
    pub fn new(name: &str) -> Self {
        let role = Role::ALL.into_iter().find(|role| role.name() == name);
        Self { name: escape(name, &Bump::new()).to_owned(), role }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn role(&self) -> Option<Role> {
        self.role
    }

    /// What is left of the path inside the field `key`, if it leads through that field.
    pub fn below<'p>(path: &'p str, key: &str) -> Option<&'p str> {
        path.strip_prefix(key)?.strip_prefix('.')
    }

    /// Whether a field named `key` could change what this path finds.
    pub fn reads(&self, key: &str) -> bool {
        self.name == key
            || Self::below(&self.name, key).is_some()
            || self.role.is_some_and(|role| Role::of(key).is_some_and(|(played, _)| played == role))
    }
}

impl<'a> Record<'a> {
    /// The value at `path`. A null is no value, and a key that holds dots wins over nested objects.
    #[inline]
    pub fn get(&self, path: &FieldPath) -> Option<Value<'a>> {
        let value = match path.role {
            Some(role) => self.role(role),
            None => self.field(&path.name).or_else(|| {
                let mut fields = self.fields.iter().rev();
                fields.find_map(|field| descend(field.value, FieldPath::below(&path.name, field.key)?))
            }),
        };
        value.filter(|value| !value.is_null())
    }
}

fn descend<'a>(object: Value<'a>, path: &str) -> Option<Value<'a>> {
    object.members().find_map(|field| {
        if field.key == path { Some(field.value) } else { descend(field.value, FieldPath::below(path, field.key)?) }
    })
}
