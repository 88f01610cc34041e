use serde_json::{Value as Json, json};

use super::*;
use crate::parse::json::read_object;
use crate::parse::tests::dialect;

fn paths(names: &[&str]) -> Vec<FieldPath> {
    names.iter().map(|name| FieldPath::new(name)).collect()
}

fn through(input: &Json, enricher: &Enricher, redactor: Option<Redactor>) -> Json {
    let (line, arena, clock, mut out) = (input.to_string(), Bump::new(), dialect().clock, Vec::new());
    let mut record = Record::new(&arena, &clock);
    assert!(read_object(&line, &mut record));
    enricher.add(&mut record, &mut enricher.matchers());
    enricher.shape(&mut record);
    redactor.inspect(|redactor| redactor.redact(&mut record));
    record.write_line(&mut out);
    serde_json::from_slice(&out).unwrap()
}

#[test]
fn fields_are_set_extracted_looked_up_and_renamed_in_that_order() {
    let enricher = Enricher {
        set: vec![(FieldPath::new("env"), "\"prod\"".into())],
        extract: vec![(FieldPath::new("message"), Groups::new(r"for (?<shop>\w+) (?<n>\d)").unwrap())],
        lookups: vec![
            Lookup::new(
                FieldPath::new("shop"),
                "\u{feff}Owners;;\r\nShop;team;tier\r\n\r\n eu ;\"pay \"\"x\"\"\";\r\n",
            )
            .unwrap(),
        ],
        rename: vec![
            (FieldPath::new("http.status"), FieldPath::new("status")),
            (FieldPath::new("team"), FieldPath::new("owner")),
        ],
        ..Enricher::default()
    };
    assert_eq!(
        through(&json!({"msg": "for eu 1", "n": 7, "env": "dev", "http": {"status": 1, "a": 2}}), &enricher, None),
        json!({"msg": "for eu 1", "n": 7, "env_original": "dev", "http": {"a": 2}, "env": "prod", "shop": "eu", "status": 1, "owner": "pay \"x\""})
    );
}

#[test]
fn a_lookup_refuses_what_is_ambiguous() {
    let error = |csv| Lookup::new(FieldPath::new("k"), csv).unwrap_err();
    assert_eq!(error("k,v\na,1\na,2\n"), "two different rows have the key `a`");
    assert!(error("k,v\na,1\nb,1\nc,1,2\n").starts_with("the row `c,1,2` does not fit"));
}

#[test]
fn drop_and_keep_know_roles_and_paths() {
    let record = json!({"msg": "m", "a": {"b": 1, "c": {"d": 2, "e": 3}}, "z": 0});
    let drop = Enricher { drop: paths(&["message", "a.c.d"]), ..Enricher::default() };
    assert_eq!(through(&record, &drop, None), json!({"a": {"b": 1, "c": {"e": 3}}, "z": 0}));
    let keep = Enricher { keep: paths(&["message", "a.c.d", "z.y"]), ..Enricher::default() };
    assert_eq!(through(&record, &keep, None), json!({"msg": "m", "a": {"c": {"d": 2}}}));
}

#[test]
fn normalizing_renames_the_roles_and_loses_nothing() {
    let check =
        |input, want| assert_eq!(through(&input, &Enricher { normalize: true, ..Enricher::default() }, None), want);
    check(
        json!({"level": 50, "time": 1_793_692_800_000_u64, "msg": "a"}),
        json!({"level": "error", "timestamp": "2026-11-03T08:00:00.000Z", "message": "a"}),
    );
    check(
        json!({"PRIORITY": "4", "MESSAGE": "a", "message": {"id": 1}}),
        json!({"level": "warn", "message": "a", "message_original": {"id": 1}}),
    );
    check(
        json!({"time": 0.2, "status": 503, "_time": "2026-11-03T08:00:00Z"}),
        json!({"time": 0.2, "status": 503, "_time": "2026-11-03T08:00:00Z", "timestamp": "2026-11-03T08:00:00Z", "level": "error"}),
    );
}

#[test]
fn credentials_in_text_are_masked_and_the_rest_is_kept() {
    let check = |text: &str, want: &str| {
        let text = text.replace('~', "");
        let redacted = through(&json!({"m": text}), &Enricher::default(), Redactor::new(true, &[]));
        assert_eq!(redacted["m"], if want.is_empty() { text } else { want.replace('#', "[REDACTED]") });
    };
    check("to postgres://app:p@ss@db/x failed", "to postgres://app:#@db/x failed");
    check("Authorization: Basic dXNlcjpwYXNz sent", "Authorization: Basic # sent");
    check("with bearer abc123def456", "with bearer #");
    check("Cookie: a=1; b=2", "Cookie: #");
    check("GET /a?api_key=k1&page=2", "GET /a?api_key=#&page=2");
    check(r#"body {"db_password": "a \" b", "n": 1}"#, r##"body {"db_password": "#", "n": 1}"##);
    check("run --password hunter2 -v", "run --password # -v");
    check("jwt eyJhbGciOiJI.eyJzdWIi.c2ln!", "jwt #!");
    check("key AK~IAABCDEFGHIJKLMNOP and gh~p_abcdefghijklmnop1234", "key # and #");
    check("a -----BEGIN RSA PRI~VATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY----- b", "a # b");
    check("token expired for the secret santa; 512 tokens: ok; bypass=1", "");
}

#[test]
fn secret_fields_are_masked_at_any_depth_and_users_add_patterns() {
    let own = [regex::bytes::Regex::new(r"card (\d+)").unwrap()];
    assert_eq!(
        through(
            &json!({"a": [{"X-Api-Key": 7, "n": 1.10}, "card 42"], "env": {"name": "DB_PASS", "value": "x"}, "token": null}),
            &Enricher::default(),
            Redactor::new(true, &own)
        ),
        json!({"a": [{"X-Api-Key": "[REDACTED]", "n": 1.10}, "card [REDACTED]"], "env": {"name": "DB_PASS", "value": "[REDACTED]"}, "token": null})
    );
}
