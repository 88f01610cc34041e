use std::fs;

use crate::support::*;

fn server(scratch: &Scratch, port: u16, more: &[&str]) -> Daemon {
    let flags = ["-a", "127.0.0.1", "-p", &port.to_string(), "-js", "-sd", &format!("store-{port}")].map(String::from);
    scratch.spawn(scratch.command("nats-server", &[&flags.each_ref().map(String::as_str)[..], more].concat()))
}

fn aggregator(scratch: &Scratch, link: &str, sinks: &str) -> Daemon {
    fs::write(scratch.path("t.toml"), format!("state_dir = 'state'\n[[source]]\ntype = 'nats'\n{link}\n{sinks}"))
        .unwrap();
    scratch.spawn(scratch.command(TAILFOLD, &["run", "t.toml"]))
}

fn agent(scratch: &Scratch, link: &str, partitions: u32) -> Daemon {
    scratch.start(
        "",
        &format!(
            "[[sink]]\ntype = 'nats'\n{link}\npartitions = {partitions}\nfold = {{ window = '200ms' }}\n{FILE_SINK}"
        ),
    )
}

const COUNTS: &str = "[[sink]]\ntype = 'file'\npath = 'out.ndjson'\nfold = { mode = 'pattern', window = '200ms' }\n";

#[test]
fn counts_are_exact_and_one_alert_is_first_when_the_leader_an_agent_and_the_aggregator_are_killed() {
    if !is_installed("nats-server") {
        return;
    }
    let (home, hook) = (Scratch::new(), Receiver::new(|_, _| OK));
    let nodes = [(); 3].map(|()| [free_port(), free_port(), free_port()]);
    let list = |at: usize| nodes.map(|ports| format!("nats://127.0.0.1:{}", ports[at])).join(",");
    let mut servers = nodes.map(|[port, route, monitor]| {
        let cluster =
            format!("-n n{port} -m {monitor} --cluster_name c --cluster nats://127.0.0.1:{route} --routes {}", list(1));
        server(&home, port, &cluster.split(' ').collect::<Vec<_>>())
    });
    let link = format!("url = '{}'\nstream = 'logs'\nreplicas = 3", list(0));
    let mut aggregator = aggregator(&home, &link, &(hook.sink("fold = { mode = 'pattern', window = '1h' }") + COUNTS));
    let folders = [(); 3].map(|()| Scratch::new());
    let mut agents = folders.each_ref().map(|folder| agent(folder, &link, 4));
    let mut sent = 0;
    // Writes on until the aggregator has counted all that had been written when it began.
    let mut load = || {
        let goal = sent + 1;
        eventually("progress", || {
            for (number, folder) in folders.iter().enumerate() {
                folder.append(
                    &format!("logs/app-{number}.log"),
                    format!("level=error msg=\"shard {sent} is down\"\n").repeat(5),
                );
                sent += 5;
            }
            (total(&home.records("out.ndjson")) >= goal).then_some(())
        });
    };
    load();
    let leader = eventually("a leader", || {
        let report: Json = serde_json::from_str(&get(nodes[0][2], "/jsz?streams=true")?.1).ok()?;
        let name = report.pointer("/account_details/0/stream_detail/0/cluster/leader")?.as_str()?.to_owned();
        nodes.iter().position(|[port, ..]| name == format!("n{port}"))
    });
    servers[leader].kill();
    load();
    agents[1].restart();
    load();
    aggregator.restart();
    load();
    eventually("every count", || (total(&home.records("out.ndjson")) >= sent).then_some(()));
    assert_eq!((agents.each_mut().map(Daemon::stop), aggregator.stop()), ([0; 3], 0), "{}", home.text("stderr"));
    assert_eq!(total(&home.records("out.ndjson")), sent);
    // The first alert, and the open count at shutdown.
    let alerts = hook.records();
    assert_eq!((alerts.len(), total(&alerts), &alerts[1]["_fold"]["agents"]), (2, sent, &json!(3)));
}

#[test]
fn agents_spool_until_a_server_with_tls_and_a_password_comes() {
    if !is_installed("nats-server") {
        return;
    }
    let (home, node, port) = (Scratch::new(), Scratch::new(), free_port());
    crate::alerts::issue_certificates(&home);
    let link = format!(
        "url = 'tls://ann:s3cret@127.0.0.1:{port}'\nstream = 'logs'\nca_file = '{}'",
        home.path("ca.pem").display()
    );
    node.append("logs/a.log", format!("a=1\n{}\n", json!({"message": "long ".repeat(300_000)})));
    let _daemons = (aggregator(&home, &link, COUNTS), agent(&node, &link, 1));
    node.await_records("out.ndjson", 2);
    node.await_message("sink nats is failing");
    let _server = server(
        &home,
        port,
        &["--tls", "--tlscert", "cert.pem", "--tlskey", "key.pem", "--user", "ann", "--pass", "s3cret"],
    );
    assert_eq!(total(&home.await_records("out.ndjson", 2)), 2);
    assert!(!(node.text("stderr") + &home.text("stderr")).contains("s3cret"));
}

#[test]
fn contradictions_are_named_and_a_malformed_message_is_set_aside() {
    if !is_installed("nats-server") {
        return;
    }
    let ([home, rival, node], port) = ([(); 3].map(|()| Scratch::new()), free_port());
    let link = format!("url = 'nats://127.0.0.1:{port}'\nstream = 'logs'");
    let _daemons = (server(&home, port, &[]), aggregator(&home, &format!("{link}\npartitions = 2"), COUNTS));
    eventually("a dead letter", || {
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", port)).ok()?;
        std::io::Write::write_all(&mut socket, b"CONNECT {}\r\nPUB tailfold.logs.2.1 4\r\njunk\r\nPING\r\n").ok()?;
        std::io::BufRead::lines(std::io::BufReader::new(socket)).map_while(Result::ok).find(|line| line == "PONG");
        home.records("state/dead-letters/nats-source.ndjson").pop().filter(|letter| letter["message"] == "junk")
    });
    assert_eq!(aggregator(&rival, &format!("{link}\ntake = [1]"), COUNTS).wait(), 2);
    rival.await_message("partition 1 of stream logs already has another aggregator");
    node.append("logs/a.log", "a=1\n");
    let _agent = agent(&node, &link, 3);
    node.await_message("has 2 partitions, but `partitions` is 3");
}
