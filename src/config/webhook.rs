//! A webhook sink's own keys.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::scope::{Checked, Scope};
use super::settings::{Preset, Sink};
use crate::sink::webhook::{Signer, Template, Transport, Webhook};

pub const KEYS: &str = "url_file preset body headers secret routing_key instance timeout gzip rate_limit proxy";

/// Also returns the preset whose defaults apply: a known service's hold even for a body of the user's own.
pub fn webhook(sink: &Sink, scope: &Scope<'_>, substituted: &[String]) -> Checked<(Webhook, Preset)> {
    let (key, text) = match (&sink.url, &sink.url_file) {
        (Some(url), None) => ("url", url.clone()),
        (None, Some(path)) => ("url_file", scope.text_file("url_file", path)?),
        _ => return Err(scope.mistake("url", "a webhook needs either url or url_file")),
    };
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = scope.check(key, url.ok_or("expected an address that starts with http:// or https://"))?;
    if sink.body.is_some() && sink.preset.is_some() {
        return Err(scope.mistake("body", "it takes the place of a preset: leave one of the two out"));
    }
    let manner = sink.preset.unwrap_or_else(|| Preset::of(&url));
    let preset = if sink.body.is_some() { Preset::Json } else { manner };
    let routing_key = sink.routing_key.as_deref().unwrap_or("").trim().to_owned();
    if (preset == Preset::Pagerduty) == routing_key.is_empty() {
        return Err(scope.mistake("routing_key", "the pagerduty preset needs one, and no other takes one"));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in &sink.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) = scope.check(
            "headers",
            header.ok_or_else(|| format!("`{name}` or its value holds a character that HTTP forbids")),
        )?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    let identity = match (&sink.cert_file, &sink.key_file) {
        (Some(certificate), Some(key)) => {
            Some([scope.file("cert_file", certificate)?, scope.file("key_file", key)?].join(&b'\n'))
        }
        (None, None) => None,
        _ => return Err(scope.mistake("cert_file", "it goes together with key_file")),
    };
    let transport = Transport {
        timeout: scope.duration("timeout", &sink.timeout)?.unwrap_or(Duration::from_secs(15)),
        authorities: sink.ca_file.as_ref().map(|path| scope.file("ca_file", path)).transpose()?,
        identity,
        proxy: sink.proxy.clone(),
    };
    let rate_limit = match sink.rate_limit.as_deref() {
        Some("off") => None,
        _ => scope.optional("rate_limit", &sink.rate_limit, str::parse)?.or(manner.default_rate_limit()),
    };
    let told = sink.headers.values().chain(&sink.secret).chain(&sink.proxy).chain(substituted).chain([&routing_key]);
    let secrets = secrets(&url, told.map(String::as_str));
    preset.adapt(&mut url);
    let webhook = Webhook {
        client: scope.check(key, transport.client(&url))?,
        url,
        headers,
        preset,
        template: scope.optional("body", &sink.body, Template::new)?,
        signer: scope.optional("secret", &sink.secret, |secret| Signer::new(secret.trim()))?,
        gzip: sink.gzip == Some(true),
        rate_limit,
        routing_key,
        instance: sink.instance.clone(),
        host: super::host_name(),
        secrets,
    };
    Ok((webhook, manner))
}

/// A receiver may echo any part of a request. Longest first, and without parts so short that they are common words.
fn secrets<'t>(url: &'t Url, told: impl Iterator<Item = &'t str>) -> Vec<String> {
    let wholes =
        [url.as_str(), url.path(), url.query().unwrap_or(""), url.password().unwrap_or("")].into_iter().chain(told);
    let with_parts = wholes.flat_map(|whole| [whole].into_iter().chain(whole.split(['/', '&', '=', ' ', '?'])));
    let is_telling = |part: &&str| {
        part.len() >= 12
            || (part.len() >= 6 && !part.bytes().all(|byte| byte.is_ascii_alphabetic() || b"/:".contains(&byte)))
    };
    let mut secrets: Vec<_> = with_parts.filter(is_telling).map(String::from).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}
