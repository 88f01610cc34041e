//! Finds the files that the settings select. Links are followed, and no directory is entered twice.

use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use globset::{GlobBuilder, GlobMatcher};

use super::names;
use crate::parse::Dialect;
use crate::state::FileId;

/// A file, a directory or a glob.
#[derive(Clone, Debug)]
pub struct Root {
    /// As it was typed.
    pub pattern: PathBuf,
    /// The part before the first wildcard.
    base: PathBuf,
    /// What is left, one matcher a level; `None` stands for `**` and all after it.
    levels: Vec<Option<GlobMatcher>>,
    whole: Option<GlobMatcher>,
}

fn matcher(pattern: &str) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    glob.map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
}

impl Root {
    pub fn new(pattern: PathBuf) -> Result<Self, String> {
        let is_literal = |part: &&std::ffi::OsStr| !part.as_encoded_bytes().iter().any(|byte| b"*?[{".contains(byte));
        let literal_parts = if pattern.exists() { usize::MAX } else { pattern.iter().take_while(is_literal).count() };
        let wild: Vec<_> = pattern.iter().skip(literal_parts).map(|part| part.to_string_lossy()).collect();
        let levels = wild.iter().map(|part| if part == "**" { None } else { matcher(part).ok() }).collect();
        let whole = (!wild.is_empty()).then(|| matcher(&wild.join("/"))).transpose()?;
        Ok(Self { base: pattern.iter().take(literal_parts).collect(), pattern, levels, whole })
    }

    /// Whether `path`, or a directory above it, is what the root names.
    fn covers(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.base) else { return false };
        self.whole.as_ref().is_none_or(|whole| inside.ancestors().any(|ancestor| whole.is_match(ancestor)))
    }

    fn may_lead_to_match(&self, directory: &Path) -> bool {
        let parts = directory.strip_prefix(&self.base).unwrap_or(directory).iter();
        self.levels.iter().map_while(Option::as_ref).zip(parts).all(|(level, part)| level.is_match(part))
    }
}

/// Globs for `include` or `exclude`. One that does not start at the root may match at any depth.
#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<GlobMatcher>);

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let anywhere = |pattern: &String| {
            if pattern.starts_with('/') { pattern.clone() } else { format!("**/{}", pattern.trim_start_matches("./")) }
        };
        patterns
            .iter()
            .map(|pattern| matcher(anywhere(pattern).trim_end_matches('/')))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|glob| glob.is_match(path))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub roots: Vec<Root>,
    pub include: Globs,
    pub exclude: Globs,
    pub from_end: bool,
    pub dialect: Arc<Dialect>,
}

