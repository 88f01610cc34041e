//! One scan that splits text into lasting words and variable parts.
//!
//! The rules go by the shape of a word and by the word before it. None may hide what went wrong, so a word of letters
//! alone is masked only where its neighbour says that it names someone or something.

use crate::record::workload;

/// Receives the pieces of a text, in order.
pub trait Pieces {
    fn word(&mut self, word: &str);
    /// Spaces, punctuation and units: they are shown, but tell no patterns apart.
    fn filler(&mut self, filler: &str);
    fn mask(&mut self, placeholder: &'static str);
}

const LOWER: u8 = 1;
const UPPER: u8 = 2;
const DIGIT: u8 = 4;
const DOT: u8 = 8;
const SLASH: u8 = 16;
const JOINER: u8 = 32;
const AT: u8 = 64;

/// Zero for the bytes that end a word.
const CLASS: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = match byte {
            b'a'..=b'z' => LOWER,
            b'A'..=b'Z' => UPPER,
            b'0'..=b'9' => DIGIT,
            b'.' => DOT,
            b'/' | b'\\' => SLASH,
            b'-' | b'_' | b'~' | b'+' | b'%' | b'$' => JOINER,
            b'@' => AT,
            _ => 0,
        };
        byte += 1;
    }
    table
};

#[derive(Clone, Copy, PartialEq)]
enum Before {
    Other,
    Mask,
    /// `user`, which a name may follow.
    User,
    For,
    /// A key such as `hostname`, if `=` follows it.
    Key,
}

pub fn scan(text: &str, out: &mut impl Pieces) {
    let bytes = text.as_bytes();
    let (mut at, mut before, mut last_word) = (0, Before::Other, "");
    while at < bytes.len() {
        let opens = |byte: u8| CLASS[usize::from(byte)] & (LOWER | UPPER | DIGIT | SLASH) != 0 || !byte.is_ascii();
        let start = bytes[at..].iter().position(|&byte| opens(byte)).map_or(bytes.len(), |gap| at + gap);
        let gap = &text[at..start];
        out.filler(gap);
        if start == bytes.len() {
            return;
        }
        if !bytes[start].is_ascii() {
            // Some scripts have no spaces, so a number in their midst must not take the sentence with it.
            at = bytes[start..].iter().position(u8::is_ascii).map_or(bytes.len(), |length| start + length);
            out.word(&text[start..at]);
            before = Before::Other;
            continue;
        }
        let (mut end, mut classes) = (start, 0);
        while let Some(class @ 1..) = bytes.get(end).map(|&byte| CLASS[usize::from(byte)]) {
            (end, classes) = (end + 1, classes | class);
        }
        if matches!(bytes[end - 1], b'.' | b'-') {
            end = start + text[start..end].trim_end_matches(['.', '-']).len();
        }
        if gap.starts_with('=') && names_identity(last_word) {
            before = Before::Key;
        }
        let (word, rest) = (&text[start..end], &text[end..]);
        let long = if rest.starts_with(':') { with_colons(&text[start..], word.len()) } else { None };
        let (placeholder, length) = match (long, before, gap) {
            (Some((placeholder, length)), ..) => (Some(placeholder), length),
            (_, Before::Key, _) if gap.strip_prefix("=\"").is_some_and(|inside| !inside.contains('"')) => {
                (Some("<name>"), text[start..].bytes().take(200).position(|byte| byte == b'"').unwrap_or(word.len()))
            }
            _ if classes == LOWER | DOT
                && matches!(rest.as_bytes(), [b':', b'0'..=b'9', ..])
                && !is_source_file(word) =>
            {
                (Some("<host>"), word.len())
            }
            _ if classes & DIGIT != 0 => (with_digits(word, classes, out), word.len()),
            _ => (by_shape(word, classes).or_else(|| by_neighbour(word, before, gap, rest)), word.len()),
        };
        at = start + length;
        (before, last_word) = match placeholder {
            Some(placeholder) => {
                out.mask(placeholder);
                out.filler(if placeholder == "<n>" {
                    word.trim_start_matches(|c: char| !c.is_ascii_alphabetic())
                } else {
                    ""
                });
                (Before::Mask, "")
            }
            None if before == Before::Mask && is_unit(word) => {
                out.filler(word);
                (Before::Mask, "")
            }
            None => {
                // `1 file` and `2 files` are one pattern.
                let singular = word.strip_suffix('s').filter(|_| before == Before::Mask && word.len() > 3);
                out.word(singular.unwrap_or(word));
                singular.inspect(|_| out.filler("s"));
                (
                    match word {
                        "user" | "User" | "username" => Before::User,
                        "for" => Before::For,
                        _ => Before::Other,
                    },
                    word,
                )
            }
        };
    }
}

