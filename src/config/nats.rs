//! The keys that a nats source and a nats sink share.

use std::path::PathBuf;

use async_nats::ServerAddr;
use serde::{Deserialize, Serialize};

use super::scope::{Checked, Scope};
use super::settings::{Partition, Sink, Source};
use crate::sink::nats::{Link, Publisher};
use crate::source::nats::Subscription;

pub const KEYS: &str = "stream partitions replicas token user password credentials_file";
const MOST_PARTITIONS: u32 = 1024;

#[derive(Default, Deserialize)]
struct Shared {
    url: Option<String>,
    stream: Option<String>,
    partitions: Option<u32>,
    replicas: Option<usize>,
    token: Option<String>,
    user: Option<String>,
    password: Option<String>,
    credentials_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

pub fn publisher(sink: &Sink, scope: &Scope<'_>) -> Checked<Publisher> {
    Ok(Publisher { link: link(sink, scope)?, partitions: sink.partitions.unwrap_or(1) })
}

pub fn subscription(source: &Source, scope: &Scope<'_>) -> Checked<Subscription> {
    scope.only(source, &[KEYS, "url take ca_file cert_file key_file"])?;
    let number = |partition: &Partition| match partition {
        Partition::Number(number) => Ok(*number),
        Partition::Text(text) => text.parse().map_err(|_| "expected a partition's number"),
    };
    let take = scope.check("take", source.take.iter().map(number).collect())?;
    Ok(Subscription { link: link(source, scope)?, partitions: source.partitions, take })
}

fn link(table: &impl Serialize, scope: &Scope<'_>) -> Checked<Link> {
    let shared: Shared = serde_json::to_value(table).and_then(serde_json::from_value).unwrap_or_default();
    let servers = shared
        .url
        .and_then(|list| list.split(',').map(|url| url.trim().parse().ok()).collect::<Option<Vec<ServerAddr>>>());
    let servers = scope.check("url", servers.ok_or("expected an address such as nats://127.0.0.1:4222"))?;
    let is_name = |name: &String| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    if shared.partitions.is_some_and(|count| !(1..=MOST_PARTITIONS).contains(&count)) {
        return Err(scope.mistake("partitions", format!("expected a number from 1 to {MOST_PARTITIONS}")));
    }
    if shared.user.is_some() != shared.password.is_some() || shared.cert_file.is_some() != shared.key_file.is_some() {
        return Err(scope.mistake("url", "user goes together with password, and cert_file with key_file"));
    }
    let readable =
        |key, path: Option<PathBuf>| path.map(|path| scope.file(key, &path).map(|_| scope.path(&path))).transpose();
    let in_url =
        servers.iter().find_map(|server| Some((server.username()?.to_owned(), server.password().map(String::from))));
    Ok(Link {
        stream: scope
            .check("stream", shared.stream.filter(is_name).ok_or("expected a name of letters, digits, `-` and `_`"))?,
        replicas: scope.check(
            "replicas",
            Some(shared.replicas.unwrap_or(1)).filter(|count| (1..=5).contains(count)).ok_or("expected 1 to 5"),
        )?,
        token: shared.token.or(in_url.clone().filter(|(_, password)| password.is_none()).map(|(token, _)| token)),
        user: shared.user.zip(shared.password).or(in_url.and_then(|(user, password)| Some((user, password?)))),
        credentials: shared.credentials_file.map(|path| scope.text_file("credentials_file", &path)).transpose()?,
        ca_file: readable("ca_file", shared.ca_file)?,
        identity: readable("cert_file", shared.cert_file)?.zip(readable("key_file", shared.key_file)?),
        servers,
    })
}
