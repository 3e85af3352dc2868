//! Work always has a holder: through stops, reloads, a new name, and the loss of the data directory.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::shared_group;
use crate::operating::{hang_up, status_of};
use crate::pair::Pair;
use crate::support::{Answer, Article, Author, Engine, Link, Request, ScriptedPeer, eventually};

#[test]
fn a_removal_that_home_took_just_before_a_stop_is_still_offered_on() {
    let mut pair = Pair::start();
    let group = shared_group(&pair);
    let removal = Author::new(0).removal(&group);
    let is_taken = Arc::new(AtomicBool::new(false));
    let home = ScriptedPeer::new(pair.home.address(), {
        let is_taken = is_taken.clone();
        move |request, server| match request.verb() {
            "XUN-WATCH" => Answer::Silence,
            "TAKETHIS" => {
                server.send(request).expect(239);
                is_taken.store(true, Ordering::SeqCst);
                Answer::Silence
            }
            _ => Answer::Relay,
        }
    });
    let daemon = pair.engine.take_calls().set("home.address", home.address().to_string()).daemon();
    daemon.wait_until_ready();
    let mut pusher = pair.engine.client().into_socket();
    let request = Request::block(format!("TAKETHIS {}", removal.id), &*removal.bytes);
    std::io::Write::write_all(&mut pusher, &request.to_bytes()).unwrap();
    eventually("home has taken the removal", || is_taken.load(Ordering::SeqCst));

    daemon.terminate().success();
    let _daemon = pair.engine.home(&pair.home).daemon();

    eventually("bob has removed the group", || pair.bob.client().knows_as_removed(&group));
}

/// Queues 20 posts for a bob who cannot be reached. No listing would name them again.
fn backlog_for_bob(pair: &mut Pair) -> (Link, Vec<Article>) {
    let posts = Author::new(1).posts(&shared_group(pair), 0..20);
    let link = pair.watch_bob();
    link.cut();
    pair.home.load(&posts);
    assert_eq!(pair.engine.failing_sync().peer("bob").backlog, 20);
    pair.home.backdate_arrivals(3);
    (link, posts)
}

#[test]
fn a_backlog_follows_its_peer_to_a_new_name() {
    for is_known_by_key in [true, false] {
        let mut pair = Pair::start();
        let (link, posts) = backlog_for_bob(&mut pair);
        let robert = pair.bob.as_peer().set("name", "robert");
        let by_address =
            robert.clone().without("key").at(link.address()).set("user", "loader").set("password", "loader");

        pair.engine.without_peer("bob").peer(if is_known_by_key { robert } else { by_address });
        link.heal();

        assert_eq!(pair.engine.sync().peer("robert").sent, 20);
        pair.bob.assert_has(&posts);
    }
}

#[test]
fn removing_a_peer_logs_its_backlog_and_adding_it_again_finds_the_same_ledger() {
    let mut pair = Pair::start();
    let (link, mut posts) = backlog_for_bob(&mut pair);
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let reload = |engine: &Engine, times| {
        engine.run(&["key"]).success();
        hang_up(&daemon);
        eventually("the peers are reloaded", || daemon.stderr().matches("reloaded").count() == times);
    };
    let group = Author::new(0).chat_group("chat").sign();
    let later = Author::new(1).posts(&group, 20..30);
    pair.home.load(&later);
    posts.extend(later);
    // Work that holds the old peer's ledger waits for home across both reloads.
    pair.home.freeze();

    reload(pair.engine.without_peer("bob"), 1);
    let removed = daemon.stderr().lines().find(|line| line.contains("has been removed")).map(str::to_owned);
    assert!(
        removed.is_some_and(|line| line.contains("WARN") && line.contains("bob") && line.contains("offers="))
    );
    reload(pair.engine.peer(pair.bob.as_peer().at(link.address())), 2);
    pair.home.thaw();

    link.heal();
    pair.engine.sync();
    pair.bob.assert_has(&posts);
    assert_eq!(status_of(&pair.engine)["peers"][0]["backlog"], 0);
}

#[test]
fn a_deleted_data_directory_is_noticed_before_anything_is_acknowledged() {
    let engine = Engine::embedded();
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    let (profile, mut peer) = (Author::new(1).profile().sign(), engine.client());

    fs::remove_dir_all(engine.path("data")).unwrap();
    engine.run(&["status"]);
    let request = Request::block(format!("TAKETHIS {}", profile.id), &*profile.bytes);
    assert!(!peer.try_send(&request).is_ok_and(|reply| reply.code() != 431));

    eventually("the store is made anew", || daemon.stderr().matches("running").count() == 3);
    assert!(daemon.stderr().contains("has been deleted or moved"));
    engine.load([&profile]);
    daemon.kill();
    let _daemon = engine.daemon();
    assert!(engine.has(&profile));
    assert_eq!(engine.run(&["key"]).stdout.trim(), engine.key(), "the daemon has written its key back");
}

#[test]
fn a_backlog_that_was_deleted_under_the_daemon_is_made_anew() {
    let mut pair = Pair::start();
    let (link, posts) = backlog_for_bob(&mut pair);
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();

    fs::remove_dir_all(pair.engine.path("data")).unwrap();
    link.heal();

    eventually("bob has the posts", || pair.bob.count(&posts) == posts.len());
}

#[test]
fn commands_that_only_read_create_nothing() {
    let pair = Pair::start();
    let data = pair.engine.path("data");
    let read_everything = || {
        for command in [&["status"][..], &["status", "--json"], &["why", "a@b"], &["check-config"]] {
            pair.engine.run(command).success();
        }
    };

    read_everything();
    let names: Vec<_> = fs::read_dir(&data).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["key"]);

    fs::remove_dir_all(&data).unwrap();
    read_everything();
    assert!(!data.exists());
}

#[test]
fn a_backlog_outlives_damage_to_the_rest_of_the_store() {
    let mut pair = Pair::start();
    let (link, posts) = backlog_for_bob(&mut pair);
    // Home's listing cannot make up for these.
    pair.home.backdate_arrivals(400);
    fs::write(pair.engine.path("data/state/DAMAGED"), "a record does not decode").unwrap();
    link.heal();

    pair.engine.sync().output.assert_says("the store is damaged");

    pair.bob.assert_has(&posts);
}

#[test]
fn a_backlog_in_a_destroyed_database_is_made_anew_from_home() {
    let mut pair = Pair::start();
    let (link, posts) = backlog_for_bob(&mut pair);
    fs::write(pair.engine.path("data/state/db"), [0xa5; 100_000]).unwrap();
    link.heal();

    pair.engine.sync().output.assert_says("the store is damaged");

    pair.bob.assert_has(&posts);
}

#[test]
fn a_backlog_that_was_deleted_between_two_runs_is_made_anew() {
    let mut pair = Pair::start();
    let (link, posts) = backlog_for_bob(&mut pair);

    fs::remove_dir_all(pair.engine.path("data/state")).unwrap();
    link.heal();
    pair.engine.sync();

    pair.bob.assert_has(&posts);
}