/// A URL, or an IPv6 or hardware address, and its length. A colon follows the first `word_length` bytes.
fn with_colons(text: &str, word_length: usize) -> Option<(&'static str, usize)> {
    if text[word_length..].starts_with("://") {
        let url = &text[..text.bytes().position(|byte| b" \n\t\"'<>)]}|".contains(&byte)).unwrap_or(text.len())];
        return Some(("<url>", url.trim_end_matches([':', ',', '.', ';']).len()));
    }
    let length = text.bytes().take(46).take_while(|&byte| byte.is_ascii_hexdigit() || byte == b':').count();
    let address = text[..length].trim_end_matches(':');
    let is_address = word_length <= 4
        && (address.contains("::") || address.bytes().filter(|&byte| byte == b':').count() >= 5)
        && address.bytes().any(|byte| byte.is_ascii_digit())
        && !text[address.len()..].starts_with(|next: char| next.is_ascii_alphanumeric());
    is_address.then_some(("<ip>", address.len()))
}

/// A pod's name gives its workload to `out` before its suffix is masked.
fn with_digits(word: &str, classes: u8, out: &mut impl Pieces) -> Option<&'static str> {
    let is_numeric = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || b".-+/%_".contains(&byte));
    if classes & (LOWER | UPPER | AT) == 0 && !word.starts_with(['/', '\\']) {
        return Some(if classes & DOT != 0 && word.split('.').count() == 4 { "<ip>" } else { "<n>" });
    }
    if classes & SLASH != 0 {
        return Some("<path>");
    }
    let number = word.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    if is_numeric(number) && is_unit(&word[number.len()..]) {
        return Some("<n>");
    }
    if classes & UPPER != 0 && is_type_name(word) {
        return None;
    }
    let plain_workload = |name: &&str| !name.bytes().any(|byte| byte.is_ascii_digit());
    if let Some(workload) = workload::of_generated(word).filter(plain_workload) {
        out.word(workload);
        out.filler("-");
    }
    Some("<id>")
}

/// `server.go:88` says where it went wrong, unlike `db.lab:5432`.
fn is_source_file(word: &str) -> bool {
    matches!(word.rsplit('.').next(), Some("go" | "rs" | "py" | "rb" | "js" | "ts" | "c" | "cpp" | "java" | "php"))
}

/// `Http2StreamException` and `aws.s3.NoSuchKey` hold a digit, but name a failure.
fn is_type_name(word: &str) -> bool {
    let name = word.rsplit('.').next().unwrap_or(word).as_bytes();
    let has_run = |length: usize, of: fn(&u8) -> bool| name.windows(length).any(|run| run.iter().all(of));
    matches!(name, [b'A'..=b'Z', .., b'a'..=b'z'])
        && name.iter().all(u8::is_ascii_alphanumeric)
        && has_run(4, u8::is_ascii_lowercase)
        && word.bytes().filter(u8::is_ascii_digit).count() <= 3
}

