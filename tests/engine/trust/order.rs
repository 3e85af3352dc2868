//! A group's articles reach a peer in home's order when its manifest or key changes among them.

use instep::protocol::MINUTE;
use instep::store::Direction;

use super::{says, shared_group};
use crate::pair::Pair;
use crate::support::{Answer, Article, Author, Manifest, PretendClock, Reply, ScriptedPeer};

fn banning(author: &Author, manifest: Manifest<'_>) -> Article {
    manifest.set("banned", serde_json::json!([{ "key": author.key() }])).sign()
}

#[test]
fn an_update_takes_along_the_posts_that_wait_for_a_retry() {
    let mut pair = Pair::start();
    let (group, author) = (shared_group(&pair), Author::new(1));
    let [closed, key, secret, closing] =
        Author::changing_closed_groups(1, r#"{"low_latency": true}"#).remove(0);
    pair.home.load([&closed, &key]);
    pair.engine.sync();
    let posts = [author.post(&group, "Before the ban"), secret];
    pair.home.load(&posts);
    let _bob = pair.break_bob("TAKETHIS", || says("431 later"));
    pair.engine.sync();
    pair.mend_bob();
    let engine = pair.engine.in_process(PretendClock::new());

    let updates = [banning(&author, Author::new(0).chat_group("chat").serial(2)), closing];
    pair.home.load(&updates);

    engine.undisturbed_until("the updates have crossed", || pair.bob.count(&updates) == 2);
    pair.bob.assert_has(&posts);
}

#[test]
fn an_update_waits_out_the_privacy_delay_of_earlier_posts() {
    let pair = Pair::start();
    let (owner, author) = (Author::new(0), Author::new(1));
    let group = owner.group("slow").sign();
    pair.home.load([&group]);
    pair.engine.sync();
    let engine = pair.engine.in_process(PretendClock::new());
    let (posts, ban) = (author.posts(&group, 0..30), banning(&author, owner.group("slow").serial(2)));

    pair.home.load(posts.iter().chain([&ban]));

    let due = |article| engine.entry("bob", Direction::Out, article).and_then(|entry| entry.due());
    engine.undisturbed_until("the ban waits", || due(&ban) > Some(engine.clock.now() + 5));
    assert!(pair.bob.count(&posts) < posts.len());
    engine.clock.advance(2 * MINUTE);
    engine.until("the ban has crossed", || pair.bob.has(&ban));
    pair.bob.assert_has(&posts);
}

#[test]
fn an_old_manifest_goes_along_only_if_a_waiting_post_needs_it() {
    let pair = Pair::start();
    let (owner, author) = (Author::new(0), Author::new(1));
    let version = |serial| owner.chat_group("chat").serial(serial);
    let first = banning(&author, version(1));
    pair.home.load([&first]);
    pair.engine.sync();
    let (idle, pardon, ban) = (banning(&author, version(2)), version(3).sign(), banning(&author, version(4)));
    let post = author.post(&pardon, "Between the bans");
    pair.home.load([&idle, &pardon, &post, &ban]);

    pair.engine.sync();

    pair.bob.assert_has([&pardon, &post, &ban]);
    assert!(!pair.bob.has(&idle));
}

#[test]
fn a_group_that_is_too_long_to_list_does_not_cost_the_others_their_order() {
    let mut pair = Pair::start();
    let (owner, author) = (Author::new(0), Author::new(1));
    let version = |serial| owner.chat_group("chat").serial(serial);
    let long = |serial| owner.chat_group("long").serial(serial).sign();
    pair.home.load([&banning(&author, version(1)), &long(1)]);
    pair.engine.sync();
    let (pardon, ban, renewal) = (version(2).sign(), banning(&author, version(3)), long(2));
    let post = author.post(&pardon, "Between the bans");
    pair.home.load([&pardon, &post, &ban, &renewal]);
    let in_long_group = std::sync::atomic::AtomicBool::new(false);
    let home = ScriptedPeer::new(pair.home.address(), move |request, _| {
        let is_group = request.verb() == "GROUP" && request.argument().starts_with("long@");
        if in_long_group.swap(is_group, std::sync::atomic::Ordering::SeqCst) && request.verb() == "HDR" {
            Answer::Reply(Reply::block("225 headers follow", "1 <a@unseenet>\r\n".repeat(600_000)))
        } else {
            Answer::Relay
        }
    });
    pair.engine.set("home.address", home.address().to_string());

    pair.engine.sync();

    assert!(home.commands.count("HDR") >= 2);
    pair.bob.assert_has([&pardon, &post, &ban, &renewal]);
}

#[test]
fn a_pushed_post_is_not_overtaken_by_the_manifest_that_follows_it() {
    let pair = Pair::start_with(|pair| {
        pair.engine.take_calls();
    });
    let (group, author) = (shared_group(&pair), Author::new(1));
    let daemon = pair.engine.daemon();
    daemon.wait_until_ready();
    let articles = [
        author.post(&group, "Before the ban"),
        banning(&author, Author::new(0).chat_group("chat").serial(2)),
    ];

    pair.engine.client().take_this(&articles);

    pair.home.assert_has(&articles);
}

#[test]
fn a_renewal_is_sent_although_the_index_still_names_the_manifest_that_waits_before_it() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    pair.engine.peer(pair.bob.as_peer().at(link.address()).set("pull", ""));
    pair.engine.sync();
    let [first, renewal] = [1, 2].map(|serial| Author::new(1).profile().serial(serial).sign());
    pair.home.load([&first]);
    link.cut();
    pair.engine.failing_sync();
    let engine = pair.engine.in_process(PretendClock::new());
    engine.until("the index is checked", || engine.is_ready());
    pair.home.load([&renewal]);
    engine.until("the renewal waits", || engine.entry("bob", Direction::Out, &renewal).is_some());

    link.heal();
    engine.peer("bob").shows_life();
    engine.clock.advance(30);

    engine.until("nothing waits", || engine.status("bob").backlog == 0);
    assert!(pair.bob.has(&renewal));
}
