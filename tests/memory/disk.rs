//! What a peer can make the engine store.

use crate::fixtures::{PASSWORD, Seed, disk_megabytes, mirror};
use crate::support::{Answer, Engine, Inn, Peer, Reply, ScriptedPeer, eventually, plain_articles};
use crate::{ITEMS, assert_within_budget};

fn restarted(seed: Seed) -> Seed {
    seed.daemon.terminate().success();
    let daemon = seed.engine.daemon();
    daemon.wait_until_ready();
    Seed { daemon, ..seed }
}

#[test]
fn items_that_a_nearly_empty_peer_is_not_to_get_take_no_disk_and_go_once_it_is() {
    let (mut seed, mut empty) = (Seed::start(ITEMS), mirror());
    let empty_daemon = empty.listen().peer(seed.as_peer("instep").passive()).daemon();
    let peer = Peer::new("empty", empty.address()).set("password", PASSWORD);
    let before = disk_megabytes(&seed.engine.path("data"));

    for groups in ["", "talk@*"] {
        seed.engine.peer(peer.clone().set("groups", groups));
        seed = restarted(seed);
        seed.engine.sync();
        assert_eq!(seed.daemon.metrics().get("instep_declined_articles", &[]), Some(0.0));
    }
    assert!(disk_megabytes(&seed.engine.path("data")) < before + 10.0);

    seed.engine.peer(peer);
    seed = restarted(seed);
    seed.engine.sync();
    empty_daemon.wait_for_metric("instep_index_items", &[], |items| items == seed.manifests as f64);
    assert_within_budget(&seed.daemon);
    assert_within_budget(&empty_daemon);
}

#[test]
fn a_peer_that_lists_a_million_ids_and_fails_at_all_but_the_last() {
    let (home, bob, last) = (Inn::started("home"), Inn::started("bob"), plain_articles(0..1));
    bob.load(&last);
    let id = last[0].id.clone();
    let liar = ScriptedPeer::new(bob.address(), move |request, _| match request.verb() {
        "NEWNEWS" => {
            let listed: String =
                (0..1_000_000).map(|number| format!("<{number}@nowhere.test>\r\n")).collect();
            Answer::Reply(Reply::block("230 list follows", listed + &id + "\r\n"))
        }
        "ARTICLE" if request.argument() != id => Answer::Reply(Reply::line("403 not now")),
        _ => Answer::Relay,
    });
    let mut engine = Engine::new();
    engine.set("home.address", home.address().to_string()).peer(bob.as_peer().at(liar.address()));

    let daemon = engine.daemon();

    eventually("the pass has ended", || daemon.stderr().contains("limits.remembered"));
    assert!(home.holds(&last));
    let disk = disk_megabytes(&engine.path("data"));
    println!("{disk:.0} MB of disk");
    assert!(disk < 100.0);
    drop(liar);
    assert_within_budget(&daemon);
}
