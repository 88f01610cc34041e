use std::fs;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustls::pki_types::PrivateKeyDer;

use crate::support::*;

fn error(message: &str) -> String {
    format!("{}\n", json!({"level": "error", "message": message}))
}

#[test]
fn everything_but_a_verdict_on_the_payload_is_retried_unchanged() {
    let failures = [(503, "\r\n"), (0, "\r\n"), (302, "Location: /login\r\n\r\n"), (429, "Retry-After: 1\r\n\r\n")];
    let (scratch, hook) = (Scratch::new(), Receiver::new(move |number, _| failures.get(number).copied().unwrap_or(OK)));
    scratch.append("logs/a.log", numbered(0..1));
    let mut daemon = scratch.start("", &hook.sink("timeout = '2s'"));
    hook.await_requests(1);
    scratch.append("logs/a.log", numbered(1..2));
    hook.await_requests(2);
    daemon.restart();
    let requests = hook.await_requests(6);
    assert!(
        requests[..5]
            .iter()
            .all(|it| (&it.body, it.header("webhook-id")) == (&requests[0].body, requests[0].header("webhook-id")))
    );
    assert!(
        requests.iter().all(|it| it.head.starts_with("post /hook "))
            && requests[4].at >= requests[3].at + Duration::from_secs(1)
    );
    assert_eq!(column(&hook.records(), "/n"), [0, 1]);
}

#[test]
fn too_large_is_halved_and_refused_records_can_be_sent_again() {
    let answer = |_, request: &Request| match request.body.len() {
        100.. => (413, "\r\n"),
        _ if request.body.windows(6).any(|word| word == b"poison") => (400, "\r\nbad record for /t0ken-s3cret"),
        _ => OK,
    };
    let (scratch, hook) = (Scratch::new(), Receiver::new(answer));
    let input = numbered(0..50) + &format!("{{\"poison\":\"{}\"}}\n", "x".repeat(80));
    let done = scratch.run(&["--webhook", &format!("{}/t0ken-s3cret", hook.url), "--state", "state"], input);
    assert!(done.status == 1 && done.stderr.contains("400") && !done.stderr.contains("s3cret"), "{done:?}");
    assert_eq!(column(&hook.records(), "/n"), Vec::from_iter(0..50));
    let letters = scratch.records("state/dead-letters/webhook.ndjson");
    assert_eq!(column(&letters, "/_dead_letter/reason"), ["HTTP 400 Bad Request: bad record for [REDACTED]"]);

    let mended = Receiver::new(|_, _| OK);
    scratch.run(&["state/dead-letters", "--drop", "_dead_letter", "--webhook", &mended.url], "").records();
    assert_eq!(mended.records(), [json!({"poison": "x".repeat(80)})]);
}

#[test]
fn a_dead_endpoint_stalls_no_other_sink_and_its_backlog_outlasts_shutdown_and_a_new_url() {
    let (scratch, dead, alive, port) =
        (Scratch::new(), Receiver::new(|_, _| (403, "\r\n")), Receiver::new(|_, _| OK), free_port());
    scratch.append("logs/a.log", numbered(0..5000));
    let mut daemon =
        scratch.start(&format!("drain_timeout = '3s'\nlisten = '127.0.0.1:{port}'"), &(dead.sink("") + FILE_SINK));
    scratch.await_records("out.ndjson", 5000);
    eventually("not ready", || {
        get(port, "/readyz").filter(|(status, text)| *status == 503 && text.contains("webhook"))
    });
    assert_eq!((get(port, "/healthz").unwrap().0, daemon.stop()), (200, 1));
    scratch.await_message("5,000 record(s) for sink webhook were not delivered");
    fs::remove_file(scratch.path("logs/a.log")).unwrap();
    let _daemon = scratch.start("", &alive.sink(""));
    assert_eq!(
        column(&eventually("the backlog", || Some(alive.records()).filter(|it| it.len() >= 5000)), "/n"),
        Vec::from_iter(0..5000)
    );
}

#[test]
fn a_full_outbox_pauses_reading_until_it_drains() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_up);
    let (scratch, hook) =
        (Scratch::new(), Receiver::new(move |_, _| if seen.load(Ordering::SeqCst) { OK } else { (500, "\r\n") }));
    scratch.append("logs/a.log", numbered(0..100_000));
    let _daemon = scratch.start("", &(hook.sink("max_bytes = '10KB'") + FILE_SINK));
    hook.await_requests(3);
    assert!(scratch.records("out.ndjson").len() < 60_000);
    is_up.store(true, Ordering::SeqCst);
    scratch.await_records("out.ndjson", 100_000);
    eventually("all records", || (hook.records().len() == 100_000).then_some(()));
}

