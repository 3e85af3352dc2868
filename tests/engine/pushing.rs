//! Articles pushed to the listener, by peers and by home's feed.

use instep::runtime::Clock;

use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{Article, Author, Engine, Request, eventually, profiles};

#[test]
fn each_way_of_pushing_gets_its_reply_codes() {
    let mut engine = Engine::embedded();
    engine.set("policy.excludes", "inbox@*");
    let _daemon = engine.daemon();
    let [streamed, offered, mut spoiled] = [1, 2, 3].map(|n| Author::new(n).profile().sign());
    let (intact, excluded) = (spoiled.clone(), Author::new(4).inbox().sign());
    spoiled.bytes = spoiled.text().replace("\"serial\":1", "\"serial\":2").into_bytes();
    let mut peer = engine.client();

    peer.command(&format!("CHECK {}", streamed.id)).expect(238);
    assert_eq!(peer.push(&streamed), 239);
    peer.command(&format!("CHECK {}", streamed.id)).expect(438);
    assert_eq!([&streamed, &spoiled, &excluded].map(|article| peer.push(article)), [439; 3]);
    assert_eq!(peer.push(&Article { bytes: b"xx\r\n".repeat(20_000), ..intact.clone() }), 439);
    assert_eq!(peer.push(&intact), 239, "a spoiled copy says nothing about the article");

    for (article, code) in [(&offered, 235), (&Author::new(5).inbox().sign(), 437)] {
        peer.command(&format!("IHAVE {}", article.id)).expect(335);
        peer.send(&Request::block("", &*article.bytes)).expect(code);
        peer.command(&format!("IHAVE {}", article.id)).expect(435);
    }
}

#[test]
fn what_got_239_survives_a_kill() {
    let engine = Engine::embedded();
    let state = profiles(0..150);
    for part in state.chunks(50) {
        let daemon = engine.daemon();
        engine.load(part);
        daemon.kill();
    }
    let _daemon = engine.daemon();
    assert!(engine.client().missing(&state).is_empty());
}

#[test]
fn a_peer_is_told_later_while_home_is_down() {
    let mut pair = Pair::start_with(|pair| {
        pair.engine.take_calls();
    });
    let _daemon = pair.engine.daemon();
    let profile = Author::new(1).profile().sign();
    let mut peer = pair.engine.client();
    pair.home.kill();
    assert_eq!(peer.push(&profile), 431);
    peer.command(&format!("CHECK {}", profile.id)).expect(431);
    peer.command(&format!("IHAVE {}", profile.id)).expect(436);

    pair.home.start();
    eventually("the article is taken", || peer.push(&profile) == 239);
    pair.home.assert_has([&profile]);
}

#[test]
fn what_homes_feed_hands_over_survives_a_kill() {
    let mut pair = Pair::start_with(|pair| {
        pair.engine.take_calls();
    });
    let owner = Author::new(1);
    let group = owner.group("test.gone").sign();
    let removal = owner.removal(&group);
    pair.home.load([&group, &removal]);
    pair.bob.load([&group]);
    let link = pair.watch_bob();
    link.cut();

    let daemon = pair.engine.daemon();
    let mut feed = pair.engine.stranger();
    feed.prove(&pair.home.secret_key()).expect(281);
    feed.command(&format!("CHECK {}", removal.id)).expect(238);
    assert_eq!(feed.push(&removal), 239);
    daemon.kill();

    link.heal();
    // Past the privacy delay and any back-off.
    let later = Clock::system().now() + 1800;
    let _daemon = Clocked::start_at(&pair.engine, later);
    eventually("bob has the removal", || pair.bob.client().knows_as_removed(&group));
}
