//! Which files are fetched, and when their articles go to home.

use std::io::Cursor;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;

use super::{at_bob, delay_bobs_files, group, pair_with_files, report, spooled, wait_for_an_empty_spool};
use crate::clocked::Clocked;
use crate::support::{Answer, Author, File, Link, Node, Peer, ScriptedPeer, Shape, eventually};

/// The node gives up on a file after one round of asking, where it would after ten minutes.
const IMPATIENT_LAUNCHER: &str = "
from unseenet.cli import node_main
from unseenet.node.server import blobs
assert blobs.BLOB_WAIT_SECONDS == 600
blobs.BLOB_WAIT_SECONDS = 0
node_main()
";

fn at_rate(bytes_per_second: u32) -> Shape {
    Shape { round_trip: Duration::from_millis(50), bytes_per_second: Some(bytes_per_second) }
}

#[test]
fn one_sync_delivers_a_catch_up_that_takes_longer_than_home_waits() {
    let mut pair = pair_with_files(|pair| _ = pair.home.launch_with(&["-c", IMPATIENT_LAUNCHER]));
    let (link, group) = (Link::shaped(pair.bob.address(), at_rate(200_000)), group("test.files"));
    pair.engine.peer(pair.bob.as_peer().at(link.address()));
    pair.bob.post(&group);
    let posts = pair.bob.post_files(&group, 0..40, 50_000);

    let said = pair.engine.run(&["sync"]).success().stdout;

    assert_eq!((pair.home.count_files(&posts), link.commands.count("BLOB")), (40, 40));
    assert!(said.lines().next().unwrap().ends_with("files not found"), "{said}");
    assert!(said.lines().nth(1).unwrap().split_whitespace().rev().take(2).eq(["0", "40"]), "{said}");
    let status = report(&pair.engine, &["status"]);
    assert_eq!((&status["peers"][0]["missing"], &status["files"]["missing"]), (&json!(0), &json!(0)));
    assert_eq!(spooled(&pair.engine), 0);
}

#[test]
fn a_post_waits_for_its_file_in_plain_sight_and_others_do_not() {
    let mut pair = pair_with_files(|_| {});
    let (script, serves) = delay_bobs_files(&mut pair);
    let (group, post, file) = at_bob(&pair, "test.files");
    let plain = Author::new(3).post(&group, "No file");
    pair.bob.post(&plain);

    let daemon = pair.engine.daemon();
    eventually("the later post arrives", || pair.home.has(&plain) && script.commands.count("BLOB") > 1);

    assert!(!pair.home.has(&post));
    let why = report(&pair.engine, &["why", &post.id]);
    assert_eq!(
        (&why["peers"][0]["reason"], &why["files"][0]["state"]),
        (&json!("awaits_files"), &json!("wanted"))
    );
    assert!(pair.engine.run(&["status"]).success().stdout.contains("Files: 1 to fetch"));
    assert_eq!(daemon.metrics().get("instep_articles_awaiting_files", &[]), Some(1.0));

    serves.store(true, Ordering::Relaxed);
    eventually("home has the file", || pair.home.client().has_file(&file));
    wait_for_an_empty_spool(&pair.engine);
    assert_eq!(report(&pair.engine, &["why", &post.id])["files"][0]["state"], "at_home");
    assert_eq!(daemon.metrics().get("instep_files_fetched_total", &[("peer", "bob")]), Some(1.0));
}

#[test]
fn a_file_that_no_peer_has_holds_nothing_back_and_shows_as_missing() {
    let pair = pair_with_files(|pair| _ = pair.bob.set("blobs.enabled", false));
    let (group, file) = (group("test.files"), File::new("nowhere"));
    let post = Author::new(2).post_with_file(&group, &file);
    pair.bob.load([&group, &post]);

    let synced = report(&pair.engine, &["sync"]);

    assert!(pair.home.has(&post));
    assert_eq!(synced["peers"][0]["files_not_found"], 1);
    assert!(pair.engine.run(&["status"]).success().stdout.contains("1 missing"));
    assert_eq!(report(&pair.engine, &["why", &post.id])["files"][0]["state"], "collecting");
}

#[test]
fn a_file_that_a_peer_only_ever_promises_holds_its_article_for_minutes_and_still_arrives_later() {
    let mut pair = pair_with_files(|_| {});
    let (script, serves) = delay_bobs_files(&mut pair);
    let (_, post, file) = at_bob(&pair, "test.files");
    let daemon = Clocked::start(&pair.engine);
    eventually("bob is asked", || script.commands.count("BLOB") > 0);
    let started = daemon.now();
    eventually("the post arrives", || {
        daemon.advance(2);
        pair.home.has(&post)
    });
    assert!(daemon.now() - started >= 120);
    eventually("it shows", || report(&pair.engine, &["status"])["files"]["missing"] == 1);

    serves.store(true, Ordering::Relaxed);
    eventually("the file arrives, and is no longer missing", || {
        daemon.advance(10);
        pair.home.client().has_file(&file) && report(&pair.engine, &["status"])["files"]["missing"] == 0
    });
}

