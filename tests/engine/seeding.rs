//! A plain node whose peer is an engine with an embedded store.

use crate::support::{Author, Engine, Node, eventually, profiles};

#[test]
fn an_empty_node_fills_itself_by_its_own_pull_and_pushes_by_its_own_feed() {
    let (mut engine, mut node) = (Engine::embedded(), Node::new("newcomer"));
    engine.peer(node.as_peer().passive());
    let _daemon = engine.daemon();
    // More than the node can read in one `NEWNEWS` answer.
    let state = profiles(0..1600);
    engine.load(&state);
    node.peer(engine.as_peer()).start();

    let own = Author::new(9999).profile().sign();
    node.post(&own);
    eventually("the engine has the node's manifest", || engine.has(&own));
    // Its first pull comes up to a minute after its start.
    eventually("the node is filled", || node.client().items().len() == state.len() + 1);
    assert_eq!(node.client().fingerprint(), engine.client().fingerprint());
}