#[test]
fn without_state_it_gives_up_and_never_prints_the_url() {
    let url = format!("http://user:pa55word@127.0.0.1:{}/t0ken-s3cret", free_port());
    let done = Scratch::new().run(&["--webhook", &url, "--drain-timeout", "1s"], "one\n");
    assert!(
        done.status == 1
            && done.stderr.contains("1 record(s)")
            && !done.stderr.contains("s3cret")
            && !done.stderr.contains("pa55"),
        "{done:?}"
    );
}

#[test]
fn headers_gzip_signatures_and_a_proxy() {
    let (scratch, proxy) = (Scratch::new(), Receiver::new(|_, _| OK));
    let more = format!(
        "proxy = '{}'\npreset = 'ndjson'\ngzip = true\nsecret = 'whsec_AAAA'\nheaders = {{ X-Team = 'a' }}",
        proxy.url
    );
    scratch.append("logs/a.log", numbered(0..1));
    let _daemon = scratch
        .start("", &format!("[[sink]]\ntype = 'webhook'\nurl = 'http://127.0.0.1:{}/hook'\n{more}", free_port()));
    let (request, mut body) = (proxy.await_requests(1).remove(0), String::new());
    flate2::read::GzDecoder::new(&request.body[..]).read_to_string(&mut body).unwrap();
    assert_eq!((column(&ndjson(&body), "/n"), request.header("x-team")), (vec![json!(0)], "a"));
    assert!(
        request.head.starts_with("post http://127.0.0.1:") && request.header("webhook-signature").starts_with("v1,")
    );
}

/// Writes `ca.pem`, and a certificate with its key that serves both `localhost` and its clients.
pub fn issue_certificates(scratch: &Scratch) -> (rcgen::Certificate, rcgen::Certificate, rcgen::KeyPair) {
    let (authority_key, key) = (rcgen::KeyPair::generate().unwrap(), rcgen::KeyPair::generate().unwrap());
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let root = authority.self_signed(&authority_key).unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &rcgen::Issuer::new(authority, authority_key))
        .unwrap();
    [("ca.pem", root.pem()), ("cert.pem", leaf.pem()), ("key.pem", key.serialize_pem())]
        .iter()
        .for_each(|(name, pem)| scratch.append(name, pem));
    (root, leaf, key)
}

#[test]
fn tls_takes_a_private_authority_and_a_client_certificate() {
    let (scratch, mut roots) = (Scratch::new(), rustls::RootCertStore::empty());
    let (root, leaf, key) = issue_certificates(&scratch);
    roots.add(root.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
        .build()
        .unwrap();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let server = Arc::new(
        rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![leaf.der().clone()], key)
            .unwrap(),
    );
    let secure =
        move |socket| rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::clone(&server)).unwrap(), socket);
    let hook = Receiver::wrapped(secure, |_, _| OK);
    scratch.append("logs/a.log", numbered(0..1));
    let _daemon = scratch.start("", &hook.sink("").replace("http:", "https:"));
    scratch.await_message("certificate");
    assert!(hook.requests().is_empty());
    scratch.configure(
        "",
        &hook.sink("ca_file = 'ca.pem'\ncert_file = 'cert.pem'\nkey_file = 'key.pem'").replace("http:", "https:"),
    );
    assert_eq!(hook.await_requests(1)[0].json()[0]["n"], 0);
}

/// Stands in for a hosted service: refuses what its documents say that it refuses, or what would ping or format.
fn is_acceptable(preset: &str, request: &Request) -> bool {
    let (body, length) = (request.json(), |text: &Json| text.as_str().unwrap().chars().count());
    let everything = body.to_string();
    let is_within_limits = match preset {
        "slack" => {
            let sections = column(body["blocks"].as_array().unwrap(), "/text");
            length(&body["text"]) <= 4000
                && !everything.contains(['<', '>'])
                && sections
                    .iter()
                    .all(|text| text["type"] == "plain_text" && (1..=3000).contains(&length(&text["text"])))
        }
        "discord" => {
            length(&body["content"]) <= 2000
                && body["allowed_mentions"]["parse"] == json!([])
                && everything.matches('`').count() == 6
                && request.head.contains("wait=true")
        }
        "teams" => {
            request.body.len() < 20_000
                && !["\"TextBlock\"", "{{", "<at"].iter().any(|markup| everything.contains(markup))
        }
        _ => {
            length(&body["payload"]["summary"]) <= 1024
                && length(&body["dedup_key"]) <= 255
                && body["payload"]["severity"] == "error"
        }
    };
    is_within_limits
        && everything.contains("login")
        && !everything.contains("hunter2")
        && !everything.contains("too quiet")
}

