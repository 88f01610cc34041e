//! `tailfold check`: validates a configuration, and shows what it would send. It sends and writes nothing.

use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use tokio::sync::mpsc;

use super::{Failure, print};
use crate::config::Route;
use crate::config::settings::{Source, SourceKind};
use crate::record::{grouped, harmless};
use crate::sink::{Destination, Remote, count_lines};
use crate::{Config, Pipeline, Settings};

const MOST_SHOWN: usize = 20;

pub async fn run(file: &Path, sample: Option<PathBuf>) -> Result<(), Failure> {
    let names: Vec<_> = Config::load(file)?.routes.into_iter().map(|route| route.name).collect();
    print(format!("{} is valid; its sinks are {}\n", file.display(), names.join(", ")))?;
    let Some(sample) = sample else { return Ok(()) };

    let read_sample = |settings: &mut Settings| {
        let first = settings.source.iter().find(|source| source.kind != SourceKind::Nats).cloned().unwrap_or_default();
        let paths = vec![std::path::absolute(&sample).unwrap_or(sample)];
        settings.source = vec![Source { kind: SourceKind::File, paths, from: None, ..first }];
        (settings.state_dir, settings.listen, settings.until_file) = (None, None, None);
    };
    let mut config = Config::load_with(file, false, &|name| std::env::var(name).ok(), read_sample)?;
    let mut census = config.clone();
    let destinations: Vec<_> = config.routes.iter().map(|route| route.destination.clone()).collect();
    // A sample stands for lines that are yet to come, however old it is.
    config.routes.iter_mut().for_each(|route| route.max_age = None);
    let (outputs, _) = collect(config).await?;
    for ((name, destination), lines) in names.iter().zip(destinations).zip(outputs) {
        let (unit, texts) = match destination {
            Destination::Remote(Remote::Webhook(webhook), _) => {
                ("request", webhook.preview(&lines, jiff::Timestamp::now().as_millisecond()))
            }
            _ => ("line", String::from_utf8_lossy(&lines).lines().map(String::from).collect()),
        };
        let more =
            if texts.len() > MOST_SHOWN { format!(", of which the first {MOST_SHOWN} are") } else { String::new() };
        print(format!(
            "\nsink {name} would get {} record(s) in {} {unit}(s){more}:\n",
            grouped(count_lines(&lines)),
            grouped(texts.len() as u64)
        ))?;
        texts
            .iter()
            .take(MOST_SHOWN)
            .flat_map(|text| text.lines())
            .try_for_each(|line| print(format!("{}\n", harmless(line))))?;
    }

    let (condition, destination) = ("not level >= trace".parse().ok(), Destination::Stdout(Default::default()));
    census.condition = None;
    census.routes =
        vec![Route { name: "census".into(), condition, max_age: None, folding: None, redactor: None, destination }];
    let (unlevelled, read) = collect(census).await?;
    let unlevelled = grouped(count_lines(&unlevelled.concat()));
    print(format!(
        "\n{unlevelled} of {} record(s) had no level, and meet no condition such as `level >= warn`\n",
        grouped(read)
    ))
}

/// Each sink's lines, and the number of records read.
async fn collect(mut config: Config) -> Result<(Vec<Vec<u8>>, u64), Failure> {
    let gather = |route: &mut Route| {
        let (sender, mut blocks) = mpsc::channel(1);
        route.destination = Destination::Channel(sender);
        async move {
            let mut lines = Vec::new();
            while let Some(block) = blocks.recv().await {
                lines.extend_from_slice(&block);
            }
            lines
        }
    };
    let gatherers = join_all(config.routes.iter_mut().map(gather).collect::<Vec<_>>());
    let (report, outputs) = tokio::join!(Pipeline::new(config).run(), gatherers);
    report.map_err(Failure::from).and_then(|report| {
        if report.is_complete() { Ok((outputs, report.records_read)) } else { Err(Failure::Incomplete) }
    })
}
