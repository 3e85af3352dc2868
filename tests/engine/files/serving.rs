//! What the listener answers to `BLOB`.

use std::sync::atomic::Ordering;

use super::{at_bob, delay_bobs_files, group, pair_with_files, spooled, wait_for_an_empty_spool};
use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{Answer, Author, File, Link, Peer, Reply, ScriptedPeer, eventually};

fn ask(pair: &Pair, file: &File) -> u16 {
    pair.engine.stranger().command(&format!("BLOB {}", file.id)).code()
}

/// Home keeps collecting for ten minutes, since its requests do not reach the engine.
fn pair_in_which_home_never_asks() -> (Pair, Link) {
    let mut dead_end = None;
    let pair = pair_with_files(|pair| {
        let link = dead_end.insert(Link::to(pair.engine.address()));
        link.cut();
        pair.home.peer(pair.engine.as_peer().at(link.address()).set("pull", ""));
    });
    (pair, dead_end.unwrap())
}

#[test]
fn the_file_of_a_post_that_a_plain_node_pushes_straight_to_home_arrives() {
    let pair = pair_with_files(|pair| {
        pair.bob.peer(pair.home.as_peer().set("pull", ""));
        pair.engine.peer(pair.bob.as_peer().passive());
    });
    let _daemon = pair.engine.daemon();
    let (_, _, file) = at_bob(&pair, "test.files");
    eventually("home has the file", || pair.home.client().has_file(&file));
}

#[test]
fn no_peer_is_dialled_for_a_file_that_home_is_not_collecting() {
    let mut pair = pair_with_files(|pair| _ = pair.home.set("blobs.groups", "test.files@*"));
    let link = Link::to(pair.bob.address());
    pair.engine.peer(pair.bob.as_peer().at(link.address()).passive());
    let (_, post, file) = at_bob(&pair, "test.files");
    let (other_group, elsewhere, other_file) = at_bob(&pair, "test.other");

    let _daemon = pair.engine.daemon();
    assert_eq!(ask(&pair, &file), 430);
    // Neither a stranger's copy counts, nor one that home does not take for lack of its group.
    assert_eq!(pair.engine.stranger().push(&post), 480);
    assert_eq!([&post, &other_group, &elsewhere].map(|it| pair.engine.client().push(it)), [431, 239, 239]);
    assert_eq!([&file, &other_file].map(|file| ask(&pair, file)), [430; 2]);
    assert_eq!(link.bytes_to_server(), 0);
}

#[test]
fn a_file_that_home_had_is_denied_once_it_is_refused_or_cancelled() {
    let mut pair = pair_with_files(|_| {});
    let link = pair.watch_bob();
    let [(_, _, refused), (_, post, cancelled)] =
        ["test.refused", "test.cancelled"].map(|it| at_bob(&pair, it));
    let _daemon = pair.engine.daemon();
    eventually("home has both", || [&refused, &cancelled].iter().all(|it| pair.home.client().has_file(it)));
    assert_eq!([&refused, &cancelled].map(|file| ask(&pair, file)), [226; 2]);

    pair.home.refuse_file(&refused.id);
    pair.home.post(&Author::new(2).cancel(&post));

    assert_eq!([&refused, &cancelled].map(|file| ask(&pair, file)), [430; 2]);
    wait_for_an_empty_spool(&pair.engine);
    assert_eq!(link.commands.count("BLOB"), 2);
}

#[test]
fn a_file_at_hand_is_denied_and_removed_once_it_is_refused_or_cancelled() {
    let (mut pair, _dead_end) = pair_in_which_home_never_asks();
    let link = pair.watch_bob();
    let [(_, first, refused), (_, post, cancelled)] =
        ["test.refused", "test.cancelled"].map(|it| at_bob(&pair, it));
    let daemon = pair.engine.daemon();
    eventually("home has both posts", || pair.home.count([&first, &post]) == 2 && spooled(&pair.engine) == 2);
    // After a restart, the engine must find out again which articles name the files.
    daemon.kill();
    let _daemon = pair.engine.daemon();
    assert_eq!([&refused, &cancelled].map(|file| ask(&pair, file)), [226; 2]);

    pair.home.refuse_file(&refused.id);
    pair.home.post(&Author::new(2).cancel(&post));

    assert_eq!([&refused, &cancelled].map(|file| ask(&pair, file)), [430; 2]);
    wait_for_an_empty_spool(&pair.engine);
    assert_eq!([&refused, &cancelled].map(|file| ask(&pair, file)), [430; 2]);
    assert_eq!(link.commands.count("BLOB"), 2);
}

#[test]
fn the_file_of_a_held_post_is_not_served_and_a_cancel_ends_the_search() {
    let mut pair = pair_with_files(|_| {});
    let (script, serves) = delay_bobs_files(&mut pair);
    let (_, post, file) = at_bob(&pair, "test.files");
    let _daemon = pair.engine.daemon();
    eventually("the post is held", || spooled(&pair.engine) == 1 && script.commands.count("BLOB") > 0);
    assert_eq!(ask(&pair, &file), 430);

    pair.home.post(&Author::new(2).cancel(&post));

    wait_for_an_empty_spool(&pair.engine);
    serves.store(true, Ordering::Relaxed);
    assert_eq!((pair.home.has(&post), ask(&pair, &file)), (false, 430));
}

