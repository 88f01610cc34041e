//! `[[sink]]` and `[fold]`, with the defaults that make an alert preset safe.

use std::io::{self, IsTerminal};
use std::time::Duration;

use super::scope::{Checked, Scope};
use super::settings::{Fold, Mode, Preset, Settings, Sink, SinkFold, SinkKind};
use super::{Circumstances, enrich, webhook};
use crate::enrich::Redactor;
use crate::filter::Condition;
use crate::fold::{Alerting, Folding, Pace, Rule};
use crate::sink::outbox::Limit;
use crate::sink::{Destination, Remote, file, stdout};

const COMMON: &str = "name where fold redact max_age min_count resolve_after";
pub const REMOTE: &str = "url max_bytes when_full ca_file cert_file key_file";

/// A sink, and what happens to a record on its way there.
#[derive(Clone, Debug)]
pub struct Route {
    pub name: String,
    pub condition: Option<Condition>,
    pub max_age: Option<Duration>,
    pub folding: Option<Folding>,
    pub redactor: Option<Redactor>,
    pub destination: Destination,
}

pub(super) fn routes(settings: &Settings, root: &Scope<'_>, circumstances: &Circumstances<'_>) -> Checked<Vec<Route>> {
    // Checked even if no sink uses it.
    settings.fold.as_ref().map(|fold| folding(fold, Mode::Exact, Pace::default(), &root.inside("fold"))).transpose()?;
    let (only_stdout, mut routes) = ([Sink::default()], Vec::<Route>::new());
    for (index, sink) in if settings.sink.is_empty() { &only_stdout[..] } else { &settings.sink }.iter().enumerate() {
        let scope = root.inside(format_args!("sink.{index}"));
        let route = route(sink, settings, root, &scope, circumstances)?;
        if routes.iter().any(|earlier| earlier.name == route.name) {
            return Err(
                scope.mistake("name", format!("two sinks are called `{}`: give each a `name` of its own", route.name))
            );
        }
        if sink.path.is_some() && settings.sink[..index].iter().any(|earlier| earlier.path == sink.path) {
            return Err(scope.mistake("path", "two sinks write to this file"));
        }
        routes.push(route);
    }
    Ok(routes)
}

fn route(
    sink: &Sink,
    settings: &Settings,
    root: &Scope<'_>,
    scope: &Scope<'_>,
    circumstances: &Circumstances<'_>,
) -> Checked<Route> {
    let (destination, preset) = destination(sink, scope, circumstances)?;
    let is_alert = preset.is_some_and(Preset::is_alert);
    let default_name = match sink.kind {
        SinkKind::Stdout => "stdout",
        SinkKind::File => "file",
        SinkKind::Webhook => preset.filter(|_| is_alert || sink.preset.is_some()).map_or("webhook", Preset::name),
        SinkKind::Nats => "nats",
    };
    let name = sink.name.clone().unwrap_or(default_name.into());
    if name.is_empty()
        || name.len() > 64
        || name.starts_with('.')
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    {
        return Err(
            scope.mistake("name", "it becomes a file's name, so it takes up to 64 letters, digits, `-`, `_` and `.`")
        );
    }
    let least_level = if preset == Some(Preset::Pagerduty) { "level >= error" } else { "level >= warn" };
    let condition = sink.condition.clone().or(is_alert.then(|| least_level.into()));
    let own_patterns =
        root.each("enrich.redact_patterns", &settings.enrich.redact_patterns, regex::bytes::Regex::new)?;
    Ok(Route {
        name,
        condition: scope.optional("where", &condition, str::parse)?,
        max_age: scope.duration_or("max_age", &sink.max_age, is_alert.then_some(Duration::from_secs(15 * 60)))?,
        folding: sink_folding(sink, settings.fold.as_ref(), preset, scope, circumstances.follow)?,
        redactor: Redactor::new(
            sink.redact.unwrap_or(is_alert || settings.enrich.redact),
            if sink.redact == Some(false) { &[] } else { &own_patterns },
        ),
        destination,
    })
}

