//! Passing home's new articles on to the peers.

use std::collections::HashSet;

use instep::runtime::Clock;

use crate::clocked::Clocked;
use crate::pair::Pair;
use crate::support::{Article, Author, Node, eventually};

/// The longest privacy delay.
const DELAY: i64 = 60;

/// Nothing is pulled or reconciled, so whatever reaches bob came by the live feed.
fn feeding_pair(adjust: impl FnOnce(&mut Pair)) -> Pair {
    Pair::start_with(|pair| {
        pair.engine.take_calls().peer(pair.bob.as_peer().set("pull", ""));
        adjust(pair);
    })
}

/// Sends a low-latency post and waits for it. Then all that was due before it has been taken up.
fn send_marker(home: &Node, peers: &[&Node], text: &str) {
    let author = Author::new(99);
    let chat = author.chat_group(&format!("test.{text}")).sign();
    let marker = author.post(&chat, text);
    // An engine that has only just started hears of a group in any case, but of posts only from then on.
    home.load([&chat]);
    eventually("the marker's group arrives", || peers.iter().all(|peer| peer.has(&chat)));
    home.load([&marker]);
    eventually("the marker arrives", || peers.iter().all(|peer| peer.has(&marker)));
}

fn held_by(node: &Node, articles: &[Article]) -> HashSet<String> {
    let missing = node.client().missing(articles);
    articles.iter().map(|article| article.id.clone()).filter(|id| !missing.contains(&id.as_str())).collect()
}

#[test]
fn posts_wait_once_for_each_peer_but_manifests_and_chat_do_not() {
    let mut pair = feeding_pair(|_| {});
    let carol = pair.add_peer("carol");
    pair.engine.peer(carol.as_peer().set("pull", ""));
    let daemon = Clocked::start(&pair.engine);
    let (peers, author) = ([&pair.bob, &carol], Author::new(1));
    send_marker(&pair.home, &peers, "start");

    let (group, profile) = (author.group("test.slow").sign(), author.profile().sign());
    let posts = author.posts(&group, 0..100);
    pair.home.load([&group, &profile].into_iter().chain(&posts));
    send_marker(&pair.home, &peers, "now");
    for peer in peers {
        eventually("the manifests arrive", || peer.count([&group, &profile]) == 2);
        assert!(peer.count(&posts) < 20, "the clock has not moved");
    }

    daemon.advance(DELAY / 2);
    eventually("some posts arrive", || peers.iter().all(|peer| peer.count(&posts) > 20));
    let [at_bob, at_carol] = peers.map(|peer| held_by(peer, &posts));
    assert!(at_bob.len() < 80 && at_carol.len() < 80);
    assert!(!at_bob.is_subset(&at_carol) && !at_carol.is_subset(&at_bob), "each peer has its own draw");

    daemon.advance(DELAY / 2);
    eventually("all posts arrive", || peers.iter().all(|peer| peer.count(&posts) == posts.len()));
}

#[test]
fn what_homes_feed_has_delayed_is_not_delayed_again() {
    let pair = feeding_pair(|_| {});
    let owner = Author::new(1);
    let removals: Vec<_> =
        (0..10).map(|n| owner.removal(&owner.group(&format!("test.g{n}")).sign())).collect();
    pair.home.load(&removals);
    let _daemon = Clocked::start_at(&pair.engine, Clock::system().now() + DELAY);
    let mut feed = pair.engine.stranger();
    feed.prove(&pair.home.secret_key()).expect(281);
    assert!(feed.take_this(&removals).iter().all(|reply| reply.code() == 239));
    eventually("they arrive with the clock at rest", || pair.bob.count(&removals) == removals.len());
}

