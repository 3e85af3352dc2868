//! Chat with files under load.

use std::time::{Duration, Instant};

use instep::config::{Config, HomeConfig, ServerConfig};
use instep::protocol::MessageId;
use instep::rules::Entry;
use instep::runtime::Clock;

use crate::clocked::Clocked;
use crate::support::{Article, Author, Engine, File, Link, Node, PASSPHRASE, Shape, eventually};

/// A node whose only peer is its engine, which speaks with the node's key.
struct Site {
    engine: Engine,
    node: Node,
}

impl Site {
    fn new(name: &str) -> Self {
        let (mut engine, mut node) = (Engine::new(), Node::new(name));
        node.carry_files().peer(engine.as_peer().set("pull", "")).start();
        engine.home(&node).listen().set_path("home.key_vault", &node.key_vault());
        engine.env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
        Self { engine, node }
    }

    /// Sends a post with a file, and tells how long each took to reach the other node.
    fn chat_with(&self, other: &Self, group: &Article, text: &str) -> [Duration; 2] {
        let file = File::new(text);
        let post = Author::new(2).post_with_file(group, &file);
        let started = Instant::now();
        self.node.post_with_file(&post, &file);
        eventually("the post arrives", || other.node.has(&post));
        let for_the_post = started.elapsed();
        eventually("the file arrives", || other.node.client().has_file(&file));
        [for_the_post, started.elapsed()]
    }

    /// Leaves offers for `peer` that fell due an hour ago.
    ///
    /// Stamping so many would take minutes, so they are copies of one post under other IDs. The engine reads,
    /// offers and sends them like any others, and the peer then rejects them.
    fn pile_up_backlog(&self, peer: &str, post: &Article, count: u32) {
        let (raw, id, group) = (hex::encode(&post.bytes), &post.id, &post.group);
        self.node.sql(&format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}),
                 ids(i, id) AS (SELECT i, printf('<%032d@unseenet>', i) FROM n)
             INSERT INTO articles SELECT id, '{group}', 1000000 + i, unixepoch(), unixepoch() - 3600, '',
                 CAST(replace(CAST(x'{raw}' AS TEXT), '{id}', id) AS BLOB) FROM ids"
        ));
        // The node's key is not needed for this, and nobody can be asked for its passphrase.
        self.engine.run(&["key"]).success();
        let mut config = Config::load(&self.engine.path("instep.toml")).unwrap();
        config.home =
            HomeConfig::Server(ServerConfig { key_vault: None, ..config.server().unwrap().clone() });
        // On this clock they are not due yet.
        let then = Clock::system().now() - 3600;
        let daemon = Clocked::try_start(config, then - 1).unwrap();
        let ids = (1..=count).map(|n| (format!("<{n:032}@unseenet>").parse::<MessageId>().unwrap(), ()));
        let backlog = &daemon.handles.peers.get(peer).unwrap().outbound;
        backlog.update(ids, |_, id, ()| Some(Entry::queued(id, then, then))).unwrap();
    }
}

#[test]
fn chat_with_a_file_overtakes_a_burst_and_a_backlog() {
    const BACKLOG: u32 = 50_000;
    let (mut alice, mut bob) = (Site::new("alice"), Site::new("bob"));
    // About what Tor gives. The backlog would keep it busy for minutes.
    let shape = Shape { round_trip: Duration::from_millis(300), bytes_per_second: Some(200_000) };
    let [to_alice, to_bob] = [&alice, &bob].map(|site| Link::shaped(site.engine.address(), shape));
    alice.engine.peer(bob.node.as_peer().at(to_bob.address()).set("pull", ""));
    bob.engine.peer(alice.node.as_peer().at(to_alice.address()).set("pull", ""));

    let author = Author::new(1);
    let (chat, bulk) = (author.chat_group("test.chat").with_files().sign(), author.group("test.bulk").sign());
    let burst = author.posts(&bulk, 0..1000);
    alice.pile_up_backlog("bob", &author.post(&bulk, "Old news"), BACKLOG);
    alice.node.load([&chat, &bulk]);
    let (_bobs_daemon, daemon) = (bob.engine.daemon(), alice.engine.daemon());
    let backlog = || daemon.metrics().get("instep_backlog_articles", &[("peer", "bob")]).unwrap_or_default();
    eventually("the backlog is on its way", || to_bob.commands.count("TAKETHIS") > 100);

    alice.node.load(&burst);
    let there = alice.chat_with(&bob, &chat, "Hello, Bob");
    let left = backlog();
    assert!(left > f64::from(BACKLOG / 2), "only {left} offers were overtaken");
    assert!(bob.node.count(&burst) < burst.len(), "the burst was not overtaken");
    let back = bob.chat_with(&alice, &chat, "Hello, Alice");
    eventually("the backlog moves on", || backlog() < left);
    println!("post and file took {there:.1?} past {left} offers, and {back:.1?} the other way");
}
