//! Other tests rest on the proxies being faithful, so they are held against the real server here.

use std::time::{Duration, Instant};

use crate::support::{Author, Client, Link, Node, Request, ScriptedPeer, Shape, profiles};

fn open_node() -> Node {
    let mut node = Node::new("open");
    node.set("node.require_peer_auth", false).start();
    node
}

#[test]
fn proxies_pass_articles_unchanged_and_record_only_commands() {
    let node = open_node();
    let script = ScriptedPeer::lacking(node.address(), &["UNSEENET-RECONCILE"]);
    let link = Link::to(script.address());
    let mut client = Client::connect(link.address());
    let group = Author::new(0).group("chat").sign();
    let post = Author::new(1).post(&group, ".\r\nDATE");

    assert_eq!(client.take_this([&group])[0].code(), 239);
    client.post(&post).expect(240);
    client.send(&Request::block("XUN-MANIFESTS", format!("{}\r\n", group.group))).expect(296);
    client.send(&Request::block("XUN-RECONCILE", "")).expect(500);
    let capabilities = client.command("CAPABILITIES").lines();

    assert_eq!(node.stored(&post), post.bytes);
    assert!(capabilities.iter().any(|line| line == "STREAMING"));
    assert!(!capabilities.iter().any(|line| line.starts_with("UNSEENET-RECONCILE")));
    for commands in [&link.commands, &script.commands] {
        assert_eq!((commands.position("CAPABILITIES"), commands.count("DATE")), (4, 0));
    }
}

#[test]
fn a_link_is_never_faster_than_its_shape() {
    let node = open_node();
    let large = Author::new(0).key_bound("names", "channel").set("title", "x".repeat(50_000)).sign();
    node.load([&large]);
    let shape = Shape { round_trip: Duration::from_millis(200), bytes_per_second: Some(100_000) };
    let link = Link::shaped(node.address(), shape);
    let mut client = Client::connect(link.address());

    let start = Instant::now();
    client.command(&format!("ARTICLE {}", large.id)).expect(220);

    assert!(start.elapsed() >= Duration::from_millis(200 + 500));
    assert!(link.bytes_to_client() > 50_000 && link.bytes_to_server() < 100);
}

#[test]
fn a_cut_link_carries_nothing_until_it_is_healed() {
    let node = open_node();
    let link = Link::to(node.address());
    let mut client = Client::connect(link.address());

    link.cut();
    assert!(client.try_send(&Request::line("DATE")).is_err());
    assert!(Client::try_connect(link.address()).is_err());

    link.heal();
    Client::connect(link.address()).command("DATE").expect(111);
}

#[test]
fn fingerprints_tell_sets_apart_by_one_item() {
    let (first, second) = (open_node(), open_node());
    let manifests = profiles(0..100);
    first.load(&manifests);
    second.load(&manifests[1..]);
    assert_ne!(first.client().fingerprint(), second.client().fingerprint());

    second.load(&manifests[..1]);
    first.assert_in_step_with(&second);
}