impl Selection {
    /// By its name alone, for a file that may be gone.
    pub fn selects(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root.base == path || (root.covers(path) && self.admits(path)))
    }

    fn admits(&self, path: &Path) -> bool {
        (self.include.0.is_empty() || self.include.matches(path)) && !self.exclude.matches(path)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stat {
    pub size: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

#[derive(Debug)]
pub struct Found {
    /// Without links, as notifications name it.
    pub path: PathBuf,
    /// As the user would name it.
    pub label: PathBuf,
    pub id: FileId,
    pub stat: Stat,
    pub selection: usize,
    pub chosen: Chosen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chosen {
    ByName,
    ByPattern,
    /// Not selected itself, but an earlier generation of a file that is.
    AsSibling,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Found>,
    /// Those to watch, each with whether all its files are listed.
    pub directories: HashMap<PathBuf, (FileId, bool)>,
    pub problems: Vec<(PathBuf, io::Error)>,
    seen: HashSet<FileId>,
}

/// The output and state, which are never read.
#[derive(Default)]
pub struct OwnFiles {
    paths: Vec<PathBuf>,
    /// Kept for good, so an output is still known after it has been renamed.
    ids: HashSet<FileId>,
}

impl OwnFiles {
    pub fn set_paths(&mut self, paths: &[PathBuf]) {
        let real = |path: &PathBuf| {
            path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
        };
        self.paths = paths.iter().filter_map(|path| real(path).or_else(|| std::path::absolute(path).ok())).collect();
        let standard = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
        let standard = standard.into_iter().flatten().map(|descriptor| fs::File::from(descriptor).metadata());
        self.ids.extend(standard.chain(paths.iter().map(fs::metadata)).flatten().map(|metadata| FileId::of(&metadata)));
    }

    fn owns(&mut self, path: &Path, id: FileId) -> bool {
        // Without a time of birth, an id may pass to somebody else's file.
        if self.paths.iter().any(|own| own == path) && id.born.is_some() {
            self.ids.insert(id);
        }
        let is_generation =
            |own: &PathBuf| own.parent() == path.parent() && names::rotated(path).is_some_and(|it| it.live == *own);
        self.ids.contains(&id) || self.paths.iter().any(|own| own == path || is_generation(own))
    }
}

struct Walk<'w> {
    root: &'w Root,
    selection: &'w Selection,
    index: usize,
}

impl Listing {
    /// A root that finds nothing is a problem only if `must_exist`.
    pub fn of(selections: &[Selection], own: &mut OwnFiles, must_exist: bool) -> Self {
        let mut listing = Self::default();
        for (index, selection) in selections.iter().enumerate() {
            for root in &selection.roots {
                listing.root(&Walk { root, selection, index }, own, must_exist);
            }
        }
        listing
    }

    fn root(&mut self, walk: &Walk<'_>, own: &mut OwnFiles, must_exist: bool) {
        let (Root { base, pattern, whole, .. }, before) = (walk.root, self.files.len());
        let start = Path::new(".").join(base);
        match start.canonicalize().and_then(|path| Ok((fs::metadata(&path)?, path))) {
            Ok((metadata, path)) if metadata.is_dir() => {
                let matched = self.directory(walk, path, base, &metadata, own, &mut HashSet::default());
                if must_exist && whole.is_some() && !matched && self.files.len() == before {
                    self.problems.push((pattern.clone(), io::Error::other("no file matches")));
                }
            }
            Ok((metadata, path)) if own.owns(&path, FileId::of(&metadata)) => {
                self.problems.extend(must_exist.then(|| (base.clone(), io::Error::other("it is also the output"))));
            }
            Ok((metadata, path)) => self.file(path, base.clone(), &metadata, walk.index, Chosen::ByName),
            Err(error) if must_exist || error.kind() != io::ErrorKind::NotFound => {
                self.problems.push((pattern.clone(), error))
            }
            Err(_) => {}
        }
        // The root itself may come, go or be replaced.
        let above = start.ancestors().skip(1).find_map(|ancestor| ancestor.canonicalize().ok());
        if let Some(above) = above.filter(|_| !start.is_dir()) {
            self.watch(&above);
        }
    }

    pub fn watch(&mut self, directory: &Path) {
        if !self.directories.contains_key(directory)
            && let Ok(metadata) = fs::metadata(directory)
        {
            self.directories.insert(directory.to_owned(), (FileId::of(&metadata), false));
        }
    }

    /// Returns whether any file was selected, even one that was listed before.
    fn directory(
        &mut self,
        walk: &Walk<'_>,
        path: PathBuf,
        label: &Path,
        metadata: &Metadata,
        own: &mut OwnFiles,
        entered: &mut HashSet<FileId>,
    ) -> bool {
        let id = FileId::of(metadata);
        if !entered.insert(id) || own.owns(&path, id) {
            return false;
        }
        let mut entries: Vec<_> = match fs::read_dir(&path) {
            Ok(entries) => entries
                .flatten()
                .filter_map(|entry| Some((entry.file_type().ok()?, entry.file_name(), entry)))
                .collect(),
            Err(error) => {
                self.problems.extend((error.kind() != io::ErrorKind::NotFound).then(|| (label.to_owned(), error)));
                return false;
            }
        };
        // Files come before the links to them, so that they go by their own names.
        entries
            .sort_unstable_by(|(a, a_name, _), (b, b_name, _)| (a.is_symlink(), a_name).cmp(&(b.is_symlink(), b_name)));
        let (mut is_complete, mut has_match) = (true, false);
        for (kind, name, entry) in entries {
            let label = label.join(&name);
            let is_selected =
                walk.root.covers(&label) && walk.selection.admits(&label) && !names::is_being_compressed(&label);
            is_complete &= is_selected || !kind.is_file();
            let resolved = match kind.is_symlink() {
                true => entry.path().canonicalize().and_then(|target| Ok((fs::metadata(&target)?, target))),
                false if is_selected || kind.is_dir() => entry.metadata().map(|metadata| (metadata, path.join(&name))),
                false => continue,
            };
            match resolved {
                Ok((metadata, inner)) if metadata.is_dir() => {
                    let is_wanted = walk.root.may_lead_to_match(&label) && !walk.selection.exclude.matches(&label);
                    has_match |= is_wanted && self.directory(walk, inner, &label, &metadata, own, entered);
                }
                Ok((metadata, file))
                    if is_selected && metadata.is_file() && !own.owns(&file, FileId::of(&metadata)) =>
                {
                    has_match = true;
                    self.file(file, label, &metadata, walk.index, Chosen::ByPattern);
                }
                Err(error) if is_selected && error.kind() == io::ErrorKind::PermissionDenied => {
                    self.problems.push((label, error))
                }
                _ => {}
            }
        }
        self.directories.entry(path).or_insert((id, false)).1 |= is_complete;
        has_match
    }

    fn file(&mut self, path: PathBuf, label: PathBuf, metadata: &Metadata, selection: usize, chosen: Chosen) {
        let (id, stat) =
            (FileId::of(metadata), Stat { size: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) });
        if metadata.is_file() && self.seen.insert(id) {
            self.files.push(Found { path, label, id, stat, selection, chosen });
        }
    }

    /// Adds the rotated files beside each stream, which a pattern such as `*.log` passes over.
    /// `known` gives the label and selection of the streams that are not listed.
    pub fn add_siblings<'k>(
        &mut self,
        known: impl Iterator<Item = (&'k Path, &'k Path, usize)>,
        selections: &[Selection],
        own: &mut OwnFiles,
    ) {
        let is_covered = |path: &Path| {
            path.parent().and_then(|parent| self.directories.get(parent)).is_some_and(|(_, is_complete)| *is_complete)
        };
        let mut streams = HashMap::<PathBuf, (PathBuf, usize)>::default();
        let mut note = |path: &Path, label: &Path, selection| {
            if !is_covered(path) && !streams.contains_key(path) {
                streams.insert(path.to_owned(), (label.to_owned(), selection));
            }
        };
        self.files.iter().for_each(|found| note(&found.path, &found.label, found.selection));
        known.for_each(|(path, label, selection)| note(path, label, selection));
        for directory in streams.keys().filter_map(|path| path.parent()).collect::<HashSet<_>>() {
            self.watch(directory);
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                let path = entry.path();
                if let Some((label, selection)) = names::rotated(&path).and_then(|rotated| streams.get(&rotated.live))
                    && let label = label.with_file_name(entry.file_name())
                    && !selections[*selection].exclude.matches(&label)
                    && let Ok(metadata) = entry.metadata()
                    && !own.owns(&path, FileId::of(&metadata))
                {
                    self.file(path, label, &metadata, *selection, Chosen::AsSibling);
                }
            }
        }
    }
}
