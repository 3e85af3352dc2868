//! Partial nodes (UN-RFC 0040 §8).

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::clocked::Clocked;
use crate::support::{
    Answer, Article, Author, Client, Engine, Link, Node, Request, ScriptedPeer, eventually, profiles,
};

fn is_in(prefix: &str, article: &Article) -> bool {
    hex::encode(Sha256::digest(&article.group)).starts_with(prefix)
}

fn within<'a>(prefix: &str, articles: &'a [Article]) -> Vec<&'a Article> {
    articles.iter().filter(|article| is_in(prefix, article)).collect()
}

/// Authors whose profile and inbox lie outside the prefix "0".
fn outsiders<const N: usize>() -> [Author; N] {
    let is_outside =
        |author: &Author| !is_in("0", &author.profile().sign()) && !is_in("0", &author.inbox().sign());
    let mut authors = (1000..).map(Author::new).filter(is_outside);
    [(); N].map(|()| authors.next().unwrap())
}

fn select(client: &mut Client, manifest: &Article) -> u16 {
    client.command(&format!("GROUP {}", manifest.group)).code()
}

fn lookup<T: AsRef<str>>(groups: impl IntoIterator<Item = T>) -> Request {
    let lines: String = groups.into_iter().map(|group| format!("{}\r\n", group.as_ref())).collect();
    Request::block("XUN-MANIFESTS", lines)
}

/// A server, the engine that makes it a partial node with the prefix "0", and a full peer.
fn beside_a_server(prepare: impl Fn(&mut Node)) -> (Node, Engine, Node) {
    let (mut home, mut engine, mut bob) = (Node::new("home"), Engine::new(), Node::new("bob"));
    for node in [&mut home, &mut bob] {
        prepare(node);
        node.peer(engine.as_peer().passive()).start();
    }
    engine.home(&home).take_calls().set("key_bound", vec!["0"]).peer(bob.as_peer());
    (home, engine, bob)
}

fn assert_says_it_is_partial(engine: &Engine) {
    let info: Value =
        serde_json::from_slice(engine.stranger().command("LIST UNSEENET.NODEINFO").data()).unwrap();
    assert_eq!(info["key_bound"], json!(["0"]));
    let status = engine.run(&["status", "--json"]).success().stdout;
    assert!(status.contains("\"partial\"") && !status.contains("\"complete\""), "{status}");
}

#[test]
fn holds_a_sixteenth_and_fetches_any_other_profile_on_demand() {
    let (home, mut engine, bob) = beside_a_server(|_| {});
    let link = Link::to(bob.address());
    engine.peer(bob.as_peer().at(link.address()));
    let state = profiles(0..480);
    bob.load(&state);
    engine.sync_with("bob");
    let share = within("0", &state);
    assert!((20..=40).contains(&share.len()));
    assert_eq!((home.count(&state), link.commands.count("ARTICLE")), (share.len(), share.len()));
    home.assert_has(share);

    let _daemon = engine.daemon();
    assert_says_it_is_partial(&engine);
    let (others, mut reader) = (within("f", &state), engine.stranger());
    link.commands.clear();
    assert_eq!(select(&mut reader, others[0]), 211);
    reader.send(&lookup(others[2..].iter().map(|manifest| &manifest.group))).expect(296);
    home.assert_has(others[2..].iter().copied());
    assert_eq!(link.commands.count("XUN-MANIFESTS"), 2, "one batch for each question");
    reader.command(&format!("LISTGROUP {}", others[1].group)).expect(211);

    // The copy is checked like any other.
    let forged = within("e", &state)[0];
    bob.overwrite(forged, forged.text().replace("\"serial\":1", "\"serial\":2").as_bytes());
    assert_eq!(select(&mut engine.stranger(), forged), 411);
}

#[test]
fn keeps_what_its_users_own_or_ask_for_and_nothing_else() {
    let (home, engine, bob) = beside_a_server(|_| {});
    let [user, friend, stranger] = outsiders();
    let [own, asked, other] = [&user, &friend, &stranger].map(|author| author.inbox().sign());
    let early = stranger.sealed_message(&asked);
    bob.load([&asked, &other, &early]);
    engine.sync_with("bob");
    home.assert_lacks([&asked, &other, &early]);

    let daemon = engine.daemon();
    engine.stranger().post(&own).expect(240);
    assert_eq!(select(&mut engine.stranger(), &asked), 211);
    eventually("the earlier post has followed its group", || home.has(&early));
    eventually("the user's group has spread", || bob.has(&own));
    daemon.terminate().success();

    let needed = [friend.sealed_message(&own), user.sealed_message(&asked), friend.inbox().serial(2).sign()];
    let unneeded = [user.sealed_message(&other), stranger.inbox().serial(2).sign()];
    bob.load(needed.iter().chain(&unneeded));
    engine.sync_with("bob");
    home.assert_has(&needed);
    home.assert_lacks(&unneeded);

    // No listing shows this one.
    let renewal = friend.inbox().serial(3).sign();
    bob.load([&renewal]);
    bob.backdate_arrivals(3);
    engine.sync_with("bob");
    home.assert_has([&renewal]);

    let _daemon = engine.daemon();
    let mut peer = engine.client();
    assert_eq!(unneeded.each_ref().map(|article| peer.push(article)), [439, 439]);
    assert_eq!(peer.push(&stranger.sealed_message(&own)), 239);
    assert_eq!(peer.push(within("0", &profiles(0..64))[0]), 239);
    assert_eq!(select(&mut peer, &other), 411, "peers cause no lookups");
}

