use std::path::Path;

use jiff::tz::TimeZone;

use super::workload::{self, Container};
use super::*;

fn berlin_at(now: &str) -> Clock {
    Clock { zone: Some(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()), now: now.parse().unwrap(), taken: None }
}

#[test]
fn times_are_read_in_common_layouts() {
    let clock = berlin_at("2027-01-01T00:10:00Z");
    let check = |text: &str, want: Option<&str>| {
        assert_eq!(
            Calendar::new(&clock).read_field(text).map(|time| time.format(&Bump::new()).to_owned()).as_deref(),
            want,
            "{text}"
        );
    };
    check("2026-11-03T08:00:00Z", Some("2026-11-03T08:00:00Z"));
    check("2026-11-03T08:00:00.120+05:30", Some("2026-11-03T02:30:00.120Z"));
    check("2026-11-03 08:00:00,5", Some("2026-11-03T07:00:00.5Z"));
    check("2026/11/03 08:00:00", Some("2026-11-03T07:00:00Z"));
    check("2026-11-03 08:00:00.123456789123 +0000 UTC", Some("2026-11-03T08:00:00.123456789Z"));
    check("03/Nov/2026:09:00:00 +0100", Some("2026-11-03T08:00:00Z"));
    check("Tue Nov 03 08:00:00.25 2026", Some("2026-11-03T07:00:00.25Z"));
    check("Tue, 03 Nov 2026 08:00:00 GMT", Some("2026-11-03T08:00:00Z"));
    check("Nov 03, 2026 12:30:00 AM", Some("2026-11-02T23:30:00Z"));
    check("20261103T080000Z", Some("2026-11-03T08:00:00Z"));
    check("03.11.2026 08:00:00", Some("2026-11-03T07:00:00Z"));
    check("11/23/2026 08:00:00", Some("2026-11-23T07:00:00Z"));
    check("1793692800", Some("2026-11-03T08:00:00Z"));
    check("1793692800.25", Some("2026-11-03T08:00:00.25Z"));
    check("1793692800000123", Some("2026-11-03T08:00:00.000123Z"));
    check("01/02/2026 08:00:00", None);
    check("2026-02-30T08:00:00Z", None);
    check("0.25", None);
}

#[test]
fn a_missing_year_and_zone_are_those_of_the_event() {
    let check = |now: &str, text: &str, want: &str| {
        assert_eq!(Calendar::new(&berlin_at(now)).read_field(text).unwrap().format(&Bump::new()), want);
    };
    check("2027-01-01T00:10:00Z", "Dec 31 23:59:59", "2026-12-31T22:59:59Z");
    check("2026-12-31T23:10:00Z", "Jan  1 00:05:00", "2026-12-31T23:05:00Z");
    check("2027-01-01T00:10:00Z", "Jun 14 12:00:00", "2026-06-14T10:00:00Z");
    check("2027-01-01T00:10:00Z", "Feb 29 12:00:00", "2024-02-29T11:00:00Z");
}

#[test]
fn escapes_go_both_ways() {
    let arena = Bump::new();
    assert_eq!(Value::Escaped(r#"a\"\n\u00e9\ud83d\ude00\/"#).text(&arena), "a\"\né😀/");
    assert_eq!(Value::Escaped(r"\u00e9\/").canonical(&arena), Value::Text("é/").canonical(&arena));
    let long = "é\"\n".repeat(40_000);
    let mut json = Vec::new();
    write_string(&long, &mut json);
    assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), long);
}

#[test]
fn no_key_is_written_twice_and_no_value_is_lost() {
    let (arena, clock) = (Bump::new(), Clock::default());
    let mut record = Record::new(&arena, &clock);
    for (key, value) in [("a", "1"), ("a_2", "2"), ("a", "3"), ("same", "4")] {
        record.push(key, Value::Json(value));
    }
    record.make_keys_unique();
    record.add("a", Value::Json("5"));
    record.add("same", Value::Json("4"));
    record.absorb_added();
    let mut line = Vec::new();
    record.write_line(&mut line);
    assert_eq!(String::from_utf8(line).unwrap(), "{\"a_original\":1,\"a_2\":2,\"a_3\":3,\"same\":4,\"a\":5}\n");
}

#[test]
fn pod_names_show_their_workload() {
    let check = |pod: &str, want: Option<&str>| assert_eq!(workload::of_pod(pod), want, "{pod}");
    check("cart-api-7d6c5f8b9-4xk7m", Some("cart-api"));
    check("orders-db-12", Some("orders-db"));
    check("node-exporter-x2x9z", Some("node-exporter"));
    check("nightly-29811420-b5n8c", Some("nightly"));
    check(&format!("{}-7d6c54xk7m", "a".repeat(52)), Some(&"a".repeat(52)));
    check("debug-shell", None);
    check("etcd-ip-10-0-41-17", None);
}

#[test]
fn both_kubelet_layouts_name_the_container() {
    let want = Some(Container { namespace: "shop", pod: "cart-0", name: "web-app" });
    let id = "0123456789abcdef".repeat(4);
    assert_eq!(Container::from_log_path(Path::new(&format!("/l/shop_cart-0_{}/web-app/3.log", &id[..32]))), want);
    assert_eq!(Container::from_log_path(Path::new(&format!("/l/cart-0_shop_web-app-{id}.log"))), want);
    assert_eq!(Container::from_log_path(Path::new("/l/my_own_app-1.log")), None);
}

#[test]
fn text_for_people_is_cut_and_disarmed() {
    assert_eq!(cut("ééééé", 8), "éé…");
    assert_eq!(harmless("a\x1b[2Jb\u{202e}"), r"a\u{1b}[2Jb\u{202e}");
    assert_eq!(grouped(1_023_005), "1,023,005");
}

#[test]
fn a_calendar_that_remembers_agrees_with_jiff_across_minutes_and_a_change_of_the_clocks() {
    let (clock, arena, mut rng) = (berlin_at("2026-11-03T08:00:00Z"), Bump::new(), fastrand::Rng::with_seed(3));
    let calendar = Calendar::new(&clock);
    for start in ["2026-03-29T00:50:00Z", "1969-12-31T23:50:00Z"] {
        let mut at: jiff::Timestamp = start.parse().unwrap();
        for _ in 0..500 {
            at += jiff::SignedDuration::from_nanos(rng.i64(-5_000_000_000..10_000_000_000));
            let (digits, local) = (rng.usize(..=9), clock.zone.as_ref().unwrap().to_datetime(at));
            for text in [format!("{local:.digits$}"), format!("{at:.digits$}")] {
                assert_eq!(calendar.format(calendar.read_field(&text).unwrap(), &arena), format!("{at:.digits$}"));
            }
        }
    }
}
