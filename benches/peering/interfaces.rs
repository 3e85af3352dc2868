//! Each interface on small inputs, and on large ones of other shapes than the rest of the benchmarks use.

use instep::protocol::compose::Draft;
use instep::runtime::Clock;
use instep::sample::Recipe;
use rayon::prelude::*;

use crate::fixtures::{PASSWORD, Seed, articles, mirror, peak_megabytes};
use crate::support::{Client, Engine, Link, Node, Peer, profiles};
use crate::{SLOW_LINK, best_of, timed};

pub fn run() {
    nothing_to_do();
    long_listing();
    large_manifests();
}

fn nothing_to_do() {
    let (mut engine, mut home, mut bob) = (Engine::new(), Node::new("home"), Node::new("bob"));
    for node in [&mut home, &mut bob] {
        node.peer(engine.as_peer().passive()).start();
        node.load(&profiles(0..1000));
        node.backdate_arrivals(3);
    }
    engine.home(&home).peer(bob.as_peer()).sync();
    println!("sync with nothing to do, on loopback: {:.0} ms", best_of(5, || engine.sync()) * 1e3);
    let link = Link::shaped(bob.address(), SLOW_LINK);
    engine.peer(bob.as_peer().at(link.address()));
    let seconds = timed(|| engine.sync()).1;
    let trips = seconds / SLOW_LINK.round_trip.as_secs_f64();
    println!(
        "over the slow link: {seconds:.1} s, or {trips:.1} round trips with TCP's own, and {} bytes",
        link.bytes_to_client() + link.bytes_to_server()
    );
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    println!(
        "/metrics: {:.1} ms; status: {:.0} ms",
        best_of(20, || daemon.get("/metrics")) * 1e3,
        best_of(5, || engine.run(&["status"]).success()) * 1e3
    );
}

fn long_listing() {
    const IDS: usize = 400_000;
    let seed = Seed::start(500_000);
    let (reply, seconds) = timed(|| seed.client().command("NEWNEWS * 20000101 000000 GMT"));
    println!("the listener, NEWNEWS of {} IDs: {seconds:.2} s", reply.lines().len());

    // Both servers have seen the same posts, so all that is left is to find that out.
    let (mut engine, mut home, mut bob) = (Engine::new(), Node::new("home"), Node::new("bob"));
    let numbers = format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {IDS})");
    for node in [&mut home, &mut bob] {
        node.peer(engine.as_peer().passive()).start();
    }
    bob.sql(&format!(
        "{numbers} INSERT INTO articles SELECT '<' || i || '@listed>', 'a@b', i, 0, unixepoch() - 9000, '', \
         '' FROM n"
    ));
    home.sql(&format!("{numbers} INSERT INTO history SELECT '<' || i || '@listed>', unixepoch() FROM n"));
    let (listed, listing) = timed(|| bob.client().command("NEWNEWS * 20000101 000000 GMT").lines());
    let checks: Vec<_> =
        listed.iter().map(|id| crate::support::Request::line(format!("CHECK {id}"))).collect();
    let servers = listing + timed(|| home.client().pipeline(&checks)).1;
    engine.home(&home).peer(bob.as_peer());
    let seconds = timed(|| engine.spawn(&["sync"]).wait_long().success()).1;
    println!(
        "sync, NEWNEWS of {IDS} known IDs: {seconds:.1} s, {:.2} times as fast as the {servers:.1} s that the servers \
         need to list and check them",
        servers / seconds
    );
}

fn large_manifests() {
    let recipe = Recipe {
        seed: 2,
        kinds: Vec::new(),
        serial: 1,
        max_age_days: 0,
        postage: 12,
        now: Clock::system().now(),
    };
    let large = |number| {
        Draft::manifest(&recipe.key(number), "names", recipe.now)
            .field("padding", "x".repeat(64_500).into())
            .sign(12)
    };
    let manifests = articles((0..4000).into_par_iter().map(large).collect());
    let megabytes = manifests.iter().map(|manifest| manifest.bytes.len()).sum::<usize>() as f64 / 1e6;
    let (mut seed, mut engine) = (mirror(), mirror());
    let daemon = seed
        .listen()
        .peer(Peer::new("instep", engine.address()).set("password", PASSWORD).passive())
        .daemon();
    daemon.wait_until_ready();
    let mut client = Client::connect(seed.address());
    client.log_in("instep", PASSWORD);
    let (replies, seconds) = timed(|| client.take_this(&manifests));
    assert!(replies.iter().all(|reply| reply.code() == 239));
    println!(
        "the listener, 4000 pushed manifests of 64 KiB: {:.0} MB/s, at {:.0} MB of memory",
        megabytes / seconds,
        peak_megabytes(&daemon)
    );
    engine.peer(Peer::new("seed", seed.address()).set("password", PASSWORD));
    let (report, seconds) = timed(|| engine.sync());
    assert_eq!(report.peer("seed").accepted, manifests.len());
    println!("sync of the same: {:.0} MB/s", megabytes / seconds);
}
