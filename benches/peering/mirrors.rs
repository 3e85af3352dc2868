//! Filling an empty embedded store from others.

use std::collections::HashSet;
use std::time::Duration;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use crate::fixtures::{PASSWORD, Seed, generate, mirror};
use crate::support::{Link, Peer};
use crate::{SLOW_LINK, best_of, timed};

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
        let share =
            100.0 * received / seconds / peers as f64 / f64::from(SLOW_LINK.bytes_per_second.unwrap());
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
    const MANIFESTS: usize = 60_000;
    let (mut engine, mut peer) = (mirror(), mirror());
    let link = Link::shaped(peer.address(), SLOW_LINK);
    peer.listen().peer(Peer::new("instep", engine.address()).set("password", PASSWORD).passive());
    engine.peer(Peer::new("peer", link.address()).set("password", PASSWORD));
    generate(&engine, MANIFESTS, 1);
    // Younger offers count as live, and go one batch at a time.
    std::thread::sleep(Duration::from_secs(21));
    let daemon = peer.daemon();
    daemon.wait_until_ready();

    let seconds = timed(|| engine.spawn(&["sync"]).wait_long().success()).1;

    assert_eq!(daemon.metrics().get("instep_index_items", &[]), Some(MANIFESTS as f64));
    let rate = link.bytes_to_server() as f64 / seconds;
    let share = 100.0 * rate / f64::from(SLOW_LINK.bytes_per_second.unwrap());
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