#[test]
fn a_post_brings_its_authors_ripe_manifest_from_outside_the_ranges() {
    let (home, engine, bob) = beside_a_server(|node| {
        node.require_ripening();
    });
    let authors = Author::ripened(0..6);
    let mut outside =
        authors.iter().map(|author| (author, author.ripe_manifest())).filter(|(_, ripe)| !is_in("0", ripe));
    let [(owner, owners), (puller, pullers), (pusher, pushers), (_, unused)] =
        [(); 4].map(|()| outside.next().unwrap());
    let group = owner.group("talk").sign();
    let (pulled, pushed) = (puller.post(&group, "Pulled"), pusher.post(&group, "Pushed"));
    bob.load([&owners, &pullers, &pushers, &unused, &group, &pulled]);
    engine.sync_with("bob");
    home.assert_has([&pullers, &pulled]);

    let _daemon = engine.daemon();
    bob.load([&pushed]);
    let mut peer = engine.stranger();
    peer.prove(&bob.secret_key()).expect(281);
    assert_eq!(peer.push(&pushed), 431);
    eventually("the pushed post is in", || home.has(&pushed));
    home.assert_lacks([&unused]);
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Answering,
    Failing,
    Stalling,
}

/// A peer that notes the groups that it is asked for.
#[derive(Default)]
struct Asked {
    groups: Mutex<Vec<String>>,
    mood: Mutex<Mood>,
}

impl Asked {
    fn times(&self, manifest: &Article) -> usize {
        self.groups.lock().iter().filter(|group| **group == manifest.group).count()
    }

    fn answer(&self, request: &Request) -> Answer {
        let (Some(block), "XUN-MANIFESTS") = (&request.block, request.verb()) else { return Answer::Relay };
        self.groups.lock().extend(String::from_utf8_lossy(block).lines().map(str::to_owned));
        eventually("the peer may answer", || *self.mood.lock() != Mood::Stalling);
        if *self.mood.lock() == Mood::Failing { Answer::Close } else { Answer::Relay }
    }
}

/// An embedded partial node that has had its first pass, and its peer.
fn embedded() -> (Engine, Arc<Asked>, ScriptedPeer, Node) {
    let (mut engine, mut bob, asked) = (Engine::embedded(), Node::new("bob"), Arc::<Asked>::default());
    bob.peer(engine.as_peer().passive()).start();
    let noting = asked.clone();
    let script = ScriptedPeer::new(bob.address(), move |request, _| noting.answer(request));
    engine.set("key_bound", vec!["0"]).peer(bob.as_peer().at(script.address()));
    engine.sync_with("bob");
    (engine, asked, script, bob)
}

#[test]
fn remembers_a_miss_for_some_minutes_and_a_failure_not_at_all() {
    let (engine, asked, _script, bob) = embedded();
    let daemon = Clocked::start(&engine);
    let [late, unlucky] = outsiders().map(|author| author.profile().sign());
    let mut reader = engine.stranger();
    assert_eq!(select(&mut reader, &late), 411);
    bob.load([&late, &unlucky]);
    assert_eq!((select(&mut reader, &late), asked.times(&late)), (411, 1));
    daemon.advance(6 * 60);
    assert_eq!(select(&mut reader, &late), 211);

    *asked.mood.lock() = Mood::Failing;
    assert_eq!(select(&mut reader, &unlucky), 411);
    *asked.mood.lock() = Mood::Answering;
    // The clock stands still, so a remembered miss would hold for ever.
    eventually("it is looked up again", || select(&mut reader, &unlucky) == 211);
}

