//! The command: its subcommands, its signals and its exit status.

mod args;
mod check;
mod logging;
mod progress;
mod top;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tokio::signal::unix::{SignalKind, signal};
use tracing::error;

use crate::sink::{Destination, stdout};
use crate::{Config, ConfigError, Control, Error, Pipeline, Settings};
use args::{Arguments, Command};

/// Why the command did not do all that it was asked.
enum Failure {
    /// The details have been logged.
    Incomplete,
    Config(ConfigError),
    Pipeline(Error),
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if let Error::Incomplete(_) = error { Self::Incomplete } else { Self::Pipeline(error) }
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let Arguments { command, pipeline, log_format } = Arguments::parse();
    logging::start(log_format);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(|error| Error::Internal(error.to_string()).into()).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                None if pipeline.follow => run(Config::following(pipeline.settings())?).await,
                None => run(Config::to_end(pipeline.settings())?).await,
                Some(Command::Run { config }) => run(Config::load(config)?).await,
                Some(Command::Check { config, sample }) => check::run(&config, sample).await,
                Some(Command::Top(arguments)) => top::run(*arguments).await,
                Some(Command::Completions { shell }) => {
                    generated(|text| clap_complete::generate(shell, &mut Arguments::command(), "tailfold", text))
                }
                Some(Command::Man) => generated(|text| drop(clap_mangen::Man::new(Arguments::command()).render(text))),
                Some(Command::Schema) => print(format!("{:#}\n", schemars::schema_for!(Settings).as_value())),
            }
        });
        // A thread may be stuck writing to a pipe that nobody reads.
        runtime.shutdown_background();
        outcome
    });
    let (problem, status) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Incomplete) => return ExitCode::FAILURE,
        Err(Failure::Config(error)) => (error.to_string(), 2),
        Err(Failure::Pipeline(error @ (Error::State(_) | Error::Listen(..) | Error::Fleet(_)))) => {
            (error.to_string(), 2)
        }
        Err(Failure::Pipeline(error)) => (error.to_string(), 1),
    };
    error!(target: "fatal", "{problem}");
    ExitCode::from(status)
}

async fn run(config: Config) -> Result<(), Failure> {
    let shares_screen = io::stdout().is_terminal()
        && config.routes.iter().any(|route| matches!(route.destination, Destination::Stdout(_)));
    config.follow.then(crate::source::file::make_room_for_descriptors);
    let (follow, pipeline) = (config.follow, Pipeline::new(config));
    let (signals, progress) =
        (obey_signals(pipeline.control(), follow), progress::show(pipeline.metrics(), !follow && !shares_screen));
    tokio::select! {
        biased;
        () = signals => Err(Failure::Incomplete),
        report = pipeline.run() => if report?.is_complete() { Ok(()) } else { Err(Failure::Incomplete) },
        never = progress => match never {},
    }
}

/// Ends at the second signal to stop. For a conversion, SIGHUP keeps its usual meaning.
async fn obey_signals(control: Control, follow: bool) {
    let [terminate, interrupt] = [SignalKind::terminate(), SignalKind::interrupt()].map(signal);
    let (Ok(mut terminate), Ok(mut interrupt)) = (terminate, interrupt) else { return std::future::pending().await };
    let mut hang_up = follow.then(|| signal(SignalKind::hangup()).ok()).flatten();
    for _ in 0..2 {
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                Some(()) = async { hang_up.as_mut()?.recv().await } => control.reload(),
            }
        }
        control.stop();
    }
}

fn generated(generate: impl FnOnce(&mut Vec<u8>)) -> Result<(), Failure> {
    let mut text = Vec::new();
    generate(&mut text);
    print(text)
}

fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    match stdout::write(text.as_ref(), stdout::Style::Json) {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Write { what: "stdout".into(), source }.into())
        }
        _ => Ok(()),
    }
}
