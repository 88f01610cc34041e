use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::*;
use crate::parse::tests::{dialect, each_record};
use crate::record::{FieldPath, Record};
use crate::state::{Changes, Saved};

fn folding(mode: Mode, pace: Pace) -> Folding {
    Folding { rule: Rule::new(mode, Vec::new(), Vec::new()), pace, annotate: false, timeline: false }
}

fn live(alerting: Option<Alerting>) -> Pace {
    Pace { live: true, window: Some(Duration::from_secs(60)), alerting, ..Pace::default() }
}

/// A table, with time passed in and a state that it can be restarted from.
struct Rig {
    folding: Folding,
    table: Table,
    saved: Saved,
}

impl Rig {
    fn new(folding: Folding) -> Self {
        let mut rig = Self { folding, table: Table::restore("s", &mut Saved::default()), saved: Saved::default() };
        rig.restart();
        rig
    }

    fn restart(&mut self) {
        self.table = Table::restore("s", &mut self.saved.clone());
        self.table.configure(Some(&self.folding), true);
    }

    fn step(&mut self, step: impl FnOnce(&mut Table, &mut Vec<u8>)) -> Vec<Json> {
        let (mut out, mut changes) = (Vec::new(), Changes::default());
        step(&mut self.table, &mut out);
        self.table.save_changes(&mut changes);
        self.saved.record(&changes);
        serde_json::Deserializer::from_slice(&out).into_iter().map(Result::unwrap).collect()
    }

    fn feed(&mut self, second: i64, records: &[Json]) -> Vec<Json> {
        let (input, mut batch) =
            (records.iter().map(|record| format!("{record}\n")).collect::<String>(), Batch::default());
        each_record([input.as_bytes()].into_iter(), &dialect(), |record| {
            let spare = &mut Record::new(record.arena, record.calendar.clock);
            batch.add(record, Context { folding: &self.folding, present: &|_| {}, spare, agent: None });
        });
        self.step(|table, out| table.merge(&batch, second * 1000, out))
    }

    fn tick(&mut self, second: i64) -> Vec<Json> {
        self.step(|table, out| table.tick(second * 1000, usize::MAX, out))
    }

    fn flush(&mut self) -> Vec<Json> {
        self.step(|table, out| assert!(table.flush(0, usize::MAX, out)))
    }
}

fn fold(folding: &Folding, records: &[Json]) -> Vec<Json> {
    let mut rig = Rig::new(folding.clone());
    [rig.feed(0, records), rig.flush()].concat()
}

fn counts(records: &[Json]) -> Vec<u64> {
    records.iter().map(|record| record["_fold"]["count"].as_u64().unwrap()).collect()
}

fn messages(texts: &[&str]) -> Vec<Json> {
    texts.iter().map(|text| json!({"message": text})).collect()
}

#[test]
fn groups_keep_their_order_and_event_times() {
    let at = |second: u8| format!("2026-11-03T08:00:0{second}Z");
    let records = [(3, "A"), (1, "B"), (4, "A"), (2, "B"), (0, "A")]
        .map(|(second, text)| json!({"ts": at(second), "msg": text, "count": 7}));
    let folded = fold(&folding(Mode::Exact, Pace::default()), &records);
    assert_eq!((counts(&folded), &folded[0]["ts"]), (vec![3, 2], &json!(at(3))));
    assert_eq!([&folded[0]["_fold"]["first_seen"], &folded[0]["_fold"]["last_seen"]], [&json!(at(0)), &json!(at(4))]);
    let windowed = Pace { window: Some(Duration::from_secs(3)), ..Pace::default() };
    assert_eq!(counts(&fold(&folding(Mode::Exact, windowed), &records)), [2, 2, 1]);
}

#[test]
fn exact_keys_tell_values_apart_but_not_spellings() {
    let exact = folding(Mode::Exact, Pace::default());
    let differing = [
        json!({"a": "bc", "d": ""}),
        json!({"a": "b", "d": "c"}),
        json!({"a": 1}),
        json!({"a": "1"}),
        json!({"time": 0.1}),
        json!({"time": 0.2}),
        json!({}),
    ];
    assert_eq!(counts(&fold(&exact, &differing)), [1; 7]);
    assert_eq!(counts(&fold(&exact, &[json!({"a": 1, "b": 2, "_file": "x"}), json!({"b": 2, "a": 1})])), [2]);
    let by = Folding { rule: Rule::new(Mode::Exact, vec![FieldPath::new("level")], Vec::new()), ..exact };
    assert_eq!(counts(&fold(&by, &[json!({"level": 50, "a": 1}), json!({"severity": "ERROR"}), json!({})])), [2, 1]);
}