fn sink_folding(
    sink: &Sink,
    shared: Option<&Fold>,
    preset: Option<Preset>,
    scope: &Scope<'_>,
    follow: bool,
) -> Checked<Option<Folding>> {
    // Alertmanager forgets an alert that is not sent again, so there one must be kept open until it is resolved.
    let minutes = |minutes: u64| (preset == Some(Preset::Alertmanager)).then_some(Duration::from_secs(60 * minutes));
    let resolve_after = scope.duration_or("resolve_after", &sink.resolve_after, minutes(5))?;
    let window_of = |folding: &Folding| folding.pace.window.unwrap_or(Pace::DEFAULT_WINDOW);
    let has_life = sink.min_count.is_some() || (sink.resolve_after.is_some() && resolve_after.is_some());
    let is_alert = has_life || preset.is_some_and(Preset::is_alert);
    let must_count = is_alert || sink.kind == SinkKind::Nats;
    let default = Fold { window: (sink.kind == SinkKind::Nats && follow).then(|| "5s".into()), ..Fold::default() };
    let shared = shared.filter(|shared| !(must_count && shared.annotate));
    let fold = match &sink.fold {
        Some(SinkFold::Own(fold)) => Some(fold),
        Some(SinkFold::Switch(on)) => on.then(|| shared.unwrap_or(&default)),
        None => shared.or(must_count.then_some(&default)),
    };
    if fold.is_none_or(|fold| fold.annotate) && (has_life || sink.kind == SinkKind::Nats) {
        return Err(
            scope.mistake("fold", "min_count, resolve_after and the nats sink work on counts, so this sink must fold")
        );
    }
    let alerting =
        is_alert.then_some(Alerting { min_count: sink.min_count.unwrap_or(0), resolve_after, refresh: None });
    let (mode, pace) =
        (if must_count { Mode::Pattern } else { Mode::Exact }, Pace { live: follow, alerting, ..Pace::default() });
    let mut folding = fold.map(|fold| folding(fold, mode, pace, &scope.inside("fold"))).transpose()?;
    if let Some(folding) = &mut folding {
        let refresh = minutes(1).map(|minute| minute.min(window_of(folding)));
        folding.pace.alerting = alerting.map(|alerting| Alerting { refresh, ..alerting });
    }
    Ok(folding)
}

fn folding(fold: &Fold, default_mode: Mode, pace: Pace, scope: &Scope<'_>) -> Checked<Folding> {
    let mode = fold.mode.unwrap_or(if fold.masks.is_empty() { default_mode } else { Mode::Pattern });
    if mode == Mode::Exact && !fold.masks.is_empty() {
        return Err(scope.mistake("masks", "they need the pattern mode"));
    }
    let max_bytes = scope
        .size("max_bytes", &fold.max_bytes)?
        .map_or(pace.max_bytes, |bytes| bytes.try_into().unwrap_or(usize::MAX));
    Ok(Folding {
        rule: Rule::new(mode, enrich::paths(&fold.by), scope.each("masks", &fold.masks, regex::Regex::new)?),
        pace: Pace { window: scope.duration("window", &fold.window)?, max_bytes, ..pace },
        annotate: fold.annotate,
        timeline: false,
    })
}

/// With a webhook comes the preset whose defaults apply.
fn destination(
    sink: &Sink,
    scope: &Scope<'_>,
    circumstances: &Circumstances<'_>,
) -> Checked<(Destination, Option<Preset>)> {
    let limit = || {
        Ok(Limit {
            max_bytes: scope.size("max_bytes", &sink.max_bytes)?.unwrap_or(1 << 30),
            when_full: sink.when_full.unwrap_or_default(),
        })
    };
    let destination = match sink.kind {
        SinkKind::Stdout => {
            scope.only(sink, &[COMMON, "pretty"])?;
            let is_pretty = sink.pretty.unwrap_or(io::stdout().is_terminal());
            Destination::Stdout(if is_pretty {
                stdout::Style::Pretty { colour: stdout::takes_colour() }
            } else {
                stdout::Style::Json
            })
        }
        SinkKind::File => {
            scope.only(sink, &[COMMON, "path max_size keep"])?;
            let path = scope.path(scope.check("path", sink.path.as_ref().ok_or("a file sink needs one"))?);
            let max_size = scope.size("max_size", &sink.max_size)?;
            if sink.keep.is_some_and(|keep| max_size.is_none() || !(1..=9999).contains(&keep)) {
                return Err(scope.mistake("keep", "it goes with max_size, and is from 1 to 9999"));
            }
            Destination::File(file::Target { path, max_size, keep: sink.keep.unwrap_or(5) })
        }
        SinkKind::Webhook => {
            scope.only(sink, &[COMMON, REMOTE, webhook::KEYS])?;
            let (webhook, preset) = webhook::webhook(sink, scope, circumstances.secrets)?;
            return Ok((Destination::Remote(Remote::Webhook(webhook.into()), limit()?), Some(preset)));
        }
        #[cfg(feature = "nats")]
        SinkKind::Nats => {
            scope.only(sink, &[COMMON, REMOTE, super::nats::KEYS])?;
            Destination::Remote(Remote::Nats(super::nats::publisher(sink, scope)?.into()), limit()?)
        }
        #[cfg(not(feature = "nats"))]
        SinkKind::Nats => return Err(scope.mistake("type", "this tailfold was built without its nats feature")),
    };
    Ok((destination, None))
}
