//! One workload through two networks of INN servers: one peers by innfeed and pullnews, the other through the engine.

mod draft;
mod framing;
mod native;
mod network;
mod oddities;
mod through_engine;
mod view;
mod workload;

use std::time::Duration;

use native::Native;
use network::Site;
use through_engine::ThroughEngine;
use view::View;
use workload::Workload;

/// A round that is not through by then is left to finish during the later ones, so that one run shows every fault.
const ROUND_PATIENCE: Duration = Duration::from_secs(20);
const FINAL_PATIENCE: Duration = Duration::from_secs(90);

#[test]
fn the_engine_carries_what_innfeed_and_pullnews_carry_and_no_more() {
    let failures: Vec<_> = (super::seeds().into_iter())
        .map(|seed| (seed, differences(seed)))
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(seed, lines)| format!("seed {seed}: {} differences\n{}", lines.len(), lines.join("\n")))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

fn differences(seed: u64) -> Vec<String> {
    // This names the seed if the harness gives up before the comparison.
    println!("seed {seed}");
    let workload = Workload::new(seed);
    let (native, mut twin) = (Native::start(), ThroughEngine::start(seed));
    let mut views = Vec::new();
    for (number, round) in workload.rounds.iter().enumerate() {
        native.carry(round);
        let view = View::of(&native.network);
        let is_last = number + 1 == workload.rounds.len();
        twin.carry(round);
        twin.catch_up_with(&view, if is_last { FINAL_PATIENCE } else { ROUND_PATIENCE });
        views.push(view);
    }
    assert_the_workload_bites(&workload, &views);

    let mut lines = Vec::from_iter(twin.look_for_more().err());
    for (site, id, difference) in view::differences(&native.network, &twin.network) {
        lines.push(format!("{site:?} {difference}: {}", workload.describe(&id)));
    }
    lines
}

/// Two networks in which nothing moved, or nothing was held back, would be equal too.
fn assert_the_workload_bites(workload: &Workload, views: &[View]) {
    let (first, last) = (&views[0], &views[views.len() - 1]);
    for post in workload.rounds.iter().flatten().filter(|post| post.is_for_all) {
        let is_everywhere = Site::ALL.iter().all(|&site| last.has(site, &post.id));
        assert!(is_everywhere, "INN's own programs did not carry {}", post.description);
    }
    for origin in Site::ALL {
        let ids =
            || workload.rounds.iter().flatten().filter(|post| post.origin == origin).map(|post| &post.id);
        for site in Site::ALL.into_iter().filter(|&site| site != origin) {
            let is_kept_back = |id: &String| last.has(origin, id) && !last.has(site, id);
            let is_withdrawn = |id: &String| first.has(site, id) && !last.has(site, id);
            assert!(ids().any(|id| last.has(site, id)), "nothing went from {origin:?} to {site:?}");
            assert!(ids().any(is_kept_back), "everything went from {origin:?} to {site:?}");
            assert!(ids().any(is_withdrawn), "no cancel from {origin:?} took effect at {site:?}");
        }
    }
}
