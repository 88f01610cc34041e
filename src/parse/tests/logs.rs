use serde_json::json;

use super::*;
use crate::parse::frame::MAX_RECORD;

const T: &str = "2026-11-03T08:00:00Z";

#[test]
fn json_keeps_its_bytes_and_has_no_key_twice() {
    let line = "{\"z\": 1.10,\"id\":123456789012345678901234567890,\"s\":\"\\u00e9\"}\n";
    assert_eq!(ndjson([line.as_bytes()].into_iter(), &dialect()), line);
    check(r#"{"a":1,"\u0061":2}"#, json!([{"a": 1, "a_2": 2}]));
    let nested = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert!(ndjson([nested(128).as_bytes()].into_iter(), &dialect()).starts_with("{\"a\":"));
    check(nested(129), json!([{"message": nested(129)}]));
}

#[test]
fn the_format_is_decided_line_by_line() {
    check(
        "banner\n{\"a\":1}\n{\"cut\":\n{\"a\":2}\n{\"a\":3}\nlevel=info msg=hi\n{\"cut\":\"sh",
        json!([{"message": "banner"}, {"a": 1}, {"message": "{\"cut\":"}, {"a": 2}, {"a": 3},
            {"level": "info", "msg": "hi"}, {"message": "{\"cut\":\"sh"}]),
    );
    check_with(&Dialect { format: Format::Json, ..dialect() }, "a=1\n", json!([{"message": "a=1"}]));
}

#[test]
fn bad_bytes_colours_and_windows_habits_are_harmless() {
    check(b"caf\xe9 closed\n{\"a\":\"\xff\"}", json!([{"message": "caf\u{fffd} closed"}, {"a": "\u{fffd}"}]));
    check("\u{feff}{\"a\":1}\r\n\r\nb=2\r\n", json!([{"a": 1}, {"b": "2"}]));
    check("\x1b[1m{\x1b[0m\"a\":1}\nlevel=\x1b[31mwarn\x1b[0m", json!([{"a": 1}, {"level": "warn"}]));
    check("a=1\rb=2\r", json!([{"a": "1"}, {"b": "2"}]));
    check("\0\0\0\0after the hole", json!([{"message": "after the hole"}]));
}

#[test]
fn logfmt_has_strings_and_leaves_prose_alone() {
    check(
        r#"a= b=2 m="say \"hi\"" p=C:\x e="\x1b" b=3"#,
        json!([{"a": "", "b": "2", "m": "say \"hi\"", "p": "C:\\x", "e": "\\x1b", "b_2": "3"}]),
    );
    check("disk is full, set quota=0", json!([{"message": "disk is full, set quota=0"}]));
    check("quota=0 is not allowed", json!([{"message": "quota=0 is not allowed"}]));
    check_with(&Dialect { format: Format::Logfmt, ..dialect() }, "ok a=1", json!([{"ok": "", "a": "1"}]));
}

#[test]
fn syslog_in_its_three_forms() {
    check(
        format!(r#"<11>1 {T} web-1 api 77 ID7 [a@1 k="x\]y"][b] it broke"#),
        json!([{"timestamp": T, "level": "error", "host": "web-1", "app": "api", "pid": 77, "msgid": "ID7",
            "structured_data": {"a@1": {"k": "x]y"}, "b": {}}, "message": "it broke"}]),
    );
    check(
        "<12>Nov  3 08:00:00 gw kernel: hot",
        json!([{"timestamp": T, "level": "warn", "host": "gw", "app": "kernel", "message": "hot"}]),
    );
    check(
        "2026-11-03T09:00:00+01:00 gw sshd[9]: error: no key",
        json!([{"timestamp": T, "level": "error", "host": "gw", "app": "sshd", "pid": 9, "message": "error: no key"}]),
    );
    check(format!("{T} connection lost: retrying"), json!([{"timestamp": T, "message": "connection lost: retrying"}]));
}

#[test]
fn a_syslog_tag_may_look_like_something_else() {
    let check = |line: &str, want| check_fields(line, &["app", "level", "message"], json!([want]));
    check(r"Nov  3 08:00:00 gw SHOP\backup: done", json!([r"SHOP\backup", null, "done"]));
    check("Nov  3 08:00:00 gw alert[7]: done", json!(["alert", null, "done"]));
    check("Nov  3 08:00:00 gw ERROR: full", json!([null, "error", "gw ERROR: full"]));
    let request = r#"::1 - - [03/Nov/2026:08:00:00 +0000] "GET / HTTP/1.1" 200 5"#;
    check(&format!("<14>Nov  3 08:00:00 gw nginx: {request}"), json!(["nginx", "info", request]));
}

#[test]
fn servers_have_their_own_fields() {
    check(
        "E1103 08:00:00.000001      12 pod.go:88] \"failed\" err=<\n\tno route\n >",
        json!([{"timestamp": "2026-11-03T08:00:00.000001Z", "level": "error", "pid": 12, "caller": "pod.go:88",
            "message": "\"failed\" err=<\n\tno route\n >"}]),
    );
    check(
        r#"::1 - ann [03/Nov/2026:09:00:00 +0100] "GET /a b HTTP/1.1" 502 - "-" "x \"y\"" 0.3"#,
        json!([{"timestamp": T, "client": "::1", "user": "ann", "method": "GET", "path": "/a b", "protocol": "HTTP/1.1",
            "status": 502, "user_agent": "x \"y\"", "extra": "0.3"}]),
    );
    check(
        "2026/11/03 08:00:00 [crit] 7#7: *5 no upstream",
        json!([{"timestamp": T, "level": "fatal", "pid": 7, "message": "*5 no upstream"}]),
    );
    check(
        "[Tue Nov 03 08:00:00 2026] [core:error] [pid 35:tid 4] [client 10.0.0.1:5] AH1: gone",
        json!([{"timestamp": T, "level": "error", "pid": 35, "client": "10.0.0.1:5", "message": "AH1: gone"}]),
    );
    let detail = "2026-11-03 08:00:00 UTC [9] DETAIL:  Key (id)=(1) exists.";
    check(
        format!("2026-11-03 08:00:00 UTC [9] ERROR:  duplicate key\n{detail}\n2026-11-03 08:00:00 UTC [9] LOG:  ok"),
        json!([{"timestamp": T, "level": "error", "pid": 9, "message": format!("duplicate key\n{detail}")},
            {"timestamp": T, "level": "info", "pid": 9, "message": "ok"}]),
    );
}

#[test]
fn the_general_reader_finds_time_and_level() {
    let check = |line: &str, want| check_fields(line, &["timestamp", "level", "message"], json!([want]));
    check("2026-11-03 08:00:00 - WARN  - slow", json!([T, "warn", "slow"]));
    check("[2026-11-03 08:00:00] [main] ERROR a.B - down", json!([T, "error", "[main] ERROR a.B - down"]));
    check("[2026-11-03 08:00:00] app.ERROR: down", json!([T, "error", "app.ERROR: down"]));
    check("[2026-11-03T08:00:00Z ERROR shop::db] down", json!([T, "error", "down"]));
    check("n7 2005.11.09 Nov 9 12:01:01 up", json!([null, null, "n7 2005.11.09 Nov 9 12:01:01 up"]));
    check("INFO [2026-11-03 08:00:00] up", json!([T, "info", "up"]));
    check("2026-11-03T08:00:00Z\tinfo\tsetup\tgo", json!([T, "info", "setup\tgo"]));
    check("2026-11-03 08:00:00 Error opening file", json!([T, "error", "Error opening file"]));
    check("11-03 08:00:00  170  239 W Power: low", json!([T, "warn", "170  239 W Power: low"]));
    check("E/Camera( 12): lost", json!([null, "error", "E/Camera( 12): lost"]));
    check("WARNING:root:careful", json!([null, "warn", "WARNING:root:careful"]));
    check("finished with no error at all", json!([null, null, "finished with no error at all"]));
    check("I/O is slow", json!([null, null, "I/O is slow"]));
    check("lease ends at 2026-11-03 08:00:00", json!([null, null, "lease ends at 2026-11-03 08:00:00"]));
}

#[test]
fn traces_join_the_failure_before_them() {
    for trace in [
        "java.lang.IllegalStateException: no\n\tat a.B.c(B.java:4)\nCaused by: java.io.IOException\n\t... 7 more",
        "\norg.shop.StockException: none\n\tat a.B.c(B.java:4)",
        "Traceback (most recent call last):\n  File \"a.py\", line 3\n    go()\nKeyError: 'id'\n\n\
         During handling of the above exception, another exception occurred:\n\n\
         Traceback (most recent call last):\n  File \"a.py\", line 5\nshop.Gone",
        "panic: nil map\n\ngoroutine 1 [running]:\nmain.(*S).run(0x1, {0x2})\n\t/a/main.go:8 +0x1d\nexit status 2",
        "TypeError: x is not a function\n    at run (/a.js:1:2) {\n  code: 'X'\n}",
        "System.IO.IOException: no\n ---> System.Exception: inner\n   at A.B()\n   --- End of inner exception stack trace ---",
        "thread 'main' panicked at src/main.rs:2:5:\nboom\nnote: run with `RUST_BACKTRACE=1`",
    ] {
        let input = |level| format!("{T} {level} failed\n{trace}\n{T} INFO next\n");
        check_fields(&input("ERROR"), &["message"], json!([[format!("failed\n{trace}")], ["next"]]));
        check_fields(&input("INFO"), &["message"], json!([["failed"], [trace.trim_start()], ["next"]]));
    }
    let key = "key is -----BEGIN EC PRIVATE KEY-----\n9abc+/\nQQ==\n-----END EC PRIVATE KEY-----";
    check_fields(&format!("{key}\nnext"), &["message"], json!([[key], ["next"]]));
    check_fields("Error: one\nError: two\n", &["message"], json!([["Error: one"], ["Error: two"]]));
}

#[test]
fn users_can_say_how_lines_are_read() {
    let first_line = Multiline::FirstLine(regex::bytes::Regex::new("^#").unwrap());
    check_with(
        &Dialect { multiline: first_line, ..dialect() },
        "#a\nb=1\n#c",
        json!([{"message": "#a\nb=1"}, {"message": "#c"}]),
    );
    check_with(
        &Dialect { multiline: Multiline::Off, ..dialect() },
        "a\n\tb",
        json!([{"message": "a"}, {"message": "\tb"}]),
    );
    let regex = Some(Groups::new(r"^(?<who>\w+): (?<message>.*)$").unwrap());
    check_with(
        &Dialect { regex, ..dialect() },
        "ann: hi\n\tthere\nzoë: 1\n-",
        json!([{"who": "ann", "message": "hi\n\tthere"}, {"who": "zoë", "message": "1"}, {"message": "-"}]),
    );
}

#[test]
fn container_pieces_join_per_stream_and_as_bytes() {
    let mut input = format!("{T} stdout P {{\"time\":\"").into_bytes();
    input.extend(b"\xc3\n2026-11-03T08:00:01Z stderr F x=1\n2026-11-03T08:00:02Z stdout F \xa9\"}\n");
    check(
        input,
        json!([{"x": "1", "_stream": "stderr", "_time": "2026-11-03T08:00:01Z"}, {"time": "é", "_stream": "stdout", "_time": T}]),
    );
    let docker =
        |log: &str| json!({"log": log, "stream": "stdout", "attrs": {"tag": "a"}, "time": T}).to_string() + "\n";
    check(
        docker("a=") + &docker("1\r\n"),
        json!([{"a": "1", "_stream": "stdout", "_attrs": {"tag": "a"}, "_time": T}]),
    );
    check_fields(&docker("pasted\n").replace("}\n", "}  \n"), &["message"], json!([["pasted"]]));
    check(r#"{"log":"mine","user":1}"#, json!([{"log": "mine", "user": 1}]));
    check_fields(&format!("{T} stdout P last words"), &["message"], json!([["last words"]]));
}

#[test]
fn the_two_streams_of_a_container_keep_their_order_and_their_traces() {
    let cri = |lines: &[(&str, &str)]| {
        lines.iter().map(|(stream, line)| format!("{T} std{stream} F {line}\n")).collect::<String>()
    };
    check_fields(
        &cri(&[("out", "a"), ("err", r#"{"message":"b"}"#), ("out", "c")]),
        &["message"],
        json!([["a"], ["b"], ["c"]]),
    );
    check_fields(
        &cri(&[("out", "a"), ("err", "b"), ("err", "c"), ("out", "d")]),
        &["message"],
        json!([["a"], ["b"], ["c"], ["d"]]),
    );
    check_fields(
        &cri(&[("err", "boom"), ("out", "a"), ("err", "\tat x"), ("out", "b"), ("err", "\tat y")]),
        &["message"],
        json!([["a"], ["b"], ["boom\n\tat x\n\tat y"]]),
    );
}

#[test]
fn a_record_past_the_limit_leaves_in_marked_pieces() {
    let long = format!("x{}", "é".repeat(MAX_RECORD));
    let in_cri: String =
        long.as_bytes().chunks(16_383).map(|_| format!("{T} stdout P {}\n", "y".repeat(16_383))).collect();
    for (input, length) in [(format!("{long}\n"), long.len()), (in_cri.clone(), in_cri.matches('y').count())] {
        let records = ndjson(input.as_bytes().chunks(300_000), &dialect());
        let records: Vec<Json> = records.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let marks: Vec<_> = records.iter().map(|record| record["_piece"].clone()).collect();
        assert_eq!(
            marks,
            [(1, false), (2, false), (3, true)].map(|(number, last)| json!({"number": number, "last": last}))
        );
        assert_eq!(records.iter().map(|record| record["message"].as_str().unwrap().len()).sum::<usize>(), length);
    }
}

#[test]
fn documents_give_their_items() {
    check(
        "[\n  {\n    \"a\": \"} {\"\n  },\n  null,\n  {\"a\": [2]}\n]\nafter",
        json!([{"a": "} {"}, {"message": "null"}, {"a": [2]}, {"message": "after"}]),
    );
    check("{\n \"a\": 1\n}\n{\n \"a\": 2\n}", json!([{"a": 1}, {"a": 2}]));
    check(r#"[{"a":1},{"a":"cut"#, json!([{"a": 1}, {"message": "{\"a\":\"cut"}]));
    check(r#"{"apiVersion":"v1","items":[{"a":1},{"a":2}],"kind":"List"}"#, json!([{"a": 1}, {"a": 2}]));
    check(r#"{"kind":"cart","items":[{"a":1}],"total":5}"#, json!([{"kind": "cart", "items": [{"a": 1}], "total": 5}]));
    check("[\nnot json\n", json!([{"message": "["}, {"message": "not json"}]));
}

#[test]
fn an_array_on_one_line_is_never_held_whole() {
    let input = format!("[{}{{}}]", r#"{"n":1},"#.repeat(MAX_RECORD / 4));
    let (mut lines, mut framer, mut items) = (Lines::default(), Framer::default(), 0);
    for piece in input.as_bytes().chunks(50_000) {
        let mut frames = Frames::default();
        lines.feed(piece, &mut framer, &dialect(), &mut frames.output(piece));
        items += frames.all().len();
        assert!(lines.held() + framer.held() < MAX_RECORD / 8);
    }
    assert_eq!(items, MAX_RECORD / 4 + 1);
}

#[test]
fn csv_as_spreadsheets_save_it() {
    let csv = Dialect { format: Format::Csv, ..dialect() };
    for s in [",", ";", "\t"] {
        check_with(
            &csv,
            format!("\u{feff}Hosts, all{s}{s}\r\n{s}{s}\r\nhost{s}note{s}n\r\nweb{s}\"a{s} \"\"b\"\"\r\n\r\nc\"{s}1,5\r\ndb{s}5\" disk{s}\r\n")
                .replace("1,5", if s == "," { "\"1,5\"" } else { "1,5" })
                .replace("Hosts, all", if s == "," { "Hosts" } else { "Hosts, all" }),
            json!([{"message": if s == "," { "Hosts" } else { "Hosts, all" }},
                {"host": "web", "note": format!("a{s} \"b\"\n\nc"), "n": "1,5"}, {"host": "db", "note": "5\" disk", "n": ""}]),
        );
    }
    check_with(
        &csv,
        "a,a\n1,2\n1,2,3\n\"open,4\n5,6",
        json!([{"a": "1", "a_2": "2"}, {"message": "1,2,3"}, {"message": "\"open,4"}, {"a": "5", "a_2": "6"}]),
    );
    check_with(&csv, "a, b\r1, 2\r", json!([{"a": "1", "b": "2"}]));
    check_with(
        &csv,
        "a,b\r1,\"x\ry\"\r2,\"two\nlines\"\r3,z\r",
        json!([{"a": "1", "b": "x\ry"}, {"a": "2", "b": "two\nlines"}, {"a": "3", "b": "z"}]),
    );
    check_with(&csv, "name\nann\nbo; cy\n", json!([{"name": "ann"}, {"name": "bo; cy"}]));
}
