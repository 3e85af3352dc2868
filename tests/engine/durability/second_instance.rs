//! Two processes want one data directory.

use super::{assert_undamaged, embedded, manifests, start};
use crate::support::{Port, Pusher};

const IN_USE: &str = "another instep is using";

#[test]
fn a_second_daemon_is_turned_away_and_disturbs_nothing() {
    let mut engine = embedded();
    let mut pusher = Pusher::to(&mut engine);
    let daemon = start(&engine);
    pusher.waiting = manifests(0..10);
    pusher.finish();

    engine.run(&["run"]).exits_with(1).assert_says(IN_USE);
    // Commands still find the first.
    engine.sync();

    // With other ports and no control socket to find, only the lock is left to stop it.
    std::fs::remove_dir_all(engine.path("data/control")).unwrap();
    let ports = [Port::reserve(), Port::reserve()];
    engine.set("listen", ports[0].address().to_string()).set("http", ports[1].address().to_string());
    engine.run(&["run"]).exits_with(1).assert_says(IN_USE);
    engine.run(&["sync"]).exits_with(1).assert_says(IN_USE);

    pusher.waiting = manifests(10..20);
    pusher.finish();
    pusher.assert_nothing_lost();
    assert_undamaged(&daemon);
}
