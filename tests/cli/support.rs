//! A scratch directory, a child process that never outlives its test, and an HTTP receiver.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
pub use serde_json::{Value as Json, json};

pub const TAILFOLD: &str = env!("CARGO_BIN_EXE_tailfold");

/// Waits for something that another process does. The limit only ends a test that has already failed.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match look() {
            Some(found) => return found,
            None if Instant::now() > deadline => panic!("never happened: {what}"),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// CI installs every such program, so there a missing one is a failure.
pub fn is_installed(program: &str) -> bool {
    let is_found = Command::new("sh").args(["-c", "command -v \"$0\"", program]).output().unwrap().status.success();
    assert!(is_found || std::env::var_os("TAILFOLD_REQUIRE_TOOLS").is_none(), "{program} is not installed");
    if !is_found {
        // Past the harness, which would hide what a passing test prints.
        std::io::stderr().write_all(format!("skipped: {program} is not installed\n").as_bytes()).unwrap();
    }
    is_found
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn ndjson(text: &str) -> Vec<Json> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

pub fn column(records: &[Json], pointer: &str) -> Vec<Json> {
    records.iter().map(|record| record.pointer(pointer).cloned().unwrap_or_default()).collect()
}

pub fn total(records: &[Json]) -> u64 {
    records.iter().map(|record| record["_fold"]["count"].as_u64().unwrap()).sum()
}

pub fn numbered(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|number| format!("{{\"n\":{number}}}\n")).collect()
}

pub struct Scratch(tempfile::TempDir);

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("its processes said:\n{}", self.text("stderr"));
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn records(&self) -> Vec<Json> {
        assert_eq!(self.status, 0, "{}", self.stderr);
        ndjson(&self.stdout)
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        OpenOptions::new().append(true).create(true).open(self.path(name)).unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The whole lines of a file that may be growing.
    pub fn records(&self, name: &str) -> Vec<Json> {
        let text = self.text(name);
        ndjson(&text[..text.rfind('\n').map_or(0, |end| end + 1)])
    }

    #[track_caller]
    pub fn await_records(&self, name: &str, count: usize) -> Vec<Json> {
        eventually(&format!("{count} records in {name}"), || {
            Some(self.records(name)).filter(|records| records.len() >= count)
        })
    }

    #[track_caller]
    pub fn await_message(&self, text: &str) {
        eventually(text, || self.text("stderr").contains(text).then_some(()));
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(arguments)
            .current_dir(&self.0)
            .env("TZ", "UTC")
            .env("XDG_STATE_HOME", self.path("xdg"))
            .env("TMPDIR", self.0.path());
        command.env_remove("STATE_DIRECTORY").env_remove("COLUMNS").stdin(Stdio::null());
        command
    }

    pub fn finish(mut command: Command, stdin: impl AsRef<[u8]>) -> Finished {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.as_ref().to_vec());
        std::thread::spawn(move || pipe.write_all(&stdin));
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn run(&self, arguments: &[&str], stdin: impl AsRef<[u8]>) -> Finished {
        Self::finish(self.command(TAILFOLD, arguments), stdin)
    }

    pub fn spawn(&self, mut command: Command) -> Daemon {
        self.append("stderr", "");
        let log = || OpenOptions::new().append(true).open(self.path("stderr")).unwrap();
        command.stdout(log()).stderr(log());
        Daemon { child: command.spawn().unwrap(), command }
    }

    /// Writes a configuration that follows `logs`. Shutdowns are short unless `top` says otherwise.
    pub fn configure(&self, top: &str, rest: &str) {
        let drain = if top.contains("drain_timeout") { "" } else { "drain_timeout = '9s'" };
        let text = format!("state_dir = 'state'\n{drain}\n{top}\n[[source]]\ntype = 'file'\npaths = ['logs']\n{rest}");
        fs::write(self.path("t.toml"), text).unwrap();
    }

    pub fn start(&self, top: &str, rest: &str) -> Daemon {
        self.configure(top, rest);
        self.spawn(self.command(TAILFOLD, &["run", "t.toml"]))
    }
}

pub const FILE_SINK: &str = "[[sink]]\ntype = 'file'\npath = 'out.ndjson'\n";

pub struct Daemon {
    pub child: Child,
    command: Command,
}

impl Daemon {
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> i32 {
        eventually("an exit", || self.child.try_wait().unwrap()).code().unwrap_or(-1)
    }

    pub fn stop(&mut self) -> i32 {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The status and body of a GET, once something listens.
pub fn get(port: u16, path: &str) -> Option<(u16, String)> {
    let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(socket, "GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").ok()?;
    socket.read_to_string(&mut answer).ok()?;
    Some((answer.get(9..12)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.to_owned()))
}

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    /// The request line and the headers, in small letters.
    pub head: String,
    pub body: Vec<u8>,
    pub status: u16,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or("")
    }

    pub fn json(&self) -> Json {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// A status, or 0 never to answer; then more headers, a blank line and a body.
pub type Answer = (u16, &'static str);
pub const OK: Answer = (200, "\r\n");

pub struct Receiver {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    /// `answer` gets each request and the number of those before it.
    pub fn new(answer: impl Fn(usize, &Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::wrapped(|socket| socket, answer)
    }

    pub fn wrapped<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        answer: impl Fn(usize, &Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let receiver = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&receiver.requests);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().map(wrap) {
                let (requests, answer) = (Arc::clone(&requests), Arc::clone(&answer));
                std::thread::spawn(move || serve(BufReader::new(socket), &requests, &*answer));
            }
        });
        receiver
    }

    pub fn sink(&self, more: &str) -> String {
        format!("[[sink]]\ntype = 'webhook'\nurl = '{}/hook'\n{more}\n", self.url)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) -> Vec<Request> {
        eventually(&format!("{count} requests"), || Some(self.requests()).filter(|requests| requests.len() >= count))
    }

    /// What a receiver of arrays that drops repeated ids has taken.
    pub fn records(&self) -> Vec<Json> {
        let (requests, mut ids) = (self.requests(), std::collections::HashMap::new());
        let is_new = |request: &&Request| {
            ids.insert(request.header("webhook-id").to_owned(), request.body.clone())
                .inspect(|first| assert_eq!(*first, request.body))
                .is_none()
        };
        requests
            .iter()
            .filter(|request| request.status == 200)
            .filter(is_new)
            .flat_map(|request| request.json().as_array().unwrap().clone())
            .collect()
    }
}

fn serve(
    mut socket: BufReader<impl Read + Write>,
    requests: &Mutex<Vec<Request>>,
    answer: &dyn Fn(usize, &Request) -> Answer,
) -> Option<()> {
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).ok().filter(|&length| length > 0)?;
        }
        let mut request = Request { at: Instant::now(), head: head.to_lowercase(), body: Vec::new(), status: 0 };
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        socket.read_exact(&mut request.body).ok()?;
        let mut requests = requests.lock().unwrap();
        let (status, rest) = answer(requests.len(), &request);
        requests.push(Request { status, ..request });
        let length = rest.rsplit("\r\n").next()?.len();
        if status > 0 {
            socket
                .get_mut()
                .write_all(format!("HTTP/1.1 {status} X\r\nContent-Length: {length}\r\n{rest}").as_bytes())
                .ok()?;
        }
    }
}
