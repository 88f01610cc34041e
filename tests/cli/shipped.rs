//! The README's commands and the ready pipelines do what they say.

use std::fs;
use std::path::Path;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn shipped(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

/// Runs a command line as a shell would, with the built binary for `tailfold`.
fn shell(scratch: &Scratch, line: &str, hook: &Receiver) -> std::process::Command {
    let line = line.replace("cargo run --release --", "tailfold").replace("/var/log/app", "logs");
    let path = format!("{}:{}", Path::new(TAILFOLD).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = scratch.command("sh", &["-c", &format!("exec {line}")]);
    command.env("PATH", path).env("SLACK_URL", &hook.url).env("COLUMNS", "118");
    command
}

#[test]
fn the_readme_shows_real_commands_and_real_output() {
    let (readme, scratch, hook) = (shipped("README.md"), Scratch::new(), Receiver::new(|_, _| OK));
    for name in ["examples", "config"] {
        std::os::unix::fs::symlink(Path::new(ROOT).join(name), scratch.path(name)).unwrap();
    }
    scratch.append("logs/a.log", "ERROR it broke\n");
    let blocks = readme
        .split("```")
        .skip(1)
        .step_by(2)
        .filter(|block| block.starts_with("sh\n") || block.starts_with("console\n"));
    let mut tried = 0;
    for block in blocks {
        let shown: String = block.lines().skip(2).flat_map(|line| [line, "\n"]).collect();
        for line in block
            .lines()
            .map(|line| line.trim_start_matches("$ "))
            .filter(|line| line.starts_with("tailfold ") || line.starts_with("cargo run"))
        {
            tried += 1;
            if line.contains(" -f ") {
                let (_daemon, before) = (scratch.spawn(shell(&scratch, line, &hook)), hook.requests().len());
                if line.contains("--webhook") {
                    drop(hook.await_requests(before + 1))
                } else {
                    drop(scratch.await_records("all.ndjson", 1))
                }
                continue;
            }
            let done = Scratch::finish(shell(&scratch, line, &hook), "");
            assert!(done.status == 0 && !done.stdout.is_empty(), "{line}: {done:?}");
            assert!(!block.starts_with("console") || done.stdout == shown, "{line} prints:\n{}", done.stdout);
        }
    }
    assert!(tried >= 5);
}

#[test]
fn every_ready_pipeline_runs() {
    let mut names: Vec<_> =
        fs::read_dir(Path::new(ROOT).join("config")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["alerts.toml", "dump.toml", "node-agent.toml", "sidecar.toml"]);
    for name in ["alerts", "dump", "node-agent", "sidecar"] {
        let (scratch, hook) = (Scratch::new(), Receiver::new(|_, _| OK));
        scratch.append(
            "logs/shop_cart-0_758ce0d3-867b-43ab-a683-8b5ac29d5547/web/0.log",
            format!("{} stderr F ERROR it broke\n", jiff::Timestamp::now()),
        );
        scratch.append("t.toml", shipped(&format!("config/{name}.toml")));
        let mut command = scratch.command(TAILFOLD, &["run", "t.toml"]);
        let listen = format!("127.0.0.1:{}", free_port());
        command.envs([
            ("LOG_DIR", "logs"),
            ("STATE_DIRECTORY", "state"),
            ("SLACK_URL", &hook.url),
            ("LOG_RECEIVER_URL", &hook.url),
            ("LISTEN", &listen),
            ("NODE_NAME", "n"),
        ]);
        if name == "dump" {
            assert_eq!(Scratch::finish(command, shipped("examples/ticket.txt")).records()[0]["level"], "warn");
            continue;
        }
        let _daemon = scratch.spawn(command);
        if name == "sidecar" {
            scratch.await_message("it broke")
        } else {
            assert!(hook.await_requests(1)[0].json().to_string().contains("it broke"))
        }
    }
}

#[test]
fn the_configurations_in_the_manifests_are_valid() {
    let mut checked = 0;
    for entry in fs::read_dir(Path::new(ROOT).join("examples/kubernetes")).unwrap() {
        for block in fs::read_to_string(entry.unwrap().path()).unwrap().split("tailfold.toml: |\n").skip(1) {
            let (scratch, toml) = (Scratch::new(), block.split("---").next().unwrap());
            scratch.append("t.toml", toml);
            let mut command = scratch.command(TAILFOLD, &["check", "t.toml"]);
            command.envs([
                ("SLACK_URL", "http://127.0.0.1/"),
                ("LOG_RECEIVER_URL", "http://127.0.0.1/"),
                ("NODE_NAME", "n"),
                ("ORDINAL", "0"),
            ]);
            let done = Scratch::finish(command, "");
            assert!(done.status == 0 || (!cfg!(feature = "nats") && toml.contains("nats")), "{done:?}");
            checked += 1;
        }
    }
    assert!(checked >= 3);
}

#[test]
fn help_completions_man_page_and_schema_come_from_the_binary() {
    let print = |arguments: &[&str]| Scratch::new().run(arguments, "").stdout;
    assert!(
        print(&["--help"]).starts_with("Examples:")
            && print(&["completions", "bash"]).contains("--fold-by")
            && print(&["man"]).contains(".TH tailfold")
    );
    let (schema, reference): (Json, _) =
        (serde_json::from_str(&print(&["schema"])).unwrap(), shipped("docs/configuration.md"));
    let tables = schema["$defs"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema])
        .filter_map(|table| table["properties"].as_object());
    let missing: Vec<_> =
        tables.flat_map(|table| table.keys()).filter(|key| !reference.contains(&format!("`{key}`"))).collect();
    assert!(missing.is_empty() && schema["additionalProperties"] == false, "not in docs/configuration.md: {missing:?}");
}
