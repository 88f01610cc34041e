//! `tailfold top`: the patterns of a log, ranked by count.

use std::cmp::Reverse;
use std::fmt::Write;
use std::io;

use anstyle::Style;
use bumpalo::Bump;
use futures_util::StreamExt;
use indexmap::IndexMap;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::args::TopArguments;
use super::{Failure, print, progress};
use crate::parse::json::read_object;
use crate::record::{Clock, Level, Record, Time, Value, grouped, harmless};
use crate::sink::stdout::{ink_of, takes_colour};
use crate::{Config, Pipeline};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE: usize = 16;
/// Past this many patterns, the rarer half is only counted.
const MOST_PATTERNS: usize = 100_000;

#[derive(Default, Serialize)]
struct Row {
    count: u64,
    share: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<Level>,
    pattern: String,
    /// What tells it from a row with the same pattern.
    #[serde(skip_serializing_if = "String::is_empty")]
    origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_seen: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_seen: Option<String>,
    /// Counts in equal slices of the whole log's time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sparkline: Vec<u64>,
    examples: Vec<String>,
    key: String,
    #[serde(skip)]
    seen: Option<[Time; 2]>,
    #[serde(skip)]
    timeline: Vec<(i64, u64)>,
}

#[derive(Default)]
struct Ranking {
    rows: IndexMap<String, Row>,
    total: u64,
    /// Patterns that were let go.
    pruned: usize,
}

pub async fn run(arguments: TopArguments) -> Result<(), Failure> {
    let (json, limit) = (arguments.json, arguments.limit);
    let mut config = Config::to_end(arguments.settings())?;
    config.routes.iter_mut().filter_map(|route| route.folding.as_mut()).for_each(|folding| folding.timeline = true);
    let (pipeline, mut ranking) = (Pipeline::new(config), Ranking::default());
    let (progress, mut records) = (progress::show(pipeline.metrics(), true), pipeline.records());
    let rank = async {
        while let Some(record) = records.next().await {
            ranking.add(record?.json());
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = rank => outcome,
        never = progress => match never {},
    };
    let (patterns, total) = (ranking.rows.len() + ranking.pruned, ranking.total);
    let rows = ranking.finish(limit.unwrap_or(if json { usize::MAX } else { 20 }));
    let terminal = || {
        rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| usize::from(size.ws_col)).filter(|&width| width > 0)
    };
    let width = terminal().or_else(|| std::env::var("COLUMNS").ok()?.parse().ok());
    print(match json {
        true => rows.iter().filter_map(|row| serde_json::to_string(row).ok()).map(|line| line + "\n").collect(),
        false => table(&rows, patterns, total, width.unwrap_or(usize::MAX), takes_colour()),
    })?;
    outcome
}

impl Ranking {
    fn add(&mut self, json: &str) {
        let (arena, clock) = (Bump::new(), Clock::default());
        let mut record = Record::new(&arena, &clock);
        read_object(json, &mut record);
        let Some(fold) = record.field("_fold") else { return };
        let text = |key| fold.member(key).map_or("", |value| value.text(&arena));
        let origin = || {
            let workload = record.field("_k8s").and_then(|kubernetes| kubernetes.member("workload")).map(Value::raw);
            workload
                .or_else(|| ["workload", "service", "app"].iter().find_map(|key| record.text(key)))
                .unwrap_or("")
                .to_owned()
        };
        // A group comes more than once if the fold table was full.
        let row = self.rows.entry(text("key").into()).or_insert_with_key(|key| {
            let examples = fold
                .member("examples")
                .into_iter()
                .flat_map(Value::items)
                .map(|example| example.text(&arena).into())
                .collect();
            Row {
                key: key.clone(),
                pattern: text("pattern").into(),
                level: record.level(),
                origin: origin(),
                examples,
                ..Row::default()
            }
        });
        let count = text("count").parse().unwrap_or(0);
        (row.count, self.total) = (row.count.saturating_add(count), self.total.saturating_add(count));
        let times = ["first_seen", "last_seen"].map(|key| record.calendar.read_field(text(key)));
        let times: Vec<_> = times.into_iter().flatten().chain(row.seen.into_iter().flatten()).collect();
        row.seen = times.iter().min().zip(times.iter().max()).map(|(first, last)| [*first, *last]);
        row.timeline.extend(serde_json::from_str::<Vec<(i64, u64)>>(text("timeline")).unwrap_or_default());
        if self.rows.len() > MOST_PATTERNS {
            self.pruned += self.rows.len() - MOST_PATTERNS / 2;
            self.rows.sort_by_key(|_, row| Reverse(row.count));
            self.rows.truncate(MOST_PATTERNS / 2);
        }
    }

