//! The TOML file: its variables, and the lines of its mistakes. No value is ever quoted, since it may be a secret.

use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{Mistake, Settings};

pub struct Document<'t> {
    text: &'t str,
    root: Spanned<DeTable<'t>>,
    /// What variables have put into body templates.
    pub substituted: Vec<String>,
}

/// A message, and the line that it is about.
pub type Located = (Option<usize>, String);

impl<'t> Document<'t> {
    pub fn parse(text: &'t str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, Located> {
        let text = text.trim_start_matches('\u{feff}');
        let mut root =
            DeTable::parse(text).map_err(|error| (line_of(text, error.span()), error.message().to_owned()))?;
        let mut substituted = Vec::new();
        for (key, value) in root.get_mut().iter_mut() {
            expand_all(key.get_ref(), value, variable, &mut substituted)
                .map_err(|(span, problem)| (line_of(text, Some(span)), problem))?;
        }
        Ok(Self { text, root, substituted })
    }

    pub fn settings(&self) -> Result<Settings, Located> {
        Settings::deserialize(Deserializer::from(self.root.clone()))
            .map_err(|error| (line_of(self.text, error.span()), reword(error.message())))
    }

    /// The line of the mistake's key or, if that is absent, of its table.
    pub fn locate(&self, mistake: &Mistake) -> Option<usize> {
        let mut parts = mistake.key.split('.');
        let mut found = self.root.get_ref().get(parts.next()?)?;
        for part in parts {
            let inner = match part.parse::<usize>() {
                Ok(index) => found.get_ref().get(index),
                Err(_) => found.get_ref().get(part),
            };
            found = inner.unwrap_or(found);
        }
        line_of(self.text, Some(found.span()))
    }
}

fn line_of(text: &str, span: Option<Range<usize>>) -> Option<usize> {
    Some(1 + text.as_bytes().get(..span?.start)?.iter().filter(|&&byte| byte == b'\n').count())
}

/// Puts serde's messages into the words of a settings file.
fn reword(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let what = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(start, _)| message.starts_with(start));
    if let (Some((_, what)), Some(wrong)) = (what, names.next()) {
        let known: Vec<_> = names.collect();
        let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), name);
        let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"");
        let shown = if what == "key" || wrong.len() <= 16 { format!(" `{wrong}`") } else { String::new() };
        return format!("unknown {what}{shown}: did you mean `{nearest}`? The known ones are {}", known.join(", "));
    }
    match message.rsplit_once(", expected ") {
        Some((_, expected)) => {
            format!("expected {}", expected.replace("a sequence", "a list in [brackets]").replace("a map", "a table"))
        }
        None => message.replace("missing field", "missing key"),
    }
}

fn expand_all(
    key: &str,
    value: &mut Spanned<DeValue<'_>>,
    variable: &dyn Fn(&str) -> Option<String>,
    substituted: &mut Vec<String>,
) -> Result<(), (Range<usize>, String)> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) if text.contains("${") => {
            let mut noting =
                |name: &str| variable(name).inspect(|value| substituted.extend((key == "body").then(|| value.clone())));
            *text = expand(text, &mut noting).map_err(|problem| (span, problem))?.into();
            Ok(())
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| expand_all(key, item, variable, substituted)),
        DeValue::Table(table) => {
            table.iter_mut().try_for_each(|(key, value)| expand_all(key.get_ref(), value, variable, substituted))
        }
        _ => Ok(()),
    }
}

/// `${NAME}` and `${NAME:-default}`; `$${` stands for `${`.
fn expand(mut rest: &str, variable: &mut dyn FnMut(&str) -> Option<String>) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            text.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (inner, after) =
            after.split_once('}').ok_or("`${` is never closed: write `$${` for the characters themselves")?;
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("`${` must be followed by a variable's name: write `$${` for the characters themselves".into());
        }
        let value = variable(name).filter(|value| !value.is_empty() || default.is_none()).or(default.map(String::from));
        text.extend([before, &value.ok_or_else(|| format!("the environment variable {name} is not set"))?]);
        rest = after;
    }
    Ok(text + rest)
}
