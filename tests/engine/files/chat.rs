//! Files on their way to home, and chat under load.

use std::time::{Duration, Instant};

use instep::config::{Config, HomeConfig, ServerConfig};
use instep::protocol::MessageId;
use instep::rules::Entry;
use instep::runtime::Clock;

use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{
    Answer, Article, Author, Engine, File, Link, Node, PASSPHRASE, Peer, ScriptedPeer, Shape, eventually,
};

/// Home feeds the engine and asks it for files. Bob may push straight to home.
fn pair_with_files(adjust: impl FnOnce(&mut Pair)) -> Pair {
    Pair::start_with(|pair| {
        pair.engine.take_calls().peer(pair.bob.as_peer().passive());
        pair.home
            .carry_files()
            .peer(pair.engine.as_peer().set("pull", ""))
            .peer(pair.bob.as_peer().passive());
        pair.bob.carry_files();
        adjust(pair);
    })
}

/// A group that allows files, and a post in it.
fn post_with(file: &File) -> [Article; 2] {
    let author = Author::new(1);
    let group = author.chat_group("test.files").with_files().sign();
    [group.clone(), author.post_with_file(&group, file)]
}

#[test]
fn the_file_of_a_post_that_a_plain_node_pushes_straight_to_home_arrives() {
    let pair = pair_with_files(|pair| {
        pair.bob.peer(pair.home.as_peer().set("pull", ""));
    });
    let _daemon = pair.engine.daemon();
    let file = File::new("straight to home");
    let [group, post] = post_with(&file);
    pair.bob.post(&group);
    pair.bob.post_with_file(&post, &file);
    eventually("home has the file", || pair.home.client().has_file(&file));
}

#[test]
fn the_source_is_asked_first_and_a_false_file_is_passed_over_even_after_a_restart() {
    let mut pair = pair_with_files(|pair| {
        // So that only the test asks for the file.
        pair.home.peer(pair.engine.as_peer().passive());
    });
    let file = File::new("the true file");
    let [group, post] = post_with(&file);
    pair.bob.post(&group);
    pair.bob.post_with_file(&post, &file);
    let false_file = format!("226 15 {}\r\nthe fake file\r\n", file.id);
    let source = ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
        "BLOB" => Answer::Raw(Box::new(std::io::Cursor::new(false_file.clone()))),
        _ => Answer::Relay,
    });
    let second = Peer::new("source", source.address()).set("password", "secret").passive();
    pair.engine.peer(second);

    let daemon = pair.engine.daemon();
    let mut pusher = pair.engine.stranger();
    pusher.log_in("source", "secret");
    assert_eq!([&group, &post].map(|article| pusher.push(article)), [239; 2]);
    daemon.kill();

    let _daemon = pair.engine.daemon();
    eventually("the engine serves the file", || pair.engine.stranger().has_file(&file));
    assert_eq!(source.commands.arguments("BLOB"), [file.id]);
}

#[test]
fn no_peer_is_dialled_for_a_file_that_no_accepted_article_names() {
    let mut pair = pair_with_files(|_| {});
    let link = Link::to(pair.bob.address());
    pair.engine.peer(pair.bob.as_peer().at(link.address()).passive());
    let file = File::new("only at bob's");
    let [group, post] = post_with(&file);
    pair.bob.post(&group);
    pair.bob.post_with_file(&post, &file);

    let _daemon = pair.engine.daemon();
    let ask = || pair.engine.stranger().command(&format!("BLOB {}", file.id));
    ask().expect(430);
    // Neither a stranger's copy counts, nor one that home does not take for lack of its group.
    assert_eq!(pair.engine.stranger().push(&post), 480);
    assert_eq!(pair.engine.client().push(&post), 431);
    ask().expect(430);
    assert_eq!(link.bytes_to_server(), 0);
}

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