#[test]
fn a_file_that_is_refused_while_its_post_waits_for_another_is_removed() {
    let mut pair = pair_with_files(|_| {});
    let (group, [first, second]) = (group("test.files"), ["first", "second"].map(File::new));
    let (post, promised) = (Author::new(2).post_with_files(&group, &[&first, &second]), second.id.clone());
    pair.bob.post(&group);
    let mut client = pair.bob.client();
    [&first, &second].iter().for_each(|file| client.stage_file(&file.id, &file.content()));
    client.post(&post).expect(240);
    let _script = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| {
        if request.argument() == promised {
            Answer::Reply(Reply::line("436 try later"))
        } else {
            Answer::Relay
        }
    }));
    let daemon = Clocked::start(&pair.engine);
    eventually("the post and one file are in the spool", || spooled(&pair.engine) == 2);

    pair.home.refuse_file(&first.id);
    daemon.advance(30);

    eventually("the file is removed", || spooled(&pair.engine) == 1);
    assert!(!pair.home.has(&post));
}

#[test]
fn a_home_that_asks_its_peers_itself_is_not_kept_waiting_for_a_silent_one() {
    let mut pair = pair_with_files(|pair| _ = pair.home.peer(pair.bob.as_peer().set("pull", "")));
    let silent = ScriptedPeer::new(pair.bob.address(), |request, _| match request.verb() {
        "BLOB" => Answer::Silence,
        _ => Answer::Relay,
    });
    pair.engine.set("limits.timeout_seconds", 600).peer(Peer::new("carol", silent.address()).passive());
    let (group, lost) = (group("test.files"), File::new("nowhere"));
    let daemon = pair.engine.daemon();
    pair.home.load([&group, &Author::new(2).post_with_file(&group, &lost)]);
    eventually("carol is asked", || silent.commands.count("BLOB") > 0);

    // If each answer waited for the search, four would take over seven minutes.
    daemon.wait_for_metric("instep_blobs_total", &[("source", "none")], |count| count >= 4.0);
}

#[test]
fn strangers_who_ask_again_and_again_cause_no_more_searches_than_home_does() {
    let (mut pair, _dead_end) = pair_in_which_home_never_asks();
    let link = Link::to(pair.bob.address());
    pair.engine.peer(pair.bob.as_peer().at(link.address()).passive());
    let (group, file) = (group("test.files"), File::new("nowhere"));
    pair.home.load([&group, &Author::new(2).post_with_file(&group, &file)]);
    let daemon = Clocked::start(&pair.engine);

    for searches in 1..=2 {
        assert!((0..100).all(|_| ask(&pair, &file) == 436));
        eventually("bob is asked", || link.commands.count("BLOB") >= searches);
        assert_eq!(link.commands.count("BLOB"), searches);
        daemon.advance(30);
    }
}

/// A 0.5.0 node that, like a newer one after a change of policy, asks at its start for the files of old articles.
const BACKFILLING_LAUNCHER: &str = "
import time
from unseenet.cli import node_main
from unseenet.core.article import Article
from unseenet.core.blobs import parse_blobs
from unseenet.node import server

class Backfilling(server.Node):
    async def serve(self, host, port):
        for message_id, raw in self.store.db.execute('SELECT message_id, raw FROM articles').fetchall():
            article = Article.from_bytes(raw)
            if files := dict(parse_blobs(article)):
                wait = dict(group=article.group, source=None, missing=files, until=time.time() + 600)
                self.blob_wait[message_id] = wait
        return await super().serve(host, port)

server.Node = Backfilling
node_main()
";

#[test]
fn a_newer_node_gets_the_files_of_old_articles_but_no_peer_hears_of_a_local_groups() {
    let mut pair = pair_with_files(|pair| _ = pair.home.set("blobs.enabled", false));
    let link = Link::to(pair.bob.address());
    pair.engine.peer(pair.bob.as_peer().at(link.address()).passive());
    let (group, post, file) = at_bob(&pair, "test.files");
    let (local, secret) =
        (Author::new(1).group("test.local").with_files().set("local", true).sign(), File::new("ours"));
    pair.home.post(&local);
    pair.home.post(&Author::new(2).post_with_file(&local, &secret));
    pair.home.load([&group, &post]);
    pair.home.backdate_arrivals(20);

    pair.home.carry_files().launch_with(&["-c", BACKFILLING_LAUNCHER]).start();
    let _daemon = pair.engine.daemon();

    eventually("home has the old file", || pair.home.client().has_file(&file));
    assert_eq!(ask(&pair, &secret), 436);
    assert_eq!(link.commands.arguments("BLOB"), [file.id]);
}
