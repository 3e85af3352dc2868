//! `instep generate`

use serde_json::{Value, json};

use crate::support::{Engine, Node};

fn generate(engine: &Engine, options: &str) -> Value {
    let args: Vec<_> = ["generate", "--json"].into_iter().chain(options.split(' ')).collect();
    serde_json::from_str(&engine.run(&args).success().stdout).unwrap()
}

#[test]
fn a_server_takes_every_kind_by_post_and_as_home() {
    let (mut engine, mut node) = (Engine::new(), Node::new("home"));
    node.set("node.avatars", "accept").set("node.sites", "accept").peer(engine.as_peer().passive()).start();
    let options = "--identities 3 --kinds inbox,profile,feed,avatar,names,site,state --max-age-days 300";
    let by_post = format!("{options} --to {}", node.address());
    assert_eq!(generate(&engine, &format!("{by_post} --posts 5")), json!({ "accepted": 3 * 7 + 1 + 5 }));
    assert_eq!(generate(&engine, &by_post), json!({ "duplicate": 3 * 7 }));
    let as_home = format!("{options} --seed 2 --posts 5");
    assert_eq!(generate(engine.home(&node), &as_home), json!({ "accepted": 3 * 7 + 1 + 5 }));
    assert_eq!(node.client().items().len(), 2 * 3 * 7);
}

#[test]
fn an_embedded_store_takes_them_stopped_and_running() {
    let engine = Engine::embedded();
    assert_eq!(generate(&engine, "--identities 10"), json!({ "accepted": 30 }));
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    assert_eq!(generate(&engine, "--identities 10 --first 5"), json!({ "accepted": 15, "duplicate": 15 }));
    assert_eq!(generate(&engine, "--identities 1 --serial 2"), json!({ "accepted": 3 }));
    assert_eq!(engine.client().items().len(), 45);
    engine.run(&["generate", "--identities", "1", "--kinds", "avatar"]).exits_with(1);
    engine.run(&["generate", "--posts", "1"]).exits_with(2).assert_says("carries no posts");
}
