//! The heaviest loads that the limits allow, under a cap that the kernel enforces. `scripts/test-memory` runs them.

#[path = "../support/mod.rs"]
mod support;

#[path = "../../benches/peering/fixtures.rs"]
#[allow(dead_code, reason = "the benchmarks use the rest")]
mod fixtures;

#[path = "../engine/pair.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod pair;

/// The tests of fair turns, which must also hold under the cap.
#[path = "../engine/strangers.rs"]
mod fair_turns;

mod callers;
mod disk;
mod peers;

use support::{CGROUP_VARIABLE, Daemon};

const ITEMS: usize = 200_000;
const MOST_MEGABYTES: f64 = 256.0;

#[track_caller]
fn assert_within_budget(daemon: &Daemon) {
    let groups = std::fs::read_to_string(format!("/proc/{}/cgroup", daemon.id())).unwrap();
    assert!(
        groups.contains("instep-test"),
        "there is no cap without {CGROUP_VARIABLE}; run scripts/test-memory"
    );
    let peak = fixtures::peak_megabytes(daemon);
    println!(
        "{}: {peak:.0} MB, {} threads",
        std::thread::current().name().unwrap_or_default(),
        daemon.threads()
    );
    assert!(peak < MOST_MEGABYTES, "{peak:.0} MB");
    daemon.wait_for_metric("instep_memory_drawn_bytes", &[], |bytes| bytes == 0.0);
}
