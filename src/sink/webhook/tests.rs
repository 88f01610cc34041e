use std::time::SystemTime;

use reqwest::StatusCode;
use serde_json::json;
use tokio::time::Instant;

use super::*;
use crate::sink::delivery::Outcome;

#[test]
fn the_public_signature_vector_holds() {
    let signer = Signer::new("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
    let signature = signer.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#);
    assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
}

#[test]
fn retry_after_is_read_in_every_form() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(784_111_770);
    let check = |header: &str, answer: &str, want: Option<f64>| {
        let headers = HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, header.parse().unwrap())]);
        let Outcome::Failed { retry_after, .. } =
            poster::classify(StatusCode::TOO_MANY_REQUESTS, &headers, answer, now)
        else {
            panic!()
        };
        assert_eq!(retry_after, want.map(Duration::from_secs_f64), "{header}");
    };
    check("3", "", Some(3.0));
    check("Sun, 06 Nov 1994 08:49:37 GMT", "", Some(7.0));
    check("Sunday, 06-Nov-94 08:49:37 GMT", "", Some(7.0));
    check("1", r#"{"retry_after":1.5}"#, Some(1.5));
    check("-1", "", None);
}

#[test]
fn no_minute_holds_more_than_the_limit_and_no_wait_is_long() {
    let (mut limiter, start) = (rate::Limiter::new("20/m".parse().ok(), Duration::from_secs(1)), Instant::now());
    let mut send = || {
        let now = limiter.ready_at().unwrap_or(start);
        limiter.note_request(now);
        (now - start).as_secs()
    };
    let seconds: Vec<_> = (0..100).map(|_| send()).collect();
    assert!(seconds.windows(21).all(|run| run[20] - run[0] >= 60), "{seconds:?}");
    assert!(seconds.windows(2).all(|pair| (1..=4).contains(&(pair[1] - pair[0]))), "{seconds:?}");
}

#[test]
fn the_preset_follows_from_a_known_host_only() {
    let check = |url: &str, want| assert_eq!(Preset::of(&url.parse().unwrap()), want);
    check("https://hooks.slack.com/services/a", Preset::Slack);
    check("https://prod-1.westus.logic.azure.com/workflows/a", Preset::Teams);
    check("https://events.eu.pagerduty.com/v2/enqueue", Preset::Pagerduty);
    check("http://monitor.example:9093/api/v2/alerts", Preset::Alertmanager);
    check("https://notdiscord.com/api/webhooks/1", Preset::Json);
}

fn alert(key: usize, text: &str, count: u64, total: u64) -> Alert {
    let fold = json!({"key": key.to_string(), "count": count, "total": total, "since": "2026-11-03T08:00:00Z"});
    let record = json!({"level": "error", "msg": text, "_k8s": {"namespace": "shop", "pod": "cart-0"}, "_fold": fold});
    Alert::read(record.to_string().as_bytes(), "node-1")
}

#[test]
fn an_alert_says_what_where_how_often_and_since_when() {
    let mut digest = Digest::default();
    digest.add(alert(0, "no\x1b stock", 1200, 1201));
    assert_eq!(
        digest.paragraphs(2000),
        ["ERROR in shop/cart-0, node-1\nno\\u{1b} stock\n1,200 more, 1,201 times since 2026-11-03 08:00:00 UTC"]
    );
}

#[test]
fn a_digest_shows_the_newest_and_the_largest_and_counts_the_rest() {
    let mut digest = Digest::default();
    digest.add(alert(0, "largest", 900, 901));
    (1..5000).for_each(|key| digest.add(alert(key, "storm", 1, 1)));
    digest.add(alert(5000, "newest", 1, 1));
    let text = digest.paragraphs(2000).join("\n");
    assert!(text.starts_with("5,001 alerts, 5,900 occurrences\nERROR in shop/cart-0, node-1\nnewest\n"), "{text}");
    assert!(
        text.contains("\nlargest\n") && text.ends_with("… and 4,996 more alerts, with 4,996 occurrences"),
        "{text}"
    );
}

#[test]
fn a_template_escapes_once_and_refuses_quotes_of_its_own() {
    let template =
        Template::new(r#"{"text": {{ level ~ ": " ~ message }}, "pod": {{ _k8s.pod }}, "n": {{ n }}}"#).unwrap();
    let body = template
        .render(json!({"severity": "WARNING", "msg": "a \"b\"\n{{ 7 * 7 }}", "n": 1}).to_string().as_bytes())
        .unwrap();
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&body).unwrap(),
        json!({"text": "warn: a \"b\"\n{{ 7 * 7 }}", "pod": null, "n": 1})
    );
    assert!(Template::new(r#"{"text": "Alert: {{ message }}"}"#).err().unwrap().contains("bring their own quotes"));
}
