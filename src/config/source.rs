//! `[[source]]`.

use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::Encoding;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::scope::{Checked, Scope};
use super::settings::{Source, SourceKind, Start};
use crate::parse::{Dialect, Format, Groups, Multiline};
use crate::record::{Calendar, Clock};
use crate::source::file::{Files, Globs, Root, Selection};
use crate::source::pipe::Pipe;

const READING: &str = "format multiline regex timezone encoding now";

#[derive(Clone, Default)]
pub struct Sources {
    pub files: Files,
    pub pipes: Vec<Pipe>,
    #[cfg(feature = "nats")]
    pub nats: Option<crate::source::nats::Subscription>,
}

impl Sources {
    pub(super) fn new(sources: &[Source], root: &Scope<'_>, follow: bool) -> Checked<Self> {
        if sources.is_empty() {
            return Err(root.mistake("source", "there is nothing to read: add a [[source]]"));
        }
        let mut all = Self::default();
        all.files.follow = follow;
        for (index, source) in sources.iter().enumerate() {
            let scope = root.inside(format_args!("source.{index}"));
            match source.kind {
                SourceKind::File => all.add_files(source, &scope)?,
                SourceKind::Stdin if all.pipes.iter().any(|pipe| pipe.path.is_none()) => {
                    return Err(scope.mistake("type", "stdin is read twice"));
                }
                SourceKind::Stdin => {
                    scope.only(source, &[READING])?;
                    all.pipes.push(Pipe { path: None, dialect: dialect(source, &scope)?, holds_output: false });
                }
                SourceKind::Nats if all.is_aggregator() => {
                    return Err(scope.mistake("type", "a pipeline has one nats source at most"));
                }
                #[cfg(feature = "nats")]
                SourceKind::Nats => all.nats = Some(super::nats::subscription(source, &scope)?),
                #[cfg(not(feature = "nats"))]
                SourceKind::Nats => {
                    return Err(scope.mistake("type", "this tailfold was built without its nats feature"));
                }
            }
        }
        Ok(all)
    }

    fn add_files(&mut self, source: &Source, scope: &Scope<'_>) -> Checked<()> {
        scope.only(source, &[READING, "paths include exclude from poll"])?;
        if source.paths.is_empty() {
            return Err(scope.mistake("paths", "a file source needs at least one path"));
        }
        let is_pipe = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_char_device())
        };
        let (pipes, paths): (Vec<_>, Vec<_>) = source.paths.iter().map(|path| scope.path(path)).partition(is_pipe);
        let selection = Selection {
            roots: scope.check("paths", paths.into_iter().map(Root::new).collect())?,
            include: scope.check("include", Globs::new(&source.include))?,
            exclude: scope.check("exclude", Globs::new(&source.exclude))?,
            from_end: source.from == Some(Start::End),
            dialect: dialect(source, scope)?,
        };
        self.pipes.extend(pipes.into_iter().map(|path| Pipe {
            path: Some(path),
            dialect: Arc::clone(&selection.dialect),
            holds_output: false,
        }));
        self.files.poll |= source.poll == Some(true);
        self.files.selections.extend(Some(selection).filter(|selection| !selection.roots.is_empty()));
        Ok(())
    }

    /// Tells the sources what they need to know of the pipeline's other end.
    pub(super) fn connect(&mut self, own: Vec<PathBuf>, resumes: bool, holds_output: bool) {
        (self.files.own, self.files.resumes) = (own, resumes);
        self.pipes.iter_mut().for_each(|pipe| pipe.holds_output = holds_output);
    }

    pub fn is_aggregator(&self) -> bool {
        #[cfg(feature = "nats")]
        return self.nats.is_some();
        #[cfg(not(feature = "nats"))]
        false
    }

    /// Whether running sources can take on `other` without a restart.
    pub fn can_become(&self, other: &Self) -> bool {
        #[cfg(feature = "nats")]
        if self.nats != other.nats {
            return false;
        }
        let outline = |it: &Self| {
            (
                it.files.selections.is_empty(),
                it.files.poll,
                it.pipes.iter().map(|pipe| pipe.path.clone()).collect::<Vec<_>>(),
            )
        };
        outline(self) == outline(other)
    }
}

fn dialect(source: &Source, scope: &Scope<'_>) -> Checked<Arc<Dialect>> {
    let format = source.format.unwrap_or_default();
    if source.regex.is_some() && !matches!(format, Format::Auto | Format::Text) {
        return Err(scope.mistake("regex", "it takes the place of a format: leave one of the two out"));
    }
    let multiline = scope.optional("multiline", &source.multiline, |text| match text {
        "auto" => Ok(Multiline::Auto),
        "off" => Ok(Multiline::Off),
        _ => regex::bytes::Regex::new(text).map(Multiline::FirstLine),
    })?;
    let encoding = scope.optional("encoding", &source.encoding, |label| {
        let known = Encoding::for_label_no_replacement(label.as_bytes())
            .or((label == "latin-1").then_some(encoding_rs::WINDOWS_1252));
        known.ok_or("expected an encoding such as windows-1252, shift_jis or utf-16le")
    })?;
    let zone = scope.optional("timezone", &source.timezone, |name| {
        let zone = jiff::fmt::temporal::DateTimeParser::new()
            .parse_time_zone(name)
            .ok()
            .or(name.eq_ignore_ascii_case("utc").then_some(TimeZone::UTC));
        zone.ok_or_else(|| {
            format!("`{name}` is no zone that this system knows: expected one such as Europe/Berlin, UTC or +02:00")
        })
    })?;
    let mut clock = Clock { zone, now: Timestamp::now(), taken: None };
    clock.taken = scope.optional("now", &source.now, |text| {
        let time = [text, &format!("{text}:00"), &format!("{text}T00:00:00")]
            .iter()
            .find_map(|text| Calendar::new(&clock).read_field(text));
        time.and_then(|time| Timestamp::from_second(time.second).ok())
            .ok_or("expected a time such as 2026-11-03T08:00:00Z")
    })?;
    Ok(Arc::new(Dialect {
        format,
        multiline: multiline.unwrap_or_default(),
        regex: scope.optional("regex", &source.regex, Groups::new)?,
        encoding: encoding.filter(|&encoding| encoding != encoding_rs::UTF_8),
        clock,
    }))
}
