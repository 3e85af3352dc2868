//! SIGHUP

use std::fs;

use super::{hang_up, settled_daemon, status_of};
use crate::pair::Pair;
use crate::support::{eventually, profiles};

const RELOADED_WELL: &str = "instep_config_last_reload_successful";

#[test]
fn adds_and_removes_a_peer_without_disturbing_the_other() {
    let mut pair = Pair::start();
    let link = pair.watch_bob();
    let daemon = settled_daemon(&pair.engine);
    let (before, logins) = (status_of(&pair.engine)["peers"][0].take(), link.commands.count("XUN-PEER"));
    let without_carol = super::read(pair.engine.path("instep.toml"));
    let carol = pair.add_peer("carol");
    pair.engine.run(&["sync", "--peer", "carol"]).exits_with(1).assert_says("SIGHUP");

    hang_up(&daemon);

    daemon.wait_for_metric("instep_pull_last_success_timestamp_seconds", &[("peer", "carol")], |at| at > 0.0);
    assert_eq!(status_of(&pair.engine)["peers"][0], before);
    assert_eq!(link.commands.count("XUN-PEER"), logins);
    carol.load(&profiles(0..3));
    pair.engine.sync();
    pair.home.assert_in_step_with(&carol);

    fs::write(pair.engine.path("instep.toml"), without_carol).unwrap();
    hang_up(&daemon);

    eventually("carol's series are gone", || !daemon.get("/metrics").1.contains("carol"));
}

#[test]
fn a_bad_file_keeps_the_old_settings_and_shows_in_a_metric() {
    let mut pair = Pair::start();
    let daemon = settled_daemon(&pair.engine);
    assert_eq!(daemon.metrics().get(RELOADED_WELL, &[]), Some(1.0));

    fs::write(pair.engine.path("instep.toml"), "\nsoks = 1").unwrap();
    hang_up(&daemon);

    daemon.wait_for_metric(RELOADED_WELL, &[], |well| well == 0.0);
    eventually("the log names the line", || daemon.stderr().contains("line 2: unknown field `soks`"));
    pair.bob.load(&profiles(0..3));
    assert_eq!(pair.engine.set("limits.backlog", 10).sync().peer("bob").accepted, 3);

    hang_up(&daemon);

    daemon.wait_for_metric(RELOADED_WELL, &[], |well| well == 1.0);
    assert!(daemon.stderr().contains("need a restart"));
}