#[test]
fn joins_lookups_and_answers_although_the_peer_does_not() {
    let (engine, asked, _script, bob) = embedded();
    let daemon = engine.daemon();
    assert_says_it_is_partial(&engine);
    let [profile] = outsiders().map(|author| author.profile().sign());
    bob.load([&profile]);
    *asked.mood.lock() = Mood::Stalling;
    std::thread::scope(|scope| {
        for mut reader in [(); 4].map(|()| engine.stranger()) {
            let profile = &profile;
            scope.spawn(move || assert_eq!(select(&mut reader, profile), 411));
        }
    });
    assert_eq!(asked.times(&profile), 1);
    assert_eq!(daemon.metrics().get("instep_lookups_total", &[("outcome", "joined")]), Some(3.0));
    *asked.mood.lock() = Mood::Answering;
    eventually("the late answer is used", || engine.has(&profile));
}

#[test]
fn random_keys_do_not_flood_the_peer() {
    const BATCHES: usize = 20;
    let (engine, asked, _script, bob) = embedded();
    let _daemon = Clocked::start(&engine);
    let [real] = outsiders().map(|author| author.profile().sign());
    bob.load([&real]);
    let made_up = |n: usize| {
        format!(
            "profile@{}",
            &data_encoding::BASE32_NOPAD.encode(&Sha256::digest(n.to_be_bytes()))[..16].to_lowercase()
        )
    };
    let mut reader = engine.stranger();
    for batch in 0..BATCHES {
        let last = (batch == BATCHES - 1).then(|| real.group.clone());
        reader.send(&lookup((batch * 255..(batch + 1) * 255).map(made_up).chain(last))).expect(296);
    }
    assert!(asked.groups.lock().len() < BATCHES * 255 / 2);
    assert!(engine.client().items().len() <= 1);
    eventually("what was turned away is no miss", || select(&mut reader, &real) == 211);
}

#[test]
fn a_partial_peer_is_offered_and_judged_by_its_ranges_only() {
    let (mut partial, mut full) = (Engine::embedded(), Engine::embedded());
    let link = Link::to(partial.address());
    partial.set("key_bound", vec!["0", "a7"]).peer(full.as_peer_named("full").passive());
    full.peer(partial.as_peer_named("partial").at(link.address()));
    let _daemons = [partial.daemon(), full.daemon()];
    let state = profiles(0..400);
    full.load(&state);
    full.sync_with("partial");

    let (share, rest): (Vec<_>, Vec<_>) =
        state.iter().partition(|article| is_in("0", article) || is_in("a7", article));
    eventually("its share has arrived", || partial.client().items().len() == share.len());
    link.commands.assert_never_offered(rest);
    let again = full.sync_with("partial");
    assert_eq!((again.peer("partial").offered, again.peer("partial").backlog), (0, 0));

    let mut diff = std::process::Command::new(env!("CARGO_BIN_EXE_instep"));
    diff.args(["diff", "--json"]).args([&full, &partial].map(|engine| engine.address().to_string()));
    let diff: Value = serde_json::from_slice(&diff.output().unwrap().stdout).unwrap();
    assert_eq!(diff["only_first"], 0, "{diff}");
}

#[test]
fn widening_fetches_the_new_part_and_narrowing_deletes_nothing() {
    let (home, mut engine, bob) = beside_a_server(|_| {});
    let (state, later) = (profiles(0..100), profiles(100..200));
    bob.load(&state);
    engine.sync_with("bob");
    home.assert_lacks(within("1", &state));

    engine.set("key_bound", vec!["0", "1"]).sync_with("bob");
    home.assert_has(within("1", &state));

    let number = state.iter().position(|profile| is_in("0", profile)).unwrap();
    let renewal = Author::new(number as u32).profile().serial(2).sign();
    bob.load(later.iter().chain([&renewal]));
    engine.set("key_bound", vec!["1"]).sync_with("bob");
    home.assert_has(within("0", &state));
    home.assert_has(within("1", &later));
    home.assert_lacks(within("0", &later).into_iter().chain([&renewal]));

    let _daemon = engine.daemon();
    assert_eq!(select(&mut engine.stranger(), &renewal), 211);
    eventually("a question has revived the group", || home.has(&renewal));
}

#[test]
fn a_repair_brings_the_posts_that_a_lookup_could_not() {
    let (home, mut engine, bob) = beside_a_server(|_| {});
    let listless = ScriptedPeer::new(bob.address(), |request, _| match request.verb() {
        "GROUP" => Answer::Close,
        _ => Answer::Relay,
    });
    let [friend, sender] = outsiders();
    let inbox = friend.inbox().sign();
    let message = sender.sealed_message(&inbox);
    bob.load([&inbox, &message]);
    engine.peer(bob.as_peer().at(listless.address())).sync_with("bob");
    let daemon = engine.daemon();
    assert_eq!(select(&mut engine.stranger(), &inbox), 211);
    daemon.terminate().success();
    engine.peer(bob.as_peer()).sync_with("bob");
    home.assert_lacks([&message]);

    assert_eq!(engine.repair_from("bob").fetched, 1);
    home.assert_has([&message]);
}
