//! What home has goes to the peers that may have it, and to no others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::pair::Pair;
use crate::support::{Answer, Author, Reply, ScriptedPeer, eventually, profiles};

#[test]
fn streams_to_a_peer_that_can() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    let manifests = profiles(0..30);
    pair.home.load(&manifests);

    pair.engine.sync();

    pair.assert_in_step();
    assert_eq!(["CHECK", "TAKETHIS", "IHAVE"].map(|verb| link.commands.count(verb)), [30, 30, 0]);
    assert_eq!(pair.bob.stored(&manifests[0]), manifests[0].bytes);
}

#[test]
fn uses_ihave_with_a_peer_that_cannot_stream() {
    let mut pair = Pair::start();
    let bob = pair.make_bob_lack(&["STREAMING"]);
    pair.home.load(&profiles(0..30));

    let report = pair.engine.sync();

    pair.assert_in_step();
    assert_eq!(["CHECK", "TAKETHIS", "IHAVE"].map(|verb| bob.commands.count(verb)), [0, 0, 30]);
    assert_eq!((report.peer("bob").offered, report.peer("bob").sent), (30, 30));
}

#[test]
fn offers_what_home_received_since_the_last_run() {
    let pair = Pair::start();
    pair.engine.sync();
    let group = Author::new(0).chat_group("chat").sign();
    let posts = Author::new(1).posts(&group, 0..20);
    pair.home.load([&group].into_iter().chain(&posts));

    let report = pair.engine.sync();

    pair.bob.assert_has(&posts);
    assert_eq!((report.peer("bob").sent, report.peer("bob").backlog), (21, 0));
}

#[test]
fn offers_only_what_groups_matches() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.peer(pair.bob.as_peer().at(link.address()).set("groups", "*,!inbox@*,!rec.*"));
    let author = Author::new(0);
    let wanted = [author.profile().sign(), author.group("comp.lang").sign()];
    let unwanted = [author.inbox().sign(), author.group("rec.food").sign()];
    pair.home.load(wanted.iter().chain(&unwanted));

    pair.engine.sync();

    pair.bob.assert_has(&wanted);
    link.commands.assert_never_offered(&unwanted);
}

#[test]
fn an_empty_groups_offers_nothing_but_still_pulls() {
    let mut pair = Pair::start();
    pair.engine.peer(pair.bob.as_peer().set("groups", ""));
    let (ours, theirs) = (profiles(0..5), profiles(5..10));
    pair.home.load(&ours);
    pair.bob.load(&theirs);

    let report = pair.engine.sync();

    pair.home.assert_has(&theirs);
    pair.bob.assert_lacks(&ours);
    assert_eq!((report.peer("bob").offered, report.peer("bob").backlog), (0, 0));
}

#[test]
fn never_offers_a_local_group() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.sync();
    let [local, public] = [true, false].map(|local| {
        let author = Author::new(local.into());
        let group = author.chat_group("notices").set("local", local).sign();
        let post = author.post(&group, "Hello");
        [author.inbox().set("local", local).sign(), group, post]
    });
    local.iter().chain(&public).for_each(|article| pair.home.post(article));

    let report = pair.engine.sync();

    pair.bob.assert_has(&public);
    // bob would refuse them, but an offer alone gives them away.
    link.commands.assert_never_offered(&local);
    assert_eq!(report.peer("bob").backlog, 0);
}

#[test]
fn keeps_to_the_peers_advertised_size() {
    let mut pair = Pair::start_with(|pair| {
        pair.bob.set("node.max_size", 32 * 1024);
    });
    let link = pair.watch_bob();
    let names =
        |n, length| Author::new(n).key_bound("names", "channel").set("title", "x".repeat(length)).sign();
    let (small, large) = (names(0, 1000), names(1, 40_000));
    pair.home.load([&small, &large]);

    pair.engine.sync();

    pair.bob.assert_has([&small]);
    link.commands.assert_never_offered([&large]);
}

#[test]
fn keeps_to_the_peers_advertised_postage() {
    // An unripened key pays six bits more than `min_pow`.
    let mut pair = Pair::start_with(|pair| {
        pair.bob.set("node.min_pow", 10);
    });
    let link = pair.watch_bob();
    let (paid, underpaid) = (Author::new(0).paying(16).profile().sign(), Author::new(1).profile().sign());
    pair.home.load([&paid, &underpaid]);

    pair.engine.sync();

    pair.bob.assert_has([&paid]);
    link.commands.assert_never_offered([&underpaid]);
}

#[test]
fn never_offers_a_manifest_that_would_stop_the_peer() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    let harmless = Author::new(0).group("harmless").sign();
    let harmful = Author::new(0).group("harmful").set("retention_days", "30").sign();
    pair.home.load([&harmless, &harmful]);

    pair.engine.sync();

    pair.bob.assert_has([&harmless]);
    link.commands.assert_never_offered([&harmful]);
}

#[test]
fn a_deferred_article_stays_in_the_backlog_until_it_is_taken() {
    let mut pair = Pair::start();
    let manifests = profiles(0..10);
    pair.home.load(&manifests);
    let (deferred, busy) = (manifests[3].id.clone(), Arc::new(AtomicBool::new(true)));
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), {
        let busy = Arc::clone(&busy);
        move |request, _| {
            if request.verb() == "TAKETHIS" && request.argument() == deferred && busy.load(Ordering::SeqCst) {
                Answer::Reply(Reply::line(format!("431 {deferred}")))
            } else {
                Answer::Relay
            }
        }
    }));

    let report = pair.engine.sync();
    assert_eq!((report.peer("bob").sent, report.peer("bob").backlog), (9, 1));

    busy.store(false, Ordering::SeqCst);
    eventually("the backlog is empty", || pair.engine.sync().peer("bob").backlog == 0);
    pair.assert_in_step();
}
