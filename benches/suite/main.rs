//! Times every feature through every interface, beside whichever peers are on PATH, and prints Markdown tables.
//!
//! `cargo bench` runs it all, and `cargo bench -- breadth peers corners fleet` the parts that are named.

mod agents;
mod fleet;
mod generate;
mod measure;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use measure::{Cost, await_lines, is_on_path, least_of_each, median, to_end};
use nix::sys::resource::UsageWho;

const TAILFOLD: &str = env!("CARGO_BIN_EXE_tailfold");
const BYTES: usize = 100_000_000;
const MEGABYTES: f64 = BYTES as f64 / 1e6;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, part) in
        [("breadth", breadth as fn(&Path)), ("peers", peers), ("corners", corners), ("fleet", fleet::capacity)]
    {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            part(tempfile::tempdir().unwrap().path());
        }
    }
}

fn breadth(directory: &Path) {
    let lookup = "[[source]]\ntype='stdin'\n[[enrich.lookup]]\nfile='owners.csv'\nkey='service'";
    fs::write(directory.join("lookup.toml"), lookup).unwrap();
    fs::write(directory.join("owners.csv"), "service,team,floor\nnorth,ice,1\nsouth,sun,2\n").unwrap();
    let (webhook, regex) =
        (format!("json --webhook {}", measure::receiver()), format!("text --regex '{}'", generate::APP_REGEX));
    let cases = [
        ("JSON", "json", "json"),
        ("JSON from stdin", "json", "< json"),
        ("`--where` on JSON", "json", "json --where 'level == \"error\"'"),
        ("logfmt", "logfmt", "logfmt"),
        ("access logs", "access", "access"),
        ("CRI", "cri", "cri"),
        ("`--regex`", "text", &regex),
        ("syslog", "syslog", "syslog"),
        ("klog", "klog", "klog"),
        ("Docker", "docker", "docker"),
        ("general text", "text", "text"),
        ("CSV", "csv", "csv --format csv"),
        ("exact folding", "storm", "storm --fold"),
        ("pattern folding", "json", "json --fold=pattern"),
        ("`top`", "json", "top json"),
        ("`--normalize`", "json", "json --normalize"),
        ("lookups", "json", "run lookup.toml < json"),
        ("stack traces", "traces", "traces"),
        ("webhook batches", "json", &webhook),
        ("`--redact`", "json", "json --redact"),
        ("Kubernetes table, aligned", "table", "table"),
        ("Kubernetes table, collapsed", "collapsed", "collapsed"),
        ("JSON with 200 keys", "wide", "wide"),
        ("JSON with many escapes", "escapes", "escapes"),
    ];
    for (_, kind, _) in cases.iter().filter(|(_, kind, _)| !directory.join(kind).exists()) {
        generate::write(kind, BYTES, &directory.join(kind));
    }
    let seconds = least_of_each(cases.len() + 1, |case| match cases.get(case) {
        Some((_, _, arguments)) => to_end(directory, &format!("exec {TAILFOLD} {arguments}")).cpu,
        None => through_library(&directory.join("json")),
    });
    println!("\n| Work | MB per CPU second | Ratio to JSON |\n|---|--:|--:|");
    for (name, cpu) in cases.iter().map(|case| case.0).chain(["JSON through the library"]).zip(&seconds) {
        println!("| {name} | {:.0} | {:.2} |", MEGABYTES / cpu, seconds[0] / cpu);
    }
}

fn through_library(path: &Path) -> f64 {
    let (runtime, before) = (
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        measure::cpu_of(UsageWho::RUSAGE_SELF),
    );
    let records =
        tailfold::Pipeline::new(tailfold::Config::to_end(tailfold::Settings::for_paths([path])).unwrap()).records();
    assert!(runtime.block_on(records.count()) > 1000);
    measure::cpu_of(UsageWho::RUSAGE_SELF) - before
}