#[test]
fn hosted_presets_keep_to_their_limits_with_hostile_text_and_in_a_storm() {
    let hostile =
        format!("login <!channel> @everyone <at>a</at> ``` {{{{DATE(1)}}}} password=hunter2 {}", "é<&\"".repeat(3000));
    for (preset, groups) in
        [("slack", 1), ("slack", 400), ("discord", 1), ("discord", 400), ("teams", 1), ("teams", 400), ("pagerduty", 2)]
    {
        let hook = Receiver::new(move |_, request| if is_acceptable(preset, request) { OK } else { (400, "\r\n") });
        let name = |number: u32| {
            [number / 26, number % 26].map(|letter| char::from(b'a' + letter as u8)).iter().collect::<String>()
        };
        let input = (0..groups).map(|number| error(&format!("x{} {hostile}", name(number)))).collect::<String>()
            + "level=info msg=\"too quiet\"\n";
        let done =
            Scratch::new().run(&["--webhook", &hook.url, "--preset", preset, "--routing-key", &"k".repeat(32)], input);
        assert!(done.status == 0 && (1..=2).contains(&hook.requests().len()), "{preset}: {done:?}");
    }
}

#[test]
fn a_first_start_on_old_errors_pages_nobody_and_an_incident_resolves_across_a_crash() {
    let (scratch, hook) = (Scratch::new(), Receiver::new(|_, _| OK));
    scratch.append("logs/dated.log", "2020-01-01 00:00:00 ERROR long ago\n");
    scratch.append("logs/undated.log", "ERROR just as long ago\n");
    fs::File::open(scratch.path("logs/undated.log")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let mut daemon =
        scratch.start("", &hook.sink("preset = 'pagerduty'\nrouting_key = 'k'\nresolve_after = '2s'\ninstance = 'eu'"));
    scratch.await_message("left out 2 record(s)");
    scratch.append("logs/undated.log", error("now"));
    hook.await_requests(1);
    daemon.restart();
    let resolve = eventually("a resolve", || {
        hook.requests().iter().map(Request::json).find(|body| body["event_action"] == "resolve")
    });
    let mut ids: Vec<_> = hook.requests().iter().map(|request| request.header("webhook-id").to_owned()).collect();
    ids.dedup();
    assert!(
        ids.len() == 2
            && resolve["dedup_key"] == hook.requests()[0].json()["dedup_key"]
            && resolve["dedup_key"].as_str().unwrap().starts_with("eu/")
    );
}

#[test]
fn check_shows_requests_without_sending_them_or_showing_secrets() {
    let (scratch, hook) = (Scratch::new(), Receiver::new(|_, _| OK));
    scratch.configure("", &(hook.sink("preset = 'pagerduty'\nrouting_key = 'r0uting-s3cret'") + FILE_SINK));
    scratch.append("sample.log", "2020-01-01 00:00:00 ERROR disk full\nno level here\n");
    let done = scratch.run(&["check", "t.toml", "--sample", "sample.log"], "");
    let wanted = [
        "sink pagerduty would get 1 record(s) in 1 request(s)",
        "disk full",
        "sink file would get 2",
        "1 of 2 record(s) had no level",
    ];
    assert!(
        done.status == 0 && wanted.iter().all(|text| done.stdout.contains(text)) && !done.stdout.contains("s3cret"),
        "{done:?}"
    );
    assert!(hook.requests().is_empty() && !scratch.path("state").exists() && !scratch.path("out.ndjson").exists());
}

#[test]
fn in_a_real_alertmanager_an_alert_appears_stays_and_resolves() {
    if !is_installed("prometheus-alertmanager") {
        return;
    }
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.append("am.yml", "global: {resolve_timeout: 4s}\nroute: {receiver: none}\nreceivers: [{name: none}]\n");
    let flags = [
        "--config.file=am.yml",
        "--storage.path=am",
        "--cluster.listen-address=",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let _server = scratch.spawn(scratch.command("prometheus-alertmanager", &flags));
    let alerts = || serde_json::from_str::<Vec<Json>>(&get(port, "/api/v2/alerts")?.1).ok();
    eventually("a server", alerts);
    scratch.append("logs/a.log", error("shard 7 is down"));
    let sink = format!(
        "[[sink]]\ntype = 'webhook'\nurl = 'http://127.0.0.1:{port}/api/v2/alerts'\nresolve_after = '8s'\nfold = {{ window = '500ms' }}"
    );
    let _daemon = scratch.start(&format!("listen = '127.0.0.1:{}'", free_port()), &sink);
    let first = eventually("an alert", || alerts()?.pop());
    assert_eq!([&first["annotations"]["summary"], &first["labels"]["severity"]], ["shard <n> is down", "error"]);
    // It outlives the end that Alertmanager first gave it, and goes before the last.
    let time = |alert: &Json, key: &str| alert[key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    eventually("a refresh", || alerts()?.pop().filter(|alert| time(alert, "updatedAt") > time(&first, "endsAt")));
    let mut last = first;
    eventually("its end", || alerts()?.pop().map(|alert| last = alert).is_none().then_some(()));
    assert!(jiff::Timestamp::now() < time(&last, "endsAt"));
}
