//! The command line, and the [`Settings`] that it stands for.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};

use crate::config::settings::{
    Enrich, Fold, Format, Mode, Preset, Settings, Sink, SinkKind, Size, Source, SourceKind, Start,
};
use crate::filter::Condition;

const EXAMPLES: &str = "\
Examples:
  tailfold ticket.txt                               turn a log or a Kubernetes dump into NDJSON
  tailfold top /var/log/app                         see what is in it, most frequent first
  kubectl get events -A | tailfold --fold=pattern   count repeats by their cause
  tailfold -f /var/log/app -o all.ndjson            follow a directory, through rotation and crashes
  tailfold -f /var/log/app --webhook \"$SLACK_URL\"   send warnings and errors to Slack
  tailfold run tailfold.toml                        follow as a configuration file says";

/// Tail, parse, fold and forward logs
#[derive(Parser)]
#[command(name = "tailfold", version, before_help = EXAMPLES, args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
#[command(
    after_help = "Exit status: 0 when all was delivered, 1 when an input could not be read or a record was not delivered, 2 for bad usage or configuration."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub pipeline: PipelineArguments,
    /// The form of tailfold's own messages on stderr
    #[arg(
        long,
        global = true,
        value_name = "FORM",
        env = "TAILFOLD_LOG_FORMAT",
        default_value = "text",
        help_heading = "Operating"
    )]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Follow as a TOML file says
    Run {
        #[arg(value_hint = ValueHint::FilePath)]
        config: PathBuf,
    },
    /// Validate a TOML file, and show what each sink would be sent for a sample
    Check {
        #[arg(value_hint = ValueHint::FilePath)]
        config: PathBuf,
        /// A log to run through the pipeline; nothing is sent or written
        #[arg(long, value_name = "FILE")]
        sample: Option<PathBuf>,
    },
    /// Rank the patterns in a log by their count
    Top(Box<TopArguments>),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print the JSON Schema of the configuration
    Schema,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArguments {
    /// Files, directories or globs; none, or -, is stdin
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// How lines are read [default: auto]
    #[arg(long, value_name = "NAME")]
    format: Option<Format>,
    /// Read only the files that match
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Pass over the files and directories that match
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// auto, off, or a regex for the first line of a record
    #[arg(long, value_name = "RULE")]
    multiline: Option<String>,
    /// Named groups become fields; a line that does not match stays text
    #[arg(long, value_name = "RE")]
    regex: Option<String>,
    /// The zone of times that have none [default: the system's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// The encoding of input that is not UTF-8 and has no BOM, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// When a dump was taken: turns ages into times, and supplies a missing year
    #[arg(long, value_name = "TIME")]
    now: Option<String>,
    /// Keep the records that match, such as 'level >= warn and service == "cart"'
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// Mask credentials
    #[arg(long, help_heading = "Fields")]
    redact: bool,
    /// Make the fold key of these fields alone
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Folding")]
    fold_by: Vec<String>,
    /// Also mask what this regex matches in patterns
    #[arg(long, value_name = "RE", help_heading = "Folding")]
    mask: Vec<String>,
    /// The memory for open groups [default: 32MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Folding")]
    fold_memory: Option<String>,
}

#[derive(Args)]
pub struct TopArguments {
    #[command(flatten)]
    input: InputArguments,
    /// Show this many patterns [default: 20, or all with --json]
    #[arg(short = 'n', long, value_name = "N", help_heading = "Output")]
    pub limit: Option<usize>,
    /// One JSON object a pattern
    #[arg(long, help_heading = "Output")]
    pub json: bool,
}

#[derive(Args)]
pub struct PipelineArguments {
    /// Keep reading as files grow, rotate and appear
    #[arg(short, long, help_heading = "Input")]
    pub follow: bool,
    #[command(flatten)]
    input: InputArguments,
    /// Where to begin in the files that are there at the very first start [default: beginning]
    #[arg(long, value_name = "WHERE", requires = "follow", help_heading = "Input")]
    from: Option<Start>,
    /// Use no notifications and scan more often, as a network file system needs
    #[arg(long, requires = "follow", help_heading = "Input")]
    poll: bool,

