//! How fast one aggregator takes in small batches from many agents.

use std::fs;
use std::io::{BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::measure::{Daemon, await_lines, is_on_path, to_end, until};
use crate::{TAILFOLD, generate};

const AGENTS: usize = 10_000;
const MESSAGES: usize = 100_000;
const RECORDS_EACH: usize = 5;

pub fn capacity(directory: &Path) {
    if !is_on_path("nats-server") {
        return println!("\nThe fleet was not measured: nats-server is not on PATH.");
    }
    let start = |line: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec {line}")]).current_dir(directory);
        Daemon::start(command)
    };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let _server = start(&format!("nats-server -a 127.0.0.1 -p {port} -js -sd store"));
    until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    let source = format!("[[source]]\ntype='nats'\nurl='127.0.0.1:{port}'\nstream='logs'\npartitions=1");
    fs::write(
        directory.join("t.toml"),
        format!("state_dir='state'\n{source}\n[[sink]]\ntype='file'\npath='counts'\nfold={{ mode='pattern' }}"),
    )
    .unwrap();
    // A first run makes the stream.
    let first = start(&format!("{TAILFOLD} run t.toml"));
    std::thread::sleep(Duration::from_secs(1));
    first.stop();

    generate::write("json", 1 << 20, &directory.join("json"));
    to_end(directory, &format!("{TAILFOLD} --fold=pattern json"));
    let folded = fs::read_to_string(directory.join("out")).unwrap();
    let (mut groups, mut socket) =
        (folded.split_inclusive('\n').cycle(), BufWriter::new(TcpStream::connect(("127.0.0.1", port)).unwrap()));
    socket.write_all(b"CONNECT {\"headers\":true,\"verbose\":false}\r\n").unwrap();
    for number in 0..=MESSAGES {
        let head = format!("NATS/1.0\r\nTailfold-Agent: {}\r\nTailfold-Sequence: {number}\r\n\r\n", number % AGENTS);
        let body: String =
            if number < MESSAGES { groups.by_ref().take(RECORDS_EACH).collect() } else { "{\"last\":1}\n".into() };
        write!(socket, "HPUB tailfold.logs.1.0 {} {}\r\n{head}{body}\r\n", head.len(), head.len() + body.len())
            .unwrap();
    }
    socket.flush().unwrap();
    std::thread::sleep(Duration::from_secs(3));

    let aggregator = start(&format!("{TAILFOLD} run t.toml"));
    await_lines(&directory.join("counts"), folded.lines().count() + 1);
    let cost = aggregator.stop();
    let counts = fs::read_to_string(directory.join("counts")).unwrap();
    assert!(counts.contains("\"agents\":"));
    println!("\n| Messages a second | Records a second | CPU s | Peak MB |\n|--:|--:|--:|--:|");
    println!(
        "| {:.0} | {:.0} | {:.2} | {:.0} |",
        MESSAGES as f64 / cost.wall,
        (MESSAGES * RECORDS_EACH) as f64 / cost.wall,
        cost.cpu,
        cost.peak_mb
    );
}
