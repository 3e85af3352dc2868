//! Catching up with NEWNEWS.

use crate::pair::Pair;
use crate::support::{Author, profiles};

#[test]
fn takes_five_thousand_posts_listed_by_one_newnews() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    let group = Author::new(0).group("busy").sign();
    let posts = Author::new(1).posts(&group, 0..5000);
    pair.bob.load([&group].into_iter().chain(&posts));

    let report = pair.engine.sync();

    pair.home.assert_has(&posts);
    assert_eq!(report.peer("bob").accepted, 5001);
    assert_eq!(link.commands.count("NEWNEWS"), 1);
}

#[test]
fn reconciles_and_reads_the_peers_clock_before_newnews() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();

    pair.engine.sync();

    let newnews = link.commands.position("NEWNEWS");
    assert!(link.commands.position("XUN-RECONCILE") < newnews);
    assert!(link.commands.position("DATE") < newnews);
}

#[test]
fn a_later_pass_fetches_only_what_is_new() {
    let mut pair = Pair::start();
    let group = Author::new(0).group("chat").sign();
    let posts = Author::new(1).posts(&group, 0..11);
    pair.bob.load([&group].into_iter().chain(&posts[..10]));
    pair.engine.sync();
    pair.bob.load([&posts[10]]);
    let link = pair.watch_bob();

    pair.engine.sync();

    pair.home.assert_has(&posts);
    assert_eq!(link.commands.arguments("ARTICLE"), [posts[10].id.as_str()]);
}

#[test]
fn only_pulls_from_a_peer_that_cannot_reconcile() {
    let mut pair = Pair::start();
    let bob = pair.make_bob_lack(&["UNSEENET-RECONCILE"]);
    let manifests = profiles(0..20);
    pair.bob.load(&manifests);

    pair.engine.sync();

    pair.home.assert_has(&manifests);
    assert_eq!(bob.commands.count("XUN-RECONCILE"), 0);
}

#[test]
fn pull_narrows_what_is_asked_for() {
    let mut pair = Pair::start();
    pair.engine.peer(pair.bob.as_peer().set("pull", "comp.*"));
    let [wanted, other] = ["comp.lang", "rec.food"].map(|name| Author::new(0).group(name).sign());
    pair.bob.load([&wanted, &other]);

    pair.engine.sync();

    pair.home.assert_has([&wanted]);
    pair.home.assert_lacks([&other]);
}

#[test]
fn an_empty_pull_neither_pulls_nor_reconciles() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.peer(pair.bob.as_peer().at(link.address()).set("pull", ""));
    let manifests = profiles(0..5);
    pair.bob.load(&manifests);

    pair.engine.sync();

    pair.home.assert_lacks(&manifests);
    assert_eq!((link.commands.count("XUN-RECONCILE"), link.commands.count("NEWNEWS")), (0, 0));
}
