use serde_json::json;

use super::*;

const EVENTS: &str = "\
LAST SEEN   TYPE      REASON    OBJECT                    MESSAGE
2m3s        Warning   BackOff   pod/api-7d6c5f8b9-4xk7m   Back-off pulling image \"shop/api:2\"
<unknown>   Normal    Sync      ingress/shop              
";

const DESCRIBE: &str = "\
Name:         api-0
Namespace:    shop
Volumes:
  config:
    Name:     api-config
Events:
  Type     Reason     Age               From             Message
  ----     ------     ----              ----             -------
  Normal   Scheduled  <unknown>                          Successfully assigned shop/api-0
  Warning  Unhealthy  5m (x23 over 2d)  kubelet, node-1  Probe failed:
";

fn rows(input: &str) -> Vec<Json> {
    convert(input, &dialect()).into_iter().filter(|record| record["resource"].is_string()).collect()
}

pub fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn events_have_the_same_fields_however_they_were_pasted() {
    let want = json!([
        {"resource": "event", "type": "Warning", "reason": "BackOff", "message": "Back-off pulling image \"shop/api:2\"",
            "kind": "pod", "name": "api-7d6c5f8b9-4xk7m", "age_seconds": 123, "level": "warn", "workload": "api", "image": "shop/api:2"},
        {"resource": "event", "type": "Normal", "reason": "Sync", "kind": "ingress", "name": "shop", "level": "info"}]);
    let each_line = |edit: &dyn Fn(usize, &str) -> String| {
        EVENTS.lines().enumerate().map(|(n, line)| edit(n, line) + "\n").collect()
    };
    let pastes: [String; 11] = [
        EVENTS.into(),
        collapse(EVENTS),
        collapse(&format!("See: ``` $ kubectl get events {EVENTS} ``` Any idea?")),
        EVENTS.split_once('\n').unwrap().1.into(),
        collapse(EVENTS.split_once('\n').unwrap().1),
        EVENTS.replace("  ", "\u{a0} "),
        each_line(&|_, line| collapse(line)),
        each_line(&|_, line| format!("> > {line}")),
        each_line(&|n, line| format!("[2026-11-03T08:00:0{n}.5Z] \x1b[1m{line}\x1b[0m\r")),
        each_line(&|n, line| format!("    logger.go:42: 08:00:{n} | e2e | {line}")),
        each_line(&|_, line| {
            format!(
                "| {} |",
                line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(" | ")
            )
        }),
    ];
    for paste in pastes {
        assert_eq!(Json::Array(rows(&paste)), want, "{paste}");
    }
}

#[test]
fn describe_takes_its_object_from_the_heading() {
    let want = json!([
        {"resource": "event", "type": "Normal", "reason": "Scheduled", "message": "Successfully assigned shop/api-0",
            "count": 1, "namespace": "shop", "name": "api-0", "level": "info"},
        {"resource": "event", "type": "Warning", "reason": "Unhealthy", "message": "Probe failed:", "count": 23, "namespace": "shop",
            "name": "api-0", "component": "kubelet", "host": "node-1", "age_seconds": 300, "first_age_seconds": 172_800, "level": "warn"}]);
    assert_eq!(Json::Array(rows(DESCRIBE)), want);
    assert_eq!(Json::Array(rows(&collapse(DESCRIBE))), want);
    let two = format!("{DESCRIBE}\n{}", DESCRIBE.replace("api-0", "api-1"));
    assert_eq!(rows(&two), rows(&collapse(&two)));
    assert_eq!(rows(&two)[3]["name"], "api-1");
    assert_eq!(rows(&DESCRIBE[DESCRIBE.find("Volumes").unwrap()..])[0]["name"], Json::Null);
}

#[test]
fn a_message_goes_on_until_the_table_does() {
    let messages = |more: &str| {
        convert(format!("{DESCRIBE}{more}"), &dialect())[5..].iter().map(|r| r["message"].clone()).collect::<Json>()
    };
    assert_eq!(messages("a\n\n  b\n\nWhy?\n"), json!(["Probe failed:\na\n\n  b", "Why?"]));
    assert_eq!(
        messages("a\n\nb\n  Normal  Pulled  1m  kubelet  ok\n$ exit\n"),
        json!(["Probe failed:\na\n\nb", "ok", "$ exit"])
    );
    assert_eq!(
        messages("  Normal  Pulled  1m  kubelet  no\n"),
        json!(["Probe failed:\n  Normal  Pulled  1m  kubelet  no"])
    );
}

