//! Commands and exit codes: 0 done, 1 a peer or home failed, 2 bad usage or configuration.

use crate::pair::Pair;
use crate::support::{Engine, profiles};

#[test]
fn key_prints_only_the_key_and_keeps_it() {
    let engine = Engine::new();

    let output = engine.run(&["key"]).success();

    assert_eq!(output.stdout, format!("{}\n", engine.key()));
    assert_eq!(engine.key().strip_prefix("ed25519:").map(str::len), Some(52));
    assert_ne!(engine.key(), Engine::new().key());
}

#[test]
fn an_unknown_option_is_bad_usage() {
    Engine::new().run(&["sync", "--sideways"]).exits_with(2).assert_says("--sideways");
}

#[test]
fn an_unknown_setting_is_named_with_its_line() {
    let output = Engine::new().set("soks", "127.0.0.1:9050").run(&["sync"]).exits_with(2);

    output.assert_says("soks");
    output.assert_says("line 3");
}

#[test]
fn a_memory_limit_needs_a_unit_and_a_usable_size() {
    let mut engine = Engine::embedded();
    for size in ["16 MiB", "128MB", "1.5 gib", "256M"] {
        engine.set("limits.memory", size).run(&["check-config"]).success();
    }
    for size in [toml::Value::from(128), "128".into(), "1 MiB".into(), "lots".into(), (-1).into()] {
        engine.set("limits.memory", size).run(&["check-config"]).exits_with(2).assert_says("with its unit");
    }
}

#[test]
fn sync_can_be_limited_to_one_peer() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    let (at_bob, at_carol) = (profiles(0..5), profiles(5..10));
    pair.bob.load(&at_bob);
    carol.load(&at_carol);

    pair.engine.run(&["sync", "--peer", "carol"]).success();

    pair.home.assert_has(&at_carol);
    pair.home.assert_lacks(&at_bob);
    pair.engine.run(&["sync", "--peer", "dave"]).exits_with(2).assert_says("dave");
}

#[test]
fn a_peer_that_is_down_fails_the_run_but_not_the_other_peers() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    carol.load(&profiles(0..10));
    pair.bob.kill();

    let report = pair.engine.failing_sync();

    report.output.assert_says("bob");
    assert!(report.peer("bob").error.is_some());
    assert_eq!(report.peer("carol").error, None);
    pair.home.assert_in_step_with(&carol);
}

#[test]
fn a_home_that_is_down_fails_the_run() {
    let mut pair = Pair::start();
    pair.home.kill();

    pair.engine.run(&["sync"]).exits_with(1).assert_says("home");
}

#[test]
fn a_home_that_does_not_know_the_engine_fails_the_run_and_loses_nothing() {
    let mut pair = Pair::start_with(|pair| {
        pair.home.peer(pair.engine.as_peer().passive().without("key"));
    });
    pair.bob.load(&profiles(0..5));

    pair.engine.run(&["sync"]).exits_with(1).assert_says("home");

    pair.home.peer(pair.engine.as_peer().passive()).start();
    pair.engine.sync();
    pair.assert_in_step();
}
