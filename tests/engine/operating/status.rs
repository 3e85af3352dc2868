//! `instep status`

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{assert_contains, avatars, settled_daemon, status_of};
use crate::pair::Pair;
use crate::support::{Author, profiles};

#[test]
fn tells_the_same_with_and_without_the_daemon() {
    let pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
    });
    pair.bob.load(profiles(0..4).iter().chain(&avatars(0..2)));
    let new = &status_of(&pair.engine)["peers"][0];
    assert_eq!((&new["state"], &new["trigger"]), (&json!("new"), &json!("first_contact")));

    let daemon = settled_daemon(&pair.engine);
    let mut running = status_of(&pair.engine);
    let text = pair.engine.run(&["status"]).success().stdout;
    let control = pair.engine.path("data/control").metadata().unwrap();
    daemon.terminate().success();
    let mut stopped = status_of(&pair.engine);

    assert_eq!(control.permissions().mode() & 0o077, 0);
    assert_contains(&text, &["is running", "bob: idle", "(daily)", "2 avatar", "not judged yet"]);
    assert_eq!((&running["running"], &stopped["running"]), (&json!(true), &json!(false)));
    assert_eq!((&running["items"], &stopped["items"]), (&json!(4), &json!(4)));
    let [running, stopped] = [&mut running, &mut stopped].map(|status| status["peers"][0].take());
    for key in ["state", "last_reconciliation", "next_reconciliation", "last_pull", "next_pull", "declined"] {
        assert!(!running[key].is_null(), "{key}");
        assert_eq!(running[key], stopped[key], "{key}");
    }
}

#[test]
fn shows_stale_items_the_backlog_and_the_last_error() {
    let mut pair = Pair::start();
    pair.engine.peer(pair.bob.as_peer().without("key"));
    pair.bob.load([&Author::new(0).profile().sign()]);
    pair.home.load([&Author::new(0).profile().serial(2).sign()]);
    pair.engine.sync();
    let text = pair.engine.run(&["status"]).success().stdout;
    assert_contains(
        &text,
        &["offers wait until it accepts our login", "1 stale", "1 waiting, the first for"],
    );

    pair.bob.kill();
    pair.engine.failing_sync();

    assert_contains(
        &pair.engine.run(&["status"]).success().stdout,
        &["bob: failing", "last error", "refused"],
    );
}

#[test]
fn a_refused_login_is_no_trouble_where_nothing_is_to_be_sent() {
    let pair = Pair::start_with(|pair| {
        pair.bob.peer(pair.engine.as_peer().passive().without("key"));
        pair.engine.peer(pair.bob.as_peer().set("groups", ""));
    });

    let daemon = settled_daemon(&pair.engine);

    assert_eq!(daemon.metrics().get("instep_peer_login_refused", &[]), Some(0.0));
    assert!(!pair.engine.run(&["status"]).success().stdout.contains("offers wait"));
}
