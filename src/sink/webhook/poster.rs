//! Makes one HTTP request and says what the answer means.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Client, Identity, Proxy, Response, StatusCode, Url, redirect};
use tokio::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::rate::Limiter;
use super::{Load, Preset, Webhook};
use crate::record::{cut, harmless};
use crate::sink::delivery::{Courier, Outcome, Sender};
use crate::sink::outbox::{Capacity, Span};
use crate::sink::root_cause;

/// How much of an answer is read. It only explains the status.
const LONGEST_ANSWER: usize = 16 << 10;

/// How the receiver is reached.
#[derive(Default)]
pub struct Transport {
    pub timeout: Duration,
    /// PEM, in place of the system's roots.
    pub authorities: Option<Vec<u8>>,
    /// PEM: a certificate and its key.
    pub identity: Option<Vec<u8>>,
    pub proxy: Option<String>,
}

impl Transport {
    pub fn client(&self, url: &Url) -> Result<Client, String> {
        let mut builder = Client::builder()
            .user_agent(concat!("tailfold/", env!("CARGO_PKG_VERSION")))
            .timeout(self.timeout)
            // A redirect may turn the POST into a GET, whose 200 would look like delivery.
            .redirect(redirect::Policy::none());
        if let Some(pem) = &self.authorities {
            let authorities = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_only(authorities.ok_or("ca_file holds no PEM certificate")?);
        } else if url.scheme() == "http" && self.proxy.is_none() {
            // Plain HTTP must work in an image that has no roots.
            builder = builder.tls_certs_only([]);
        }
        if let Some(pem) = &self.identity {
            builder = builder.identity(
                Identity::from_pem(pem).map_err(|_| "cert_file and key_file hold no PEM certificate and key")?,
            );
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy).map_err(|_| "proxy is not a URL")?);
        } else if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))
    }
}

pub struct Poster {
    webhook: Arc<Webhook>,
    sender: Sender,
    limiter: Limiter,
}

impl Poster {
    pub fn new(webhook: Arc<Webhook>, sender: Sender) -> Self {
        let least_gap = Duration::from_millis(if webhook.preset.is_chat() { 1000 } else { 0 });
        Self { limiter: Limiter::new(webhook.rate_limit, least_gap), webhook, sender }
    }

    async fn post(&self, body: Vec<u8>, span: &Span) -> Result<Response, String> {
        let Self { webhook, sender, .. } = self;
        // The id follows from the records' place and the body, so it is the same exactly when the request is.
        let place = format!("{} {} {} {}", sender.state_id, sender.sink, span.start.number(), span.end.number());
        let id = format!("msg_{:032x}", xxh3_128_with_seed(&body, xxh3_64(place.as_bytes())));
        let content_type = if webhook.preset == Preset::Ndjson { "application/x-ndjson" } else { "application/json" };
        let now = jiff::Timestamp::now().as_second();
        let mut request = webhook
            .client
            .post(webhook.url.clone())
            .header(CONTENT_TYPE, content_type)
            .headers(webhook.headers.clone());
        request = request.header("webhook-id", &id).header("webhook-timestamp", now);
        if let Some(signer) = &webhook.signer {
            request = request.header("webhook-signature", signer.sign(&id, now, &body));
        }
        request = if webhook.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            let packed = encoder.write_all(&body).and_then(|()| encoder.finish()).map_err(|error| error.to_string())?;
            request.header(CONTENT_ENCODING, "gzip").body(packed)
        } else {
            request.body(body)
        };
        request.send().await.map_err(|error| {
            if error.is_timeout() { "no answer in time".into() } else { root_cause(&error.without_url()) }
        })
    }
}

impl Courier for Poster {
    type Load = Load;

    fn capacity(&self) -> Capacity {
        self.webhook.capacity()
    }

    fn ready_at(&self) -> Option<Instant> {
        self.limiter.ready_at()
    }

    fn pack(&self, load: &mut Load, lines: &[u8]) {
        self.webhook.pack(load, lines);
    }

    async fn send(&mut self, load: Load, span: &Span) -> Outcome {
        let body = match self.webhook.body(load, &self.sender.state_id, span.committed) {
            Ok(body) => body,
            Err(reason) => return Outcome::Refused(self.webhook.without_secrets(&reason)),
        };
        let sent = self.post(body, span).await;
        self.limiter.note_request(Instant::now());
        let mut response = match sent {
            Ok(response) => response,
            Err(reason) => return Outcome::failed(self.webhook.without_secrets(&reason)),
        };
        let mut answer = Vec::new();
        while answer.len() < LONGEST_ANSWER
            && let Ok(Some(chunk)) = response.chunk().await
        {
            answer.extend_from_slice(&chunk);
        }
        if let Some(pause) = exhausted_for(response.headers()) {
            self.limiter.pause_until(Instant::now() + pause);
        }
        let answer = self.webhook.without_secrets(String::from_utf8_lossy(&answer).trim());
        classify(response.status(), response.headers(), &answer, SystemTime::now())
    }
}

fn seconds_in(headers: &HeaderMap, name: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(headers.get(name)?.to_str().ok()?.trim().parse().ok()?).ok()
}

/// Discord says when a limit is used up, before it is broken.
fn exhausted_for(headers: &HeaderMap) -> Option<Duration> {
    let pause = seconds_in(headers, "x-ratelimit-reset-after")
        .filter(|_| headers.get("x-ratelimit-remaining").is_some_and(|left| left == "0"));
    pause.map(|pause| pause.min(Duration::from_secs(3600)))
}

/// Only a verdict on the payload is final. A wrong address or credential can be mended, so its records are kept.
pub(super) fn classify(status: StatusCode, headers: &HeaderMap, answer: &str, now: SystemTime) -> Outcome {
    let reason = format!("HTTP {status}{}{}", if answer.is_empty() { "" } else { ": " }, harmless(&cut(answer, 300)));
    match status.as_u16() {
        200..300 => Outcome::Delivered,
        400 | 422 => Outcome::Refused(reason),
        413 => Outcome::TooLarge(reason),
        _ => {
            let by_date =
                || httpdate::parse_http_date(headers.get(RETRY_AFTER)?.to_str().ok()?).ok()?.duration_since(now).ok();
            let in_body = || {
                Duration::try_from_secs_f64(
                    serde_json::from_str::<serde_json::Value>(answer).ok()?["retry_after"].as_f64()?,
                )
                .ok()
            };
            Outcome::Failed {
                reason,
                retry_after: seconds_in(headers, RETRY_AFTER.as_str()).or_else(by_date).max(in_body()),
            }
        }
    }
}
