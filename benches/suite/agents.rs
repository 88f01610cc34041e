//! One job for tailfold and each peer: follow `logs` with checkpoints, parse, add a field, and write NDJSON to `out`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::generate::APP_REGEX;
use crate::measure::Daemon;

/// Starts `agent` with no state and no output. Fluent Bit flushes every `flush` seconds.
pub fn start(agent: &str, kind: &str, directory: &Path, flush: f64) -> Daemon {
    let _ = (fs::remove_dir_all(directory.join("state")), fs::remove_file(directory.join("out")));
    fs::create_dir(directory.join("state")).unwrap();
    let mut command = Command::new(if agent == "tailfold" { crate::TAILFOLD } else { agent });
    command.current_dir(directory);
    match agent {
        "tailfold" => command.args("-f logs --state state --set site=west -o out".split(' ')).args(match kind {
            "text" => &["--regex", APP_REGEX][..],
            "storm" => &["--fold", "--window", "1h"],
            _ => &[],
        }),
        "vector" => command.args(["--config", vector(directory)]),
        _ => command.args(["-c", fluent_bit(kind, directory, flush)]),
    };
    Daemon::start(command)
}

/// Vector is the peer for folding alone, which Fluent Bit cannot do.
fn vector(directory: &Path) -> &'static str {
    let config = json!({
        "data_dir": "state",
        "sources": {"logs": {"type": "file", "include": ["logs/*"], "max_read_bytes": 1 << 20}},
        "transforms": {
            "parsed": {"type": "remap", "inputs": ["logs"], "source": ". = parse_json!(.message); .n = 1; .site = \"west\""},
            "counted": {"type": "reduce", "inputs": ["parsed"], "group_by": ["level", "service", "msg"], "merge_strategies": {"n": "sum"}, "expire_after_ms": 3_600_000},
        },
        "sinks": {"out": {"type": "file", "inputs": ["counted"], "path": "out", "encoding": {"codec": "json"}}},
    });
    fs::write(directory.join("vector.json"), config.to_string()).unwrap();
    "vector.json"
}

fn fluent_bit(kind: &str, directory: &Path, flush: f64) -> &'static str {
    let access = r#"^(?<client>\S+) \S+ (?<user>\S+) \[(?<time>[^\]]+)\] "(?<method>\S+) (?<path>\S+) (?<protocol>[^"]+)" (?<status>\d+) (?<bytes>\S+) "(?<referer>[^"]*)" "(?<agent>[^"]*)""#;
    let parser = match kind {
        "logfmt" => json!({"name": "it", "format": "logfmt"}),
        "text" => json!({"name": "it", "format": "regex", "regex": APP_REGEX}),
        "access" => {
            json!({"name": "it", "format": "regex", "regex": access, "time_key": "time", "time_format": "%d/%b/%Y:%H:%M:%S %z", "time_keep": "on"})
        }
        _ => json!({"name": "it", "format": "json"}),
    };
    let mut input = json!({"name": "tail", "path": "logs/*", "db": "state/tail.db", "read_from_head": "on", "buffer_chunk_size": "256k",
        "buffer_max_size": "1m", "mem_buf_limit": "50m", "file_cache_advise": "off"});
    let mut filters = vec![json!({"name": "record_modifier", "match": "*", "record": "site west"})];
    if kind == "cri" {
        input["multiline.parser"] = "cri".into();
        filters.insert(0, json!({"name": "parser", "match": "*", "key_name": "log", "parser": "it"}));
    } else {
        input["parser"] = "it".into();
    }
    let output = json!({"name": "file", "match": "*", "file": "out", "format": "plain", "workers": 1});
    let config = json!({"service": {"flush": flush, "grace": 1}, "parsers": [parser], "pipeline": {"inputs": [input], "filters": filters, "outputs": [output]}});
    // JSON is YAML too.
    fs::write(directory.join("fluent-bit.yaml"), format!("{config:#}")).unwrap();
    "fluent-bit.yaml"
}
