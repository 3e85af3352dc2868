//! Filling an empty embedded store from others.

use std::collections::HashSet;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use crate::fixtures::{PASSWORD, Seed, generate, mirror};
use crate::support::{Article, Author, Client, Daemon, Engine, Link, Peer, in_parallel, prose};
use crate::{SLOW_LINK, best_of, share_of, timed};

pub fn over_slow_links() {
    let seeds = [(); 3].map(|()| Seed::start(120_000));
    let manifests = seeds[0].manifests;
    let seconds = [1, 3].map(|peers| {
        let links: Vec<_> =
            seeds[..peers].iter().map(|seed| Link::shaped(seed.engine.address(), SLOW_LINK)).collect();
        let mut engine = mirror();
        for (at, (seed, link)) in seeds.iter().zip(&links).enumerate() {
            engine.peer(seed.as_peer(&format!("seed{at}")).at(link.address()));
        }
        let seconds = timed(|| engine.spawn(&["sync"]).wait_long().success()).1;
        let fetched: Vec<_> = links.iter().flat_map(|link| link.commands.arguments("ARTICLE")).collect();
        assert_eq!(fetched.iter().collect::<HashSet<_>>().len(), manifests);
        let received = links.iter().map(Link::bytes_to_client).sum::<u64>() as f64;
        let share = share_of(SLOW_LINK, received / seconds / peers as f64);
        println!(
            "{manifests} manifests from {peers}: {seconds:.1} s, {share:.0}% of the links' rate, {:.0} \
             bytes a manifest, {} fetched twice",
            received / manifests as f64,
            fetched.len() - manifests
        );
        seconds
    });
    println!("three peers give {:.2} times one", seconds[0] / seconds[1]);
}

/// A backlog that built up while the peer was away.
pub fn backlog() {
    const MANIFESTS: usize = 120_000;
    let (mut engine, mut peer) = (mirror(), mirror());
    let link = Link::shaped(peer.address(), SLOW_LINK);
    peer.listen().peer(Peer::new("instep", engine.address()).set("password", PASSWORD).passive());
    engine.peer(Peer::new("peer", link.address()).set("password", PASSWORD));
    generate(&engine, MANIFESTS, 1);
    let daemon = peer.daemon();
    daemon.wait_until_ready();

    let seconds = timed(|| engine.spawn(&["sync"]).wait_long().success()).1;

    assert_eq!(daemon.metrics().get("instep_index_items", &[]), Some(MANIFESTS as f64));
    let share = share_of(SLOW_LINK, link.bytes_to_server() as f64 / seconds);
    println!("a backlog of {MANIFESTS} manifests: {seconds:.1} s, {share:.0}% of the link's rate");
}

pub fn on_loopback() {
    let seed = Seed::start(200_000);
    let one_core = verify_strict_rate();
    let mut engine = mirror();
    engine.peer(seed.as_peer("seed"));
    let (report, seconds) = timed(|| engine.sync());
    assert_eq!(report.peer("seed").accepted, seed.manifests);
    let rate = seed.manifests as f64 / seconds;
    println!(
        "{} manifests: {rate:.0} a second, {:.2} times the {one_core:.0} verify_strict of one core",
        seed.manifests,
        rate / one_core
    );
}

/// A running embedded store that has been pushed these manifests, and the seconds that this took.
fn pushed(manifests: &[Article]) -> (Daemon, Engine, f64) {
    let mut seed = mirror();
    let caller = Peer::new("instep", seed.address()).set("password", PASSWORD).passive();
    let daemon = seed.listen().peer(caller).daemon();
    daemon.wait_until_ready();
    let mut client = Client::connect(seed.address());
    client.log_in("instep", PASSWORD);
    let (replies, seconds) = timed(|| client.take_this(manifests));
    assert!(replies.iter().all(|reply| reply.code() == 239));
    (daemon, seed, seconds)
}

/// The seconds that an empty store takes to get all of `count` manifests from this address.
fn pulled(address: std::net::SocketAddr, count: usize) -> f64 {
    let mut engine = mirror();
    engine.peer(Peer::new("seed", address).set("password", PASSWORD));
    let (report, seconds) = timed(|| engine.sync());
    assert_eq!(report.peer("seed").accepted, count);
    seconds
}

/// Identities as the network's default policy wants them, each with a `ripe@` whose proof is verified.
pub fn ripened() {
    let authors = Author::ripened(0..2000);
    let of_author = |author: &Author| {
        let feed = author.key_bound("feed", "channel").set("view", "feed");
        [author.ripe_manifest(), author.profile().sign(), author.inbox().sign(), feed.sign()]
    };
    let manifests: Vec<_> = authors.iter().flat_map(of_author).collect();
    let (_daemon, seed, pushing) = pushed(&manifests);
    let [pushed, pulled] =
        [pushing, pulled(seed.address(), manifests.len())].map(|seconds| manifests.len() as f64 / seconds);
    println!(
        "{} manifests, one in four a ripe@: pulled {pulled:.0} a second; pushed {pushed:.0}, {:.2} times as fast",
        manifests.len(),
        pushed / pulled
    );
}

/// Each time the same work on loopback, where nothing is compressed, gives the plain bytes.
pub fn compression() {
    let profile = |number: u32| {
        let about = prose(number.into(), number as usize * 37 % 400, " ");
        let (author, about) = (Author::new(number), serde_json::json!({ "v": 1, "about": about }));
        let manifest =
            if number.is_multiple_of(2) { author.profile().set("profile", about) } else { author.inbox() };
        manifest.aged((number % 300).into()).sign()
    };
    let manifests = in_parallel(0..120_000, profile);
    let (_daemon, seed, _) = pushed(&manifests);
    let links = || [Link::to(seed.address()), Link::shaped(seed.address(), SLOW_LINK)];
    let [(plain, _), (compressed, seconds)] = links().map(|link| {
        let seconds = pulled(link.address(), manifests.len());
        (link.bytes_to_client() as f64, seconds)
    });
    let count = manifests.len() as f64;
    println!(
        "{count} manifests with varied text: {:.0} a second, {:.0} bytes each against {:.0}; {:.2} times what the \
         link carries of plain ones",
        count / seconds,
        compressed / count,
        plain / count,
        share_of(SLOW_LINK, plain / seconds) / 100.0
    );

    let ahead = in_parallel(120_000..120_300, profile);
    let [plain, compressed] = links().map(|link| {
        let (daemon, mut engine, _) = pushed(&[&manifests[..], &ahead].concat());
        daemon.terminate().success();
        engine.peer(Peer::new("seed", link.address()).set("password", PASSWORD).set("groups", "")).sync();
        (link.bytes_to_client() + link.bytes_to_server()) as f64
    });
    println!(
        "finding 300 differences: {compressed} bytes against {plain}, {:.2} times as few",
        plain / compressed
    );
}

/// With the key decoded each time, as for any article.
fn verify_strict_rate() -> f64 {
    let message = [7; 400];
    let signed: Vec<_> = (0..=255)
        .map(|seed| SigningKey::from_bytes(&[seed; 32]))
        .map(|key| (key.verifying_key().to_bytes(), key.sign(&message)))
        .collect();
    let verify_all = || {
        signed.iter().for_each(|(key, signature)| {
            VerifyingKey::from_bytes(key).unwrap().verify_strict(&message, signature).unwrap()
        })
    };
    signed.len() as f64 / best_of(100, verify_all)
}
