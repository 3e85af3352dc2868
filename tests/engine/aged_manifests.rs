//! The server's expiry pass is quadratic in manifests older than its retention, so filling it has a limit.

use crate::pair::Pair;
use crate::support::{Author, in_parallel, profiles};

#[test]
fn filling_stops_at_the_limit_and_goes_on_once_it_is_lifted() {
    let mut pair = Pair::start();
    pair.engine.set("home.max_aged_manifests", 10);
    let aged = in_parallel(0..40, |n| Author::new(n).profile().aged(200).sign());
    let fresh = profiles(40..45);
    // A peer that was itself filled lately lists aged manifests in NEWNEWS too.
    pair.bob.load(&aged[..20]);
    pair.bob.backdate_arrivals(200);
    pair.bob.load(aged[20..].iter().chain(&fresh));

    // The second run shows that the limit is on what home holds, not on one pass.
    for _ in 0..2 {
        let report = pair.engine.sync();

        assert_eq!(pair.home.count(&aged), 10);
        pair.home.assert_has(&fresh);
        report.output.assert_says("max_aged_manifests");
        report.output.assert_says("CREATE INDEX");
    }

    pair.home.sql("CREATE INDEX groups_manifest_id ON groups(manifest_id)");
    pair.engine.set("home.max_aged_manifests", "unlimited");
    let report = pair.engine.sync();

    pair.assert_in_step();
    assert_eq!(report.peer("bob").accepted, 30);
    assert!(!report.output.stderr.contains("max_aged_manifests"));
}

#[test]
fn the_daemon_shows_that_filling_is_held_back() {
    let mut pair = Pair::start();
    pair.engine.set("home.max_aged_manifests", 1);
    pair.bob.load(&in_parallel(0..5, |n| Author::new(n).profile().aged(200).sign()));

    let daemon = pair.engine.daemon();

    daemon.wait_for_metric("instep_filling_held_back", &[], |held_back| held_back == 1.0);
}
