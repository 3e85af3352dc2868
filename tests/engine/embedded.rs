//! The engine with no server behind it.

use std::fs;

use chrono::{DateTime, SecondsFormat};
use instep::protocol::DAY;
use instep::runtime::Clock;

use crate::clocked::Clocked;
use crate::support::{Author, Engine, Link, Node, eventually, in_parallel, profiles};

/// The longest privacy delay.
const DELAY: i64 = 60;

#[test]
fn expired_manifests_leave_and_their_space_is_freed() {
    let engine = Engine::embedded();
    let soon = DateTime::from_timestamp(Clock::system().now() + DAY, 0).unwrap();
    let expires = soon.to_rfc3339_opts(SecondsFormat::Secs, true);
    let padding = "x".repeat(8000);
    let brief = in_parallel(0..100, |n| {
        Author::new(n).inbox().set("expires", expires.as_str()).set("padding", padding.as_str()).sign()
    });
    let lasting = profiles(0..10);
    let spool_size = || -> u64 {
        let files = fs::read_dir(engine.path("data/state/articles")).unwrap();
        files.flatten().flat_map(|file| file.metadata()).map(|file| file.len()).sum()
    };
    let daemon = Clocked::start(&engine);
    engine.load(brief.iter().chain(&lasting));
    assert!(spool_size() > 800_000);

    daemon.advance(2 * DAY);
    eventually("they leave the set", || engine.client().items().len() == lasting.len());
    engine.client().command(&format!("GROUP {}", brief[0].group)).expect(411);
    assert_eq!(engine.client().push(&brief[0]), 439);
    eventually("the space is freed", || spool_size() < 20_000);

    let now = daemon.now();
    drop(daemon);
    let _daemon = Clocked::start_at(&engine, now);
    assert_eq!(engine.client().missing(&brief).len(), brief.len());
    assert!(engine.client().missing(&lasting).is_empty());
}

#[test]
fn a_lower_serial_is_refused_and_the_replaced_manifest_goes() {
    let engine = Engine::embedded();
    let _daemon = engine.daemon();
    let [first, second, third] = [1, 2, 3].map(|serial| Author::new(1).profile().serial(serial).sign());
    assert_eq!([&first, &third, &second].map(|article| engine.client().push(article)), [239, 239, 439]);
    assert_eq!(engine.client().missing([&first, &second, &third]), [&first.id, &second.id]);
}

#[test]
fn a_removal_is_permanent_and_is_passed_on() {
    let (mut engine, mut bob, mut late) = (Engine::embedded(), Node::new("bob"), Node::new("late"));
    bob.peer(engine.as_peer().passive()).start();
    late.peer(engine.as_peer().passive()).start();
    engine.peer(bob.as_peer());
    let owner = Author::new(1);
    let (profile, renewal) = (owner.profile().sign(), owner.profile().serial(2).sign());
    let daemon = Clocked::start(&engine);
    engine.load([&profile]);
    eventually("bob has the profile", || bob.has(&profile));

    assert_eq!(engine.client().push(&Author::new(2).removal(&profile)), 439);
    engine.load([&owner.removal(&profile)]);
    daemon.advance(DELAY);
    eventually("bob has the removal", || bob.client().knows_as_removed(&profile));
    drop(daemon);

    // A peer that missed the removal is handed it when its manifest shows up as a difference.
    late.load([&renewal]);
    engine.peer(late.as_peer()).sync_with("late");
    assert!(late.client().knows_as_removed(&profile));

    let daemon = Clocked::start(&engine);
    daemon.advance(300 * DAY);
    assert_eq!([&profile, &renewal].map(|article| engine.client().push(article)), [439; 2]);
    assert!(engine.client().knows_as_removed(&profile) && engine.client().items().is_empty());
}

#[test]
fn posts_and_ordinary_groups_are_not_downloaded() {
    let (mut engine, mut bob) = (Engine::embedded(), Node::new("bob"));
    bob.peer(engine.as_peer().passive()).start();
    let author = Author::new(1);
    let (group, inbox) = (author.group("test.open").sign(), author.inbox().sign());
    let (post, message) = (author.post(&group, "Hello"), Author::new(2).sealed_message(&inbox));
    bob.load([&group, &inbox, &post, &message]);
    let link = Link::to(bob.address());
    assert_eq!(engine.peer(bob.as_peer().at(link.address())).sync_with("bob").peer("bob").accepted, 1);
    link.commands.assert_never_named(&["ARTICLE", "HEAD", "BODY"], [&group, &post, &message]);

    let _daemon = engine.daemon();
    assert_eq!([&group, &post, &message].map(|article| engine.client().push(article)), [439; 3]);
}

#[cfg(not(feature = "vdf"))]
#[test]
fn a_build_without_vdf_takes_no_proof_on_trust() {
    let mut engine = Engine::embedded();
    let daemon = engine.daemon();
    assert_eq!(engine.client().push(&Author::ripened(1..2)[0].ripe_manifest()), 439);
    drop(daemon);
    let output = engine.set("policy.min_ripe", 0).run(&["run"]);
    assert!(output.code.is_some_and(|code| code != 0));
    output.assert_says("cargo build --release --features vdf");
}

#[cfg(feature = "vdf")]
#[test]
fn a_build_with_vdf_verifies_proofs() {
    let mut engine = Engine::embedded();
    let daemon = engine.daemon();
    assert_eq!(engine.client().push(&Author::ripened(1..2)[0].ripe_manifest()), 239);
    drop(daemon);
    let _daemon = engine.set("policy.min_ripe", 0).daemon();
    assert_eq!(engine.client().push(&Author::ripened(2..3)[0].ripe_manifest()), 439, "too short for level 0");
}
