//! `instep why`

use super::{assert_contains, avatars, json};
use crate::pair::Pair;
use crate::support::{Answer, Author, Reply, ScriptedPeer, profiles};

fn why(pair: &Pair, topic: &str) -> String {
    pair.engine.run(&["why", topic]).success().stdout
}

#[test]
fn explains_each_fate_with_and_without_the_daemon() {
    let mut pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
    });
    let [held, put_off, unheard_of] = [0, 1, 2].map(|n| Author::new(n).profile().sign());
    let avatar = &avatars(0..1)[0];
    pair.bob.load([&held, avatar]);
    pair.home.load([&put_off]);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "CHECK" | "TAKETHIS" => Answer::Reply(Reply::line(format!("431 {}", request.argument()))),
        _ => Answer::Relay,
    }));
    pair.engine.sync();
    let assert_explains = || {
        for topic in [&held.id, &held.group, held.id.trim_matches(['<', '>'])] {
            assert_contains(&why(&pair, topic), &["held: home has", &held.id, "came from bob"]);
        }
        for topic in [&avatar.id, &avatar.group] {
            assert_contains(&why(&pair, topic), &["not held", "refused from bob", "(avatar)"]);
        }
        assert_contains(&why(&pair, &put_off.id), &["held: home has", "deferred for bob", "next try"]);
        assert_contains(&why(&pair, &unheard_of.id), &["no peer has listed or offered it"]);
    };

    assert_explains();
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    assert_explains();

    pair.home.kill();
    assert_contains(&why(&pair, &avatar.id), &["home could not be asked", "(avatar)"]);
    pair.engine.run(&["why", "nonsense"]).exits_with(2).assert_says("Group ID");
}

#[test]
fn an_offer_that_waits_is_queued() {
    let mut pair = Pair::start();
    let ours = &profiles(0..1)[0];
    pair.home.load([ours]);

    let said = pair.engine.peer(pair.bob.as_peer().without("key")).run(&["sync"]).success().stdout;

    assert_contains(&said, &["Offers wait until bob accepts our login"]);
    let standing = &json(pair.engine.run(&["why", "--json", &ours.group]).success())["peers"][0];
    assert_eq!([&standing["peer"], &standing["state"], &standing["id"]], ["bob", "queued", &ours.id]);
}
