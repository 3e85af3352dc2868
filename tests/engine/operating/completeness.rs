//! The daemon's verdict on home (UN-RFC 0040 §7), on a clock that the test moves.

use instep::protocol::HOUR;
use serde_json::Value;

use super::{assert_contains, avatars, status_of};
use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{Answer, Author, Engine, Metrics, Reply, Report, ScriptedPeer, profiles};

/// The judgement against the first peer, after a reconciliation that many hours later.
fn after(hours: i64, daemon: &Clocked, engine: &Engine) -> Value {
    after_sync(Engine::sync, hours, daemon, engine)
}

fn after_sync(sync: fn(&Engine) -> Report, hours: i64, daemon: &Clocked, engine: &Engine) -> Value {
    daemon.advance(hours * HOUR);
    sync(engine);
    status_of(engine)["peers"][0]["completeness"].take()
}

#[test]
fn what_homes_policy_refuses_is_told_apart_and_outlives_a_restart() {
    let pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
    });
    pair.bob.load(&avatars(0..100));
    let daemon = Clocked::start(&pair.engine);
    assert_eq!(after(0, &daemon, &pair.engine)["verdict"], "unknown");
    assert_eq!(after(5, &daemon, &pair.engine)["verdict"], "unknown");

    pair.bob.load(&avatars(100..101));
    assert_eq!(after(1, &daemon, &pair.engine)["verdict"], "complete", "the 101st was lacking only once");
    assert_eq!(after(6, &daemon, &pair.engine)["verdict"], "by_policy");
    drop(daemon);

    let text = pair.engine.run(&["status"]).success().stdout;
    assert_contains(
        &text,
        &["only by its own policy", "lacks 101 of its 101 items (101 by policy, 100 allowed)"],
    );
}

#[test]
fn withheld_items_make_home_incomplete_until_they_arrive() {
    let mut pair = Pair::start();
    let manifests = profiles(0..101);
    pair.bob.load(&manifests);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "ARTICLE" => Answer::Reply(Reply::line("403 not now")),
        _ => Answer::Relay,
    }));
    let daemon = Clocked::start(&pair.engine);
    after_sync(Engine::failing_sync, 0, &daemon, &pair.engine);

    let judgement = after_sync(Engine::failing_sync, 6, &daemon, &pair.engine);

    assert_eq!(judgement["verdict"], "incomplete");
    assert_eq!([&judgement["shortfall"]["items"], &judgement["shortfall"]["items_by_policy"]], [101, 0]);
    let scrape = actix_rt::System::new()
        .block_on(instep::report::Reporter::from(&daemon.handles).render_metrics())
        .unwrap();
    let metrics = Metrics::parse(&scrape);
    assert_eq!(metrics.get("instep_completeness", &[("verdict", "incomplete")]), Some(1.0));
    assert_eq!(metrics.get("instep_completeness", &[]), Some(1.0));
    assert_eq!(metrics.get("instep_lacking_items", &[]), Some(101.0));

    pair.home.load(&manifests);
    assert_eq!(after(0, &daemon, &pair.engine)["verdict"], "complete");
}

#[test]
fn one_lacking_group_counts_unless_it_is_local_or_excluded() {
    let pair = Pair::start_with(|pair| {
        pair.home.set("node.new_groups", "manual").set("node.excludes", "noise@*");
    });
    let author = Author::new(0);
    pair.bob.load(&["talk", "noise"].map(|name| author.group(name).sign()));
    pair.bob.post(&author.group("here").set("local", true).sign());
    let daemon = Clocked::start(&pair.engine);
    after(0, &daemon, &pair.engine);

    let judgement = after(6, &daemon, &pair.engine);

    assert_eq!(judgement["shortfall"]["groups"], 1);
    assert_eq!(judgement["verdict"], "incomplete");
}

#[test]
fn a_partial_node_is_never_complete() {
    let mut engine = Engine::embedded();
    let absent = Engine::new();
    engine.set("key_bound", vec!["a"]).peer(absent.as_peer());

    assert_eq!(status_of(&engine)["peers"][0]["completeness"]["verdict"], "partial");
}
