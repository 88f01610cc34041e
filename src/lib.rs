//! Tail, parse, fold and forward logs.
//!
//! [`Settings`] are what a TOML file or the command line says. They are checked and compiled into a [`Config`], which a
//! [`Pipeline`] runs: into its sinks, or into a stream of [`Record`]s.
//!
//! ```
//! use futures_util::TryStreamExt;
//! use tailfold::{Config, Pipeline, Settings};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut settings = Settings::for_paths(["examples/ticket.txt"]);
//! settings.condition = Some(r#"reason == "FailedMount""#.into());
//! let records: Vec<_> = Pipeline::new(Config::to_end(settings)?).records().try_collect().await?;
//! assert_eq!(records[0].to_value()?["volume"], "tls");
//! # Ok(())
//! # }
//! ```

#[doc(hidden)]
pub mod cli;
mod config;
mod enrich;
mod filter;
mod fold;
mod metrics;
mod parse;
mod pipeline;
mod record;
mod sink;
mod source;
mod state;

pub use config::{Config, ConfigError, Settings, settings};
#[doc(hidden)]
pub use pipeline::convert_in_memory;
pub use pipeline::{Control, Error, Pipeline, Record, Report};
