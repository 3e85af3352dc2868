//! The disk fills up, and later has room again.

use std::thread;

use super::{assert_undamaged, embedded, manifests, start};
use crate::support::{Daemon, Disk, Engine, Pusher, eventually};

const FULL: &str = "the disk of the data directory is full";

fn wait_until_it_says_full(daemon: &Daemon) {
    eventually("the log says that the disk is full", || daemon.stderr().contains(FULL));
}

/// The same process takes the rest, and a new one finds it all.
fn assert_recovers(engine: &Engine, daemon: Daemon, pusher: &mut Pusher) {
    pusher.finish();
    pusher.assert_nothing_lost();
    daemon.wait_for_metric("instep_store_writable", &[], |writable| writable == 1.0);
    daemon.terminate().success();

    let daemon = start(engine);
    pusher.assert_nothing_lost();
    assert_undamaged(&daemon);
}

#[test]
fn articles_are_put_off_and_readers_are_served_until_there_is_room() {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let disk = Disk::at(engine.path("data"));
    let daemon = start(&engine);
    pusher.waiting = manifests(0..20);
    pusher.finish();

    disk.fill(8 << 20);

    pusher.waiting = manifests(20..40);
    assert_eq!(pusher.offer_one(), 431);
    wait_until_it_says_full(&daemon);
    daemon.wait_for_metric("instep_store_writable", &[], |writable| writable == 0.0);
    pusher.assert_nothing_lost();

    disk.make_room();
    assert_recovers(&engine, daemon, &mut pusher);
}

#[test]
fn on_a_full_disk_a_command_fails_and_the_daemon_waits() {
    let mut engine = embedded();
    let disk = Disk::at(engine.path("data"));
    engine.sync();
    let mut pusher = Pusher::to(&mut engine);

    disk.fill(0);

    engine.run(&["sync"]).exits_with(1).assert_says(FULL);
    let daemon = engine.daemon();
    wait_until_it_says_full(&daemon);
    assert_eq!(daemon.get("/-/ready").0, 503);

    disk.make_room();
    pusher.waiting = manifests(0..20);
    assert_recovers(&engine, daemon, &mut pusher);
}

#[test]
fn the_disk_may_fill_at_any_moment() {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let disk = Disk::at(engine.path("data"));
    let daemon = start(&engine);

    for round in 0..5 {
        pusher.waiting = manifests(round * 40..(round + 1) * 40);
        pusher.push_until(|| {
            disk.fill(0);
            thread::sleep(std::time::Duration::from_millis(200));
            disk.make_room();
        });
        pusher.finish();
    }

    assert_recovers(&engine, daemon, &mut pusher);
}

/// The engine asks the data directory for its free space. With a part of the store on a disk of its own, every
/// check passes and every write fails, as if the disk had filled just in between.
fn writes_fail_after_the_check(part: &str, elsewhere: Option<&str>) {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let disk = Disk::at(engine.path(part));
    if let Some(name) = elsewhere {
        std::fs::create_dir(engine.path(name)).unwrap();
        std::os::unix::fs::symlink(engine.path(name), engine.path(part).join(name)).unwrap();
    }
    let daemon = start(&engine);
    pusher.waiting = manifests(0..20);
    pusher.finish();

    disk.fill(0);

    pusher.waiting = manifests(20..200);
    thread::scope(|scope| {
        scope.spawn(|| pusher.finish());
        wait_until_it_says_full(&daemon);
        // Time for the engine to try again in vain. The outcome must be the same with any length.
        thread::sleep(std::time::Duration::from_secs(3));
        disk.make_room();
    });
    assert_recovers(&engine, daemon, &mut pusher);
}

#[test]
fn a_write_to_the_database_may_fail_after_the_check() {
    writes_fail_after_the_check("data/state", Some("articles"));
}

#[test]
fn a_write_of_articles_may_fail_after_the_check() {
    writes_fail_after_the_check("data/state/articles", None);
}
