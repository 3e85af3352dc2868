//! The real Unseenet server, on loopback and without Tor.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use toml::Value;

use super::articles::Article;
use super::client::Client;
use super::config::{Config, Peer};
use super::port::Port;
use super::process::Process;
use super::tools;

/// Seals every node's key.
pub const PASSPHRASE: &str = "correct horse battery staple";

/// The name and password of the peer that tests log in as.
const LOADER: &str = "loader";

/// Divides the iterations of each ripening level by 2^20: the real level 0 takes minutes of CPU for one key.
const QUICK_RIPENING_LAUNCHER: &str = "
from unseenet.cli import node_main
from unseenet.core.ripening import scale_for_tests
scale_for_tests(20)
node_main()
";

const SQL_RUNNER: &str = "
import sqlite3, sys
sqlite3.connect(sys.argv[1], timeout=60).executescript(open(sys.argv[2]).read())
";

/// An `unseenet-node` with its own directory and port. Changed settings apply from its next start.
pub struct Node {
    // Declared first, so that it ends before its directory and port are given up.
    process: Option<Process>,
    name: String,
    key: String,
    config: Config,
    /// Python's arguments, where Python runs in place of `unseenet-node`.
    launcher: Option<Vec<String>>,
    port: Port,
    dir: TempDir,
}

impl Node {
    /// A stopped node that charges 12 bits for an article and asks for no ripening.
    pub fn new(name: &str) -> Self {
        let mut node = Self {
            process: None,
            name: name.to_owned(),
            key: String::new(),
            config: Config::default(),
            launcher: None,
            port: Port::reserve(),
            dir: TempDir::new().expect("create a node's directory"),
        };
        let shown = Process::spawn(name, node.command().arg("--show-key")).wait().success();
        node.key = shown.stdout.trim().to_owned();
        let loader = Peer::new(LOADER, node.address()).set("password", LOADER).passive();
        node.set("node.name", name).set("node.min_pow", 6).set("node.min_ripe", "-").peer(loader);
        node
    }

