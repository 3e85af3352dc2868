//! A node that carries files gets them while the engine is stopped, and `doctor` sees whether it can.

use super::{at_bob, pair_with_files, report};
use crate::clocked::Clocked;
use crate::support::{Author, Engine, Node, Peer, eventually};

#[test]
fn after_init_a_stopped_engine_costs_no_file() {
    let (mut home, mut bob) = (Node::new("home"), Node::new("bob"));
    bob.carry_files().peer(home.as_peer().set("pull", "")).start();
    let node_toml = home.carry_files().peer(bob.as_peer()).write_config();
    let (engine, address) = (Engine::new(), home.address().to_string());
    let listen = engine.address().to_string();
    let said = engine.run(&[
        "init",
        node_toml.to_str().unwrap(),
        "--force",
        "--home",
        &address,
        "--listen",
        &listen,
    ]);
    assert!(said.success().stdout.contains("Leave `groups` set for bob"));
    home.start_with(&node_toml.with_file_name("node.instep.toml"));

    let group = super::group("test.files");
    bob.post(&group);
    let posts = bob.post_files(&group, 0..3, 1000);

    eventually("home has the files", || home.count_files(&posts) == 3);
}

#[test]
fn doctor_fails_until_home_can_ask_its_peers_itself() {
    let mut pair = pair_with_files(|pair| _ = pair.home.set("blobs.groups", "test.*"));
    let (group, ..) = at_bob(&pair, "test.files");
    pair.home.load([&group]);
    let failure = |engine: &Engine| engine.run(&["doctor"]).exits_with(1).stdout;

    assert!(failure(&pair.engine).contains(r#"set groups = "test.*" for the [[peer]] bob"#));
    pair.home.peer(pair.bob.as_peer().set("pull", "").set("groups", "test.other@*")).start();
    assert!(failure(&pair.engine).contains(r#"set groups = "test.*" for the [[peer]] bob"#));
    pair.home.peer(pair.bob.as_peer().set("pull", "").set("groups", "test.*")).start();
    pair.engine.run(&["doctor"]).success();
    pair.engine.peer(pair.bob.as_peer().set("groups", "*,!test.files@*"));
    assert!(failure(&pair.engine).contains(r#"set groups = "test.*,!test.files@*" for the [[peer]] bob"#));
    pair.engine.peer(pair.bob.as_peer()).peer(Peer::new("carol", "127.0.0.1:1"));
    assert!(failure(&pair.engine).contains("add a [[peer]] for carol"));
    let daemon = pair.engine.without_peer("carol").daemon();
    daemon.wait_until_ready();
    pair.home.set("blobs.groups", "*").write_config();
    assert!(failure(&pair.engine).contains("has changed since the node started"));
    daemon.kill();

    pair.engine.set_path("home.node_config", &pair.bob.write_config().with_file_name("other.toml"));
    assert!(failure(&pair.engine).contains("set `node_config`"));
    let mut unaware = Engine::new();
    pair.home.peer(unaware.as_peer()).start();
    assert!(failure(unaware.home(&pair.home)).contains("set `node_config`"));
}

#[test]
fn the_engine_offers_what_the_node_sends_too_only_after_the_nodes_own_delay() {
    let pair = pair_with_files(|pair| {
        pair.home.peer(pair.bob.as_peer().set("pull", "").set("groups", "test.files@*"));
    });
    let daemon = Clocked::start(&pair.engine);
    let author = Author::new(1);
    let groups = ["test.files", "test.plain"].map(|name| author.group(name).sign());
    pair.home.load(&groups);
    eventually("the engine hears of what home gets", || pair.bob.count(&groups) == 2);
    let [also_sent, only_ours] = groups.map(|group| author.posts(&group, 0..10));
    pair.home.load(also_sent.iter().chain(&only_ours));

    let delay = |id: &str| {
        let mut next_try = None;
        eventually("the post is queued or sent", || {
            let why = report(&pair.engine, &["why", id]);
            next_try = why["peers"][0]["next_try"].as_i64();
            why["arrived"].is_i64()
        });
        next_try.map_or(0, |at| at - daemon.now())
    };
    assert!(also_sent.iter().all(|post| (60..=120).contains(&delay(&post.id))));
    assert!(only_ours.iter().all(|post| delay(&post.id) <= 60));
}