#[test]
fn pods_keep_spaced_cells_and_headers_whole() {
    let table = "\
NAME    READY   STATUS    RESTARTS     AGE   IP         NODE   NOMINATED NODE   READINESS GATES
web-0   0/1     Error     7 (2m ago)   3d    10.0.0.1   n1     <none>           <none>
";
    let want = json!([{"resource": "pod", "name": "web-0", "ready": 0, "containers": 1, "status": "Error", "restarts": 7,
        "restart_age_seconds": 120, "age_seconds": 259_200, "workload": "web", "level": "warn",
        "message": "pod web-0 is Error, 0/1 ready", "ip": "10.0.0.1", "node": "n1"}]);
    check(table, want.clone());
    check(collapse(table), want.clone());
    check(table.lines().nth(1).unwrap(), want);
}

#[test]
fn a_label_before_a_header_is_a_record_of_its_own() {
    let input = "see\nPods:  NAME  READY  STATUS   RESTARTS  AGE\n       db-0  1/1    Running  0         5m\n";
    check_fields(input, &["message"], json!([["see"], ["Pods:"], ["pod db-0 is Running, 1/1 ready"]]));
}

#[test]
fn a_watch_may_widen_its_columns_and_repeat_its_header() {
    let header = "NAME   READY   STATUS    RESTARTS   AGE\n";
    check_fields(
        &format!(
            "{header}a-0    1/1     Running   0          1s\nlonger-name-0   0/1   Pending   0   0s\n{header}a-0    1/1     Running   x          1s\n"
        ),
        &["name", "message"],
        json!([
            ["a-0", "pod a-0 is Running, 1/1 ready"],
            ["longer-name-0", "pod longer-name-0 is Pending, 0/1 ready"],
            [null, "a-0    1/1     Running   x          1s"]
        ]),
    );
}

#[test]
fn other_tables_go_by_their_header() {
    check(
        "CONTAINER ID   STATUS       PORT(S)   AGE\n4f1c           Up 2 hours             5m\nnot a row\n9a             Exited       80/TCP    1h\n",
        json!([{"container_id": "4f1c", "status": "Up 2 hours", "age_seconds": 300}, {"message": "not a row"},
            {"container_id": "9a", "status": "Exited", "ports": "80/TCP", "age_seconds": 3600}]),
    );
    for prose in [
        "SERVER  STARTED\nlistening on 80",
        "SERVER  STARTED\nSERVER  STOPPED",
        "INFO  STARTED\nINFO  on 80",
        "Warning Timeout 30s exceeded\nx",
    ] {
        check_fields(prose, &["message"], prose.lines().map(|line| json!([line])).collect());
    }
}

#[test]
fn times_come_from_columns_names_or_now() {
    let piped = "LAST_SEEN | NAME | TYPE | REASON | MESSAGE | 0001-01-01 00:00:00 | a.18e3a1f1b4f38000 | Normal | Pulled | \
        Successfully pulled image \"x\" in 1m2.5s (1m3s including waiting). Image size: 42 bytes. | \
        2026-11-03 08:00:00 | b.18e3a1f1b4f38000 | Warning | FailedMount | for volume \"data\" | or not";
    check_fields(
        piped,
        &["name", "last_seen", "pull_seconds", "image_bytes", "volume"],
        json!([["a", "2026-10-31T13:58:56Z", 62.5, 42, null], ["b", "2026-11-03T08:00:00Z", null, null, "data"]]),
    );
    let mut dated = dialect();
    dated.clock.taken = "2026-11-03T08:00:00Z".parse().ok();
    let row = convert(DESCRIBE, &dated).pop().unwrap();
    assert_eq!([&row["first_seen"], &row["last_seen"]], ["2026-11-01T08:00:00Z", "2026-11-03T07:55:00Z"]);
}

#[test]
fn event_objects_of_both_apis_fall_back_through_their_times() {
    let metadata = json!({"name": "a.1", "namespace": "shop", "uid": "u", "creationTimestamp": "2026-11-03T08:00:00Z"});
    let core = json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": {"kind": "Pod", "name": "a"},
        "reason": "R", "firstTimestamp": null, "lastTimestamp": null, "reportingComponent": "scheduler"});
    let new = json!({"kind": "Event", "metadata": metadata, "regarding": {"kind": "Node", "name": "n"}, "reason": "R", "note": "hi",
        "eventTime": "2026-11-03T07:00:00.000001Z", "series": {"count": 4, "lastObservedTime": "2026-11-03T07:30:00Z"}});
    let list = json!({"apiVersion": "v1", "items": [core, new], "kind": "List", "metadata": {}});
    let want = json!([
        ["pod", 1, "2026-11-03T08:00:00Z", "2026-11-03T08:00:00Z", "scheduler", "u"],
        ["node", 4, "2026-11-03T07:00:00.000001Z", "2026-11-03T07:30:00Z", null, "u"]
    ]);
    let watch = format!("{:#}\n{}", core, json!({"type": "ADDED", "object": new}));
    for input in [format!("{list:#}"), list.to_string(), collapse(&format!("{list:#}")), watch] {
        check_fields(&input, &["kind", "count", "first_seen", "last_seen", "component", "_event"], want.clone());
    }
}
