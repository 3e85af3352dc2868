//! A peer's words are shown only as harmless text, and secrets are not shown at all.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::pair::Pair;
use crate::support::{Answer, Author, PASSPHRASE, Reply, ScriptedPeer};

const UNPRINTABLE: &str = "\u{1b}[2J\u{7}\rforged\u{9b}\u{202e}\"}";

#[test]
fn replies_reach_logs_reports_and_metrics_escaped_and_short() {
    let mut pair = Pair::start();
    for code in ["400", "503", "what"] {
        let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
            let line = format!("{code} {UNPRINTABLE}{}", "x".repeat(3000));
            if request.verb() == "NEWNEWS" { Answer::Reply(Reply::line(line)) } else { Answer::Relay }
        }));

        let output = pair.engine.run(&["sync"]).exits_with(1);
        let daemon = pair.engine.daemon();
        daemon.wait_for_metric("instep_peer_errors_total", &[], |errors| errors > 0.0);

        output.assert_says("forged");
        assert!(!daemon.get("/metrics").1.contains("forged"));
        for line in [output.stdout, output.stderr, daemon.stderr()].concat().split('\n') {
            assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
            assert!(line.len() < 400, "{line}");
        }
    }
}

#[test]
fn listed_lines_that_are_no_message_ids_reach_no_command() {
    let mut pair = Pair::start();
    let group = Author::new(0).group("chat").sign();
    pair.bob.load([&group]);
    let listing =
        "<a@forged>\rQUIT\r\n<b@forged> more\r\n<\u{1b}@forged>\r\n".repeat(5000) + &group.id + "\r\n";
    let home = pair.watch_home();
    let bob =
        pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
            "NEWNEWS" => Answer::Reply(Reply::block("230 list follows", listing.clone())),
            _ => Answer::Relay,
        }));

    let report = pair.engine.sync();

    pair.home.assert_has([&group]);
    let named = [home.commands.arguments("CHECK"), bob.commands.arguments("ARTICLE")].concat();
    assert!(named.iter().all(|id| *id == group.id), "{named:?}");
    assert_eq!(report.output.stderr.matches("no Message-IDs").count(), 1);
}

#[test]
fn secrets_are_not_printed_and_their_files_are_private() {
    const PASSWORD: &str = "open-sesame";
    let mut pair = Pair::start();
    pair.engine.set_path("home.key_vault", &pair.home.key_vault());
    pair.engine.env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE).env("RUST_LOG", "instep=trace");
    let key = fs::read_to_string(pair.engine.path("data/key")).unwrap();
    for code in ["400", "500", "what"] {
        let bob = ScriptedPeer::new(pair.bob.address(), move |request, _| match request.argument() {
            "PASS" => Answer::Reply(Reply::line(format!("{code} {}", request.line))),
            _ => Answer::Relay,
        });
        pair.engine.peer(pair.bob.as_peer().at(bob.address()).without("key").set("password", PASSWORD));

        let output = pair.engine.run(&["sync", "--json"]);

        assert!(bob.commands.arguments("AUTHINFO").contains(&"PASS".to_owned()));
        let printed = output.stdout + &output.stderr;
        assert!(
            ![PASSWORD, PASSPHRASE, key.trim()].iter().any(|secret| printed.contains(secret)),
            "{printed}"
        );
    }
    for path in ["data", "data/key", "data/state"] {
        assert_eq!(fs::metadata(pair.engine.path(path)).unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}
