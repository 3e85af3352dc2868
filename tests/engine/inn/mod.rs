//! A plain NNTP home and plain peers: real INN servers.

mod access;
mod carrying;
mod feeding;
mod manual;
mod patterns;
mod repairing;
mod spool;

use crate::support::{Engine, Inn};

const FEED_PASSWORD: &str = "for-innfeed";

fn engine_between(home: &Inn, peer: &Inn) -> Engine {
    let mut engine = Engine::new();
    engine.set("home.address", home.address().to_string()).peer(peer.as_peer());
    engine
}

/// Two empty servers, and an engine beside the first.
fn pair() -> (Engine, Inn, Inn) {
    let (home, bob) = (Inn::started("home"), Inn::started("bob"));
    (engine_between(&home, &bob), home, bob)
}

/// Asserts that a command ends with `code` and prints `text`.
#[track_caller]
fn assert_prints(engine: &Engine, arguments: &[&str], code: i32, text: &str) {
    let output = engine.run(arguments).exits_with(code);
    assert!(output.stdout.contains(text), "{arguments:?} does not print {text:?}:\n{}", output.stdout);
}
