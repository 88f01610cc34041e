//! HTTP receivers. A preset turns a request's records into a body, and [`Poster`] sends it.

mod alert;
mod alertmanager;
mod digest;
mod discord;
mod pagerduty;
mod poster;
mod rate;
mod sign;
mod slack;
mod teams;
mod template;

use std::fmt;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outbox::Capacity;
use alert::Alert;
use digest::Digest;
pub use poster::{Poster, Transport};
pub use rate::RateLimit;
pub use sign::Signer;
pub use template::Template;

/// The service that a webhook's body is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// An array of records
    #[default]
    Json,
    /// Records, one a line
    Ndjson,
    /// A Slack incoming webhook
    Slack,
    /// A Discord webhook
    Discord,
    /// A Microsoft Teams workflow
    Teams,
    /// PagerDuty's Events API v2
    Pagerduty,
    /// Prometheus Alertmanager's API v2
    Alertmanager,
}

impl Preset {
    pub(crate) fn name(self) -> &'static str {
        ["json", "ndjson", "slack", "discord", "teams", "pagerduty", "alertmanager"][self as usize]
    }

    /// The preset that a well-known address calls for.
    pub(crate) fn of(url: &Url) -> Self {
        let host = url.host_str().unwrap_or("");
        let is_under = |domains: &[&str]| {
            domains
                .iter()
                .any(|domain| host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.')))
        };
        if is_under(&["hooks.slack.com", "hooks.slack-gov.com"]) {
            Self::Slack
        } else if is_under(&["discord.com", "discordapp.com"]) {
            Self::Discord
        } else if is_under(&["logic.azure.com", "api.powerplatform.com", "api.powerautomate.com", "webhook.office.com"])
        {
            Self::Teams
        } else if is_under(&["pagerduty.com"]) {
            Self::Pagerduty
        } else if url.path().ends_with(alertmanager::PATH) {
            Self::Alertmanager
        } else {
            Self::Json
        }
    }

    /// Whether people read what it sends.
    pub(crate) fn is_alert(self) -> bool {
        !matches!(self, Self::Json | Self::Ndjson)
    }

    pub(crate) fn is_chat(self) -> bool {
        matches!(self, Self::Slack | Self::Discord | Self::Teams)
    }

    pub(crate) fn default_rate_limit(self) -> Option<RateLimit> {
        let (requests, minutes) = match self {
            Self::Slack | Self::Discord => (20, 1),
            Self::Teams => (25, 5),
            Self::Pagerduty => (100, 1),
            Self::Json | Self::Ndjson | Self::Alertmanager => return None,
        };
        Some(RateLimit { requests, period: Duration::from_secs(60 * minutes) })
    }

    /// Completes an address with what the service needs.
    pub(crate) fn adapt(self, url: &mut Url) {
        match self {
            Self::Discord => discord::adapt(url),
            Self::Alertmanager if url.path() == "/" => url.set_path(alertmanager::PATH),
            _ => {}
        }
    }
}

pub struct Webhook {
    pub url: Url,
    pub client: Client,
    pub headers: HeaderMap,
    pub preset: Preset,
    /// Takes the place of the preset.
    pub template: Option<Template>,
    pub signer: Option<Signer>,
    pub gzip: bool,
    pub rate_limit: Option<RateLimit>,
    pub routing_key: String,
    pub instance: Option<String>,
    /// This machine's name, for alerts whose record names none.
    pub host: String,
    /// Every text that must not be printed.
    pub secrets: Vec<String>,
}

impl fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Webhook").field("preset", &self.preset).finish_non_exhaustive()
    }
}

/// The records of one request. A chat message sums them up as they come, so its backlog may be of any size.
#[derive(Default)]
pub struct Load {
    lines: Vec<u8>,
    digest: Digest,
}

impl Webhook {
    fn capacity(&self) -> Capacity {
        let (bytes, records) = match self.preset {
            _ if self.template.is_some() => (0, 1),
            Preset::Pagerduty => (0, 1),
            Preset::Alertmanager => (256 << 10, 64),
            Preset::Json | Preset::Ndjson => (512 << 10, u64::MAX),
            Preset::Slack | Preset::Discord | Preset::Teams => (usize::MAX, u64::MAX),
        };
        Capacity { bytes, records }
    }

    fn pack(&self, load: &mut Load, lines: &[u8]) {
        if self.preset.is_chat() {
            super::lines(lines).for_each(|line| load.digest.add(Alert::read(line, &self.host)));
        } else {
            // The array's bracket, so that the lines need not be moved for it.
            load.lines.extend((self.is_array() && load.lines.is_empty()).then_some(b'['));
            load.lines.extend_from_slice(lines);
        }
    }

    fn is_array(&self) -> bool {
        self.preset == Preset::Json && self.template.is_none()
    }

    /// A pure function of its arguments, so that a retry has the same body. `committed` is when the records were.
    fn body(&self, load: Load, state_id: &str, committed: i64) -> Result<Vec<u8>, String> {
        let Load { mut lines, digest } = load;
        if let Some(template) = &self.template {
            return template.render(&lines);
        }
        let instance = self.instance.as_deref().unwrap_or(state_id);
        let alerts = || super::lines(&lines).map(|line| Alert::read(line, &self.host));
        let body = match self.preset {
            Preset::Ndjson => return Ok(lines),
            Preset::Json => {
                let mut at = 0;
                while let Some(length) = memchr::memchr(b'\n', &lines[at..]) {
                    at += length;
                    lines[at] = if at + 1 == lines.len() { b']' } else { b',' };
                }
                return Ok(lines);
            }
            Preset::Slack => slack::body(&digest),
            Preset::Discord => discord::body(&digest),
            Preset::Teams => teams::body(&digest),
            Preset::Pagerduty => {
                alerts().map(|alert| pagerduty::body(&alert, &self.routing_key, instance)).next().unwrap_or_default()
            }
            Preset::Alertmanager => alerts().map(|alert| alertmanager::entry(&alert, instance, committed)).collect(),
        };
        Ok(body.to_string().into_bytes())
    }

    /// The bodies that `lines` would be sent in, with secrets masked.
    pub fn preview(&self, lines: &[u8], now: i64) -> Vec<String> {
        let (capacity, mut loads) = (self.capacity(), Vec::<(Load, u64)>::new());
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let has_room = |(load, records): &(Load, u64)| {
                *records < capacity.records && load.lines.len() + line.len() <= capacity.bytes
            };
            if !loads.last().is_some_and(has_room) {
                loads.push(Default::default());
            }
            if let Some((load, records)) = loads.last_mut() {
                self.pack(load, line);
                *records += 1;
            }
        }
        let bodies = loads.into_iter().map(|(load, _)| self.body(load, "INSTANCE", now));
        bodies
            .map(|body| {
                self.without_secrets(&body.map_or_else(|error| error, |body| String::from_utf8_lossy(&body).into()))
            })
            .collect()
    }

    fn without_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[REDACTED]"))
    }
}

#[cfg(test)]
mod tests;