    /// Count repeats instead of repeating them
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "exact", help_heading = "Folding")]
    fold: Option<Mode>,
    /// When following, how often repeats are reported [default: 60s]; otherwise, splits groups by event time
    #[arg(long, value_name = "DURATION", help_heading = "Folding")]
    window: Option<String>,
    /// Keep every record, and only add its group's key and pattern
    #[arg(long, help_heading = "Folding")]
    annotate: bool,

    /// Add a field
    #[arg(long, value_name = "K=V", value_parser = pair, help_heading = "Fields")]
    set: Vec<(String, String)>,
    /// Add this machine's name as _host
    #[arg(long, help_heading = "Fields")]
    hostname: bool,
    /// Rename the roles to timestamp, level and message, in canonical form
    #[arg(long, help_heading = "Fields")]
    normalize: bool,
    /// Rename a field
    #[arg(long, value_name = "OLD=NEW", value_parser = pair, help_heading = "Fields")]
    rename: Vec<(String, String)>,
    /// Remove these fields
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Fields")]
    drop: Vec<String>,
    /// Remove all fields but these
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Fields")]
    keep: Vec<String>,

    /// Append JSON lines to this file
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// POST to this address
    #[arg(long, value_name = "URL", help_heading = "Output")]
    webhook: Option<String>,
    /// The service that the webhook's body is made for [default: as its host suggests, else json]
    #[arg(long, value_name = "NAME", requires = "webhook", help_heading = "Output")]
    preset: Option<Preset>,
    /// PagerDuty's integration key
    #[arg(long, value_name = "KEY", env = "TAILFOLD_ROUTING_KEY", hide_env_values = true, help_heading = "Output")]
    routing_key: Option<String>,
    /// Send nothing older than this from files that are there at the first start, or off [alerts: 15m]
    #[arg(long, value_name = "DURATION", requires = "webhook", help_heading = "Output")]
    max_age: Option<String>,
    /// Tell the webhook when a group has been quiet for this long
    #[arg(long, value_name = "DURATION", requires = "webhook", help_heading = "Output")]
    resolve_after: Option<String>,
    /// Write NDJSON to stdout, even on a terminal
    #[arg(long, conflicts_with = "pretty", help_heading = "Output")]
    json: bool,
    /// Write aligned lines to stdout, even into a pipe
    #[arg(long, help_heading = "Output")]
    pretty: bool,

    /// Where positions, counts and undelivered records are kept [default: under the user's state directory]
    #[arg(long, value_name = "DIR", help_heading = "Operating")]
    state: Option<PathBuf>,
    /// Shut down once this file exists
    #[arg(long, value_name = "PATH", requires = "follow", help_heading = "Operating")]
    until_file: Option<PathBuf>,
    /// Serve /metrics, /healthz and /readyz on this address
    #[arg(long, value_name = "ADDR", help_heading = "Operating")]
    listen: Option<String>,
    /// How long a shutdown may take [default: 15s]
    #[arg(long, value_name = "DURATION", help_heading = "Operating")]
    drain_timeout: Option<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected a name, `=` and a value")
}

impl InputArguments {
    /// Settings with the folding that these flags describe, for the caller to keep or drop.
    fn settings(self) -> Settings {
        let Self { format, multiline, regex, timezone, encoding, now, include, exclude, .. } = self;
        let reading = Source { format, multiline, regex, timezone, encoding, now, ..Source::default() };
        let (dashes, paths): (Vec<_>, Vec<_>) = self.paths.into_iter().partition(|path| path.as_os_str() == "-");
        let stdin =
            (paths.is_empty() || !dashes.is_empty()).then(|| Source { kind: SourceKind::Stdin, ..reading.clone() });
        let files = (!paths.is_empty()).then_some(Source { paths, include, exclude, ..reading });
        Settings {
            source: files.into_iter().chain(stdin).collect(),
            condition: self.condition,
            fold: Some(Fold {
                by: self.fold_by,
                masks: self.mask,
                max_bytes: self.fold_memory.map(Size::Text),
                ..Fold::default()
            }),
            enrich: Enrich { redact: self.redact, ..Enrich::default() },
            ..Settings::default()
        }
    }
}

impl TopArguments {
    pub fn settings(self) -> Settings {
        let mut settings = self.input.settings();
        settings.fold.get_or_insert_default().mode = Some(Mode::Pattern);
        settings
    }
}

impl PipelineArguments {
    pub fn settings(self) -> Settings {
        let mut settings = self.input.settings();
        if let Some(files) = settings.source.iter_mut().find(|source| source.kind == SourceKind::File) {
            (files.from, files.poll) = (self.from, Some(self.poll));
        }
        let fold = Fold {
            mode: self.fold,
            window: self.window,
            annotate: self.annotate,
            ..settings.fold.take().unwrap_or_default()
        };
        let folds = fold.mode.is_some()
            || fold.window.is_some()
            || fold.annotate
            || !fold.by.is_empty()
            || !fold.masks.is_empty();
        let pretty = (self.json || self.pretty).then_some(self.pretty);
        let stdout = (pretty.is_some() && self.output.is_none() && self.webhook.is_none() || self.pretty)
            .then(|| Sink { pretty, ..Sink::default() });
        let file = self.output.filter(|path| path.as_os_str() != "-").map(|path| Sink {
            kind: SinkKind::File,
            path: Some(path),
            ..Sink::default()
        });
        let webhook = self.webhook.map(|url| {
            // A condition on the level is the user's own word on what is worth an alert.
            let condition =
                settings.condition.clone().filter(|text| text.parse::<Condition>().is_ok_and(|it| it.reads("level")));
            let is_pagerduty = self.preset.or_else(|| Some(Preset::of(&url.parse().ok()?))) == Some(Preset::Pagerduty);
            let (routing_key, max_age, resolve_after) =
                (self.routing_key.filter(|_| is_pagerduty), self.max_age, self.resolve_after);
            Sink {
                kind: SinkKind::Webhook,
                url: Some(url),
                preset: self.preset,
                condition,
                routing_key,
                max_age,
                resolve_after,
                ..Sink::default()
            }
        });
        let Self { hostname, normalize, drop, keep, .. } = self;
        let (set, rename) =
            (self.set.into_iter().map(|(key, value)| (key, value.into())).collect(), self.rename.into_iter().collect());
        Settings {
            state_dir: self.state,
            listen: self.listen,
            until_file: self.until_file,
            drain_timeout: self.drain_timeout,
            fold: folds.then_some(fold),
            enrich: Enrich { set, hostname, rename, normalize, drop, keep, ..settings.enrich },
            sink: [stdout, file, webhook].into_iter().flatten().collect(),
            ..settings
        }
    }
}
