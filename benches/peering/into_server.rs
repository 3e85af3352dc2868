//! A first sync into a real server over a slow link, beside its own puller and its ceiling.

use std::time::Duration;

use crate::fixtures::manifests_of;
use crate::support::{Article, Author, Engine, Link, Node, eventually};
use crate::{SLOW_LINK, timed};

const IDENTITIES: u64 = 5000;
const RIPENED_IDENTITIES: u32 = 600;
const PULLER_SECONDS: u64 = 20;

pub fn run() {
    let (bob, rate) = compare("manifests", &manifests_of(IDENTITIES), |_| {});
    let puller = own_puller(&bob);
    println!("its own puller: {puller:.1} a second; instep is {:.0} times that", rate / puller);

    let authors = Author::ripened(0..RIPENED_IDENTITIES);
    let dependent = authors.iter().flat_map(|author| {
        [
            author.profile().aged(100),
            author.inbox().aged(200),
            author.key_bound("feed", "channel").set("view", "feed"),
        ]
        .map(|it| it.sign())
    });
    let ripened: Vec<_> = authors.iter().map(Author::ripe_manifest).chain(dependent).collect();
    compare("manifests, one in four a ripe@", &ripened, |node| {
        node.require_ripening();
    });
}

/// Returns the peer, and the engine's rate.
fn compare(what: &str, manifests: &[Article], adjust: fn(&mut Node)) -> (Node, f64) {
    let (mut engine, mut home, mut bob) = (Engine::new(), Node::new("home"), Node::new("bob"));
    for node in [&mut home, &mut bob] {
        adjust(node.peer(engine.as_peer().passive()));
        node.start();
    }
    let ceiling = manifests.len() as f64 / timed(|| bob.load(manifests)).1;
    let link = Link::shaped(bob.address(), SLOW_LINK);
    engine.home(&home).set("home.max_aged_manifests", "unlimited").peer(bob.as_peer().at(link.address()));
    let rate = manifests.len() as f64 / timed(|| engine.spawn(&["sync"]).wait_long().success()).1;
    home.assert_in_step_with(&bob);
    let share = 100.0 * rate / ceiling;
    println!(
        "{} {what}: {rate:.0} a second, {share:.0}% of the {ceiling:.0} that the server takes on loopback",
        manifests.len()
    );
    (bob, rate)
}

/// The rate at which a server pulls by itself, once it has begun to fetch.
fn own_puller(bob: &Node) -> f64 {
    let link = Link::shaped(bob.address(), SLOW_LINK);
    let mut node = Node::new("puller");
    node.peer(bob.as_peer().at(link.address()).set("groups", "")).start();
    eventually("the server pulls", || link.commands.count("ARTICLE") > 0);
    let before = link.commands.count("ARTICLE");
    std::thread::sleep(Duration::from_secs(PULLER_SECONDS));
    (link.commands.count("ARTICLE") - before) as f64 / PULLER_SECONDS as f64
}
