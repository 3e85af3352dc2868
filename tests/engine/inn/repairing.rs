//! Gaps that lie below the cursor.

use super::{engine_between, pair};
use crate::support::{Article, Port, plain_article};

fn old(name: &str) -> [Article; 1] {
    [plain_article(name, "misc.other,misc.test", 4, "", b"\xff")]
}

#[test]
fn a_backdated_gap_is_repaired_by_listing() {
    let (engine, home, mut bob) = pair();
    engine.sync();
    let gap = old("gap");
    bob.load_in_the_past(4, &gap);
    engine.sync();
    assert!(!home.holds(&gap));

    engine.run(&["sync", "--repair"]).success();
    assert!(home.holds(&gap));
}

#[test]
fn the_endpoint_repairs_both_ways() {
    let (mut engine, mut home, mut bob) = pair();
    let endpoint = Port::reserve();
    let url = format!("http://{}", endpoint.address());
    engine.peer(bob.as_peer().set("url", url).set("pull", "misc.test")).sync();
    let (ours, theirs) = (old("ours"), old("theirs"));
    home.load_in_the_past(4, &ours);
    bob.load_in_the_past(4, &theirs);
    let mut bobs_engine = engine_between(&bob, &home);
    bobs_engine.peer(home.as_peer().passive()).set("repair_http", endpoint.address().to_string());
    let daemon = bobs_engine.daemon();
    daemon.wait_until_ready();

    engine.run(&["sync", "--repair"]).success();
    assert!(home.holds(&theirs) && bob.holds(&ours));
}