#[test]
fn keys_are_the_same_in_every_release() {
    let key = |mode| fold(&folding(mode, Pace::default()), &messages(&["disk 7 is full"]))[0]["_fold"]["key"].clone();
    assert_eq!(
        [key(Mode::Exact), key(Mode::Pattern)],
        ["1fb9a539b58dfcef72368e80a04cdb6b", "4e8138ffa79efe454e070c089add25d2"]
    );
}

#[test]
fn patterns_read_well_and_gather_their_like() {
    let check = |texts: &[&str], want: &str| {
        let folded = fold(&folding(Mode::Pattern, Pace::default()), &messages(texts));
        assert_eq!(
            (folded.len(), &folded[0]["_fold"]["pattern"], &folded[0]["_fold"]["examples"]),
            (1, &json!(want), &json!(texts))
        );
    };
    check(
        &["dial tcp 10.0.0.1:5432: connection refused", "dial tcp [fe80::1]:80: connection refused"],
        "dial tcp <ip>:<n>: connection refused",
    );
    check(&["took 1.5s, 2 files", "took 20 ms, 1 file"], "took <n>s, <n> files");
    check(&["volumes=[a b token-x2k] gone", "volumes=[token-9zz b a] gone"], "volumes=[a b <id>] gone");
    check(&["pod api-7d6c5f8b9-4xk7m died.", "pod api-5b6c5f8b9-tq9vz died."], "pod api-<id> died.");
    check(
        &["user ann read /etc/a from a.example.com", "user bo read C/d/e from 10.0.0.1"],
        "user <name> read <path> from <host>",
    );
    check(&["Get \"https://a/b?c\": EOF", "Get \"http://10.0.0.1:80/\": EOF"], "Get \"<url>\": EOF");
    check(&["to db.lab:5432 tag=\"*a b*\"", "to cache.lab:80 tag=\"c\""], "to <host>:<n> tag=\"*<name>\"");
    check(&["用户12登录失败", "用户3登录失败"], "用户<n>登录失败");
}

#[test]
fn masks_never_hide_what_went_wrong() {
    let apart = [
        ["error=denied", "error=timeout"],
        ["user created", "user deleted"],
        ["read.go:8 failed", "write.go:8 failed"],
        ["aws.s3.NoSuchKeyException", "aws.s3.AccessDeniedException"],
        ["backup 7 succeeded", "backup 8 failed"],
        ["用户1登录失败", "用户1登录成功"],
    ];
    let pattern = folding(Mode::Pattern, Pace::default());
    for pair in apart {
        assert_eq!(counts(&fold(&pattern, &messages(&pair))), [1, 1], "{pair:?}");
    }
    let failed = |error: &str, service: &str| json!({"msg": "failed", "err": error, "service": service});
    assert_eq!(
        counts(&fold(
            &pattern,
            &[failed("eof 1", "a"), failed("eof 2", "a"), failed("denied", "a"), failed("eof 1", "b")]
        )),
        [2, 1, 1]
    );
    let request = |path: &str, status: u16| json!({"method": "GET", "path": path, "status": status});
    let folded = fold(
        &pattern,
        &[request("/v2/a/1?x=1", 502), request("/v2/a/2", 502), request("/v2/a/2", 200), request("/v2/b", 502)],
    );
    assert_eq!((counts(&folded), &folded[0]["_fold"]["pattern"]), (vec![2, 1, 1], &json!("GET /v2/a/<id> 502")));
}

#[test]
fn users_add_masks_and_replicas_share_a_key() {
    let own = Rule::new(Mode::Pattern, Vec::new(), vec![regex::Regex::new(r"queue \w+").unwrap()]);
    let folded = fold(
        &Folding { rule: own, ..folding(Mode::Pattern, Pace::default()) },
        &messages(&["queue a stuck", "queue b stuck"]),
    );
    assert_eq!((counts(&folded), &folded[0]["_fold"]["pattern"]), (vec![2], &json!("<*> stuck")));
    let replica = |pod: &str| json!({"message": "x", "host": pod, "_file": pod, "_k8s": {"namespace": "n", "pod": pod, "workload": "w"}});
    let file = |path: &str| json!({"message": "x", "_file": path});
    let records = [replica("a"), replica("b"), file("/a/web-1.log"), file("/b/web-2.log"), file("/a/db-1.log")];
    assert_eq!(counts(&fold(&folding(Mode::Pattern, Pace::default()), &records)), [2, 2, 1]);
}

