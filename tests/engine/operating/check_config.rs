//! `instep check-config`

use std::fs;

use instep::config::Config;
use tempfile::TempDir;

use super::{assert_contains, json, run_in, shipped};
use crate::support::Output;

const GOOD: &str = r#"listen = "1120"
[home]
address = "127.0.0.1:1119"
[[peer]]
name = "Zürich 北"
address = "127.0.0.1:2119"
password = "hunter2"
[[peer]]
name = "second"
address = "127.0.0.1:3119"
key = "ed25519:olzobfijldprv3zz7ryd7yvieespmry5ybzikgrz4o54vwioddna"
groups = "*"
"#;

fn check(text: &str) -> Output {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("instep.toml"), text).unwrap();
    run_in(directory.path(), &["check-config", "--json"])
}

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn names_the_line_and_the_cause_of_each_mistake() {
    let onion = format!("{}.onion", "example".repeat(8));
    for (good, bad, line, cause) in [
        ("listen", "lisen", 1, "unknown field `lisen`"),
        ("\"1120\"", "\"nowhere\"", 1, "cannot listen"),
        ("groups", "group", 12, "unknown field `group`"),
        ("second", "Zürich 北", 9, "already a peer named"),
        ("ed25519:olzo", "ed25519:", 11, "key"),
        (":3119", ":port", 10, "port"),
        ("\"*\"", "\"a b,,[\"", 12, "pattern"),
        ("127.0.0.1:3119", &onion, 10, "set `socks`"),
        ("\"hunter2\"", "hunter2", 7, "quoted"),
    ] {
        let text = GOOD.replace(good, bad);
        for text in [from_windows(&text), text] {
            let said = check(&text).exits_with(2).stderr;

            assert_contains(&said, &[&format!("instep.toml, line {line}: "), cause]);
            assert!(!said.contains("hunter2"), "{said}");
        }
    }
}

#[test]
fn a_file_from_windows_loads_the_same() {
    let plain = json(check(GOOD).success());

    assert_eq!(json(check(&from_windows(GOOD)).success()), plain);
    assert_eq!(plain["peers"][0]["name"], "Zürich 北");
    assert!(!plain.to_string().contains("hunter2"));
}

#[test]
fn a_vault_that_is_not_there_is_named() {
    check(&GOOD.replace("[home]", "[home]\nkey_vault = 'lost.vault'"))
        .exits_with(2)
        .assert_says("lost.vault");
}

#[test]
fn a_missing_file_points_to_init() {
    run_in(TempDir::new().unwrap().path(), &["check-config"]).exits_with(2).assert_says("instep init");
}

#[test]
fn every_shipped_example_loads() {
    let files = fs::read_dir(shipped("config")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "toml")).collect();

    assert!(examples.len() >= 2);
    for example in examples {
        Config::load(&example).unwrap();
    }
}
