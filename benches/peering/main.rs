//! Benchmarks. Each prints ratios to a peer measured in the same run; none passes or fails on a time.
//!
//! `scripts/bench` runs them all, and `scripts/bench NAME...` the named ones.

#[path = "../../tests/support/mod.rs"]
mod support;

mod answering;
mod files;
mod fixtures;
mod in_process;
mod inn;
mod interfaces;
mod into_server;
mod live_feed;
mod mirrors;
mod relay;
mod repair;
mod round_trips;
mod scale;

use std::time::{Duration, Instant};

use support::Shape;

/// A path like one through Tor.
const SLOW_LINK: Shape = Shape { round_trip: Duration::from_millis(500), bytes_per_second: Some(1_000_000) };
/// A path between two well-connected servers: 100 ms and 100 Mbit/s.
const FAST_LINK: Shape = Shape { round_trip: Duration::from_millis(100), bytes_per_second: Some(12_500_000) };

const BENCHMARKS: [(&str, fn()); 21] = [
    ("into-server", into_server::run),
    ("link", mirrors::over_slow_links),
    ("backlog", mirrors::backlog),
    ("loopback", mirrors::on_loopback),
    ("ripened", mirrors::ripened),
    ("compression", mirrors::compression),
    ("feed-inn", live_feed::beside_inn),
    ("feed-node", live_feed::beside_a_node),
    ("round-trips", round_trips::run),
    ("cpu", in_process::run),
    ("answering", answering::run),
    ("scale-server", scale::beside_a_server),
    ("scale-embedded", scale::embedded),
    ("many-peers", scale::many_peers),
    ("renewals", scale::renewals),
    ("interfaces", interfaces::run),
    ("relay", relay::run),
    ("repair", repair::run),
    ("inn", inn::run),
    ("files", files::run),
    ("files-catch-up", files::catch_up),
];

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let Some(unknown) = names.iter().find(|name| BENCHMARKS.iter().all(|(known, _)| known != name)) {
        eprintln!(
            "there is no benchmark {unknown}; choose from {}",
            BENCHMARKS.map(|(name, _)| name).join(", ")
        );
        std::process::exit(2);
    }
    for (name, run) in
        BENCHMARKS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|chosen| chosen == name))
    {
        println!("\n## {name}");
        run();
    }
}

/// The percentage of a link's rate that these bytes a second are.
fn share_of(link: Shape, bytes_per_second: f64) -> f64 {
    100.0 * bytes_per_second / f64::from(link.bytes_per_second.expect("a link with a rate"))
}

/// The result of `work`, and the seconds that it took.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), started.elapsed().as_secs_f64())
}

/// The seconds of the quickest of several runs.
fn best_of<T>(runs: usize, mut work: impl FnMut() -> T) -> f64 {
    (0..runs).map(|_| timed(|| std::hint::black_box(work())).1).fold(f64::MAX, f64::min)
}
