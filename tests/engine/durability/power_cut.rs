//! The power fails, and all that had not reached the device is gone.

use tempfile::TempDir;

use super::{assert_undamaged, embedded, manifests, open_store, start};
use crate::pair::Pair;
use crate::support::{Author, Disk, Pusher, draw, eventually};

const CUTS: u32 = 20;

#[test]
fn an_embedded_store_opens_with_all_that_it_acknowledged() {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let disk = Disk::at(engine.path("data"));
    let key = engine.run(&["key"]).success().stdout;

    let mut daemon = start(&engine);
    for round in 0..CUTS {
        pusher.waiting.extend(manifests(round * 24..(round + 1) * 24));
        pusher.push_until(|| disk.cut_power(daemon));
        daemon = start(&engine);
        assert_undamaged(&daemon);
        pusher.assert_nothing_lost();
    }

    assert!(pusher.acknowledged.iter().any(|article| article.bytes.len() > 64_000));
    assert_eq!(engine.run(&["key"]).success().stdout, key);
}

/// Far more writing than the daemon gets to in a test, so that sled reuses the space in its file. The values are
/// as large as the store's largest; sled does not survive this with values of 64 KiB.
#[test]
fn a_busy_database_keeps_all_that_was_synced() {
    let directory = TempDir::new().unwrap();
    let disk = Disk::at(directory.path().into());
    let value = |round: u32| (round, "x".repeat(3000));

    let mut store = open_store(directory.path());
    for round in 0..CUTS {
        let write = |count, round| {
            (0..count).for_each(|number| store.put(&format!("{number:03}"), &value(round)).unwrap());
        };
        write(300, 2 * round);
        store.sync().unwrap();
        write(draw(0..300), 2 * round + 1);
        disk.cut_power_under(store);

        store = open_store(directory.path());
        assert_eq!(store.damaged_copies(), 0, "damaged by cut {round}");
        for number in 0..300 {
            let (written, _) = store.get::<(u32, String)>(&format!("{number:03}")).unwrap().expect("a value");
            assert!(written >= 2 * round, "cut {round} has taken value {number} back");
        }
    }
}

#[test]
fn beside_a_server_the_backlog_keeps_all_that_was_acknowledged() {
    let mut pair = Pair::start();
    let mut pusher = Pusher::to(&mut pair.engine);
    let key = std::fs::read(pair.engine.path("data/key")).unwrap();
    let disk = Disk::at(pair.engine.path("data"));
    std::fs::write(pair.engine.path("data/key"), key).unwrap();
    std::fs::File::open(pair.engine.path("data/key")).unwrap().sync_all().unwrap();
    let author = Author::new(0);
    let group = author.chat_group("chat").sign();
    pair.home.load([&group]);
    pair.bob.load([&group]);
    pair.bob.kill();

    let mut daemon = start(&pair.engine);
    for round in 0..CUTS {
        pusher.waiting.extend(author.posts(&group, round * 8..(round + 1) * 8));
        pusher.push_until(|| disk.cut_power(daemon));
        daemon = start(&pair.engine);
        assert_undamaged(&daemon);
        let backlog = daemon.metrics().get("instep_backlog_articles", &[("peer", "bob")]);
        assert!(backlog >= Some(pusher.acknowledged.len() as f64), "the backlog has shrunk to {backlog:?}");
    }

    pair.bob.start();
    pair.engine.sync();
    eventually("bob has it all", || pair.bob.count(&pusher.acknowledged) == pusher.acknowledged.len());
}
