//! The power fails, and all that had not reached the device is gone.

use super::{assert_undamaged, embedded, manifests, start};
use crate::pair::Pair;
use crate::support::{Author, Disk, Pusher, eventually};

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
