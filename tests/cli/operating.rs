use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn a_configmap_swap_reloads_and_a_bad_configuration_changes_nothing() {
    let scratch = Scratch::new();
    let publish = |version: &str, text: &str| {
        scratch.append(&format!("{version}/t.toml"), text);
        symlink(version, scratch.path("..data_tmp")).unwrap();
        fs::rename(scratch.path("..data_tmp"), scratch.path("..data")).unwrap();
    };
    let config = |stage: &str| {
        format!(
            "state_dir = 'state'\n[[source]]\ntype = 'file'\npaths = ['logs']\n[enrich]\nset = {{ stage = '{stage}' }}\n{FILE_SINK}"
        )
    };
    publish("v1", &config("old"));
    symlink("..data/t.toml", scratch.path("t.toml")).unwrap();
    let _daemon = scratch.spawn(scratch.command(TAILFOLD, &["run", "t.toml", "--log-format", "json"]));
    let mut written = 0;
    let mut write_until = |message: &str| {
        eventually(message, || {
            scratch.append("logs/a.log", numbered(written..written + 1));
            written += 1;
            scratch.await_records("out.ndjson", written as usize);
            scratch.text("stderr").contains(message).then_some(())
        });
    };
    write_until("");
    publish("v2", &config("new"));
    write_until("reloaded the configuration");
    publish("v3", "not toml");
    write_until("was not reloaded");
    let records = scratch.records("out.ndjson");
    assert_eq!(column(&records, "/n"), Vec::from_iter(0..written));
    assert_eq!([&records[0]["stage"], &records[records.len() - 1]["stage"]], ["old", "new"]);
    assert_eq!(column(&scratch.records("stderr"), "/level"), ["info", "error"]);
}

#[test]
fn a_pod_log_gets_its_workload_and_an_owner_from_a_table_that_reloads() {
    let (scratch, log) =
        (Scratch::new(), "logs/shop_cart-7d6c5f8b9-4xk7m_758ce0d3-867b-43ab-a683-8b5ac29d5547/web/0.log");
    scratch.append("owners.csv", "Namespace;team\r\nshop;payments\r\n");
    scratch.append(log, "2026-11-03T08:00:00Z stdout F n=1\n");
    let enrich = "[enrich]\nhostname = true\n[[enrich.lookup]]\nfile = 'owners.csv'\nkey = '_k8s.namespace'\n";
    let _daemon = scratch.start("", &format!("{enrich}{FILE_SINK}where = 'exists(team)'"));
    let first = scratch.await_records("out.ndjson", 1).remove(0);
    assert!(first["_k8s"]["workload"] == "cart" && first["_host"].is_string(), "{first}");
    fs::write(scratch.path("owners.csv"), "Namespace,team\nshop,growth\n").unwrap();
    scratch.await_message("reloaded");
    scratch.append(log, "2026-11-03T08:00:00Z stdout F n=2\n");
    assert_eq!(column(&scratch.await_records("out.ndjson", 2), "/team"), ["payments", "growth"]);
}

#[test]
fn an_output_that_others_rotate_is_opened_anew_and_never_read() {
    let scratch = Scratch::new();
    scratch.append("logs/a.log", numbered(0..1));
    let mut daemon = scratch.start("", &FILE_SINK.replace("out.", "logs/out."));
    scratch.await_records("logs/out.ndjson", 1);
    fs::rename(scratch.path("logs/out.ndjson"), scratch.path("logs/moved")).unwrap();
    scratch.append("logs/a.log", numbered(1..2));
    scratch.await_records("logs/out.ndjson", 1);
    fs::rename(scratch.path("logs/out.ndjson"), scratch.path("logs/out.ndjson.1")).unwrap();
    daemon.signal(Signal::HUP);
    eventually("a new output", || scratch.path("logs/out.ndjson").exists().then_some(()));
    assert_eq!(daemon.stop(), 0);
    let numbers =
        ["moved", "out.ndjson.1", "out.ndjson"].map(|name| column(&scratch.records(&format!("logs/{name}")), "/n"));
    assert_eq!(json!(numbers), json!([[0], [1], []]));
}

#[test]
fn metrics_count_and_pass_promtool() {
    let (scratch, port) = (Scratch::new(), free_port());
    scratch.append("logs/a.log", numbered(0..5));
    let _daemon = scratch.start(&format!("listen = '127.0.0.1:{port}'"), &format!("{FILE_SINK}where = 'n < 3'"));
    let delivered = "\ntailfold_records_delivered_total{sink=\"file\"} 3\n";
    let (_, text) = eventually("metrics", || get(port, "/metrics").filter(|(_, text)| text.contains(delivered)));
    for line in ["records_read_total 5", "records_filtered_total{sink=\"file\"} 2", "source_lag_bytes 0"] {
        assert!(text.contains(&format!("\ntailfold_{line}\n")), "{text}");
    }
    assert_eq!(get(port, "/readyz").unwrap().0, 200);
    let second = scratch.run(&["run", "t.toml"], "");
    assert!(second.status == 2 && second.stderr.contains("in use by another"), "{second:?}");
    if is_installed("promtool") {
        let checked = Scratch::finish(scratch.command("promtool", &["check", "metrics"]), text);
        assert_eq!(checked.status, 0, "{checked:?}");
    }
}

/// The fixture was left by a process that was killed with an open count, half a line and an undelivered record.
#[test]
fn state_in_format_one_opens_whole() {
    let (scratch, hook) = (Scratch::new(), Receiver::new(|_, _| OK));
    let copied = Scratch::finish(
        scratch.command("cp", &["-r", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/state-v1"), "state"]),
        "",
    );
    assert_eq!(copied.status, 0);
    scratch.append("done", "");
    scratch.configure("until_file = 'done'", &format!("{FILE_SINK}fold = true\n{}", hook.sink("")));
    fs::write(scratch.path("t.toml"), scratch.text("t.toml").replace("'logs'", "'/nonexistent/tailfold-fixture'"))
        .unwrap();
    let done = scratch.run(&["run", "t.toml"], "");
    assert!(done.status == 0 && done.stderr.lines().all(|line| line.contains("has gone while")), "{done:?}");
    assert_eq!(column(&hook.records(), "/message"), ["again", "again", "again", "half a line"]);
    assert_eq!(column(&scratch.records("out.ndjson"), "/_fold/count").iter().filter_map(Json::as_u64).sum::<u64>(), 3);
}
