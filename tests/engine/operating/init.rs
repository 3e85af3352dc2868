//! `instep init`

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;
use toml::Table;

use super::{assert_contains, json, read, run_in, start_in};
use crate::support::{Author, Client, Node, PASSPHRASE, Port, Process, eventually, profiles, program};

/// It is only ever converted, never run.
const NODE_TOML: &str = r#"# The node in the attic.
[node]
name = "attic"  # as listed

# Since spring.
[[peer]]
name = "keyed"
address = "exampleexampleexampleexampleexampleexampleexampleexample.onion"
key = "ed25519:olzobfijldprv3zz7ryd7yvieespmry5ybzikgrz4o54vwioddna"
groups = "*,!talk@*"  # no chatter

[[peer]]
name = "shared-secret"
address = "127.0.0.1:2119"
password = "pässword"

[[peer]]
name = "open"
address = "127.0.0.1:3119"

[blobs]  # after the peers
enabled = true
"#;

fn directory_with(node_toml: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("node.toml"), node_toml).unwrap();
    directory
}

/// One key of each peer in a written file.
fn of_peers(directory: &TempDir, file: &str, key: &str) -> Vec<String> {
    let table: Table = read(directory.path().join(file)).parse().unwrap();
    let value = |peer: &toml::Value| peer.get(key).map_or("*", |value| value.as_str().unwrap()).to_owned();
    table["peer"].as_array().unwrap().iter().map(value).collect()
}

#[test]
fn the_written_files_run_a_node_and_an_engine_that_peers_take_for_the_node() {
    let (home, mut bob) = (Node::new("home"), Node::new("bob"));
    bob.peer(home.as_peer().passive()).start();
    bob.load(&profiles(0..5));
    let directory = home.key_vault().parent().unwrap().to_owned();
    let node_toml = format!(
        "[node]\nname = 'home'\nmin_pow = 6\nmin_ripe = '-'\n\n\
         [[peer]]\nname = 'bob'\naddress = '{}'\nkey = '{}'\n\n\
         [[peer]]\nname = 'loader'\naddress = '{}'\npassword = 'loader'\ngroups = ''\npull = ''\n",
        bob.address(),
        bob.key(),
        home.address(),
    );
    fs::write(directory.join("node.toml"), node_toml).unwrap();
    let ports = [Port::reserve(), Port::reserve()];
    let [at_home, listen, http] =
        [home.address(), ports[0].address(), ports[1].address()].map(|at| at.to_string());

    run_in(&directory, &["init", "--home", &at_home, "--listen", &listen, "--http", &http]).success();

    let mut node = program("unseenet-node");
    node.current_dir(&directory).env("UNSEENET_NODE_PASSPHRASE", PASSPHRASE);
    node.args([
        "--no-tor",
        "--monitor",
        "off",
        "--data",
        ".",
        "--config",
        "node.instep.toml",
        "--listen",
        &at_home,
    ]);
    let mut node = Process::spawn("home", &mut node);
    node.wait_until_listening(home.address());
    let daemon = start_in(&directory, &["run"]);
    eventually("the daemon runs", || daemon.stderr().contains("running"));
    let own = Author::new(9).profile().sign();
    home.post(&own);
    run_in(&directory, &["sync"]).success();

    assert!(bob.has(&own));
    home.assert_in_step_with(&bob);
    let doctor = json(run_in(&directory, &["doctor", "--json"]).success());
    assert!(doctor["checks"].as_array().unwrap().iter().all(|check| check["grade"] == "ok"), "{doctor:#}");
}