#[test]
fn kills_in_mid_transfer_lose_no_file() {
    let mut pair = pair_with_files(|_| {});
    let (link, group) = (Link::shaped(pair.bob.address(), at_rate(500_000)), group("test.files"));
    pair.engine.peer(pair.bob.as_peer().at(link.address()));
    pair.bob.post(&group);
    let posts = pair.bob.post_files(&group, 0..60, 60_000);

    for handed_in in [5, 20, 40] {
        let _killed = pair.engine.daemon();
        eventually("more posts arrive", || pair.home.count(posts.iter().map(|(post, _)| post)) >= handed_in);
    }
    // A power cut can leave a file with other content.
    for entry in std::fs::read_dir(pair.engine.path("data/files")).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("blob1:") {
            std::fs::write(entry.path(), "damaged").unwrap();
        }
    }
    let _daemon = pair.engine.daemon();
    pair.engine.sync();

    eventually("home has every file", || pair.home.count_files(&posts) == 60);
    wait_for_an_empty_spool(&pair.engine);
}

#[test]
fn peers_share_the_downloads_and_none_is_made_twice() {
    let (mut pair, mut carol) = (pair_with_files(|_| {}), Node::new("carol"));
    carol.carry_files().start();
    let group = group("test.files");
    [&pair.bob, &carol].iter().for_each(|node| node.post(&group));
    let posts = pair.bob.post_files(&group, 0..30, 250_000);
    posts.iter().for_each(|(post, file)| carol.post_with_file(post, file));
    let links = [&pair.bob, &carol].map(|node| Link::shaped(node.address(), at_rate(1_000_000)));
    pair.engine.peer(pair.bob.as_peer().at(links[0].address()));
    pair.engine.peer(Peer::new("carol", links[1].address()).passive());

    pair.engine.sync();

    let [at_bob, at_carol] = links.map(|link| link.commands.count("BLOB"));
    assert_eq!((pair.home.count_files(&posts), at_bob + at_carol), (30, 30));
    assert!(at_bob >= 8 && at_carol >= 2, "{at_bob} and {at_carol}");
}

#[test]
fn the_source_of_a_pushed_post_is_asked_first_and_a_false_file_is_passed_over() {
    let mut pair = pair_with_files(|pair| _ = pair.engine.peer(pair.bob.as_peer().passive()));
    let (group, post, file) = at_bob(&pair, "test.files");
    let false_file = format!("226 12 {}\r\nfake.files\r\n", file.id);
    let source = ScriptedPeer::new(pair.bob.address(), move |request, _| match request.verb() {
        "BLOB" => Answer::Raw(Box::new(Cursor::new(false_file.clone()))),
        _ => Answer::Relay,
    });
    pair.engine.peer(Peer::new("source", source.address()).set("password", "secret").passive());

    let _daemon = pair.engine.daemon();
    let mut pusher = pair.engine.stranger();
    pusher.log_in("source", "secret");
    assert_eq!([&group, &post].map(|article| pusher.push(article)), [239, 431]);

    eventually("home has the file", || pair.home.client().has_file(&file));
    assert_eq!(source.commands.arguments("BLOB"), [file.id]);
    pusher.command(&format!("CHECK {}", post.id)).expect(438);
}

#[test]
fn only_the_files_that_home_will_carry_are_fetched() {
    let mut pair = pair_with_files(|pair| {
        pair.home.set("blobs.groups", "*,!test.other@*").set("blobs.daily_per_group", 2500);
    });
    let link = pair.watch_bob();
    let (_, elsewhere, _) = at_bob(&pair, "test.other");
    let (_, refused, refused_file) = at_bob(&pair, "test.refused");
    pair.home.refuse_file(&refused_file.id);
    let busy = group("test.busy");
    pair.bob.post(&busy);
    let posts = pair.bob.post_files(&busy, 0..4, 1000);

    pair.engine.sync();

    pair.home.assert_has(posts.iter().map(|(post, _)| post).chain([&elsewhere, &refused]));
    assert_eq!((pair.home.count_files(&posts), link.commands.count("BLOB")), (2, 2));
    let state = |id: &str| report(&pair.engine, &["why", id])["files"][0]["state"].clone();
    assert_eq!([&elsewhere.id, &refused.id].map(|id| state(id)), ["not_carried", "refused"]);
    assert_eq!(report(&pair.engine, &["status"])["files"]["missing"], 2);
}

