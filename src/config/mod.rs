//! From [`Settings`] as they are typed to each stage's own, checked and compiled. Flags and TOML both come this way.

mod document;
mod enrich;
#[cfg(feature = "nats")]
mod nats;
mod scope;
pub mod settings;
mod sink;
mod source;
mod webhook;

use std::cell::RefCell;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use xxhash_rust::xxh3::xxh3_64;

use crate::enrich::Enricher;
use crate::filter::Condition;
use crate::sink::Destination;
use document::Document;
use scope::{Checked, Mistake, Scope};
pub use settings::Settings;
pub use sink::Route;
pub use source::Sources;

/// A pipeline's settings, checked and ready to run.
#[derive(Clone)]
pub struct Config {
    pub(crate) follow: bool,
    pub(crate) sources: Sources,
    pub(crate) condition: Option<Condition>,
    pub(crate) enricher: Enricher,
    pub(crate) routes: Vec<Route>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) until_file: Option<PathBuf>,
    pub(crate) drain_timeout: Duration,
    /// The TOML file, and the files that it names.
    pub(crate) file: Option<PathBuf>,
    pub(crate) read_from: Vec<PathBuf>,
}

/// A mistake in the settings. It says where, and never shows a value that could be a secret.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    file: Option<PathBuf>,
    line: Option<usize>,
    message: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{}, line {line}: {}", file.display(), self.message),
            (Some(file), None) => write!(formatter, "{}: {}", file.display(), self.message),
            (None, _) => formatter.write_str(&self.message),
        }
    }
}

impl From<Mistake> for ConfigError {
    fn from(Mistake { key, problem }: Mistake) -> Self {
        Self { file: None, line: None, message: format!("{}: {problem}", key.rsplit('.').next().unwrap_or("")) }
    }
}

/// What settings are read with, besides themselves.
struct Circumstances<'c> {
    follow: bool,
    file: Option<&'c Path>,
    /// Values of variables that must not be printed.
    secrets: &'c [String],
}

impl Config {
    /// A pipeline that reads to the end of its input and exits.
    pub fn to_end(settings: Settings) -> Result<Self, ConfigError> {
        Ok(Self::build(&settings, &Circumstances { follow: false, file: None, secrets: &[] })?)
    }

    /// A pipeline that follows its input.
    pub fn following(settings: Settings) -> Result<Self, ConfigError> {
        Ok(Self::build(&settings, &Circumstances { follow: true, file: None, secrets: &[] })?)
    }

    /// A pipeline that follows as a TOML file says, and reloads when that file changes.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::load_with(file.as_ref(), true, &|name| env::var(name).ok(), |_| {})
    }

    pub(crate) fn load_with(
        file: &Path,
        follow: bool,
        variable: &dyn Fn(&str) -> Option<String>,
        amend: impl FnOnce(&mut Settings),
    ) -> Result<Self, ConfigError> {
        let located = |(line, message)| ConfigError { file: Some(file.to_owned()), line, message };
        let bytes = std::fs::read(file).map_err(|error| located((None, format!("cannot read it: {error}"))))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let document = Document::parse(&text, variable).map_err(located)?;
        let mut settings = document.settings().map_err(located)?;
        amend(&mut settings);
        let circumstances = Circumstances { follow, file: Some(file), secrets: &document.substituted };
        Self::build(&settings, &circumstances)
            .map_err(|mistake| located((document.locate(&mistake), ConfigError::from(mistake).message)))
    }

    fn build(settings: &Settings, circumstances: &Circumstances<'_>) -> Checked<Self> {
        let Circumstances { follow, file, .. } = *circumstances;
        let read_from = RefCell::new(Vec::from_iter(file.map(Path::to_owned)));
        let scope = Scope::root(file.and_then(Path::parent).unwrap_or(Path::new("")), &read_from);
        let mut sources = Sources::new(&settings.source, &scope, follow)?;
        let routes = sink::routes(settings, &scope, circumstances)?;
        let needs_state = sources.is_aggregator()
            || routes.iter().any(|route| matches!(route.destination, Destination::File(_) | Destination::Remote(..)));
        let state_dir = match &settings.state_dir {
            Some(directory) => Some(scope.path(directory)),
            None if follow && needs_state => {
                Some(scope.check("state_dir", default_state_dir(file, settings, &routes))?)
            }
            None => None,
        };
        let outputs = routes.iter().filter_map(|route| {
            if let Destination::File(target) = &route.destination { Some(target.path.clone()) } else { None }
        });
        let holds_output =
            !follow && routes.iter().any(|route| route.folding.as_ref().is_some_and(|folding| !folding.annotate));
        sources.connect(outputs.chain(state_dir.clone()).collect(), state_dir.is_some(), holds_output);
        Ok(Self {
            follow,
            sources,
            condition: scope.optional("where", &settings.condition, str::parse)?,
            enricher: enrich::enricher(&settings.enrich, &scope.inside("enrich"))?,
            routes,
            state_dir,
            listen: scope.optional("listen", &settings.listen, listen_address)?,
            until_file: settings.until_file.as_deref().map(|path| scope.path(path)),
            drain_timeout: scope.duration("drain_timeout", &settings.drain_timeout)?.unwrap_or(Duration::from_secs(15)),
            file: file.map(Path::to_owned),
            read_from: read_from.take(),
        })
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    found.ok_or("expected an address and a port, such as \"127.0.0.1:9464\" or \"0.0.0.0:9464\"")
}

/// Named for what is read and written, but not for a URL, so that correcting one keeps the backlog.
fn default_state_dir(file: Option<&Path>, settings: &Settings, routes: &[Route]) -> Result<PathBuf, &'static str> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(given) = variable("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next()) {
        return Ok(given);
    }
    let home = variable("XDG_STATE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/state")));
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_default().components().collect::<PathBuf>();
    let read = settings.source.iter().flat_map(|source| &source.paths);
    let paths: Vec<_> = match file {
        Some(file) => vec![absolute(file)],
        None => {
            read.chain(settings.sink.iter().filter_map(|sink| sink.path.as_ref())).map(|path| absolute(path)).collect()
        }
    };
    let sinks = routes.iter().map(|route| route.name.as_bytes()).filter(|_| file.is_none());
    let identity =
        paths.iter().map(|path| path.as_os_str().as_encoded_bytes()).chain(sinks).collect::<Vec<_>>().join(&0);
    let stem = paths.first().and_then(|path| path.file_stem()).map_or("stdin".into(), |stem| stem.to_string_lossy());
    let stem: String = stem.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    let name = format!("{stem}-{:016x}", xxh3_64(&identity));
    Ok(home
        .ok_or("there is no home directory to keep state in: name one with --state or state_dir")?
        .join("tailfold")
        .join(name))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests;
