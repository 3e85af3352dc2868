//! Stores as released versions left them open whole. `tests/stores` has one for each format; never remake them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use instep::protocol::Timestamp;

use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{Article, Client, Engine, Peer, PretendClock};

/// An embedded store that took 10 manifests from `seed`, declined 5 avatars, was given 6 more manifests, and
/// could not reach `away`.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/format-1.tar.gz");
const FORMAT_1_CLOSED: Timestamp = 1_798_891_091;

/// Beside a node: 21 offers wait for `away`. `bob` answered 482 during nine passes, after which 5 of its posts and
/// 20 of home's counted as rejected for good; home also declined 3 avatars. The posts lie in `home/` and `bob/`.
const FORMAT_1_BESIDE_A_SERVER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/format-1-beside-a-server.tar.gz");
const FORMAT_1_BESIDE_A_SERVER_CLOSED: Timestamp = 1_798_906_189;

/// The same store after its migration, with the reopened entries still waiting.
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/format-2.tar.gz");

fn unpack(sample: &str, into: &Path) {
    assert!(Command::new("tar").args(["-xzf", sample, "-C"]).arg(into).status().unwrap().success());
}

/// The articles in a sample's directory, the group's manifest first.
fn articles_in(directory: &Path) -> Vec<Article> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path| {
        let bytes = fs::read(path).unwrap();
        let parsed = instep::protocol::Article::parse(bytes.clone().into()).unwrap();
        Article { id: parsed.id().to_string(), group: parsed.group().to_string(), bytes }
    };
    paths.into_iter().map(read).collect()
}

#[test]
fn format_1_beside_a_server_keeps_its_backlog_and_reopens_what_a_failing_peer_cost() {
    assert_all_that_waits_crosses(FORMAT_1_BESIDE_A_SERVER);
}

#[test]
fn format_2_keeps_its_ledgers_and_schedule() {
    assert_all_that_waits_crosses(FORMAT_2);
}

fn assert_all_that_waits_crosses(sample: &str) {
    let mut pair = Pair::start_with(|pair| {
        pair.home.set("node.retention_days", 36_500);
        pair.bob.set("node.retention_days", 36_500);
    });
    let mut away = pair.add_peer("away");
    away.set("node.retention_days", 36_500).start();
    let data = pair.engine.path("data");
    unpack(sample, &data);
    let (ours, theirs) = (articles_in(&data.join("home")), articles_in(&data.join("bob")));
    pair.home.load(&ours);
    pair.bob.load(&theirs);
    // No listing names these any more, so only the stored entries can make them cross.
    pair.home.backdate_arrivals(40_000);
    pair.bob.backdate_arrivals(40_000);

    let clock = PretendClock::new();
    clock.set(FORMAT_1_BESIDE_A_SERVER_CLOSED);
    let opened = pair.engine.in_process_at_rest(clock);
    assert_eq!((opened.status("away").backlog, opened.status("bob").declined["avatar"]), (21, 3));
    assert_eq!(opened.status("bob").next_reconciliation, Some(1_798_987_635));
    assert_eq!((opened.status("bob").missing, opened.status("bob").backlog), (5, 20), "they are reopened");
    drop(opened);

    pair.engine.sync();
    away.assert_has(&ours);
    pair.bob.assert_has(&ours);
    pair.home.assert_has(&theirs);
}

#[test]
fn format_1_opens_with_its_articles_ledgers_and_schedule() {
    let (mut engine, absent) = (Engine::new(), Engine::new());
    engine.set("policy.min_pow", 6).set("policy.min_ripe", "-").listen();
    engine.peer(Peer::new("seed", absent.address()).set("groups", ""));
    engine.peer(Peer::new("away", absent.address()).set("password", "only for this test"));
    let data = engine.path("data");
    unpack(FORMAT_1, &data);

    let clock = PretendClock::new();
    clock.set(FORMAT_1_CLOSED);
    let opened = engine.in_process_at_rest(clock);
    let (seed, away) = (opened.status("seed"), opened.status("away"));
    assert_eq!(seed.declined, BTreeMap::from([("avatar".to_owned(), 5)]));
    assert_eq!((seed.last_pull, seed.next_reconciliation), (Some(1_798_891_090), Some(1_799_005_522)));
    assert_eq!((away.backlog, away.last_error_at), (16, Some(FORMAT_1_CLOSED)));
    drop(opened);

    let _daemon = Clocked::start_at(&engine, FORMAT_1_CLOSED);
    let mut client = Client::connect(engine.address());
    let items = client.items();
    assert_eq!(items.len(), 16);
    for id in items.values() {
        let article = client.command(&format!("ARTICLE {id}")).expect(220);
        assert!(article.lines().contains(&format!("Message-ID: {id}")));
    }
    let mut names = fs::read_dir(data).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.to_string_lossy().contains("damaged")));
}
