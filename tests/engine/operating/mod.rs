//! What an operator sees: setting up, asking where things stand, and watching.

mod check_config;
mod completeness;
mod diff;
mod doctor;
mod init;
mod logs;
mod manual;
mod prometheus;
mod reload;
mod status;
mod sync;
mod watching;
mod why;

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Article, Author, Daemon, Engine, Output, PASSPHRASE, Process, eventually, in_parallel};

/// Starts a command in `directory`, with no `--config` added.
fn start_in(directory: &Path, args: &[&str]) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_instep"));
    command.current_dir(directory).args(args).env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
    Process::spawn("instep", command.env_remove("INSTEP_CONFIG").env_remove("RUST_LOG"))
}

fn run_in(directory: &Path, args: &[&str]) -> Output {
    start_in(directory, args).wait()
}

/// A file of the repository.
fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).expect("read a file")
}

#[track_caller]
fn json(output: Output) -> Value {
    serde_json::from_str(&output.stdout).expect("JSON on stdout")
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn status_of(engine: &Engine) -> Value {
    json(engine.run(&["status", "--json"]).success())
}

/// Starts the daemon, and waits until its first pass over the first peer has ended.
fn settled_daemon(engine: &Engine) -> Daemon {
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    eventually("the first pass has ended", || {
        let peer = &status_of(engine)["peers"][0];
        peer["state"] == "idle" && !peer["last_pull"].is_null()
    });
    daemon
}

pub fn hang_up(daemon: &Daemon) {
    kill_process(Pid::from_raw(daemon.id().cast_signed()).expect("a process ID"), Signal::HUP)
        .expect("send SIGHUP");
}

/// Manifests that a node refuses unless told otherwise.
fn avatars(authors: std::ops::Range<u32>) -> Vec<Article> {
    in_parallel(authors, |n| Author::new(n).key_bound("avatar", "channel").sign())
}