#[test]
fn keeps_comments_and_says_what_to_do_next() {
    let directory = directory_with(NODE_TOML);
    fs::write(directory.path().join("node_key.vault"), "").unwrap();

    let said = run_in(directory.path(), &["init"]).success().stdout;

    assert_contains(
        &said,
        &["UNSEENET_NODE_PASSPHRASE", "system Tor", "CREATE INDEX", "--config node.instep.toml"],
    );
    assert_eq!(read(directory.path().join("node.toml")), NODE_TOML);
    let key = run_in(directory.path(), &["key"]).success().stdout;
    let comments =
        ["# The node in the attic.", "# as listed", "# Since spring.", "# no chatter", "# after the peers"];
    assert_contains(&read(directory.path().join("node.instep.toml")), &comments);
    assert_eq!(of_peers(&directory, "node.instep.toml", "key")[3], key.trim());
    for file in ["instep.toml", "node.instep.toml"] {
        let mode = fs::metadata(directory.path().join(file)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{file} holds a password");
    }
    run_in(directory.path(), &["check-config"]).success();
}

#[test]
fn takes_sending_over_only_where_the_engine_can_log_in() {
    let directory = directory_with(&NODE_TOML.replace("enabled = true", "enabled = false"));

    let said = run_in(directory.path(), &["init"]).success().stdout;

    assert_contains(&said, &["goes on sending to keyed, open,", "--node-data"]);
    assert_eq!(of_peers(&directory, "node.instep.toml", "groups"), ["*,!talk@*", "", "*", "*"]);
    assert_eq!(of_peers(&directory, "instep.toml", "groups"), ["", "*", ""]);

    fs::create_dir(directory.path().join("elsewhere")).unwrap();
    fs::write(directory.path().join("elsewhere/node_key.vault"), "").unwrap();
    let said = run_in(directory.path(), &["init", "--force", "--node-data", "elsewhere"]).success().stdout;

    assert_contains(&said, &["goes on sending to open,"]);
    assert_eq!(of_peers(&directory, "node.instep.toml", "groups"), ["", "", "*", "*"]);
    assert_eq!(of_peers(&directory, "node.instep.toml", "pull"), [""; 4]);
    assert_eq!(of_peers(&directory, "instep.toml", "groups"), ["*,!talk@*", "*", ""]);
}

#[test]
fn leaves_a_node_that_carries_files_the_groups_with_which_it_asks_for_them() {
    let directory =
        directory_with(&NODE_TOML.replace("enabled = true", "enabled = 'yes'\ngroups = 'pictures.*'"));
    fs::write(directory.path().join("node_key.vault"), "").unwrap();

    run_in(directory.path(), &["init"]).success();

    let at_the_node = ["pictures.*,!talk@*", "pictures.*", "*", "*"];
    assert_eq!(of_peers(&directory, "node.instep.toml", "groups"), at_the_node);
    assert_eq!(of_peers(&directory, "instep.toml", "groups"), ["*,!talk@*", "*", ""]);
}

#[test]
fn never_overwrites_unasked_and_never_the_original() {
    for (there, other) in [("instep.toml", "node.instep.toml"), ("node.instep.toml", "instep.toml")] {
        let directory = directory_with(NODE_TOML);
        fs::write(directory.path().join(there), "mine").unwrap();

        run_in(directory.path(), &["init"]).exits_with(2).assert_says("--force");
        run_in(directory.path(), &["init", "--force", "--config", "./node.toml"]).exits_with(2);

        assert_eq!(read(directory.path().join(there)), "mine");
        assert_eq!(read(directory.path().join("node.toml")), NODE_TOML);
        assert!(!directory.path().join(other).exists());
    }
}

#[test]
fn reads_a_file_from_windows_and_peers_written_inline() {
    let inline =
        "peer = [{ name = 'one', address = '127.0.0.1:2119', password = 'p' }]\n[node]\nname = 'n'\n";
    for (text, peers) in [(format!("\u{feff}{}", NODE_TOML.replace('\n', "\r\n")), 3), (inline.into(), 1)] {
        let directory = directory_with(&text);

        run_in(directory.path(), &["init"]).success();

        assert_eq!(of_peers(&directory, "instep.toml", "name").len(), peers);
        assert_eq!(of_peers(&directory, "node.instep.toml", "pull"), vec![""; peers + 1]);
    }
}

#[test]
fn writes_nothing_for_a_file_that_it_cannot_convert() {
    for (text, cause) in [
        (NODE_TOML.replace("\"attic\"", "attic"), "line 3"),
        (NODE_TOML.replace("\"open\"", "\"keyed\""), "already a peer named \"keyed\""),
        (NODE_TOML.replace("\"open\"", "\"instep\""), "from before the engine"),
    ] {
        let directory = directory_with(&text);

        run_in(directory.path(), &["init"]).exits_with(2).assert_says(cause);

        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}

#[test]
fn without_a_server_it_sets_up_an_embedded_store() {
    let (directory, ports) = (TempDir::new().unwrap(), [Port::reserve(), Port::reserve()]);
    let [listen, http] = ports.each_ref().map(|port| port.address().to_string());

    run_in(directory.path(), &["init", "--listen", &listen, "--http", &http]).success();

    let mut daemon = start_in(directory.path(), &["run"]);
    daemon.wait_until_listening(ports[0].address());
    assert!(Client::connect(ports[0].address()).items().is_empty());
    run_in(directory.path(), &["doctor"]).success();
}
