//! Nothing leaves, or gets past a screen, by a side door; and what is kept back leaves a trace.

use super::shared_group;
use crate::pair::Pair;
use crate::support::{Article, Author, EndlessEndpoint, OnionProxy, PretendClock};

#[test]
fn the_endpoint_of_a_peer_behind_the_proxy_is_reached_through_the_proxy() {
    const ONION: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbd.onion";
    let mut pair = Pair::start();
    let (proxy, endpoint) = (OnionProxy::to(pair.bob.address()), EndlessEndpoint::start());
    let url = endpoint.url().replace("127.0.0.1", "localhost");
    pair.engine
        .set("socks", proxy.address().to_string())
        .peer(pair.bob.as_peer().at(ONION).set("url", &*url));

    let repair = pair.engine.repair_from("bob");

    assert!(proxy.requested().contains(&url["http://".len()..].to_owned()), "{:?}", proxy.requested());
    assert_eq!(repair.way, "listing", "the proxy leads elsewhere, so only a direct dial finds the endpoint");
}

#[test]
fn a_posted_manifest_that_our_screen_cannot_read_does_not_reach_home() {
    let pair = Pair::start_with(|pair| {
        pair.engine.listen();
    });
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let refused = Author::new(1).group("odd").set("retention_days", "7").sign();
    let padded_to = |size: usize| {
        let padding = "\r".repeat(size - refused.bytes.len());
        Article {
            bytes: refused.text().replacen("\r\n", &format!("{padding}\r\n"), 1).into(),
            ..refused.clone()
        }
    };
    let mut reader = pair.engine.stranger();

    for size in [refused.bytes.len(), 60_000, 65_537, 66_000, 70_000] {
        reader.post(&padded_to(size)).expect(441);
    }

    pair.home.assert_lacks([&refused]);
    reader.post(&Author::new(1).group("sound").sign()).expect(240);
}

#[test]
fn what_is_kept_from_a_peer_is_counted_and_explained() {
    let mut pair = Pair::start();
    let group = shared_group(&pair);
    let author = Author::new(1);
    let (local, other) = (author.group("here").set("local", true).sign(), author.group("other").sign());
    let refused = author.group("odd").set("min_pow", 1.5).sign();
    let (confined, sent) = (author.post(&local, "Between us"), author.post(&group, "Hello"));
    [&local, &confined, &other, &refused, &sent].into_iter().for_each(|article| pair.home.post(article));
    let engine = pair.engine.peer(pair.bob.as_peer().set("groups", "*,!other@*"));
    let daemon = engine.in_process(PretendClock::new());

    daemon.until("each has been judged", || {
        daemon.clock.advance(5);
        let counts = daemon.status("bob").tally.not_sent;
        pair.bob.has(&sent)
            && counts == [("fields".into(), 1), ("local".into(), 2), ("not_sent".into(), 1)].into()
    });

    drop(daemon);
    for (article, reason) in [(&confined, "(local)"), (&other, "(not_sent)"), (&refused, "(fields)")] {
        let why = engine.run(&["why", &article.id]).success().stdout;
        assert!(why.contains("for bob") && why.contains(reason), "{why}");
    }
}
