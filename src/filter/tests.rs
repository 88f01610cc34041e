use bumpalo::Bump;

use super::*;
use crate::record::Clock;

const RECORD: &str = r#"{"ts":"2026-11-03T09:00:00+01:00","severity":"WARNING","msg":"said \"no\" 12 times",
    "took":"10","id":123456789012345678901234567890,"http":{"status":502,"a.b":true},"gone":null,"odd key":1}"#;

#[track_caller]
fn check(condition: &str, want: bool) {
    let (arena, clock) = (Bump::new(), Clock::default());
    let mut record = Record::new(&arena, &clock);
    Value::Json(RECORD).members().for_each(|field| record.push(field.key, field.value));
    assert_eq!(condition.parse::<Condition>().unwrap().matches(&record), want, "{condition}");
}

#[test]
fn comparisons_know_roles_numbers_and_paths() {
    check("level >= warn", true);
    check("level == \"warn\"", true);
    check("level > warn", false);
    check("level in [error, fatal]", false);
    check("timestamp == 2026-11-03T08:00:00.000Z", true);
    check("timestamp > '2026-11-01'", true);
    check(r#"message =~ "\"no\" \d+""#, true);
    check("message !~ 'no'", false);
    check("took > 9", true);
    check("took == 10.0", true);
    check("id == 123456789012345678901234567891", false);
    check("http.status in [500, 502]", true);
    check("http.status not in [500, 502]", false);
    check("http.a.b == true", true);
    check("`odd key` == 1", true);
    check("message != 3", true);
}

#[test]
fn a_comparison_with_a_missing_field_is_false() {
    for condition in ["x == 1", "x != 1", "x < 1", "x !~ 'a'", "x in [1]", "x not in [1]", "gone != 1", "exists(gone)"]
    {
        check(condition, false);
    }
    check("not x in [1]", true);
}

#[test]
fn not_binds_tighter_than_and_which_binds_tighter_than_or() {
    check("took == 10 or took == 1 and took == 2", true);
    check("(took == 10 or took == 1) and took == 2", false);
    check("not took == 1 and exists(http.status)", true);
}

#[test]
fn mistakes_are_pointed_at() {
    let check = |condition: &str, problem: &str, column: usize| {
        let want = format!("{problem}\n  {condition}\n  {}^", " ".repeat(column));
        assert_eq!(condition.parse::<Condition>().unwrap_err().to_string(), want);
    };
    check("level >= wran", "expected a level: trace, debug, info, warn, error or fatal", 9);
    check("a = 1", "expected one of == != < <= > >= =~ !~ in", 2);
    check("a == 1 && b == 2", "expected `and`, `or` or the end", 7);
    check("(é == 1", "expected `)`", 7);
    check("a == \"x", "this quote is never closed", 5);
    check("a =~ '('", "bad regex: unclosed group", 5);
    check("a ==", "expected a value", 4);
    assert!("(".repeat(100_000).parse::<Condition>().unwrap_err().to_string().starts_with("nested more than 64 deep"));
}
