//! A peer that misbehaves gets an error with its name, and nothing is lost once it recovers.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::pair::Pair;
use crate::support::{Answer, Author, Reply, Request, ScriptedPeer, profiles};

/// Runs one pass against a peer that follows `script`, which must fail, and one against the sound peer.
fn survives(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
    let mut pair = Pair::start();
    let group = Author::new(0).group("chat").sign();
    let (posts, manifests) = (Author::new(1).posts(&group, 0..100), profiles(0..20));
    pair.bob.load([&group].into_iter().chain(&posts).chain(&manifests));
    // Beyond the overlap between pulls, so that a cursor that moved on would lose the posts for good.
    pair.bob.backdate_arrivals(3);
    let _bob = pair.script_bob(ScriptedPeer::new(pair.bob.address(), move |request, _| script(request)));
    pair.engine.set("limits.timeout_seconds", 5);

    let report = pair.engine.failing_sync();

    assert!(report.peer("bob").error.is_some());
    report.output.assert_says("bob");

    pair.mend_bob();
    pair.engine.set("limits.timeout_seconds", 60).sync();

    pair.home.assert_has(&posts);
    pair.assert_in_step();
}

fn survives_answer_to(verb: &'static str, answer: fn() -> Answer) {
    survives(move |request| if request.verb() == verb { answer() } else { Answer::Relay });
}

#[test]
fn a_malformed_reconciliation_answer() {
    survives_answer_to("XUN-RECONCILE", || Answer::Reply(Reply::block("295 reconcile", "not a range\r\n")));
}

#[test]
fn an_endless_line() {
    survives_answer_to("NEWNEWS", || Answer::Raw(Box::new(b"230 list follows\r\n".chain(io::repeat(b'x')))));
}

#[test]
fn silence() {
    survives_answer_to("NEWNEWS", || Answer::Silence);
}

#[test]
fn a_peer_that_hangs_up_halfway_through_the_articles() {
    let requests = AtomicUsize::new(0);

    survives(move |request| {
        let too_many = request.verb() == "ARTICLE" && requests.fetch_add(1, Ordering::SeqCst) >= 60;
        if too_many { Answer::Close } else { Answer::Relay }
    });
}
