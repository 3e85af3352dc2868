//! Files of the store are damaged while the engine is down.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{Source, embedded, manifests, start};
use crate::pair::Pair;
use crate::support::{Author, Client, Daemon, Pusher, Request, eventually, profiles};

type Damage = fn(&Path);

const DB: &str = "db";
const SEGMENT: &str = "articles/0000000001";

fn open(path: &Path) -> (File, u64) {
    (File::options().write(true).open(path).unwrap(), fs::metadata(path).unwrap().len())
}

fn overwrite(path: &Path) {
    fs::write(path, vec![0xa5; open(path).1 as usize]).unwrap();
}

/// Spoils a few octets in each block but the first.
fn scratch(path: &Path) {
    let (file, length) = open(path);
    (4096..length).step_by(4096).for_each(|at| file.write_all_at(&[0xa5; 8], at).unwrap());
}

fn shorten(path: &Path) {
    open(path).0.set_len(2000).unwrap();
}

fn remove(path: &Path) {
    fs::remove_file(path).unwrap();
}

#[track_caller]
fn assert_moved_aside(daemon: &Daemon, copies: usize, case: &str) {
    eventually(&format!("the damage is noticed: {case}"), || {
        daemon.stderr().contains("the store is damaged; keeping what is intact")
    });
    daemon.wait_for_metric("instep_store_damaged_copies", &[], |count| count == copies as f64);
}

/// Does each damage to `file` in turn, each time to a store that has just been rebuilt.
fn an_embedded_store_is_rebuilt_after(file: &str, damages: &[Damage]) {
    let (mut source, mut engine) = (Source::start(), embedded());
    let articles = manifests(0..100);
    source.load(&articles);
    engine.listen().peer(source.as_peer()).sync();

    for (done, damage) in damages.iter().enumerate() {
        damage(&engine.path("data/state").join(file));
        let daemon = start(&engine);
        // An article's checksum is looked at when it is read.
        let mut reader = Client::connect(engine.address());
        for article in &articles {
            let Ok(reply) = reader.try_send(&Request::line(format!("ARTICLE {}", article.id))) else { break };
            assert!(reply.code() != 220 || reply.data() == article.bytes, "a damaged article was served");
        }

        assert_moved_aside(&daemon, done + 1, &format!("number {done} in {file}"));
        daemon.wait_for_metric("instep_index_items", &[], |items| items == articles.len() as f64);
        assert_eq!(Client::connect(engine.address()).items(), source.client().items());
        daemon.terminate().success();
    }
    assert_eq!(engine.run(&["key"]).success().stdout.trim(), engine.key());
}

#[test]
fn a_damaged_database_is_moved_aside_and_rebuilt() {
    an_embedded_store_is_rebuilt_after(DB, &[overwrite, scratch, shorten, remove]);
}

#[test]
fn damaged_settings_of_the_database_are_moved_aside_and_rebuilt() {
    an_embedded_store_is_rebuilt_after("conf", &[overwrite]);
}

#[test]
fn damaged_articles_are_never_served_and_are_fetched_again() {
    an_embedded_store_is_rebuilt_after(SEGMENT, &[overwrite, scratch, shorten, remove]);
}

#[test]
fn an_embedded_store_with_no_peer_keeps_every_article_that_is_intact() {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let daemon = start(&engine);
    let (owner, articles) = (Author::new(1000), manifests(0..100));
    let (replaced, removed) = (owner.profile().sign(), owner.inbox().sign());
    let last = [owner.profile().serial(2).sign(), owner.removal(&removed)];
    pusher.waiting = last.iter().chain([&replaced, &removed]).chain(&articles).cloned().collect();
    pusher.finish();
    let items = Client::connect(engine.address()).items();
    daemon.terminate().success();

    for (done, damage) in [overwrite, remove].into_iter().enumerate() {
        damage(&engine.path("data/state").join(DB));
        let daemon = start(&engine);
        assert_moved_aside(&daemon, done + 1, "the catalog");
        assert_eq!(Client::connect(engine.address()).items(), items);
        assert!(Client::connect(engine.address()).knows_as_removed(&removed));
        daemon.terminate().success();
    }

    // The first article's length is spoiled, so the next record has to be searched for.
    open(&engine.path("data/state").join(SEGMENT)).0.write_all_at(&[0xa5; 8], 0).unwrap();
    let daemon = start(&engine);
    let first = Request::line(format!("ARTICLE {}", articles[99].id));
    assert!(!Client::connect(engine.address()).try_send(&first).is_ok_and(|reply| reply.code() == 220));
    assert_moved_aside(&daemon, 3, "one article");
    daemon.wait_for_metric("instep_index_items", &[], |left| left == (items.len() - 1) as f64);
    assert_eq!(Client::connect(engine.address()).missing(&articles), [&articles[99].id]);
}

#[test]
fn a_segment_that_has_lost_its_end_is_noticed_before_anything_is_appended() {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let daemon = start(&engine);
    pusher.waiting = manifests(0..3);
    pusher.finish();
    daemon.terminate().success();

    shorten(&engine.path("data/state").join(SEGMENT));

    assert_moved_aside(&start(&engine), 1, "without a read");
}

#[test]
fn beside_a_server_a_damaged_store_is_rebuilt_from_home() {
    let pair = Pair::start();
    pair.bob.load(&profiles(0..50));
    pair.engine.sync();

    // With a second opening, sled has a snapshot to be damaged too.
    pair.engine.sync();
    for entry in fs::read_dir(pair.engine.path("data/state")).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("snap.") {
            overwrite(&entry.path());
        }
    }
    pair.home.load(&profiles(50..60));
    let daemon = start(&pair.engine);

    assert_moved_aside(&daemon, 1, "the snapshot");
    // Both servers let the engine in only with its old key.
    pair.engine.sync();
    pair.assert_in_step();
    daemon.wait_for_metric("instep_index_items", &[], |items| items == 60.0);
}
