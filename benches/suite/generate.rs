//! Seeded logs of every kind that is timed.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

pub const APP_REGEX: &str = r"^(?<time>\S+) (?<level>\w+) +\[(?<thread>[^\]]*)\] (?<logger>[\w.]+): (?<message>.*)$";

fn address(rng: &mut Rng) -> String {
    format!("172.{}.{}.{}", rng.u8(16..32), rng.u8(..), rng.u8(..))
}

fn event(rng: &mut Rng) -> (&'static str, String) {
    match rng.u8(..20) {
        0..8 => {
            ("info", format!("served parcel {} to depot {} in {}ms", rng.u32(..999_999), rng.u8(..40), rng.u16(..900)))
        }
        8..12 => ("info", format!("courier c{} checked in from {}", rng.u16(..), address(rng))),
        12..15 => ("debug", format!("route cache refreshed with {} stops", rng.u16(..))),
        15 => ("info", format!("Sendung {} in Köln zugestellt", rng.u32(..))),
        16..18 => ("warn", format!("label \"{:08x}\" could not be printed, trying again", rng.u32(..))),
        _ => ("error", format!("read tcp {}:{}: connection reset by peer", address(rng), rng.u16(1024..))),
    }
}

pub fn line(kind: &str, rng: &mut Rng, at: Timestamp) -> String {
    let ((level, message), time, id) = (event(rng), format!("{at:.3}"), format!("{:032x}", rng.u128(..)));
    let (upper, depot) = (level.to_uppercase(), ["north", "south", "harbour"][rng.usize(..3)]);
    let object = || json!({"time": time, "level": level, "service": depot, "msg": message, "span": id, "peer": {"zone": "b", "port": 8443, "tls": true}, "took": 12.5});
    match kind {
        "json" => object().to_string(),
        "wide" => {
            let fields = (0..200).map(|n| format!("\"field_{n}\":{}", if n % 2 == 0 { format!("\"v{}\"", rng.u16(..)) } else { rng.u16(..).to_string() }));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
        }
        "escapes" => json!({"level": level, "msg": json!({"inner": object().to_string(), "path": "C:\\a\\b\n"}).to_string()}).to_string(),
        "storm" => json!({"time": time, "level": "error", "service": "depot", "msg": format!("scanner \"gate-{}\" gave no answer before the deadline had passed", rng.u16(..1000))}).to_string(),
        "logfmt" => format!("ts={time} level={level} service={depot} msg={} span={id} took={}ms", json!(message), rng.u16(..900)),
        "access" => format!(
            "{} - - [{}] \"GET /parcels/{}/label HTTP/1.1\" {} {} \"https://depot.example/\" \"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\"",
            address(rng), at.strftime("%d/%b/%Y:%T +0000"), rng.u32(..), [200, 200, 304, 503][rng.usize(..4)], rng.u16(..)
        ),
        "text" => format!("{} {upper:<5} [pool-{}] depot.{depot}.Sorter: {message}", at.strftime("%FT%T%.3f"), rng.u8(..8)),
        "traces" => {
            let frames = (0..rng.u8(5..25)).map(|n| format!("\n\tat depot.{depot}.Sorter.step{n}(Sorter.java:{})", rng.u8(..)));
            format!("{time} ERROR {message}\njava.io.IOException: belt stopped{}", frames.collect::<String>())
        }
        "syslog" => format!("{} depot-{depot} sorter[{}]: {message}", at.strftime("%b %e %T"), rng.u16(..)),
        "klog" => format!("{}{}    4121 sorter.go:{}] {message}", &upper[..1], at.strftime("%m%d %T%.6f"), rng.u8(..)),
        "cri" => format!("{at:.9} stdout F {}", object()),
        "docker" => json!({"log": format!("{}\n", object()), "stream": "stdout", "time": format!("{at:.9}")}).to_string(),
        "csv" => format!("{time},{level},{depot},\"{}\",{id}", message.replace('"', "\"\"")),
        "table" => format!("{:<12}{:<10}{:<12}{:<34}{message}", format!("{}m", rng.u8(..)), "Warning", "Unhealthy", format!("pod/{depot}-7d6c5f8b9-4xk7m")),
        _ => unreachable!("no such kind: {kind}"),
    }
}

/// Writes about `bytes` bytes, and returns the number of records.
pub fn write(kind: &str, bytes: usize, path: &Path) -> usize {
    let (mut rng, mut at) = (Rng::with_seed(1), Timestamp::from_second(1_793_692_800).unwrap());
    let (mut file, mut written, mut records) = (BufWriter::new(File::create(path).unwrap()), 0, 0);
    let header = match kind {
        "csv" => "time,level,service,message,span\n",
        "table" => "LAST SEEN   TYPE      REASON      OBJECT                            MESSAGE\n",
        _ => "",
    };
    file.write_all(header.as_bytes()).unwrap();
    while written < bytes {
        at += std::time::Duration::from_micros(rng.u64(..2000));
        let text = match kind {
            // A paste of about a megabyte on each line.
            "collapsed" => {
                let start = if records % 10_000 == 0 { "\nLAST SEEN TYPE REASON OBJECT MESSAGE " } else { " " };
                start.to_owned() + &line("table", &mut rng, at).split_whitespace().collect::<Vec<_>>().join(" ")
            }
            _ => line(kind, &mut rng, at) + "\n",
        };
        file.write_all(text.as_bytes()).unwrap();
        (written, records) = (written + text.len(), records + 1);
    }
    // Or the kernel would write it back during the measurements.
    file.into_inner().unwrap().sync_all().unwrap();
    records
}
