//! Masks credentials, by the names of fields and by the look of text.

use std::sync::LazyLock;

use bumpalo::Bump;
use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};
use regex::bytes::Regex;

use crate::record::{Field, Record, Value, Words, array, object};

const MASK: &str = "[REDACTED]";

/// How the names of secrets end, as a regex.
const NAMES: &str = "pass(?:word|wd|phrase)s?|\\bpass|_pass|pwd|secrets?|token|credentials?|(?:api|access|secret|private|signing|encryption|\
    account|license|routing|master|client|auth)[-_. ]?key(?:-data)?|authorization|cookies?|session[-_]?id|signature|\\bsig|\\bauth";

/// Every pattern below holds an `@` or one of these. Most text holds none, and is searched no further.
static CLUES: Words = Words::new(&[
    "pass",
    "Pass",
    "PASS",
    "pwd",
    "Pwd",
    "PWD",
    "ecret",
    "ECRET",
    "oken",
    "OKEN",
    "redential",
    "REDENTIAL",
    "key",
    "Key",
    "KEY",
    "auth",
    "Auth",
    "AUTH",
    "ookie",
    "OOKIE",
    "ession",
    "ESSION",
    "sig",
    "Sig",
    "SIG",
    "earer",
    "EARER",
    "eyJ",
    "AKIA",
    "ASIA",
    "AIza",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat",
    "glpat-",
    "xox",
    "sk-",
    "sk_",
    "rk_",
    "whsec_",
    "npm_",
    "SG.",
    "hooks",
    "\\u00",
]);

/// Where a pattern has a group, that is the secret; otherwise all of it is.
const SECRETS: [&str; 10] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$)",
    r#"(?i:authorization|\bcookie)\\?["']?\s*[:=]\s*\[?\\?["']?(?i:(?:bearer|basic|token|digest|negotiate|apikey) +)?([^\s"'\\,;\]]+(?:; ?[\w.-]+=[^\s"'\\,;\]]*)*)"#,
    r"(?i:\bbearer) +([\w.~+/=-]{8,})",
    r#"[a-zA-Z]://[^\s:/@"']*:([^\s/"']+)@"#,
    r"\beyJ[\w-]{5,}\.[\w-]{2,}\.[\w-]*",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{35}",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|[sr]k_(?:live|test)_|sk-|whsec_|npm_)[\w+/=-]{16,}|\bSG\.[\w-]{16,}\.[\w-]{16,}",
    r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]+)",
    r#"(?i:NAMES)\\?["']?(?:\s*(?:=>|=|:)\s*)(?:"((?:[^"\\]|\\.)+)"|\\"(.+?)\\"|'([^']+)'|([^\s"'&,;=:\\][^\s"'&]*))"#,
    r"--(?i:[\w-]*(?:password|secret|token|api-key)) +([^\s-]\S*)",
];

struct Patterns {
    secret_name: Regex,
    secrets: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile =
        |pattern: &str| Regex::new(&format!("(?-u){}", pattern.replace("NAMES", NAMES))).expect("a tested constant");
    Patterns { secret_name: compile("(?i:NAMES)$"), secrets: compile(&SECRETS.join("|")) }
});

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    credentials: bool,
    /// The user's own patterns.
    own: Vec<Regex>,
}

impl Redactor {
    /// `None` if there is nothing to mask.
    pub fn new(credentials: bool, own: &[Regex]) -> Option<Self> {
        (credentials || !own.is_empty()).then(|| Self { credentials, own: own.to_vec() })
    }

    pub fn redact(&self, record: &mut Record<'_>) {
        let unchecked = match record.verbatim() {
            Some((text, fields)) if !self.may_concern(text) => fields,
            _ => 0,
        };
        for index in unchecked..record.fields().len() {
            let field = record.fields()[index];
            if let Some(value) = self.field(field, record.arena) {
                record.replace(index, Field { value, ..field });
            }
        }
    }

    #[inline]
    fn may_concern(&self, text: &str) -> bool {
        !self.own.is_empty() || CLUES.find(text.as_bytes()).or_else(|| memchr::memchr(b'@', text.as_bytes())).is_some()
    }

    /// The new value, if it has to change.
    fn field<'a>(&self, Field { key, value }: Field<'a>, arena: &'a Bump) -> Option<Value<'a>> {
        let is_telling = !matches!(value, Value::Json("null" | "true" | "false")) && !value.raw().is_empty();
        if self.credentials && is_telling && self.may_concern(key) && PATTERNS.secret_name.is_match(key.as_bytes()) {
            return Some(Value::Escaped(MASK));
        }
        self.value(value, arena)
    }

    fn value<'a>(&self, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
        if !self.may_concern(value.raw()) {
            return None;
        }
        let mut changed = false;
        let mut or_same = |new: Option<Value<'a>>, old| new.inspect(|_| changed = true).unwrap_or(old);
        let new = if value.is_object() {
            // Kubernetes and HAR files list secrets as `{"name": "DB_PASSWORD", "value": "..."}`.
            let name = value.member("name").map(Value::raw);
            let members = value.members().map(|field| {
                let key = name.filter(|_| field.key == "value").unwrap_or(field.key);
                Field { value: or_same(self.field(Field { key, ..field }, arena), field.value), ..field }
            });
            object(members, arena)
        } else if value.is_array() {
            array(value.items().map(|item| or_same(self.value(item, arena), item)), arena)
        } else {
            let patterns = self.credentials.then(|| &PATTERNS.secrets).into_iter().chain(&self.own);
            let mask_in = |text: Value<'a>, pattern| or_same(masked(pattern, text.raw(), arena).map(Value::Text), text);
            patterns.fold(Value::Text(value.text(arena)), mask_in)
        };
        changed.then_some(new)
    }
}

fn masked<'a>(pattern: &Regex, text: &str, arena: &'a Bump) -> Option<&'a str> {
    if !pattern.is_match(text.as_bytes()) {
        return None;
    }
    let (mut safe, mut start) = (ArenaVec::new_in(arena), 0);
    for found in pattern.captures_iter(text.as_bytes()) {
        let secret = found.iter().skip(1).flatten().next().unwrap_or(found.get_match());
        if !secret.is_empty() {
            safe.extend_from_slice_copy(&text.as_bytes()[std::mem::replace(&mut start, secret.end())..secret.start()]);
            safe.extend_from_slice_copy(MASK.as_bytes());
        }
    }
    safe.extend_from_slice_copy(&text.as_bytes()[start..]);
    Some(ArenaString::from_utf8_lossy_in(&safe, arena).into_bump_str())
}
