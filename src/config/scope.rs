//! Turns typed values into checked ones, and says which key is at fault when one is not.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::settings::Size;

#[derive(Debug)]
pub struct Mistake {
    /// Such as `sink.0.timeout`.
    pub key: String,
    pub problem: String,
}

pub type Checked<T> = Result<T, Mistake>;

/// One table of the settings.
#[derive(Clone)]
pub struct Scope<'s> {
    prefix: String,
    base: &'s Path,
    /// The files that the settings were read from, whose change calls for a reload.
    read: &'s RefCell<Vec<PathBuf>>,
}

impl<'s> Scope<'s> {
    pub fn root(base: &'s Path, read: &'s RefCell<Vec<PathBuf>>) -> Self {
        Self { prefix: String::new(), base, read }
    }

    pub fn inside(&self, table: impl Display) -> Self {
        Self { prefix: format!("{}{table}.", self.prefix), ..*self }
    }

    pub fn mistake(&self, key: &str, problem: impl Display) -> Mistake {
        Mistake { key: format!("{}{key}", self.prefix), problem: problem.to_string() }
    }

    pub fn check<T>(&self, key: &str, result: Result<T, impl Display>) -> Checked<T> {
        result.map_err(|problem| self.mistake(key, problem))
    }

    pub fn optional<T, E: Display>(
        &self,
        key: &str,
        text: &Option<String>,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Checked<Option<T>> {
        self.check(key, text.as_deref().map(parse).transpose())
    }

    pub fn each<T, E: Display>(
        &self,
        key: &str,
        texts: &[String],
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Checked<Vec<T>> {
        self.check(key, texts.iter().map(|text| parse(text)).collect())
    }

    pub fn duration(&self, key: &str, text: &Option<String>) -> Checked<Option<Duration>> {
        self.optional(key, text, |text| {
            let span = text
                .parse::<jiff::Span>()
                .ok()
                .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
            let sensible = Duration::from_millis(1)..=Duration::from_secs(3650 * 86_400);
            span.and_then(|span| span.try_into().ok())
                .filter(|span| sensible.contains(span))
                .ok_or("expected a duration such as \"500ms\", \"60s\" or \"5m\"")
        })
    }

    /// A duration with a default, which "off" takes away.
    pub fn duration_or(
        &self,
        key: &str,
        text: &Option<String>,
        default: Option<Duration>,
    ) -> Checked<Option<Duration>> {
        if text.as_deref() == Some("off") { Ok(None) } else { Ok(self.duration(key, text)?.or(default)) }
    }

    pub fn size(&self, key: &str, size: &Option<Size>) -> Checked<Option<u64>> {
        let bytes = size.as_ref().map(|size| match size {
            Size::Bytes(bytes) => Some(*bytes),
            Size::Text(text) => text.parse().ok().map(|size: bytesize::ByteSize| size.as_u64()),
        });
        self.check(
            key,
            bytes
                .map(|bytes| bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as \"100MB\" or \"1GiB\""))
                .transpose(),
        )
    }

    pub fn path(&self, path: &Path) -> PathBuf {
        self.base.join(path)
    }

    pub fn file(&self, key: &str, path: &Path) -> Checked<Vec<u8>> {
        let path = self.path(path);
        self.read.borrow_mut().push(path.clone());
        self.check(key, std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display())))
    }

    /// A text file, in UTF-8 or as its BOM says.
    pub fn text_file(&self, key: &str, path: &Path) -> Checked<String> {
        match encoding_rs::UTF_8.decode(&self.file(key, path)?) {
            (text, _, false) => Ok(text.into_owned()),
            _ => Err(self.mistake(key, format!("{} is not UTF-8: save it as that", path.display()))),
        }
    }

    /// Refuses a key that is set in `table` but means nothing for its type.
    pub fn only(&self, table: &impl Serialize, allowed: &[&str]) -> Checked<()> {
        use serde_json::Value::{Array, Null, Object};
        let Ok(Object(table)) = serde_json::to_value(table) else { return Ok(()) };
        let is_set = |value: &serde_json::Value| ![Null, Array(Vec::new()), Object(Default::default())].contains(value);
        let is_allowed =
            |key: &str| key == "type" || allowed.iter().flat_map(|keys| keys.split(' ')).any(|known| known == key);
        match table.iter().find(|(key, value)| is_set(value) && !is_allowed(key)) {
            Some((key, _)) => Err(self.mistake(key, format!("it has no meaning where type = {}", table["type"]))),
            None => Ok(()),
        }
    }
}
