//! With a live feed, `newsfeeds` decides what may leave, by whichever way.

use std::slice::from_ref;

use super::{FEED_PASSWORD, assert_prints, engine_between};
use crate::support::{Article, Client, Engine, Inn, Port, eventually, http, plain_article};

/// Two servers, and an engine that gets from the first what this entry in `newsfeeds` lets through.
fn fed_by(entry: &str) -> (Engine, Inn, Inn) {
    let (mut home, bob) = (Inn::new("home"), Inn::started("bob"));
    let mut engine = engine_between(&home, &bob);
    engine.listen().set("home.feed_password", FEED_PASSWORD).peer(bob.as_peer().set("password", "bobs"));
    home.feed_site(entry, engine.address(), Some(("home", FEED_PASSWORD)));
    home.start();
    (engine, home, bob)
}

fn article(name: &str, group: &str) -> Article {
    plain_article(name, group, 0, "", b"Hello.")
}

#[test]
fn what_newsfeeds_keeps_back_leaves_by_no_other_way() {
    let (mut engine, home, bob) = fed_by("instep:*,!local.*:Tm");
    let (endpoint, bobs_endpoint) = (engine.serve_repairs(), Port::reserve());
    engine.peer(
        bob.as_peer().set("password", "bobs").set("url", format!("http://{}", bobs_endpoint.address())),
    );
    let mut bobs_engine = engine_between(&bob, &home);
    bobs_engine.peer(home.as_peer().passive()).set("repair_http", bobs_endpoint.address().to_string());
    let (_bobs_daemon, daemon) = (bobs_engine.daemon(), engine.daemon());
    daemon.wait_until_ready();
    engine.sync();
    let (kept, sent) = (article("kept", "local.talk"), article("sent", "misc.test"));
    home.load(&[kept.clone(), sent.clone()]);
    eventually("the fed article has crossed", || bob.holds(from_ref(&sent)));

    daemon.terminate().success();
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    assert_eq!(engine.repair_from("bob").way, "negentropy");

    assert!(!bob.holds(from_ref(&kept)));
    let mut peer = Client::connect(engine.address());
    peer.log_in("bob", "bobs");
    assert_eq!(peer.missing([&kept, &sent]), [&kept.id]);
    assert_eq!(peer.command("NEWNEWS * 20200101 000000 GMT").lines(), from_ref(&sent.id));
    let digest =
        |article: &Article| hex::encode(article.id.parse::<instep::protocol::MessageId>().unwrap().digest());
    let ids = serde_json::json!({ "ids": [digest(&kept), digest(&sent)] }).to_string();
    let (_, page) = http(endpoint.address(), "POST", "/articles/by-id", "application/json", &ids);
    assert!(page.contains(&sent.id) && !page.contains(&kept.id), "{page}");
    assert_prints(&engine, &["why", &kept.id], 0, "(not_fed)");
}

#[test]
fn an_article_that_nnrpd_denies_us_holds_up_no_other_and_follows_once_allowed() {
    let (engine, home, bob) = fed_by("instep:*:Tm");
    home.append("readers.conf", "access narrow {\n users: *\n newsgroups: \"*,!local.*\"\n access: RN\n}\n");
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let articles = [article("denied", "local.talk"), article("shown", "misc.test")];

    home.load(&articles);

    eventually("the other has crossed", || bob.holds(&articles[1..]));
    eventually("`why` tells", || engine.run(&["why", &articles[0].id]).stdout.contains("deferred for bob"));
    home.readers("access: RN");
    daemon.terminate().success();
    engine.sync();
    assert!(bob.holds(&articles));
}

#[test]
fn a_fed_article_over_max_size_leaves_a_trace_and_follows_once_that_is_raised() {
    let (mut engine, home, bob) = fed_by("instep:*:Tm");
    let daemon = engine.set("home.max_size", 100_000).daemon();
    daemon.wait_until_ready();
    let articles = [
        plain_article("large", "misc.test", 0, "", &b"line\r\n".repeat(50_000)),
        article("small", "misc.test"),
    ];

    home.load(&articles);

    eventually("the other has crossed", || bob.holds(&articles[1..]));
    daemon
        .wait_for_metric("instep_refusals_total", &[("direction", "out"), ("reason", "size")], |n| n == 1.0);
    assert_prints(&engine, &["why", &articles[0].id], 0, "too large");
    daemon.terminate().success();
    let _daemon = engine.set("home.max_size", 1_000_000).daemon();
    eventually("the large one has crossed", || {
        engine.sync().peer("bob").backlog == 0 && bob.holds(&articles)
    });
}

#[test]
fn a_pattern_from_newsfeeds_that_would_mean_something_else_is_an_error() {
    let (mut engine, home) = (Engine::new(), Inn::new("home"));
    for (pattern, advice) in
        [("*/!local", "distributions"), ("*:Tm", "colon"), ("$ALL", "variable"), ("c\\+", "backslash")]
    {
        for key in ["groups", "pull", "accept"] {
            engine
                .peer(home.as_peer().set(key, pattern))
                .run(&["check-config"])
                .exits_with(2)
                .assert_says(advice);
        }
    }
}

#[test]
fn a_peer_reads_only_what_its_groups_cover() {
    let (mut engine, home, bob) = fed_by("instep:*:Tm");
    engine.peer(bob.as_peer().set("password", "bobs").set("groups", "misc.*"));
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let (kept, sent) = (article("kept", "local.talk"), article("sent", "misc.test"));
    home.load(&[kept.clone(), sent.clone()]);
    eventually("the covered article has crossed", || bob.holds(from_ref(&sent)));

    let mut peer = Client::connect(engine.address());
    peer.log_in("bob", "bobs");

    assert_eq!(peer.missing([&kept, &sent]), [&kept.id]);
}

#[test]
fn what_the_feed_had_not_delivered_is_sent_once_the_feed_is_switched_off() {
    let (engine, home, bob) = fed_by("instep:*:Tm");
    engine.sync();
    let spooled = [article("spooled", "misc.test")];
    home.load(&spooled);
    std::thread::sleep(std::time::Duration::from_secs(2));
    engine.sync();
    assert!(!bob.holds(&spooled));

    let mut without_feed = engine_between(&home, &bob);
    without_feed.set_path("data_dir", &engine.path("data")).sync();

    assert!(bob.holds(&spooled));
}
