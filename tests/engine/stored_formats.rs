//! Stores as released versions left them open whole. `tests/stores` has one for each format; never remake them.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use instep::protocol::Timestamp;

use crate::clocked::Clocked;
use crate::support::{Client, Engine, Peer, PretendClock};

/// An embedded store that took 10 manifests from `seed`, declined 5 avatars, was given 6 more manifests, and
/// could not reach `away`.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/format-1.tar.gz");
const FORMAT_1_CLOSED: Timestamp = 1_798_891_091;

#[test]
fn format_1_opens_with_its_articles_ledgers_and_schedule() {
    let (mut engine, absent) = (Engine::new(), Engine::new());
    engine.set("policy.min_pow", 6).set("policy.min_ripe", "-").listen();
    engine.peer(Peer::new("seed", absent.address()).set("groups", ""));
    engine.peer(Peer::new("away", absent.address()).set("password", "only for this test"));
    let data = engine.path("data");
    let unpacked = Command::new("tar").args(["-xzf", FORMAT_1, "-C"]).arg(&data).status().unwrap();
    assert!(unpacked.success());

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
