//! Differences that never close cost nothing, and are made up once their cause is gone.

use crate::pair::Pair;
use crate::support::{Author, Client, eventually, in_parallel, profiles};

/// Runs a pass that must find nothing to do.
#[track_caller]
fn assert_settled(pair: &Pair) {
    let report = pair.engine.sync();
    let bob = report.peer("bob");
    eprintln!("settled: {} round trip, {} bytes", bob.round_trips, bob.reconcile_bytes);
    assert_eq!((bob.round_trips, bob.found, bob.fetched, bob.offered, bob.backlog), (1, 0, 0, 0, 0));
    assert!(bob.reconcile_bytes < 400, "{bob:?}");
}

/// Gives each side 50 new items, and returns the round trips and octets that it takes to find them.
fn cost_of_a_hundred(pair: &Pair, first: u32) -> (usize, usize) {
    pair.home.load(&profiles(first..first + 50));
    pair.bob.load(&profiles(first + 50..first + 100));
    let report = pair.engine.sync();
    let bob = report.peer("bob");
    assert_eq!((bob.fetched, bob.accepted, bob.offered, bob.sent), (50, 50, 50, 50));
    eprintln!("100 new differences: {} round trips, {} bytes", bob.round_trips, bob.reconcile_bytes);
    (bob.round_trips, bob.reconcile_bytes)
}

/// Of 2,000 items, a quarter are avatars that only one side takes.
fn a_quarter_differs(home_has_avatars: bool) {
    let mut pair = Pair::start_with(|pair| {
        (if home_has_avatars { &mut pair.home } else { &mut pair.bob }).set("node.avatars", "accept");
    });
    let common = profiles(0..1500);
    let avatars = in_parallel(0..500, |n| Author::new(n).key_bound("avatar", "channel").sign());
    pair.home.load(&common);
    pair.bob.load(&common);
    (if home_has_avatars { &pair.home } else { &pair.bob }).load(&avatars);
    let link = pair.watch_bob();

    pair.engine.sync();

    link.commands.assert_never_named(&["ARTICLE", "CHECK", "TAKETHIS"], &avatars);
    link.commands.clear();
    assert_settled(&pair);
    assert_eq!(
        ["XUN-RECONCILE", "HDR", "ARTICLE", "CHECK"].map(|verb| link.commands.count(verb)),
        [1, 0, 0, 0]
    );

    let (round_trips, octets) = cost_of_a_hundred(&pair, 10_000);
    link.commands.assert_never_named(&["HDR", "ARTICLE", "CHECK", "TAKETHIS"], &avatars);
    assert_settled(&pair);

    let daemon = pair.engine.listen().daemon();
    daemon.wait_until_ready();
    assert_eq!(Client::connect(pair.engine.address()).fingerprint(), pair.home.client().fingerprint());
    let labels = [("direction", if home_has_avatars { "out" } else { "in" })];
    assert_eq!(daemon.metrics().get("instep_declined_articles", &labels), Some(500.0));
    daemon.terminate().success();

    (if home_has_avatars { &mut pair.bob } else { &mut pair.home }).set("node.avatars", "accept").start();
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    if home_has_avatars {
        // The daemon would read the peer's new policy at its next hourly pass.
        pair.engine.sync();
    }
    eventually("the avatars have crossed", || {
        pair.home.client().fingerprint() == pair.bob.client().fingerprint()
    });
    daemon.terminate().success();

    // The same again, now that the two are equal.
    pair.engine.sync();
    let (fair_round_trips, fair_octets) = cost_of_a_hundred(&pair, 20_000);
    assert!(round_trips <= fair_round_trips && octets < fair_octets * 5 / 4);
}

#[test]
fn what_home_refuses_costs_nothing_until_its_policy_changes() {
    a_quarter_differs(false);
}

#[test]
fn what_the_peer_refuses_costs_nothing_until_its_policy_changes() {
    a_quarter_differs(true);
}

#[test]
fn renewals_of_refused_items_settle_again() {
    let pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
        pair.home.set("node.sites", "accept");
    });
    for serial in 1..=2 {
        let author = Author::new(0);
        pair.bob.load([&author.key_bound("avatar", "channel").serial(serial).sign()]);
        pair.home.load([&author.key_bound("site", "channel").set("view", "pages").serial(serial).sign()]);

        let report = pair.engine.sync();

        assert_eq!((report.peer("bob").fetched, report.peer("bob").offered), (0, 0));
        assert_settled(&pair);
    }
}

#[test]
fn a_spoiled_copy_is_remembered_for_its_peer_only() {
    let mut pair = Pair::start();
    let manifest = Author::new(0).profile().sign();
    pair.bob.load([&manifest]);
    pair.bob.overwrite(&manifest, manifest.text().replace("bits=12", "bits=1").as_bytes());
    assert_eq!(pair.engine.sync().peer("bob").refused_for("postage"), 1);
    assert_settled(&pair);

    let carol = pair.add_peer("carol");
    carol.load([&manifest]);
    pair.engine.sync();

    assert_eq!(pair.home.stored(&manifest), manifest.bytes);
    assert_settled(&pair);
}

#[test]
fn widening_accept_or_pull_makes_up_for_old_articles() {
    for setting in ["accept", "pull"] {
        let mut pair = Pair::start();
        let group = Author::new(0).group("chat").sign();
        let posts = Author::new(1).posts(&group, 0..5);
        pair.bob.load([&group].into_iter().chain(&posts).chain(&profiles(0..5)));
        pair.bob.backdate_arrivals(3);
        pair.engine.peer(pair.bob.as_peer().set(setting, "other@*")).sync();
        pair.home.assert_lacks(&posts);

        pair.mend_bob();
        let _daemon = pair.engine.daemon();

        eventually("the posts are home", || pair.home.count(&posts) == posts.len());
        pair.assert_in_step();
    }
}

#[test]
fn a_peer_gets_the_old_state_soon_after_its_groups_have_widened() {
    let (mut pair, manifests) = (Pair::start(), profiles(0..20));
    pair.home.load(&manifests);
    pair.engine.peer(pair.bob.as_peer().set("groups", "")).sync();
    pair.bob.assert_lacks(&manifests);

    let five_minutes_later = instep::runtime::Clock::system().now() + 301;
    let _engine = crate::clocked::Clocked::start_at(pair.engine.peer(pair.bob.as_peer()), five_minutes_later);

    eventually("bob has all", || pair.bob.count(&manifests) == manifests.len());
}