#[inline]
fn by_shape(word: &str, classes: u8) -> Option<&'static str> {
    if classes & (SLASH | AT | DOT) == 0 {
        return match word {
            "true" | "false" | "True" | "False" | "null" => Some("<bool>"),
            "Mon" | "Tue" | "Wed" | "Thu" | "Fri" | "Sat" | "Sun" => Some("<day>"),
            "Jan" | "Feb" | "Mar" | "Apr" | "May" | "Jun" | "Jul" | "Aug" | "Sep" | "Oct" | "Nov" | "Dec" => {
                Some("<month>")
            }
            _ => (word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some("<id>"),
        };
    }
    if classes & SLASH != 0 {
        // `read/write` is two words.
        let is_path = word.starts_with(['/', '\\']) || classes & DOT != 0 || word.matches(['/', '\\']).count() > 1;
        return (is_path && word.len() > 1).then_some("<path>");
    }
    if classes & AT != 0 {
        return Some("<name>");
    }
    let is_domain = |label: &str| {
        matches!(
            label,
            "com"
                | "org"
                | "net"
                | "edu"
                | "gov"
                | "io"
                | "dev"
                | "info"
                | "local"
                | "internal"
                | "svc"
                | "example"
                | "lan"
        )
    };
    let ((first, _), (front, last)) = (word.split_once('.')?, word.rsplit_once('.')?);
    let is_country = last.len() == 2 && front.contains('.') && last.bytes().all(|byte| byte.is_ascii_lowercase());
    (is_domain(last) || is_country || (classes & UPPER == 0 && matches!(first, "com" | "org" | "net")))
        .then_some("<host>")
}

#[inline]
fn by_neighbour(word: &str, before: Before, gap: &str, rest: &str) -> Option<&'static str> {
    let is_name = match before {
        Before::Key => matches!(gap, "=" | "='"),
        Before::User => {
            matches!(gap.trim_matches(['"', '\'']), " " | "  " | ": ")
                && (gap.ends_with(['"', '\'']) || !is_predicate(word))
        }
        Before::For => {
            gap == " " && rest.strip_prefix(" from ").is_some_and(|from| from.starts_with(|c: char| c.is_ascii_digit()))
        }
        Before::Other | Before::Mask => false,
    };
    is_name.then_some("<name>")
}

/// Whether a key's value says who or which, rather than what happened.
fn names_identity(key: &str) -> bool {
    let ends_with = |end: &&str| {
        key.len().checked_sub(end.len()).is_some_and(|at| key.as_bytes()[at..].eq_ignore_ascii_case(end.as_bytes()))
    };
    let ends = [
        "user", "name", "host", "_id", "uid", "path", "file", "key", "tag", "token", "password", "secret", "session",
        "client", "tenant", "node",
    ];
    let is_about_failure = ["err", "exception"].iter().any(|start| key.starts_with(start));
    (key == "id" || key.ends_with("Id") || ends.iter().any(ends_with)) && !is_about_failure
}

/// `user deleted` and `user not found` name nobody.
fn is_predicate(word: &str) -> bool {
    const WORDS: &str = "not is has was does did had cannot can may must unknown login logout logon lookup update delete create sign signup \
        left exists already with without in for from to on error timeout request requests account session profile input data \
        token password id ID name agent limit quota sync cache service table record access auth lacks invalid";
    (word.len() > 5 && ["ed", "ing", "ion", "ure"].iter().any(|end| word.ends_with(end)))
        || WORDS.split(' ').any(|known| known == word)
}

#[inline]
fn is_unit(word: &str) -> bool {
    matches!(
        word,
        "ns" | "us"
            | "ms"
            | "s"
            | "m"
            | "h"
            | "d"
            | "sec"
            | "secs"
            | "min"
            | "mins"
            | "second"
            | "seconds"
            | "minute"
            | "minutes"
            | "hour"
            | "hours"
            | "milliseconds"
            | "B"
            | "K"
            | "M"
            | "G"
            | "k"
            | "kB"
            | "KB"
            | "MB"
            | "GB"
            | "TB"
            | "Ki"
            | "Mi"
            | "Gi"
            | "KiB"
            | "MiB"
            | "GiB"
            | "TiB"
            | "byte"
            | "bytes"
            | "AM"
            | "PM"
            | "UTC"
            | "GMT"
    )
}
