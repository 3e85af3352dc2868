//! Reconciling five million items with the real server over a slow link, beside its own client.

use std::sync::Arc;
use std::time::Duration;

use instep::home::Rounds;
use instep::nntp::{self, Credentials, Endpoint};
use instep::reconcile::{Exchange, Index, Limits, Scope, Settled};
use parking_lot::RwLock;

use crate::SLOW_LINK;
use crate::fixtures::{PASSWORD, indexed_node, item, server_side};
use crate::support::{Link, Peer, eventually};

const ITEMS: usize = 5_000_000;

pub fn run() {
    let mut node = indexed_node(ITEMS);
    node.peer(Peer::new("instep", node.address()).set("password", PASSWORD).passive()).start();
    let index = RwLock::new((0..ITEMS).map(item).collect::<Index>());
    for differences in [0, 100, 2000] {
        (0..differences).for_each(|number| drop(index.write().set(item(number).key, None)));
        let link = Link::shaped(node.address(), SLOW_LINK);
        let ((found, seconds), our_trips) =
            counted(&link, || actix_rt::System::new().block_on(ask(&link, &index)));
        assert_eq!(found, differences);
        let our_bytes = bytes(&link);

        let link = Link::shaped(node.address(), SLOW_LINK);
        let arguments = [
            "reconcile",
            node.database().to_str().unwrap(),
            &link.address().to_string(),
            &differences.to_string(),
        ]
        .map(str::to_owned);
        let (theirs, their_trips) = counted(&link, || server_side(&arguments.each_ref().map(String::as_str)));
        let [found, their_seconds] =
            theirs.split_whitespace().map(|word| word.parse::<f64>().unwrap()).collect::<Vec<_>>()[..]
        else {
            panic!("unexpected output {theirs:?}")
        };
        assert_eq!(found as usize, differences);
        println!(
            "{differences} differences: {our_trips} round trips, {:.0} kB, {seconds:.1} s; its own client \
             {their_trips}, {:.0} kB, {their_seconds:.1} s; {:.1} times as fast",
            our_bytes as f64 / 1e3,
            bytes(&link) as f64 / 1e3,
            their_seconds / seconds,
        );
    }
}

fn bytes(link: &Link) -> u64 {
    link.bytes_to_client() + link.bytes_to_server()
}

/// The result of `work`, and the round trips that the link has seen from its first `XUN-RECONCILE` on.
fn counted<T>(link: &Link, work: impl FnOnce() -> T) -> (T, u64) {
    std::thread::scope(|scope| {
        let before = scope.spawn(|| {
            eventually("it reconciles", || link.commands.count("XUN-RECONCILE") > 0);
            link.round_trips()
        });
        (work(), link.round_trips() - before.join().unwrap())
    })
}

/// The peer actor's own driver, timed from after the login like the server's client.
async fn ask(link: &Link, index: &RwLock<Index>) -> (usize, f64) {
    let credentials = Credentials { key: None, password: Some(("instep".into(), PASSWORD.into())) };
    let link = Arc::new(nntp::Link::new(Endpoint {
        credentials,
        ..Endpoint::reader(link.address().into(), None, Duration::from_secs(60))
    }));
    assert!(link.greeting().await.unwrap().logged_in);
    let started = std::time::Instant::now();
    let mut rounds = Rounds::new(
        &link,
        index,
        Exchange::new(&Scope::all(), Settled::default(), Limits::default(), Default::default()),
    );
    let mut found = 0;
    while let Some(findings) = rounds.next().await.unwrap() {
        found += findings.differences.len();
    }
    (found, started.elapsed().as_secs_f64())
}
