//! INN's history is replaced, or its spool cannot be used for a while.

use super::{FEED_PASSWORD, assert_prints, engine_between, pair};
use crate::support::{Article, Inn, eventually, plain_article};

fn articles(name: &str) -> Vec<Article> {
    (0..3).map(|number| plain_article(&format!("{name}{number}"), "misc.test", 0, "", b"Hello.")).collect()
}

#[test]
fn articles_that_arrive_just_after_expire_are_sent_at_once() {
    let (mut home, bob) = (Inn::new("home"), Inn::started("bob"));
    let mut engine = engine_between(&home, &bob);
    engine.listen().set("home.feed_password", FEED_PASSWORD);
    home.feed(engine.address(), FEED_PASSWORD);
    home.start();
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let (before, after) = (articles("before"), articles("after"));
    home.load(&before);
    eventually("the first have crossed", || bob.holds(&before));

    home.expire();
    home.load(&after);

    eventually("the others have crossed", || bob.holds(&after));
    let gone = daemon.metrics().get("instep_refusals_total", &[("direction", "out"), ("reason", "gone")]);
    assert_eq!(gone.unwrap_or_default(), 0.0);
}

#[test]
fn articles_that_home_could_not_read_for_a_while_are_sent_later() {
    let (engine, home, bob) = pair();
    engine.sync();
    let articles = articles("unread");
    home.load(&articles);
    bob.control(&["throttle", "for a test"]);
    engine.failing_sync();
    bob.control(&["go", "for a test"]);

    home.with_broken_spool(|| {
        engine.sync();
        assert_prints(&engine, &["why", &articles[0].id], 0, "(gone)");
    });
    engine.sync();

    assert!(bob.holds(&articles));
}

#[test]
fn a_server_that_cannot_store_is_failing_and_rejects_nothing() {
    for is_home in [true, false] {
        let (engine, home, bob) = pair();
        engine.sync();
        let (from, to) = if is_home { (&bob, &home) } else { (&home, &bob) };
        let articles = articles("unstored");
        from.load(&articles);

        to.with_broken_spool(|| {
            engine.run(&["sync"]).exits_with(1).assert_says("436");
        });
        engine.sync();

        assert!(to.holds(&articles));
    }
}