#[test]
fn an_article_goes_to_the_matching_peers_but_not_back_to_its_source() {
    let mut pair = feeding_pair(|_| {});
    let [carol, dave] = ["carol", "dave"].map(|name| pair.add_peer(name));
    pair.engine.peer(carol.as_peer().set("pull", ""));
    pair.engine.peer(dave.as_peer().set("pull", "").set("groups", "*,!test.chat@*"));
    let link = pair.watch_bob();
    let author = Author::new(1);
    let chat = author.chat_group("test.chat").sign();
    let [pulled, pushed] = ["pulled", "pushed"].map(|text| author.post(&chat, text));
    pair.bob.load([&chat, &pulled]);

    let _daemon = pair.engine.daemon();
    eventually("carol has what was pulled", || carol.has(&pulled));
    let mut bob = pair.engine.stranger();
    bob.prove(&pair.bob.secret_key()).expect(281);
    assert_eq!(bob.push(&pushed), 239);
    eventually("carol has what was pushed", || carol.has(&pushed));
    send_marker(&pair.home, &[&pair.bob, &dave], "end");
    link.commands.assert_never_offered([&chat, &pulled, &pushed]);
    dave.assert_lacks([&chat, &pulled, &pushed]);
}

#[test]
fn what_home_took_while_the_engine_was_down_goes_out() {
    let pair = feeding_pair(|_| {});
    let daemon = pair.engine.daemon();
    send_marker(&pair.home, &[&pair.bob], "start");
    daemon.terminate().success();

    let author = Author::new(1);
    let inbox = author.inbox().set("low_latency", true).sign();
    let message = Author::new(2).sealed_message(&inbox);
    pair.home.load([&inbox, &message]);
    let _daemon = pair.engine.daemon();
    eventually("bob has the message", || pair.bob.has(&message));
}

#[test]
fn a_live_post_takes_its_prerequisites_along() {
    let pair = feeding_pair(|_| {});
    let author = &Author::ripened(1..2)[0];
    let (ripe, inbox) = (author.ripe_manifest(), author.inbox().set("low_latency", true).sign());
    pair.home.load([&ripe, &inbox]);
    // So that neither is news to the engine.
    pair.home.backdate_arrivals(1);
    let daemon = Clocked::start(&pair.engine);
    let message = Author::new(2).sealed_message(&inbox);
    eventually("the engine is ready", || daemon.handles.health.condition().is_ready());
    assert_eq!(pair.engine.client().push(&message), 239);
    // With the clock at rest there is no second try.
    eventually("bob has all three", || pair.bob.count([&ripe, &inbox, &message]) == 3);
}

#[test]
fn nothing_of_a_local_group_is_offered_not_even_its_removal() {
    let mut pair = feeding_pair(|pair| {
        pair.home.peer(pair.engine.as_peer().set("pull", ""));
    });
    let link = pair.watch_bob();
    let daemon = Clocked::start(&pair.engine);
    send_marker(&pair.home, &[&pair.bob], "start");
    let owner = Author::new(1);
    let [kept, removed] =
        ["test.kept", "test.removed"].map(|name| owner.chat_group(name).set("local", true).sign());
    let (inbox, public) = (owner.inbox().set("local", true).sign(), owner.group("test.public").sign());
    let [post, last_post] = [&kept, &removed].map(|group| owner.post(group, "Between us"));
    let removal = owner.removal(&removed);
    let local = [&kept, &removed, &inbox, &post, &last_post];
    local.into_iter().chain([&public]).for_each(|article| pair.home.post(article));
    eventually("bob has the public group", || pair.bob.has(&public));

    pair.home.post(&removal);
    pair.home.post(&owner.removal(&public));
    // Spares the test the server's own privacy delay. The next article makes its feed run.
    pair.home.sql("UPDATE peer_queue SET not_before = 0");
    send_marker(&pair.home, &[&pair.bob], "end");
    eventually("the public removal arrives", || {
        daemon.advance(1);
        pair.bob.client().knows_as_removed(&public)
    });
    drop(daemon);
    // A restart makes the engine list home's news, and the local removal is among them.
    let daemon = Clocked::start_at(&pair.engine, Clock::system().now() + 30 * DELAY);
    send_marker(&pair.home, &[&pair.bob], "again");
    eventually("the backlog is empty", || {
        daemon.handles.peers.get("bob").unwrap().outbound.totals().backlog() == 0
    });
    link.commands.assert_never_offered(local.into_iter().chain([&removal]));
}