    fn finish(self, limit: usize) -> Vec<Row> {
        let seconds = || self.rows.values().filter_map(|row| row.seen).flatten().map(|time| time.second);
        let (start, end) = (seconds().min().unwrap_or(0), seconds().max().unwrap_or(0));
        let (mut rows, arena): (Vec<_>, _) = (self.rows.into_values().collect(), Bump::new());
        rows.sort_by_key(|row| Reverse(row.count));
        rows.truncate(limit);
        for row in &mut rows {
            row.share = row.count as f64 / self.total.max(1) as f64;
            [row.first_seen, row.last_seen] =
                [0, 1].map(|end| row.seen.map(|seen| seen[end].format(&arena).to_owned()));
            row.sparkline = vec![0; if row.timeline.is_empty() { 0 } else { SPARKLINE }];
            for &(second, count) in &row.timeline {
                let slice = &mut row.sparkline
                    [((second.clamp(start, end) - start) * SPARKLINE as i64 / (end - start + 1)) as usize];
                *slice = slice.saturating_add(count);
            }
        }
        rows
    }
}

/// Columns give way as the width shrinks, so that the pattern always has room.
fn table(rows: &[Row], patterns: usize, total: u64, width: usize, colour: bool) -> String {
    let ink = |style: Style| if colour { style } else { Style::new() };
    let (dim, bold) = (ink(Style::new().dimmed()), ink(Style::new().bold()));
    let times = || rows.iter().flat_map(|row| [&row.first_seen, &row.last_seen]).flatten();
    let (first, last) = (times().min().map_or("", String::as_str), times().max().map_or("", String::as_str));
    // The part of a time that varies: `08:00:00`, `11-03 08:00` or `2026-11-03`.
    let varying = [(10, 11..19), (4, 5..16)]
        .into_iter()
        .find(|(same, _)| first.get(..*same) == last.get(..*same))
        .map_or(0..10, |(_, part)| part);
    let (shows_times, shows_sparkline) = (!first.is_empty() && width >= 80, !first.is_empty() && width >= 100);
    let count_width = rows.first().map_or(0, |row| grouped(row.count).len()).max(5);
    let front = |count: &str, share: &str, level: &str, level_ink: Style, [first, last]: [&str; 2], sparkline: &str| {
        let mut text = format!("{count:>count_width$}  {share:>6}  {level_ink}{level:<5}{level_ink:#}  ");
        text += &if shows_times { format!("{first:<0$}  {last:<0$}  ", varying.len()) } else { String::new() };
        text + &if shows_sparkline { format!("{sparkline:<SPARKLINE$}  ") } else { String::new() }
    };
    let heading = front("COUNT", "SHARE", "LEVEL", Style::new(), ["FIRST", "LAST"], "OVER TIME");
    let mut out = format!("{bold}{heading}PATTERN{bold:#}\n");
    for row in rows {
        let peak = u128::from(row.sparkline.iter().copied().max().unwrap_or(0).max(1));
        let sparkline: String =
            row.sparkline.iter().map(|&count| BARS[(u128::from(count) * 8).div_ceil(peak) as usize]).collect();
        let times = [&row.first_seen, &row.last_seen]
            .map(|time| time.as_deref().and_then(|time| time.get(varying.clone())).unwrap_or("").replace('T', " "));
        let (share, level) = (format!("{:.1}%", row.share * 100.0), row.level.map_or("", Level::name));
        out += &front(&grouped(row.count), &share, level, ink(ink_of(row.level)), [&times[0], &times[1]], &sparkline);
        let has_twin = !row.origin.is_empty()
            && rows.iter().any(|other| other.pattern == row.pattern && other.origin != row.origin);
        let text = format!(
            "{}{}",
            if has_twin { format!("[{}] ", row.origin) } else { String::new() },
            row.pattern.lines().next().unwrap_or("")
        );
        out.extend([&fitted(&harmless(&text), width.saturating_sub(heading.width())), "\n"]);
    }
    let span = if first.is_empty() { String::new() } else { format!(", {first:.19}Z to {last:.19}Z") };
    let shown = if rows.len() < patterns { format!("{} of ", rows.len()) } else { String::new() };
    // Writing to a string cannot fail.
    let _ = writeln!(
        out,
        "{dim}{}{dim:#}",
        fitted(&format!("{shown}{} patterns, {} occurrences{span}", grouped(patterns as u64), grouped(total)), width)
    );
    out
}

fn fitted(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
