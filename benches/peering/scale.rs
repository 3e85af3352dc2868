//! Time, memory and disk as the job grows.

use std::time::Duration;

use crate::fixtures::{
    PATIENCE, Seed, disk_megabytes, filled, generate, indexed_node, item, kept, mirror, peak_megabytes,
};
use crate::support::{Daemon, Engine, wait_for};
use crate::timed;

const SIZES: [usize; 2] = [500_000, 5_000_000];
/// The peers that fill a home while its memory is measured.
const PEERS: usize = 10;
/// A server would need hours for all that they have.
const FILLING_A_SERVER: Duration = Duration::from_secs(30);

pub fn beside_a_server() {
    for items in SIZES {
        let (mut engine, mut node) = (Engine::new(), indexed_node(items));
        node.peer(engine.as_peer().passive()).start();
        engine.home(&node).set("home.max_aged_manifests", "unlimited");
        let ((daemon, longest_stall), seconds) = timed(|| {
            let (daemon, mut reader, mut longest) = (engine.daemon(), node.client(), 0.0_f64);
            wait_for("the index is filled", PATIENCE, || {
                longest = longest.max(timed(|| reader.command("DATE")).1);
                (daemon.get("/-/ready").0 == 200).then_some(())
            });
            (daemon, longest)
        });
        println!(
            "{items} items, filling the index: {seconds:.1} s; a reader of home waited at most {:.0} ms",
            longest_stall * 1e3
        );
        restart(&engine, daemon, items);

        let seed = Seed::start(500_000);
        seed.as_peers(PEERS).for_each(|peer| _ = engine.peer(peer.set("groups", "")));
        let daemon = engine.daemon();
        std::thread::sleep(FILLING_A_SERVER);
        let added = daemon.metrics().get("instep_index_items", &[]).unwrap() - items as f64;
        println!("  {PEERS} peers have added {added}: {:.0} MB at the peak", peak_megabytes(&daemon));
    }
}

pub fn embedded() {
    for items in SIZES {
        let seed = Seed::start(items);
        let mut engine = mirror();
        seed.as_peers(PEERS).for_each(|peer| _ = engine.peer(peer));
        let (daemon, seconds) = timed(|| filled(&engine, PEERS));
        println!(
            "{} manifests, first sync from {PEERS} peers: {seconds:.1} s; the peer peaked at {:.0} MB",
            seed.manifests,
            peak_megabytes(&seed.daemon)
        );
        let manifests = seed.manifests;
        drop(seed);
        restart(&engine, daemon, manifests);
    }
}

pub fn many_peers() {
    let seed = Seed::start(200_000);
    for peers in [1, 50] {
        let mut engine = mirror();
        seed.as_peers(peers).for_each(|peer| _ = engine.peer(peer));
        let (daemon, seconds) = timed(|| filled(&engine, peers));
        let fetched = daemon.metrics().get("instep_articles_fetched_total", &[]).unwrap();
        println!(
            "{} manifests from {peers}: {seconds:.1} s, {fetched} fetched, {:.0} MB of memory, {:.0} MB of \
             disk; /metrics takes {:.1} ms",
            seed.manifests,
            peak_megabytes(&daemon),
            disk_megabytes(&engine.path("data")),
            crate::best_of(5, || daemon.get("/metrics")) * 1e3,
        );
    }
}

pub fn renewals() {
    let engine = mirror();
    let sizes = [1, 2, 3].map(|serial| {
        generate(&engine, 60_000, serial);
        disk_megabytes(&engine.path("data"))
    });
    println!(
        "60000 manifests: {:.0} MB; renewed once, {:.0} MB; twice, {:.0} MB",
        sizes[0], sizes[1], sizes[2]
    );
}

fn restart(engine: &Engine, daemon: Daemon, items: usize) {
    let filling = peak_megabytes(&daemon);
    daemon.terminate().success();
    println!(
        "  {filling:.0} MB of memory at the peak, {:.0} MB of disk",
        disk_megabytes(&engine.path("data"))
    );
    let scan = sled_scan(items / 1000 * 1000);
    for which in ["first", "second"] {
        let (daemon, seconds) = timed(|| {
            let daemon = engine.daemon();
            daemon.wait_until_ready();
            daemon
        });
        assert_eq!(daemon.metrics().get("instep_index_items", &[]), Some(items as f64));
        let peak = peak_megabytes(&daemon);
        println!(
            "  {which} restart: ready in {seconds:.2} s, {:.1} times as fast as a plain sled scan's {scan:.2} s, at \
             {peak:.0} MB",
            scan / seconds
        );
        daemon.terminate().success();
    }
}

/// The seconds for reading this many items from sled, one record each. Opening it is not counted.
fn sled_scan(items: usize) -> f64 {
    let path = kept(&format!("sled-{items}"), |path| {
        let db = sled::open(path).unwrap();
        (0..items)
            .map(item)
            .for_each(|item| drop(db.insert(item.key.to_bytes(), item.id.to_string().as_bytes()).unwrap()));
        db.flush().unwrap();
    });
    let db = sled::open(path).unwrap();
    let (count, seconds) = timed(|| db.iter().flatten().count());
    assert_eq!(count, items);
    seconds
}
