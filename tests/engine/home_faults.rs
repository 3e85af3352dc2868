//! Home fails or goes back in time. Nothing counts as refused, and nothing is missing afterwards.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::pair::Pair;
use crate::support::{
    Answer, Article, Author, Link, Reply, Request, ScriptedPeer, Shape, eventually, profiles,
};

/// Gives bob posts that no overlap between pulls would find again, and manifests.
fn stock_bob(pair: &Pair, count: u32) -> Vec<Article> {
    let group = Author::new(0).group("chat").sign();
    let articles = [vec![group.clone()], Author::new(1).posts(&group, 0..count), profiles(0..count)].concat();
    pair.bob.load(&articles);
    pair.bob.backdate_arrivals(3);
    articles
}

/// From its 31st article on, home answers as `fault` says.
fn fails_in_mid_pull(fault: fn(&Request) -> Answer) {
    let mut pair = Pair::start();
    let articles = stock_bob(&pair, 50);
    let taken = AtomicUsize::new(0);
    let home = ScriptedPeer::new(pair.home.address(), move |request, _| {
        let is_article = request.verb() == "TAKETHIS";
        let count = taken.fetch_add(is_article.into(), Ordering::SeqCst);
        if count >= 30 { fault(request) } else { Answer::Relay }
    });

    let report = pair.engine.set("home.address", home.address().to_string()).failing_sync();

    report.output.assert_says("home");
    assert!(report.peer("bob").refused.is_empty(), "{:?}", report.peer("bob"));
    pair.engine.home(&pair.home).sync();
    pair.home.assert_has(&articles);
}

#[test]
fn home_says_400() {
    fails_in_mid_pull(|_| Answer::Reply(Reply::line("400 shutting down")));
}

#[test]
fn home_forgets_our_login() {
    fails_in_mid_pull(|request| match request.verb() {
        "TAKETHIS" => Answer::Reply(Reply::line(format!("439 {}", request.argument()))),
        "CHECK" => Answer::Reply(Reply::line("480 authentication required")),
        _ => Answer::Relay,
    });
}

#[test]
fn home_answers_articles_with_480() {
    fails_in_mid_pull(|request| match request.verb() {
        "TAKETHIS" => Answer::Reply(Reply::line("480 authentication required")),
        _ => Answer::Relay,
    });
}

#[test]
fn home_hangs_up_on_every_article() {
    fails_in_mid_pull(|request| if request.verb() == "TAKETHIS" { Answer::Close } else { Answer::Relay });
}

#[test]
fn home_is_killed_in_mid_pull() {
    let mut pair = Pair::start();
    let articles = stock_bob(&pair, 300);
    let shape = Shape { bytes_per_second: Some(200_000), ..Shape::default() };
    let link = Link::shaped(pair.bob.address(), shape);
    let daemon = pair.engine.peer(pair.bob.as_peer().at(link.address())).daemon();
    eventually("the first manifests are home", || !pair.home.client().items().is_empty());

    pair.home.kill();
    daemon.wait_for_metric("instep_home_up", &[], |up| up == 0.0);
    pair.home.start();

    eventually("everything is home", || pair.home.count(&articles) == articles.len());
    assert_eq!(daemon.metrics().get("instep_refusals_total", &[("direction", "in")]), Some(0.0));
    assert_eq!(daemon.metrics().get("instep_peer_errors_total", &[]), Some(0.0));
}

#[test]
fn a_wiped_home_is_filled_again_unasked() {
    let mut pair = Pair::start();
    let articles = stock_bob(&pair, 20);
    let daemon = pair.engine.daemon();
    daemon.wait_for_metric("instep_pull_last_success_timestamp_seconds", &[], |time| time > 0.0);

    pair.home.wipe();

    eventually("everything is home again", || pair.home.count(&articles) == articles.len());
    assert_eq!(daemon.stderr().matches("home has lost articles").count(), 1);
}

#[test]
fn a_restored_home_gets_back_what_came_after_the_backup() {
    for came_through_engine in [true, false] {
        let mut pair = Pair::start();
        let articles = stock_bob(&pair, 5);
        pair.engine.sync();
        let backup = pair.engine.path("backup");
        pair.home.sql(&format!("COMMIT; VACUUM INTO '{}'; BEGIN", backup.display()));
        let later = Author::new(1).posts(&articles[0], 100..105);
        pair.bob.load(&later);
        if !came_through_engine {
            pair.home.load(&later);
        }
        pair.engine.sync();
        pair.bob.backdate_arrivals(3);

        pair.home.kill();
        fs::copy(backup, pair.home.database()).unwrap();
        // The journal belongs to the newer database.
        fs::write(pair.home.database().with_extension("sqlite-wal"), "").unwrap();
        pair.home.start();
        pair.home.assert_lacks(&later);
        pair.engine.sync();

        pair.home.assert_has(&later);
    }
}

#[test]
fn state_whose_history_has_lapsed_at_home_is_not_transferred() {
    let mut pair = Pair::start();
    let articles = stock_bob(&pair, 5);
    pair.home.load(&articles);
    pair.home.sql("DELETE FROM history");
    let (home, bob) = (pair.watch_home(), pair.watch_bob());

    pair.engine.sync();

    assert_eq!((home.commands.count("TAKETHIS"), bob.commands.count("ARTICLE")), (0, 0));
}

#[test]
fn what_a_peer_stores_without_history_is_not_sent_again_and_again() {
    let mut pair = Pair::start();
    pair.engine.sync();
    let group = Author::new(0).chat_group("chat").sign();
    let [kept, new] = ["Kept", "New"].map(|text| Author::new(1).post(&group, text));
    pair.bob.load([&group, &kept]);
    pair.bob.sql("DELETE FROM history");
    pair.home.load([&group, &kept, &new]);
    let link = pair.watch_bob();

    pair.engine.sync();

    pair.bob.assert_has([&new]);
    link.commands.assert_never_sent([&group]);
    link.commands.clear();
    assert_eq!(pair.engine.sync().peer("bob").offered, 0);
}