fn with_peer(peer: &'static str) -> impl Iterator<Item = &'static str> {
    ["tailfold"].into_iter().chain(is_on_path(peer).then_some(peer))
}

fn peers(directory: &Path) {
    fs::create_dir(directory.join("logs")).unwrap();
    println!("\n| Following | Agent | CPU s | Wall s | Peak MB | Speed, a block for 25 MB per CPU second |");
    println!("|---|---|--:|--:|--:|---|");
    for kind in ["json", "access", "logfmt", "text", "cri", "storm"] {
        let records = generate::write(kind, BYTES, &directory.join("logs/a.log"));
        for agent in with_peer(if kind == "storm" { "vector" } else { "fluent-bit" }) {
            let Cost { cpu, wall, peak_mb } = median(5, || {
                let daemon = agents::start(agent, kind, directory, 0.2);
                match kind {
                    "storm" => measure::until(|| daemon.proc_number("io", "rchar:") >= BYTES as u64),
                    _ => await_lines(&directory.join("out"), records),
                }
                daemon.stop()
            });
            let halves = (MEGABYTES / cpu / 12.5).round() as usize;
            let bar = "█".repeat(halves / 2) + &"▌".repeat(halves % 2);
            println!("| {kind} | {agent} | {cpu:.2} | {wall:.2} | {peak_mb:.0} | {bar} |");
        }
    }
}

fn corners(directory: &Path) {
    let records = generate::write("json", BYTES, &directory.join("json"));
    generate::write("text", 10_000, &directory.join("small"));
    println!("\n| Case | Program | Result |\n|---|---|--:|");
    let filters = [
        ("tailfold", format!("{TAILFOLD} --where 'level == \"error\"' json")),
        ("jq", "jq -c 'select(.level == \"error\")' json".into()),
        ("agrind", "agrind -o json -f json '* | json | where level == \"error\"'".into()),
    ];
    let filters: Vec<_> = filters.iter().filter(|(program, _)| *program == "tailfold" || is_on_path(program)).collect();
    for ((program, _), cpu) in
        filters.iter().zip(least_of_each(filters.len(), |case| to_end(directory, &filters[case].1).cpu))
    {
        println!("| filter 100 MB of JSON | {program} | {cpu:.2} CPU s |");
    }
    let small = median(101, || to_end(directory, &format!("exec {TAILFOLD} small")));
    println!("| convert 10 KB, with the shell that starts it | tailfold | {:.1} ms |", small.wall * 1e3);
    to_end(directory, "gzip -k json");
    for (program, line) in [("tailfold", format!("{TAILFOLD} json.gz")), ("gzip -d", "gzip -dc json.gz".into())] {
        println!("| unpack 100 MB of JSON | {program} | {:.2} s |", median(3, || to_end(directory, &line)).wall);
    }
    for kind in ["json", "text"] {
        generate::write(kind, 4 * BYTES, &directory.join("large"));
        let wall = least_of_each(2, |last| to_end(directory, &format!("taskset -c 0-{last} {TAILFOLD} large")).wall);
        println!("| convert 400 MB of {kind} on two cores rather than one | tailfold | {:.2}x |", wall[0] / wall[1]);
    }
    for files in [1, 1000] {
        to_end(directory, &format!("rm -rf logs; mkdir logs; split -n l/{files} -a 3 json logs/"));
        let cost = median(9, || {
            let daemon = agents::start("tailfold", "json", directory, 0.0);
            await_lines(&directory.join("out"), records);
            daemon.stop()
        });
        println!("| catch up on 100 MB in {files} file(s) | tailfold | {:.3} s |", cost.wall);
    }
    for agent in with_peer("fluent-bit") {
        println!("| append to output, 90th percentile | {agent} | {:.2} ms |", latency(agent, directory));
        println!(
            "| 10,000 lines a second over 200 files | {agent} | {:.1}% of a core |",
            steady(agent, directory) * 100.0
        );
    }
}

/// Starts `agent` on this many files of one line each, and waits until it has read them.
fn at_rest(agent: &str, directory: &Path, files: usize, flush: f64) -> (measure::Daemon, Vec<File>) {
    to_end(directory, "rm -rf logs; mkdir logs");
    let mut logs: Vec<_> =
        (0..files).map(|number| File::create(directory.join(format!("logs/{number}.log"))).unwrap()).collect();
    logs.iter_mut().for_each(|log| log.write_all(b"{\"n\":0}\n").unwrap());
    let daemon = agents::start(agent, "json", directory, flush);
    await_lines(&directory.join("out"), files);
    (daemon, logs)
}

fn latency(agent: &str, directory: &Path) -> f64 {
    let ((_daemon, mut logs), size) =
        (at_rest(agent, directory, 1, 0.005), || fs::metadata(directory.join("out")).unwrap().len());
    let mut probe = || {
        std::thread::sleep(Duration::from_micros(fastrand::u64(5000..30_000)));
        let (before, began) = (size(), Instant::now());
        logs[0].write_all(b"{\"n\":1}\n").unwrap();
        while size() == before && began.elapsed().as_secs() < 3 {
            std::thread::sleep(Duration::from_micros(50));
        }
        began.elapsed()
    };
    let mut delays: Vec<_> = (0..200).map(|_| probe()).collect();
    delays.sort();
    delays[180].as_secs_f64() * 1e3
}

fn steady(agent: &str, directory: &Path) -> f64 {
    const SECONDS: u32 = 10;
    let ((daemon, mut logs), mut rng, began) =
        (at_rest(agent, directory, 200, 0.2), fastrand::Rng::with_seed(2), Instant::now());
    for number in 0..SECONDS * 10_000 {
        std::thread::sleep((Duration::from_micros(100) * number).saturating_sub(began.elapsed()));
        let line = generate::line("json", &mut rng, jiff::Timestamp::now()) + "\n";
        logs[rng.usize(..200)].write_all(line.as_bytes()).unwrap();
    }
    await_lines(&directory.join("out"), 200 + SECONDS as usize * 10_000);
    daemon.stop().cpu / f64::from(SECONDS)
}
