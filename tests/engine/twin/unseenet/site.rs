//! One operator's machine: a node, perhaps with an engine beside it.

use std::path::PathBuf;
use std::process::Command;

use super::layout;
use super::outages::Stop;
use crate::support::{Link, Node, PASSPHRASE, Peer, Port, Process};

pub struct Site {
    pub name: &'static str,
    // Declared before the node, so that it ends before their directory is removed.
    engine: Option<Engine>,
    pub node: Node,
    /// The neighbours' way to the node. It shows offers that the node refuses, which leave no other trace.
    pub entrance: Link,
    node_config: PathBuf,
}

impl Site {
    /// A stopped site without peers.
    pub fn new(name: &'static str) -> Self {
        let node = layout::node(name);
        Self {
            name,
            engine: None,
            entrance: Link::to(node.address()),
            node_config: node.write_config(),
            node,
        }
    }

    pub fn as_peer(&self) -> Peer {
        self.node.as_peer().at(self.entrance.address())
    }

    pub fn add_peer(&mut self, peer: Peer) {
        self.node.peer(peer).write_config();
    }

    /// Converts `node.toml` as the manual says.
    pub fn install_engine(&mut self) {
        let directory = self.node_config.parent().expect("the node's directory").to_owned();
        let engine = Engine { daemon: None, directory, listen: Port::reserve(), http: Port::reserve() };
        let [home, listen, http] =
            [self.node.address(), engine.listen.address(), engine.http.address()].map(|at| at.to_string());
        engine
            .spawn(self.name, &["init", "--home", &home, "--listen", &listen, "--http", &http])
            .wait()
            .success();
        self.node_config.set_file_name("node.instep.toml");
        self.engine = Some(engine);
    }

    pub fn start_node(&mut self) {
        if !self.node.is_running() {
            self.node.start_with(&self.node_config);
        }
    }

    pub fn start_engine(&mut self) {
        if let Some(engine) = self.engine.as_mut().filter(|engine| engine.daemon.is_none()) {
            let mut daemon = engine.spawn(self.name, &["run"]);
            daemon.wait_until_listening(engine.http.address());
            engine.daemon = Some(daemon);
        }
    }

    /// Does nothing if there is no such process, as when two outages overlap.
    pub fn stop(&mut self, stop: Stop) {
        let mut daemon = || self.engine.as_mut()?.daemon.take();
        match stop {
            Stop::Node if self.node.is_running() => self.node.terminate(),
            Stop::Node => {}
            Stop::EngineBySigterm => drop(daemon().map(|daemon| daemon.terminate().success())),
            Stop::EngineBySigkill => drop(daemon()),
        }
    }

    pub fn recover_from(&mut self, stop: Stop) {
        match stop {
            Stop::Node => self.start_node(),
            Stop::EngineBySigterm | Stop::EngineBySigkill => self.start_engine(),
        }
    }

    /// What an `instep` command prints, if there is an engine. The command must succeed.
    pub fn instep(&self, args: &[&str]) -> Option<String> {
        Some(self.engine.as_ref()?.spawn(self.name, args).wait().success().stdout)
    }
}

struct Engine {
    daemon: Option<Process>,
    directory: PathBuf,
    listen: Port,
    http: Port,
}

impl Engine {
    fn spawn(&self, site: &str, args: &[&str]) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_instep"));
        command.current_dir(&self.directory).args(args).env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
        command.env_remove("INSTEP_CONFIG").env_remove("RUST_LOG");
        Process::spawn(&format!("instep {} at {site}", args[0]), &mut command)
    }
}
