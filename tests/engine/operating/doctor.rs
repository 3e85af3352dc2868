//! `instep doctor`

use instep::nntp::format_time;
use instep::protocol::{HOUR, MINUTE};
use instep::runtime::Clock;
use serde_json::Value;

use super::{assert_contains, json, settled_daemon};
use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{Answer, Author, Engine, PASSPHRASE, Peer, Port, Reply, ScriptedPeer, eventually};

fn examine(engine: &Engine, exit_code: i32) -> Value {
    json(engine.run(&["doctor", "--json"]).exits_with(exit_code))
}

#[track_caller]
fn assert_finds(report: &Value, subject: &str, grade: &str, remedy: &str) {
    let is_it = |check: &Value| {
        check["subject"] == subject
            && check["grade"] == grade
            && check["remedy"].as_str().is_some_and(|text| text.contains(remedy))
    };
    assert!(
        report["checks"].as_array().unwrap().iter().any(is_it),
        "no {subject}, {grade}, {remedy:?} in {report:#}"
    );
}

#[test]
fn is_green_for_a_working_set_up_once_the_daemon_runs() {
    let pair = Pair::start_with(|pair| {
        pair.home.peer(pair.engine.listen().as_peer().set("pull", ""));
    });
    assert_finds(&examine(&pair.engine, 0), "home's feed", "warning", "instep run");

    let _daemon = settled_daemon(&pair.engine);

    let said = pair.engine.run(&["doctor"]).success().stdout;
    assert!(said.lines().all(|line| line.starts_with("ok ")), "{said}");
    assert_contains(
        &said,
        &["store:", "home:", "home's feed:", "index:", "accepts our login", "streams", "clock"],
    );
}

#[test]
fn tells_what_is_wrong_with_home() {
    let mut pair = Pair::start_with(|pair| {
        pair.home.peer(pair.engine.as_peer().passive().without("key"));
    });
    assert_finds(&examine(&pair.engine, 1), "home", "failed", pair.engine.key());

    pair.home.kill();
    let said = pair.engine.run(&["doctor"]).exits_with(1).stdout;
    assert_contains(&said, &["FAILED  home:", "remedy: start the server", "ok      peer bob"]);

    pair.home.peer(pair.engine.as_peer().passive()).start();
    pair.engine.set_path("home.key_vault", &pair.bob.key_vault());
    pair.engine.run(&["doctor"]).exits_with(2).assert_says("UNSEENET_NODE_PASSPHRASE");
    pair.engine.env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
    let report = examine(&pair.engine, 1);
    assert_finds(&report, "key_vault", "failed", "node_key.vault");
    assert_finds(&report, "home's feed", "warning", "set `listen`");
}

#[test]
fn warns_of_a_damaged_store_and_of_filling_that_is_held_back() {
    let mut pair = Pair::start();
    pair.bob.load(&[0, 1].map(|n| Author::new(n).profile().aged(200).sign()));
    pair.engine.set("home.max_aged_manifests", 1).sync();
    std::fs::create_dir(pair.engine.path("data/state.damaged-1")).unwrap();

    let report = examine(&pair.engine, 0);

    assert_finds(&report, "store", "warning", "check the disk");
    assert_finds(&report, "index", "warning", "CREATE INDEX");
}

#[test]
fn notices_a_home_that_does_not_feed_the_engine() {
    let mut pair = Pair::start();
    pair.engine.listen();
    let daemon = Clocked::start(&pair.engine);
    eventually("the engine has caught up with home", || daemon.handles.health.condition().is_ready());
    pair.engine.sync();

    let group = Author::new(0).chat_group("chat").sign();
    pair.home.load([&group, &Author::new(1).post(&group, "Hello")]);
    eventually("the engine has heard of it", || daemon.handles.health.condition().feed.owed_since.is_some());
    daemon.advance(4 * MINUTE);

    assert_finds(&examine(&pair.engine, 1), "home's feed", "failed", "groups = \"*\"");
}

#[test]
fn tells_what_is_wrong_with_each_peer_and_the_proxy() {
    let mut pair = Pair::start();
    let (bob, closed) = (pair.bob.address(), Port::reserve());
    let ahead_by = |skew| {
        ScriptedPeer::new(bob, move |request, _| match request.verb() {
            "DATE" => {
                Answer::Reply(Reply::line(format!("111 {}", format_time(Clock::system().now() + skew, ""))))
            }
            _ => Answer::Relay,
        })
    };
    let scripts = [
        ("no-newnews", ScriptedPeer::lacking(bob, &["NEWNEWS"])),
        ("no-reconcile", ScriptedPeer::lacking(bob, &["UNSEENET-RECONCILE"])),
        ("early", ahead_by(30 * MINUTE)),
        ("far-too-early", ahead_by(2 * HOUR)),
    ];
    for (name, script) in &scripts {
        pair.engine.peer(Peer::new(name, script.address()).set("groups", ""));
    }
    pair.engine
        .set("socks", closed.address().to_string())
        .peer(Peer::new("proxied", bob).set("via_socks", true))
        .peer(Peer::new("down", closed.address()))
        .peer(Peer::new("other-key", bob).set("key", Author::new(0).key()))
        .peer(Peer::new("no-login", bob))
        .peer(Peer::new("bad-password", bob).set("password", "wrong"));

    let report = examine(&pair.engine, 1);

    for (subject, grade, remedy) in [
        ("socks", "failed", "system Tor"),
        ("peer down", "failed", "whether it is up"),
        ("peer other-key", "failed", "--show-key"),
        ("peer no-login", "failed", "set its `key`"),
        ("peer bad-password", "failed", "check the password"),
        ("peer no-newnews", "failed", "pull = \"\""),
        ("peer no-reconcile", "warning", "add a peer that can"),
        ("peer early", "warning", "NTP"),
        ("peer far-too-early", "failed", "NTP"),
    ] {
        assert_finds(&report, subject, grade, remedy);
    }
}
