//! One `instep sync` brings two nodes to the same key-bound state.

use std::time::Duration;

use crate::pair::Pair;
use crate::support::{Article, Author, Link, PretendClock, Shape, in_parallel, profiles};

#[test]
fn fills_an_empty_node() {
    let pair = Pair::start();
    let manifests = profiles(0..1200);
    pair.bob.load(&manifests);
    // Out of NEWNEWS's reach, so that only reconciling finds them.
    pair.bob.backdate_arrivals(200);

    let report = pair.engine.sync();

    pair.assert_in_step();
    assert_eq!(pair.home.client().items().len(), 1200);
    let bob = report.peer("bob");
    assert!(bob.logged_in);
    assert_eq!((bob.found, bob.fetched, bob.accepted, bob.offered), (1200, 1200, 1200, 0));
}

#[test]
fn fills_an_empty_peer() {
    let pair = Pair::start();
    pair.home.load(&profiles(0..300));

    let report = pair.engine.sync();

    pair.assert_in_step();
    let bob = report.peer("bob");
    assert_eq!((bob.fetched, bob.sent, bob.backlog), (0, 300, 0));
}

#[test]
fn exchanges_what_each_side_lacks_or_holds_in_an_older_serial() {
    let mut pair = Pair::start();
    let to_home = pair.watch_home();
    let renewals = |numbers| in_parallel(numbers, |n| Author::new(n).profile().serial(2).sign());
    let (shared, only_home, only_bob) = (profiles(0..100), profiles(100..140), profiles(140..190));
    let (stale_at_bob, newer_at_home) = (profiles(200..220), renewals(200..220));
    let (stale_at_home, newer_at_bob) = (profiles(220..250), renewals(220..250));
    pair.home.load([&shared, &only_home, &newer_at_home, &stale_at_home].into_iter().flatten());
    pair.home.backdate_arrivals(1);
    pair.bob.load([&shared, &only_bob, &newer_at_bob, &stale_at_bob].into_iter().flatten());

    let report = pair.engine.sync();

    pair.assert_in_step();
    pair.home.assert_has(only_bob.iter().chain(&newer_at_bob));
    pair.bob.assert_has(only_home.iter().chain(&newer_at_home));
    // The server would store a lower serial, so its absence shows that it was never handed in.
    pair.home.assert_lacks(&stale_at_bob);
    pair.bob.assert_lacks(&stale_at_home);
    let bob = report.peer("bob");
    assert_eq!((bob.accepted, bob.refused_for("stale"), bob.sent), (80, 20, 60));
    assert_eq!(to_home.commands.count("TAKETHIS"), 80);
    assert_eq!(to_home.commands.count("POST"), 0);
}

#[test]
fn settles_equal_serials_by_the_lower_message_id() {
    let pair = Pair::start();
    let rivals = |n| -> [Article; 2] {
        let mut rivals = ["one", "other"].map(|title| Author::new(n).profile().set("title", title).sign());
        rivals.sort_by(|a, b| a.id.cmp(&b.id));
        rivals
    };
    let ([home_winner, bob_loser], [bob_winner, home_loser]) = (rivals(0), rivals(1));
    pair.home.load([&home_winner, &home_loser]);
    // What came within this second is news to the live feed, which offers it without comparing.
    pair.home.backdate_arrivals(1);
    pair.bob.load([&bob_winner, &bob_loser]);

    pair.engine.sync();

    pair.assert_in_step();
    pair.home.assert_has([&bob_winner]);
    pair.bob.assert_has([&home_winner]);
    pair.home.assert_lacks([&bob_loser]);
    pair.bob.assert_lacks([&home_loser]);
}

#[test]
fn equal_nodes_exchange_one_fingerprint_and_no_articles() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..100));
    pair.engine.sync();
    let link = pair.watch_bob();

    let report = pair.engine.sync();

    assert_eq!(link.commands.count("XUN-RECONCILE"), 1);
    assert_eq!(link.commands.count("ARTICLE"), 0);
    let bob = report.peer("bob");
    assert_eq!((bob.found, bob.fetched, bob.sent), (0, 0, 0));
}

#[test]
fn believes_home_over_its_own_index() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..100));
    pair.engine.sync();
    pair.home.wipe();

    let report = pair.engine.sync();

    pair.assert_in_step();
    assert_eq!(report.peer("bob").accepted, 100);
}

#[test]
fn pipelines_over_a_slow_link() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..200));
    pair.home.load(&profiles(200..400));
    let shape = Shape { round_trip: Duration::from_millis(100), bytes_per_second: Some(1_000_000) };
    let link = Link::shaped(pair.bob.address(), shape);
    pair.engine.peer(pair.bob.as_peer().at(link.address()));

    let report = pair.engine.sync();

    pair.assert_in_step();
    let round_trips = report.peer("bob").round_trips;
    assert!((1..40).contains(&round_trips), "{round_trips} round trips for 400 articles");
}

#[test]
fn fetches_each_article_once_across_peers() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    let (to_bob, to_carol) = (pair.watch_bob(), Link::to(carol.address()));
    pair.engine.peer(carol.as_peer().at(to_carol.address()));
    let manifests = profiles(0..300);
    pair.bob.load(&manifests[..250]);
    carol.load(&manifests[50..]);

    pair.engine.sync();

    pair.home.assert_has(&manifests);
    assert_eq!(to_bob.commands.count("ARTICLE") + to_carol.commands.count("ARTICLE"), 300);
}

#[test]
fn peers_that_fill_home_together_share_one_allowance_of_single_offers() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    // Each is below the allowance of 1,000, and together they pass it by more than a batch.
    pair.bob.load(&profiles(0..750));
    carol.load(&profiles(750..1500));

    let engine = pair.engine.in_process(PretendClock::new());
    engine.until_pulled("bob");
    engine.until_pulled("carol");

    let left_to_reconciling = ["bob", "carol"].map(|name| engine.peer(name).metrics.dropped.get());
    assert!(left_to_reconciling.iter().sum::<u64>() > 0);
    drop(engine);
    pair.engine.sync();
    pair.assert_in_step();
    pair.home.assert_in_step_with(&carol);
}
