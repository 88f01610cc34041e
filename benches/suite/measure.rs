//! Runs programs and takes their CPU time, wall time and peak memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub peak_mb: f64,
}

pub fn cpu_of(who: UsageWho) -> f64 {
    let usage = getrusage(who).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// The run with the median CPU time.
pub fn median(runs: usize, mut run: impl FnMut() -> Cost) -> Cost {
    let mut costs: Vec<_> = (0..runs).map(|_| run()).collect();
    costs.sort_by(|a, b| a.cpu.total_cmp(&b.cpu));
    costs[runs / 2]
}

/// The least that each case takes. The cases take turns, so that a busy spell of the machine falls on all alike.
/// Each runs twice in a row: the second writes to memory that the first has freed, which a virtual machine gives cheaply.
pub fn least_of_each(cases: usize, mut run: impl FnMut(usize) -> f64) -> Vec<f64> {
    let mut least = vec![f64::INFINITY; cases];
    for case in (0..cases).cycle().take(5 * cases) {
        least[case] = least[case].min(run(case)).min(run(case));
    }
    least
}

pub fn is_on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|directory| directory.join(program).exists())
}

/// Runs a shell's command line in `directory`, into a new file.
pub fn to_end(directory: &Path, line: &str) -> Cost {
    let _ = fs::remove_file(directory.join("out"));
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(directory).stdout(File::create(directory.join("out")).unwrap());
    let (cpu, began) = (cpu_of(UsageWho::RUSAGE_CHILDREN), Instant::now());
    assert!(command.status().unwrap().success(), "{line}");
    Cost { cpu: cpu_of(UsageWho::RUSAGE_CHILDREN) - cpu, wall: began.elapsed().as_secs_f64(), peak_mb: 0.0 }
}

pub struct Daemon {
    child: Child,
    began: Instant,
}

impl Daemon {
    pub fn start(mut command: Command) -> Self {
        Self {
            began: Instant::now(),
            child: command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        }
    }

    /// The number after `key` in one of its files under /proc.
    pub fn proc_number(&self, file: &str, key: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).unwrap();
        text.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Wall time is up to now, and CPU time includes the shutdown.
    pub fn stop(mut self) -> Cost {
        let (wall, peak_mb) =
            (self.began.elapsed().as_secs_f64(), self.proc_number("status", "VmHWM:") as f64 / 1024.0);
        let cpu = cpu_of(UsageWho::RUSAGE_CHILDREN);
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::TERM)
            .unwrap();
        self.child.wait().unwrap();
        Cost { cpu: cpu_of(UsageWho::RUSAGE_CHILDREN) - cpu, wall, peak_mb }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

pub fn until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !is_done() {
        assert!(Instant::now() < deadline, "it did not finish");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn await_lines(path: &Path, count: usize) {
    until(|| path.exists());
    let (mut file, mut buffer, mut seen) = (File::open(path).unwrap(), vec![0; 1 << 20], 0);
    until(|| {
        while let length @ 1.. = file.read(&mut buffer).unwrap() {
            seen += memchr::memchr_iter(b'\n', &buffer[..length]).count();
        }
        seen >= count
    });
}

/// A receiver on loopback that takes everything. Returns its address.
pub fn receiver() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| drop(std::thread::spawn(|| take_all(socket))))
    });
    url
}

fn take_all(socket: TcpStream) {
    let (mut socket, mut line, mut length) = (BufReader::with_capacity(1 << 20, socket), String::new(), 0);
    while socket.read_line(&mut line).is_ok_and(|read| read > 0) {
        if let Some(number) = line.strip_prefix("content-length: ") {
            length = number.trim().parse().unwrap();
        } else if line == "\r\n" {
            std::io::copy(&mut socket.by_ref().take(length), &mut std::io::sink()).unwrap();
            socket.get_mut().write_all(b"HTTP/1.1 204 OK\r\n\r\n").unwrap();
        }
        line.clear();
    }
}
