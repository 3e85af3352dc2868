//! `instep run`: its first pass, what it shows over HTTP, and how it stops.

use crate::pair::Pair;
use crate::support::{Answer, ScriptedPeer, eventually, profiles};

const BOB: (&str, &str) = ("peer", "bob");

#[test]
fn makes_a_first_pass_unasked_and_accounts_for_it() {
    let pair = Pair::start();
    let theirs = profiles(0..21);
    pair.bob.load(&theirs);
    pair.bob.overwrite(&theirs[0], theirs[0].text().replace("\"serial\":1", "\"serial\":2").as_bytes());
    pair.home.load(&profiles(30..40));

    let daemon = pair.engine.daemon();

    for (direction, count) in [("in", 20.0), ("out", 10.0)] {
        let labels = [BOB, ("direction", direction), ("outcome", "accepted")];
        daemon.wait_for_metric("instep_articles_total", &labels, |accepted| accepted == count);
    }
    daemon.wait_for_metric("instep_pull_last_success_timestamp_seconds", &[BOB], |time| time > 0.0);
    daemon.wait_for_metric("instep_backlog_articles", &[BOB], |backlog| backlog == 0.0);
    daemon.wait_for_metric("instep_index_items", &[], |items| items == 30.0);
    pair.home.assert_has(&theirs[1..]);
    let metrics = daemon.metrics();
    assert!(metrics.get("instep_reconcile_last_success_timestamp_seconds", &[BOB]) > Some(0.0));
    assert_eq!(metrics.get("instep_reconciliations_total", &[BOB]), Some(1.0));
    assert_eq!(metrics.get("instep_refusals_total", &[BOB, ("reason", "signature")]), Some(1.0));
    assert_eq!(metrics.get("instep_peer_errors_total", &[BOB]), Some(0.0));
    assert_eq!(metrics.get("instep_peer_logged_in", &[BOB]), Some(1.0));
    assert_eq!(metrics.get("instep_home_up", &[]), Some(1.0));
    assert_eq!(metrics.get("instep_filling_held_back", &[]), Some(0.0));
}

#[test]
fn is_healthy_at_once_and_ready_only_when_home_has_answered() {
    let mut pair = Pair::start();
    pair.home.kill();

    let daemon = pair.engine.daemon();

    assert_eq!(daemon.get("/-/healthy").0, 200);
    assert_eq!(daemon.get("/-/ready").0, 503);
    assert_eq!(daemon.metrics().get("instep_home_up", &[]), Some(0.0));

    pair.home.start();
    daemon.wait_until_ready();
    assert_eq!(daemon.metrics().get("instep_home_up", &[]), Some(1.0));
}

#[test]
fn counts_a_peer_that_is_down_and_serves_the_others() {
    let mut pair = Pair::start();
    let carol = pair.add_peer("carol");
    let manifests = profiles(0..10);
    carol.load(&manifests);
    pair.bob.kill();

    let daemon = pair.engine.daemon();

    daemon.wait_for_metric("instep_peer_errors_total", &[BOB], |errors| errors >= 1.0);
    eventually("carol's manifests are home", || pair.home.count(&manifests) == manifests.len());
    assert_eq!(daemon.get("/-/healthy").0, 200);
}

#[test]
fn sigterm_stops_it_cleanly_while_it_waits_for_a_peer() {
    let mut pair = Pair::start();
    pair.bob.load(&profiles(0..10));
    let bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), |request, _| {
        if request.verb() == "ARTICLE" { Answer::Silence } else { Answer::Relay }
    }));
    // Longer than the harness waits, so the daemon cannot pass by sitting the peer out.
    let daemon = pair.engine.set("limits.timeout_seconds", 600).daemon();
    eventually("the daemon asks for an article", || bob.commands.count("ARTICLE") > 0);

    daemon.terminate().success();

    pair.mend_bob();
    pair.engine.sync();
    pair.assert_in_step();
}

#[test]
fn loses_nothing_to_kill_9_in_mid_pass() {
    let pair = Pair::start();
    let manifests = profiles(0..500);
    pair.bob.load(&manifests);
    let daemon = pair.engine.daemon();
    eventually("the first manifests are home", || !pair.home.client().items().is_empty());

    daemon.kill();
    pair.engine.sync();

    pair.assert_in_step();
}
