//! Transfers with many peers, and of large articles.

use crate::fixtures::{Seed, filled, indexed_node, mirror};
use crate::support::{Author, Engine, Inn, Link, Peer, Port, eventually, plain_articles, plain_articles_of};
use crate::{ITEMS, assert_within_budget};

#[test]
fn a_fill_from_fifty_peers_at_once() {
    let (seed, mut engine) = (Seed::start(ITEMS), mirror());
    seed.as_peers(50).for_each(|peer| _ = engine.peer(peer));

    let daemon = filled(&engine, 50);

    assert_eq!(daemon.metrics().get("instep_index_items", &[]), Some(seed.manifests as f64));
    assert_within_budget(&daemon);
}

#[test]
fn articles_of_900_kilobytes_behind_small_ones_are_pulled_and_passed_on() {
    let [home, bob, carol] = ["home", "bob", "carol"].map(Inn::started);
    let articles = [plain_articles(0..3000), plain_articles_of(900_000, 3000..3600)].concat();
    bob.load(&articles);
    let (mut engine, link) = (Engine::new(), Link::to(bob.address()));
    engine.set("home.address", home.address().to_string());
    engine.peer(bob.as_peer().at(link.address())).peer(carol.as_peer().set("pull", ""));

    let daemon = engine.daemon();

    eventually("carol has all", || carol.holds(&articles));
    assert_within_budget(&daemon);
    let bytes = articles.iter().map(|article| article.bytes.len() as u64).sum::<u64>();
    assert!(link.bytes_to_client() < bytes / 10 * 11, "{} for {bytes}", link.bytes_to_client());
}

#[test]
fn posts_for_199_peers_that_are_down() {
    let (mut engine, mut home, nobody) = (Engine::new(), indexed_node(ITEMS), Port::reserve());
    home.peer(engine.as_peer().passive()).start();
    for number in 0..199 {
        engine.peer(Peer::new(&format!("peer{number}"), nobody.address()).set("password", "secret"));
    }
    let daemon = engine.home(&home).daemon();
    daemon.wait_until_ready();
    let (author, group) = (Author::new(1), Author::new(1).group("talk").sign());

    home.load([&group].into_iter().chain(&author.posts(&group, 0..3000)));

    let mut most_threads = 0;
    eventually("every post waits for every peer", || {
        most_threads = most_threads.max(daemon.threads());
        std::thread::sleep(std::time::Duration::from_millis(500));
        daemon.metrics().get("instep_backlog_articles", &[]) == Some(199.0 * 3001.0)
    });
    assert_within_budget(&daemon);
    let cores = std::thread::available_parallelism().unwrap().get();
    assert!(most_threads < 48 + 2 * cores, "{most_threads} threads");
    println!("{:.0} MB of disk", crate::fixtures::disk_megabytes(&engine.path("data")));
}