#[test]
fn an_event_seen_again_adds_only_its_increase_even_after_a_restart() {
    let event = |uid: &str, count: u64| json!({"metadata": {"uid": uid}, "involvedObject": {"name": "a"}, "reason": "R", "count": count});
    let mut rig = Rig::new(folding(Mode::Exact, Pace::default()));
    rig.feed(0, &[event("u", 1), event("u", 4)]);
    rig.restart();
    rig.feed(0, &[event("u", 4), event("u", 2), event("v", 10)]);
    assert_eq!(counts(&rig.flush()), [14]);
}

#[test]
fn a_lasting_storm_gives_its_first_at_once_and_a_count_each_window() {
    let mut rig = Rig::new(folding(Mode::Exact, live(None)));
    let mut out = Vec::new();
    for second in 0..150 {
        out.extend(rig.tick(second));
        out.extend(rig.feed(second, &messages(&["again", "again"])));
        if second == 70 {
            rig.restart();
        }
    }
    out.extend([rig.tick(180), rig.tick(240)].concat());
    assert_eq!((counts(&out), rig.table.groups()), (vec![1, 119, 120, 60], 0));
}

#[test]
fn an_alert_waits_for_min_count_is_refreshed_and_resolves_across_restarts() {
    let seconds = |seconds| Some(Duration::from_secs(seconds));
    let mut rig = Rig::new(folding(
        Mode::Pattern,
        live(Some(Alerting { min_count: 3, resolve_after: seconds(100), refresh: seconds(80) })),
    ));
    let one = messages(&["down"]);
    for second in [0, 50, 65] {
        assert!([rig.tick(second), rig.feed(second, &one)].concat().is_empty());
    }
    assert_eq!(counts(&rig.feed(70, &one)), [3]);
    rig.restart();
    assert!(rig.tick(149).is_empty());
    assert_eq!(counts(&rig.tick(150)), [0]);
    rig.restart();
    let last = &rig.tick(170)[0]["_fold"];
    assert_eq!((&last["resolved"], &last["total"], rig.table.groups()), (&json!(true), &json!(3), 0));
}

#[test]
fn a_full_table_orphans_no_open_alert() {
    let alerting = Alerting { resolve_after: Some(Duration::from_secs(5)), ..Alerting::default() };
    let mut rig = Rig::new(folding(Mode::Exact, Pace { max_bytes: 2000, ..live(Some(alerting)) }));
    let opened = rig.feed(0, &(0..50).map(|n| json!({"n": n})).collect::<Vec<_>>());
    let later = rig.tick(5);
    assert!(opened.len() < 10);
    assert_eq!(later.iter().filter(|record| record["_fold"]["resolved"] == true).count(), opened.len());
    assert_eq!(counts(&[opened, later].concat()).iter().sum::<u64>(), 50);
}

fn random_records(rng: &mut Rng) -> Vec<Json> {
    let record = |rng: &mut Rng| json!({"ts": 1_793_692_800 + rng.u64(..200), "message": format!("{} broke {}", rng.char('a'..='t'), rng.u8(..2))});
    (0..rng.usize(..30)).map(|_| record(rng)).collect()
}

#[test]
fn counts_add_up_for_any_windows_cap_and_restarts() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let window = rng.bool().then(|| Duration::from_secs(rng.u64(1..90)));
        let mut rig = Rig::new(folding(
            Mode::Exact,
            Pace { live: rng.bool(), window, max_bytes: rng.usize(..20_000), alerting: None },
        ));
        let (mut balance, mut out, mut second) = (BTreeMap::<String, u64>::new(), Vec::new(), 0);
        for _ in 0..20 {
            second += rng.i64(0..40);
            let records = random_records(rng);
            records.iter().for_each(|record| *balance.entry(record["message"].to_string()).or_default() += 1);
            out.extend([rig.feed(second, &records), rig.tick(second)].concat());
            assert!(rig.table.groups() <= 1 + rig.folding.pace.max_bytes / 300);
            if rng.u8(..4) == 0 {
                rig.restart();
            }
        }
        for record in [out, rig.flush()].concat() {
            *balance.get_mut(&record["message"].to_string()).unwrap() -= record["_fold"]["count"].as_u64().unwrap();
        }
        assert!(balance.values().all(|&left| left == 0), "seed {seed}: {balance:?}");
    }
}

#[test]
fn folding_the_parts_and_then_the_results_equals_folding_the_whole() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let rule = folding(if rng.bool() { Mode::Exact } else { Mode::Pattern }, Pace::default());
        let parts = [(); 3].map(|()| random_records(rng));
        let folded_parts = parts.iter().flat_map(|part| fold(&rule, part)).collect::<Vec<_>>();
        assert_eq!(fold(&rule, &folded_parts), fold(&rule, &parts.concat()), "seed {seed}");
    }
}
