//! The daemon's log.

use serde_json::Value;

use super::settled_daemon;
use crate::pair::Pair;
use crate::support::{Engine, Peer, Port, profiles};

fn parse(log: &str) -> Vec<Value> {
    log.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}

#[test]
fn is_quiet_and_has_fields_as_json() {
    let (mut pair, closed) = (Pair::start(), Port::reserve());
    pair.bob.load(&profiles(0..50));
    pair.engine.env("INSTEP_LOG_FORMAT", "json").peer(Peer::new("down", closed.address()));
    let daemon = settled_daemon(&pair.engine);
    for _ in 0..3 {
        pair.engine.failing_sync();
    }

    let lines = parse(&daemon.terminate().success().stderr);

    assert!(lines.len() < 8, "{lines:#?}");
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()));
    assert_eq!(lines.iter().filter(|line| line["level"] == "WARN" && line["peer"] == "down").count(), 1);
}

#[test]
fn the_reason_for_not_starting_is_json_too() {
    let output = Engine::new().set("soks", 1).run(&["run", "--log-format", "json"]).exits_with(2);

    assert_eq!(parse(&output.stderr)[0]["level"], "ERROR");
}
