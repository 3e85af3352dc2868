//! `instep sync` on a terminal, and through a running daemon.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{assert_contains, settled_daemon, status_of};
use crate::pair::Pair;
use crate::support::{Answer, Process, ScriptedPeer, eventually, profiles, program};

/// Runs its arguments on a pseudo-terminal, and copies what they draw to standard error.
const TERMINAL: &str = "
import os, pty, sys
os.dup2(2, 1)
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))
";

#[test]
fn a_running_daemon_does_the_work_and_only_that_is_reported() {
    let pair = Pair::start();
    pair.bob.load(&profiles(0..5));
    let daemon = settled_daemon(&pair.engine);
    pair.bob.load(&profiles(5..8));

    let report = pair.engine.sync();

    assert_eq!(report.peer("bob").accepted, 3);
    assert_eq!(report.output.stderr, "", "there is no terminal for progress bars");
    assert_eq!(daemon.metrics().get("instep_reconciliations_total", &[("trigger", "operator")]), Some(1.0));
    pair.assert_in_step();
}

#[test]
fn a_terminal_shows_progress_with_and_without_the_daemon() {
    let mut pair = Pair::start();
    let may_answer = Arc::new(AtomicBool::new(false));
    let gate = may_answer.clone();
    // The pull comes after the reconciliation's articles are home, so holding it keeps a full bar in view.
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        eventually("the bar has shown", || request.verb() != "NEWNEWS" || gate.load(Ordering::SeqCst));
        Answer::Relay
    }));
    let watch_twenty_arrive = |first| {
        pair.bob.load(&profiles(first..first + 20));
        may_answer.store(false, Ordering::SeqCst);
        let mut command = program("python");
        command.env("TERM", "xterm").args(["-c", TERMINAL, env!("CARGO_BIN_EXE_instep"), "sync", "--config"]);
        let sync = Process::spawn("sync", command.arg(pair.engine.path("instep.toml")));

        eventually("the bar shows", || sync.stderr().contains(" 20/20 "));
        eventually("status can look in", || status_of(&pair.engine)["peers"][0]["state"] == "pulling");
        may_answer.store(true, Ordering::SeqCst);

        assert_contains(&sync.wait().success().stderr, &["bob", "/s", "left", "accepted"]);
        pair.assert_in_step();
    };

    assert_eq!(status_of(&pair.engine)["running"], false);
    watch_twenty_arrive(0);
    let _daemon = settled_daemon(&pair.engine);
    watch_twenty_arrive(20);
}