    /// Sets `table.key` in `node.toml`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        self.config.set(path, value);
        self
    }

    /// Adds a peer, in place of any with its name.
    pub fn peer(&mut self, peer: Peer) -> &mut Self {
        self.config.set_peer(peer);
        self
    }

    /// Demands ripening, at a level that [`Author::ripened`](super::Author::ripened) reaches in a moment.
    pub fn require_ripening(&mut self) -> &mut Self {
        self.launch_with(&["-c", QUICK_RIPENING_LAUNCHER]).set("node.min_ripe", 0)
    }

    /// Runs Python with these arguments in place of `unseenet-node`, whose own arguments follow them.
    pub fn launch_with(&mut self, python_args: &[&str]) -> &mut Self {
        self.launcher = Some(python_args.iter().map(|&arg| arg.to_owned()).collect());
        self
    }

    /// Writes `node.toml`, and returns its path.
    pub fn write_config(&self) -> PathBuf {
        let config = self.dir.path().join("node.toml");
        self.config.write(&config);
        config
    }

    /// Starts the server, after killing it if it runs.
    pub fn start(&mut self) {
        self.start_with(&self.write_config());
    }

    /// The same, with a configuration that something else wrote.
    pub fn start_with(&mut self, config: &Path) {
        self.kill();
        let mut command = self.command();
        command.args(["--monitor", "off", "--listen", &self.address().to_string(), "--config"]).arg(config);
        let mut process = Process::spawn(&self.name, &mut command);
        process.wait_until_listening(self.address());
        self.process = Some(process);
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Sends SIGTERM and waits for it to end.
    pub fn terminate(&mut self) {
        self.process.take().expect("a running node").terminate();
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Starts it again with its key and nothing else.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_file(self.database()).expect("remove a node's database");
        self.start();
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The ID of its running process.
    pub fn id(&self) -> u32 {
        self.process.as_ref().expect("a running node").id()
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn key_vault(&self) -> PathBuf {
        self.dir.path().join("node_key.vault")
    }

    pub fn database(&self) -> PathBuf {
        self.dir.path().join("articles.sqlite")
    }

    /// How others configure this node.
    pub fn as_peer(&self) -> Peer {
        Peer::new(&self.name, self.address()).set("key", self.key())
    }

    /// A connection that is logged in as a peer.
    pub fn client(&self) -> Client {
        let mut client = Client::connect(self.address());
        client.log_in(LOADER, LOADER);
        client
    }

    /// Hands it articles as a peer would. It must accept them all.
    #[track_caller]
    pub fn load<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) {
        let articles: Vec<_> = articles.into_iter().collect();
        let replies = self.client().take_this(articles.iter().copied());
        if let Some((article, reply)) = articles.iter().zip(replies).find(|(_, reply)| reply.code() != 239) {
            let reason = self.client().post(article).status;
            panic!("{} answered {:?} in {}; to POST: {reason}", self.name, reply.status, article.group);
        }
    }

    /// Hands it an article as its own user would, which is the only way into a local group.
    #[track_caller]
    pub fn post(&self, article: &Article) {
        self.client().post(article).expect(240);
    }

    pub fn has(&self, article: &Article) -> bool {
        self.count([article]) == 1
    }

    /// How many of these articles it holds.
    pub fn count<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) -> usize {
        let articles: Vec<_> = articles.into_iter().collect();
        articles.len() - self.client().missing(articles).len()
    }

    #[track_caller]
    pub fn assert_has<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) {
        let missing = self.client().missing(articles);
        assert!(missing.is_empty(), "{} lacks {} articles, first {}", self.name, missing.len(), missing[0]);
    }

    #[track_caller]
    pub fn assert_lacks<'a>(&self, articles: impl IntoIterator<Item = &'a Article>) {
        assert_eq!(self.count(articles), 0, "{} holds articles that it should not", self.name);
    }

    /// Asserts that both hold the same key-bound state.
    #[track_caller]
    pub fn assert_in_step_with(&self, other: &Self) {
        let (ours, theirs) = (self.client().fingerprint(), other.client().fingerprint());
        assert_eq!(ours, theirs, "{} and {} differ", self.name, other.name);
    }

    /// The octets that it stores for an article.
    pub fn stored(&self, article: &Article) -> Vec<u8> {
        self.client().command(&format!("ARTICLE {}", article.id)).expect(220).data().to_vec()
    }

    /// Runs statements on its database, also while it serves.
    pub fn sql(&self, statements: &str) {
        let script = self.dir.path().join("script.sql");
        fs::write(&script, format!("BEGIN IMMEDIATE; {statements}; COMMIT;")).expect("write an SQL script");
        tools::python(SQL_RUNNER, &[&self.database().to_string_lossy(), &script.to_string_lossy()]);
    }

    /// Refuses a file as its operator would, while it serves.
    pub fn refuse_file(&self, id: &str) {
        Process::spawn(&self.name, self.command().args(["--refuse-blob", id])).wait().success();
    }

    /// Makes it believe that everything it holds arrived this many days earlier.
    pub fn backdate_arrivals(&self, days: u32) {
        self.sql(&format!("UPDATE articles SET received = received - {days} * 86400"));
    }

    /// Makes it serve other octets under an article's ID, as a dishonest or damaged server would.
    pub fn overwrite(&self, article: &Article, bytes: &[u8]) {
        let (bytes, id) = (hex::encode(bytes), &article.id);
        self.sql(&format!("UPDATE articles SET raw = x'{bytes}' WHERE message_id = '{id}'"));
    }

    fn command(&self) -> Command {
        let mut command = tools::program(if self.launcher.is_some() { "python" } else { "unseenet-node" });
        command.args(self.launcher.iter().flatten());
        command.args(["--no-tor", "--data"]).arg(self.dir.path());
        command.env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE).env("UNSEENET_INSECURE_FAST_KDF", "1");
        command
    }
}
