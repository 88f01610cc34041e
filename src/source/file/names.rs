//! Which names are generations of one stream, and in what order they were written.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

/// Sorts oldest first. Numbers count backward, as logrotate's do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    Dated(String),
    Numbered(Reverse<u32>),
    Retired,
    Live,
}

#[derive(Debug, PartialEq)]
pub struct Rotated {
    /// The name under which the file was written.
    pub live: PathBuf,
    pub age: Age,
    /// `x.log.1` is a generation on its face. `x.1`, `x.log.old` or `x-20261103.log` is one only if `live` is known.
    pub is_certain: bool,
}

/// `path` without `.gz` or `.zst`, if it has one.
pub fn uncompressed(path: &Path) -> Option<PathBuf> {
    matches!(path.extension()?.to_str()?, "gz" | "zst").then(|| path.with_extension(""))
}

/// The kubelet compresses into such a file, and renames it when it is done.
pub fn is_being_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tmp")
        && rotated(&path.with_extension("")).is_some_and(|it| it.is_certain)
}

pub fn rotated(path: &Path) -> Option<Rotated> {
    let whole = path.file_name()?.to_str()?;
    let name = whole.strip_suffix(".gz").or_else(|| whole.strip_suffix(".zst")).unwrap_or(whole);
    let has_extension =
        |name: &str| name.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let (live, age, is_certain) = if let Some((live, date)) = split_date(name) {
        (live.to_owned(), Age::Dated(date.into()), has_extension(live))
    } else if let Some(number) = extension.parse().ok().filter(|_| extension.len() <= 4) {
        (stem.to_owned(), Age::Numbered(Reverse(number)), has_extension(stem))
    } else if let Some((front, date)) = split_date(stem) {
        (format!("{front}.{extension}"), Age::Dated(date.into()), false)
    } else if matches!(extension, "old" | "bak" | "prev") {
        (stem.to_owned(), Age::Retired, false)
    } else if name != whole {
        (name.to_owned(), Age::Retired, false)
    } else {
        return None;
    };
    (!live.is_empty() && !live.starts_with("..") && live != ".").then(|| Rotated {
        live: path.with_file_name(live),
        age,
        is_certain,
    })
}

/// Splits off an ending such as `-20261103`, `.20261103-080000` or `.2026-11-03.1`.
fn split_date(name: &str) -> Option<(&str, &str)> {
    let front = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_.:T".contains(c));
    let separators = name.match_indices(['-', '.', '_']).map(|(at, _)| at).skip_while(|&at| at < front.len().max(1));
    separators.map(|at| (&name[..at], &name[at + 1..])).find(|(_, date)| {
        (date.starts_with("20")
            || date.starts_with("1") && date.len() >= 10 && date.bytes().all(|byte| byte.is_ascii_digit()))
            && date.bytes().filter(u8::is_ascii_digit).count() >= 8
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generations_are_known_by_name_and_sort_oldest_first() {
        let names = ["x.log-20261102.gz", "x.log.20261103-080000", "x.log.10.gz", "x.log.2", "x.log.1"];
        let all = names.map(|name| rotated(Path::new(name)).unwrap());
        assert!(
            all.iter().all(|it| it.is_certain && it.live == Path::new("x.log")) && all.is_sorted_by_key(|it| &it.age)
        );
        for (name, live) in [
            ("syslog.1", "syslog"),
            ("10.0.0.1", "10.0.0"),
            ("x-2026-11-03T08-00-00.000.log", "x.log"),
            ("x.log.gz", "x.log"),
        ] {
            assert_eq!(rotated(Path::new(name)).map(|it| (it.live, it.is_certain)), Some((live.into(), false)));
        }
        assert_eq!(["pod-12.log", "0.log", ".1"].map(|name| rotated(Path::new(name))), [None, None, None]);
    }
}
