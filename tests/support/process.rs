//! Child processes that never outlive their test, and whose output is shown when it fails.

use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait::{PATIENCE, wait_for};

/// A command that runs to its end may move thousands of articles through a slow server.
const RUN_PATIENCE: Duration = Duration::from_secs(900);

const LINES_SHOWN_ON_FAILURE: usize = 30;

/// A running program. Its output goes to files, since a pipe that nobody reads would block it.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("create an output file"));
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().expect("open the output file"))
            .stderr(stderr.reopen().expect("open the output file"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}; run scripts/install-tools"));
        Self { name: name.to_owned(), child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has logged so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    pub fn wait_until_listening(&mut self, address: SocketAddr) {
        wait_for(&format!("{} listens on {address}", self.name), PATIENCE, || {
            assert_eq!(self.status(), None, "{} ended before it listened", self.name);
            TcpStream::connect(address).ok()
        });
    }

    /// Waits for it to end by itself.
    pub fn wait(self) -> Output {
        self.output_within(RUN_PATIENCE)
    }

    /// The same, for a benchmark's largest inputs.
    pub fn wait_long(self) -> Output {
        self.output_within(Duration::from_secs(4 * 3600))
    }

    /// Sends SIGTERM and waits for it to end.
    pub fn terminate(mut self) -> Output {
        assert_eq!(self.status(), None, "{} had already ended", self.name);
        kill_process(Pid::from_child(&self.child), Signal::TERM).expect("send SIGTERM");
        self.output_within(PATIENCE)
    }

    fn output_within(mut self, patience: Duration) -> Output {
        let status = wait_for(&format!("{} ends", self.name), patience, || self.status());
        Output { code: status.code(), stdout: read(&self.stdout), stderr: self.stderr() }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll a child process")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only for a process that is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            show_end_of_log(&self.name, &self.stderr());
        }
    }
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    /// The exit code, or `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "exit code\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
    }
}

pub fn show_end_of_log(name: &str, log: &str) {
    let lines: Vec<_> = log.lines().collect();
    let end = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
    eprintln!("--- end of the log of {name} ---\n{}", end.join("\n"));
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("read an output file")).into_owned()
}
