//! The `Name:` and `Namespace:` at the top of `describe`, which say whose events follow.

use serde::{Deserialize, Serialize};

use super::header::Layout;
use crate::parse::scan::word;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Heading {
    name: String,
    namespace: String,
    indent: usize,
    /// Volumes and other parts have an indented `Name:` too, so that one counts only once its sequel has come.
    is_sure: bool,
}

impl Heading {
    pub fn line(&mut self, line: &str, is_prompt: bool) {
        let indent = line.len() - line.trim_ascii_start().len();
        let mut words = line.split_ascii_whitespace();
        match (words.next(), words.next(), words.next()) {
            _ if is_prompt => *self = Self::default(),
            (Some("Name:"), Some(name), None) if !self.is_sure || indent <= self.indent => {
                *self = Self { name: name.to_owned(), namespace: String::new(), indent, is_sure: indent == 0 };
            }
            (Some(key @ ("Namespace:" | "Roles:" | "Labels:")), value, _)
                if indent == self.indent && !self.name.is_empty() =>
            {
                self.is_sure = true;
                if key == "Namespace:" {
                    value.unwrap_or("").clone_into(&mut self.namespace);
                }
            }
            (Some("Name:"), ..) => self.search(line),
            _ => {}
        }
    }

    /// Takes the last heading in prose that has lost its line breaks.
    pub fn search(&mut self, prose: &str) {
        if let Some((_, name, namespace)) = find_all(prose).last() {
            *self = Self { name: name.to_owned(), namespace: namespace.to_owned(), indent: 0, is_sure: true };
        }
    }

    /// A heading serves one table only.
    pub fn lend_to(&mut self, layout: &mut Layout) {
        let heading = std::mem::take(self);
        if heading.is_sure && layout.is_describe() {
            (layout.name, layout.namespace) = (heading.name, heading.namespace);
        }
    }
}

/// The place, name and namespace of each heading in collapsed text.
pub fn find_all(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    let starts = text.match_indices("Name: ").filter(|(at, _)| *at == 0 || text[..*at].ends_with([' ', '`']));
    starts.filter_map(|(at, key)| {
        let (name, rest) = word(&text[at + key.len()..]);
        match word(rest) {
            ("Namespace:", rest) => {
                Some((at, name, Some(word(rest).0).filter(|value| !value.ends_with(':')).unwrap_or("")))
            }
            ("Roles:" | "Labels:", _) => Some((at, name, "")),
            _ => None,
        }
    })
}