#[test]
fn an_update_that_forbids_files_does_not_overtake_a_held_post_even_after_a_restart() {
    let mut pair = pair_with_files(|_| {});
    let (_script, serves) = delay_bobs_files(&mut pair);
    let (_, post, file) = at_bob(&pair, "test.files");
    pair.engine.sync();
    assert!(!pair.home.has(&post));

    let update = Author::new(1).chat_group("test.files").serial(2).sign();
    pair.bob.post(&update);
    pair.engine.sync();

    pair.home.assert_has([&post, &update]);
    let _daemon = pair.engine.daemon();
    serves.store(true, Ordering::Relaxed);
    eventually("the file follows", || pair.home.client().has_file(&file));
}

#[test]
fn a_post_is_offered_on_only_once_home_has_its_file() {
    let mut pair = pair_with_files(|pair| _ = pair.bob.peer(pair.home.as_peer().set("pull", "")));
    let (script, serves) = delay_bobs_files(&mut pair);
    let carol = pair.add_peer("carol");
    pair.engine.peer(pair.bob.as_peer().at(script.address()).passive());
    let _daemon = pair.engine.daemon();

    let (group, post, file) = at_bob(&pair, "test.files");
    let later = Author::new(3).post(&group, "No file");
    pair.bob.post(&later);

    eventually("the later post is passed on", || carol.has(&later));
    assert!(pair.home.has(&post) && !carol.has(&post));
    serves.store(true, Ordering::Relaxed);
    eventually("the post follows", || carol.has(&post));
    assert!(pair.home.client().has_file(&file));
}

#[test]
fn a_held_post_outlasts_a_spool_that_is_deleted_while_the_engine_is_stopped_or_runs() {
    let mut pair = pair_with_files(|_| {});
    let (_script, serves) = delay_bobs_files(&mut pair);
    let (_, _, file) = at_bob(&pair, "test.files");
    let delete_the_spool = || std::fs::remove_dir_all(pair.engine.path("data/files")).unwrap();
    pair.engine.sync();
    delete_the_spool();

    let _daemon = pair.engine.daemon();
    eventually("the post is held again", || spooled(&pair.engine) == 1);
    delete_the_spool();
    serves.store(true, Ordering::Relaxed);

    eventually("home has the file", || pair.home.client().has_file(&file));
}

#[test]
fn a_held_post_goes_to_home_although_its_sender_has_been_removed() {
    let mut pair = pair_with_files(|_| {});
    let (_script, _) = delay_bobs_files(&mut pair);
    let (_, post, _) = at_bob(&pair, "test.files");
    pair.engine.sync();

    let _daemon = pair.engine.without_peer("bob").daemon();

    eventually("home has the post", || pair.home.has(&post));
}

#[test]
fn one_timeout_ends_all_downloads_from_a_silent_peer_and_another_serves_them() {
    let mut pair = pair_with_files(|pair| _ = pair.engine.set("limits.timeout_seconds", 5));
    let silent = ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "BLOB" => Answer::Silence,
        _ => Answer::Relay,
    });
    let silent = pair.script_bob(silent);
    pair.engine.peer(Peer::new("carol", pair.bob.address()).passive());
    let group = group("test.files");
    pair.bob.post(&group);
    let posts = pair.bob.post_files(&group, 0..50, 1000);

    pair.engine.sync();

    assert_eq!(pair.home.count_files(&posts), 50);
    assert!(silent.commands.count("BLOB") <= 2);
}

#[test]
fn a_spool_that_cannot_be_written_holds_no_post_back() {
    let pair = pair_with_files(|pair| _ = pair.home.peer(pair.bob.as_peer().set("pull", "")));
    let (_, _, file) = at_bob(&pair, "test.files");
    std::fs::write(pair.engine.path("data/files"), "in the way").unwrap();

    let _daemon = pair.engine.daemon();

    eventually("home gets the file by itself", || pair.home.client().has_file(&file));
}

#[test]
fn files_are_left_to_home_once_it_gets_their_posts_by_itself() {
    let mut pair = pair_with_files(|pair| {
        // As after `init`, home asks the engine last.
        pair.home.peer(pair.bob.as_peer().set("pull", "")).peer(pair.engine.as_peer().set("pull", ""));
    });
    let (link, group) = (Link::shaped(pair.bob.address(), at_rate(20_000)), group("test.files"));
    pair.engine.peer(pair.bob.as_peer().at(link.address()));
    pair.bob.post(&group);
    let posts = pair.bob.post_files(&group, 0..10, 1_000_000);
    let daemon = pair.engine.daemon();
    daemon.wait_for_metric("instep_articles_awaiting_files", &[], |count| count == 10.0);

    pair.home.load(posts.iter().map(|(post, _)| post));

    daemon.wait_for_metric("instep_articles_awaiting_files", &[], |count| count == 0.0);
    assert_eq!(daemon.metrics().get("instep_files", &[("state", "wanted")]), Some(0.0));
    eventually("home has the files", || pair.home.count_files(&posts) == 10);
    assert!(link.commands.count("BLOB") <= 2);
}
