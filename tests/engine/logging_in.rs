//! Who the engine is to a peer, and what it does when the peer does not know it.

use std::fs;

use crate::pair::Pair;
use crate::support::{Author, PASSPHRASE, Peer, profiles};

/// Gives each side something that the other lacks, and checks that one pass as a known peer mends it.
#[track_caller]
fn assert_syncs_both_ways(pair: &Pair) {
    pair.home.load(&profiles(0..5));
    pair.bob.load(&profiles(5..10));

    let report = pair.engine.sync();

    assert!(report.peer("bob").logged_in);
    pair.assert_in_step();
}

#[test]
fn as_a_reader_it_pulls_and_keeps_its_backlog_until_it_is_known() {
    let mut pair = Pair::start_with(|pair| {
        pair.bob.peer(pair.engine.as_peer().passive().without("key"));
    });
    let link = pair.watch_bob();
    pair.engine.sync();
    let group = Author::new(0).chat_group("chat").sign();
    let post = Author::new(1).post(&group, "No reconciliation would find this again");
    let (ours, theirs) = ([group, post, Author::new(2).profile().sign()], profiles(10..20));
    pair.home.load(&ours);
    pair.bob.load(&theirs);

    let report = pair.engine.sync();

    report.output.assert_says("as a reader");
    let bob = report.peer("bob");
    assert_eq!((bob.logged_in, bob.accepted, bob.offered, bob.backlog), (false, 10, 0, 3));
    link.commands.assert_never_offered(&ours);

    pair.bob.peer(pair.engine.as_peer().passive()).start();
    let report = pair.engine.sync();

    pair.bob.assert_has(&ours);
    let bob = report.peer("bob");
    assert_eq!((bob.logged_in, bob.sent, bob.backlog), (true, 3, 0));
}

#[test]
fn without_a_configured_key_it_signs_nothing_and_reads() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.peer(Peer::new("bob", link.address()));
    let group = Author::new(0).group("chat").sign();
    let post = Author::new(1).post(&group, ".A leading dot, and Grüße");
    pair.bob.load([&group, &post]);

    let report = pair.engine.sync();

    assert!(!report.peer("bob").logged_in);
    assert_eq!((link.commands.count("XUN-PEER"), link.commands.count("AUTHINFO")), (0, 0));
    // A reader is served Path and Xref too, which must be gone again.
    assert_eq!(pair.home.stored(&post), post.bytes);
}

#[test]
fn stops_when_the_peer_states_another_key() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.peer(pair.bob.as_peer().at(link.address()).set("key", Author::new(0).key()));
    let theirs = profiles(1..5);
    pair.bob.load(&theirs);

    let report = pair.engine.failing_sync();

    let error = report.peer("bob").error.as_deref().unwrap_or_default();
    assert!(error.contains("key"), "{error:?}");
    report.output.assert_says("bob");
    assert_eq!(link.commands.count("XUN-PEER-PROOF"), 0);
    pair.home.assert_lacks(&theirs);
}

/// A pair in which bob knows the engine only by this name and a password.
fn pair_with_password(user: &str) -> Pair {
    Pair::start_with(|pair| {
        let by_password = |peer: Peer| peer.without("key").set("password", "open-sesame");
        pair.bob.peer(pair.engine.as_peer().passive().without("key"));
        pair.bob.peer(by_password(pair.engine.as_peer().passive().set("name", user)));
        pair.engine.peer(by_password(pair.bob.as_peer()));
    })
}

#[test]
fn logs_in_with_a_password_under_homes_name() {
    assert_syncs_both_ways(&pair_with_password("home"));
}

#[test]
fn logs_in_with_a_password_under_a_configured_name() {
    let mut pair = pair_with_password("alice");
    pair.engine.set("name", "alice");

    assert_syncs_both_ways(&pair);
}

/// A pair in which bob knows home's key and not the engine's.
fn pair_with_key_vault() -> Pair {
    Pair::start_with(|pair| {
        pair.bob.peer(pair.engine.as_peer().passive().set("key", pair.home.key()));
        pair.engine.set_path("home.key_vault", &pair.home.key_vault());
    })
}

#[test]
fn speaks_as_the_node_with_a_passphrase_from_the_environment() {
    let mut pair = pair_with_key_vault();
    pair.engine.env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);

    assert_syncs_both_ways(&pair);
}

#[test]
fn speaks_as_the_node_with_a_passphrase_from_a_file() {
    let mut pair = pair_with_key_vault();
    let file = pair.engine.path("passphrase");
    fs::write(&file, format!("{PASSPHRASE}\n")).unwrap();
    pair.engine.set_path("home.passphrase_file", &file);

    assert_syncs_both_ways(&pair);
}

#[test]
fn a_wrong_passphrase_is_reported_but_not_printed() {
    let mut pair = pair_with_key_vault();
    pair.engine.env("UNSEENET_NODE_PASSPHRASE", "a-near-miss");

    let output = pair.engine.run(&["sync"]).exits_with(2);

    output.assert_says("passphrase");
    assert!(!output.stderr.contains("a-near-miss"));
}
