//! The `instep` binary, driven as an operator would drive it.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::thread;

use tempfile::TempDir;
use toml::Value;

use super::config::{Config, Peer};
use super::memory_cap::capped;
use super::metrics::Metrics;
use super::node::Node;
use super::port::Port;
use super::process::{Output, Process, show_end_of_log};
use super::report::Report;
use super::wait::{PATIENCE, eventually};
use super::wire::word;

/// An engine's directory, key and configuration. Changed settings apply from the next command.
pub struct Engine {
    key: String,
    config: Config,
    environment: Vec<(String, String)>,
    /// The stderr of finished commands, to show if the test fails.
    log: RefCell<String>,
    nntp: Port,
    http: Port,
    dir: TempDir,
}

impl Engine {
    /// An engine with a key, and neither home nor peers.
    pub fn new() -> Self {
        let mut engine = Self {
            key: String::new(),
            config: Config::default(),
            environment: Vec::new(),
            log: RefCell::default(),
            nntp: Port::reserve(),
            http: Port::reserve(),
            dir: TempDir::new().expect("create an engine's directory"),
        };
        let http = engine.http.address().to_string();
        engine.set("data_dir", "data").set("http", http);
        engine.key = engine.run(&["key"]).success().stdout.trim().to_owned();
        engine
    }

    /// Sets `key` or `table.key` in `instep.toml`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.config.set(path, value);
        self
    }

    pub fn set_path(&mut self, path: &str, file: &Path) -> &mut Self {
        self.set(path, file.to_str().expect("a UTF-8 path"))
    }

    pub fn home(&mut self, home: &Node) -> &mut Self {
        self.set("home.address", home.address().to_string())
    }

    /// Adds a peer, in place of any with its name.
    pub fn peer(&mut self, peer: Peer) -> &mut Self {
        self.config.set_peer(peer);
        self
    }

    pub fn without_peer(&mut self, name: &str) -> &mut Self {
        self.config.remove_peer(name);
        self
    }

    /// Makes the daemon answer NNTP at [`Self::address`].
    pub fn listen(&mut self) -> &mut Self {
        self.set("listen", self.address().to_string())
    }

    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn address(&self) -> SocketAddr {
        self.nntp.address()
    }

    /// A path beside `instep.toml`. The engine's state is in `data`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// How others configure this engine.
    pub fn as_peer(&self) -> Peer {
        Peer::new("instep", self.address()).set("key", self.key())
    }

    /// Runs a command to its end, with `--config` added.
    pub fn run(&self, args: &[&str]) -> Output {
        let output = self.spawn(args).wait();
        self.log.borrow_mut().push_str(&output.stderr);
        output
    }

    /// Runs one pass, which must succeed.
    #[track_caller]
    pub fn sync(&self) -> Report {
        Report::parse(self.run(&["sync", "--json"]).success())
    }

    /// Runs one pass, in which a peer must fail.
    #[track_caller]
    pub fn failing_sync(&self) -> Report {
        Report::parse(self.run(&["sync", "--json"]).exits_with(1))
    }

    /// Starts the daemon, and waits until it answers HTTP.
    pub fn daemon(&self) -> Daemon {
        let mut process = self.spawn(&["run"]);
        process.wait_until_listening(self.http.address());
        Daemon { process, http: self.http.address() }
    }

    /// Starts a command, with `--config` added. Dropping the result is `kill -9`.
    pub fn spawn(&self, args: &[&str]) -> Process {
        let config = self.path("instep.toml");
        self.config.write(&config);
        // Another build can be named, to compare two versions.
        let binary = std::env::var_os("INSTEP_BINARY").unwrap_or(env!("CARGO_BIN_EXE_instep").into());
        let mut command = capped(&binary);
        command.args(args).arg("--config").arg(config);
        command.env_remove("UNSEENET_NODE_PASSPHRASE").env_remove("RUST_LOG").envs(self.environment.clone());
        Process::spawn("instep", &mut command)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if thread::panicking() {
            show_end_of_log("instep's finished commands", self.log.get_mut());
        }
    }
}

/// A running `instep run`.
pub struct Daemon {
    process: Process,
    http: SocketAddr,
}

impl Daemon {
    /// The status code and body of an HTTP GET.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.http).expect("connect to the daemon");
        stream.set_read_timeout(Some(PATIENCE)).expect("set a timeout");
        // HTTP/1.0 rules out chunks, and ends the body by closing.
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).expect("send a request");
        let mut response = String::new();
        stream.read_to_string(&mut response).expect("read a response");
        let (head, body) = response.split_once("\r\n\r\n").expect("an HTTP response");
        (word(head, 1).parse().expect("a status code"), body.to_owned())
    }

    pub fn wait_until_ready(&self) {
        eventually("the daemon is ready", || self.get("/-/ready").0 == 200);
    }

    pub fn metrics(&self) -> Metrics {
        let (status, body) = self.get("/metrics");
        assert_eq!(status, 200, "{body}");
        Metrics::parse(&body)
    }

    /// Waits until the sum of the series with this name and these labels passes `test`.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], test: impl Fn(f64) -> bool) {
        let what = format!("{name} {labels:?} is as expected");
        eventually(&what, || self.metrics().get(name, labels).is_some_and(&test));
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The most memory that it has held.
    pub fn peak_kilobytes(&self) -> usize {
        self.figure("VmHWM:")
    }

    pub fn threads(&self) -> usize {
        self.figure("Threads:")
    }

    fn figure(&self, name: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let figure = status.lines().find_map(|line| line.strip_prefix(name)).expect("the daemon is running");
        figure.trim_end_matches("kB").trim().parse().unwrap()
    }

    pub fn stderr(&self) -> String {
        self.process.stderr()
    }

    /// Sends SIGTERM and waits for it to end.
    pub fn terminate(self) -> Output {
        self.process.terminate()
    }

    /// Ends it with SIGKILL.
    pub fn kill(self) {
        drop(self.process);
    }
}
