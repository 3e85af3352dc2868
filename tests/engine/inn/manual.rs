//! The set-up in `docs/inn.md`, word for word, on top of the files that Debian ships.

use std::process::Command;

use toml::Table;

use crate::support::{Article, Engine, Inn, Process, eventually, plain_article};

const MANUAL: &str = include_str!("../../../docs/inn.md");

/// The language and text of each fenced block under "Set-up".
fn set_up_blocks() -> impl Iterator<Item = (&'static str, &'static str)> {
    let section = MANUAL.split("\n## ").find(|section| section.starts_with("Set-up\n")).expect("the section");
    section.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').expect("a block"))
}

/// Does what the blocks say, with this test's addresses and paths.
fn follow_the_manual(engine: &mut Engine, home: &Inn, bob: &Inn) {
    for (language, text) in set_up_blocks() {
        let file = text.lines().next().and_then(|line| line.strip_prefix("# /etc/news/"));
        let text = home
            .with_own_paths(text)
            .replace("127.0.0.1:1120", &engine.address().to_string())
            .replace("port-number: 1120", &format!("port-number: {}", engine.address().port()))
            .replace("127.0.0.1:119", &home.address().to_string())
            .replace("news.example.org", &bob.address().to_string());
        match (language, file) {
            ("toml", None) => {
                for (key, value) in text.parse::<Table>().expect("valid TOML") {
                    engine.set(&key, value);
                }
            }
            ("sh", None) => {
                Process::spawn("sh", Command::new("sh").args(["-ec", &text])).wait().success();
            }
            ("text", Some(file)) => {
                home.append(file, &text);
            }
            _ => panic!("this block names no file:\n{text}"),
        }
    }
}

/// What a local user who has not logged in is told about posting and reading.
fn local_rights(home: &Inn) -> (u16, Vec<String>) {
    let mut client = home.client();
    let greeting = client.command("MODE READER").code();
    let mut capabilities = client.command("CAPABILITIES").lines();
    // A login becomes possible, which takes nothing away.
    capabilities.retain(|line| !line.starts_with("AUTHINFO") && !line.starts_with("SASL"));
    (greeting, capabilities)
}

fn post(home: &Inn, name: &str, group: &str, headers: &str) -> [Article; 1] {
    let article = plain_article(name, group, 0, headers, b"Hello.");
    home.reader().post(&article).expect(240);
    [article]
}

#[test]
fn the_set_up_works_and_takes_nothing_from_local_users() {
    let (mut engine, mut home, bob) = (Engine::new(), Inn::as_debian_ships_it("home"), Inn::started("bob"));
    home.start();
    let rights_before = local_rights(&home);

    follow_the_manual(&mut engine, &home, &bob);
    let daemon = engine.daemon();
    daemon.wait_until_ready();
    home.control(&["reload", "all", "instep"]);

    assert_eq!(local_rights(&home), rights_before);
    let private = [
        post(&home, "private", "local.talk", ""),
        post(&home, "private-cancel", "local.talk", "Control: cancel <earlier@example.test>\r\n"),
    ];
    let public = [
        post(&home, "public", "misc.test", ""),
        post(&home, "public-cancel", "misc.test", "Control: cancel <other@example.test>\r\n"),
        post(&home, "namesake", "misc.test", "Path: instep\r\n"),
    ];
    eventually("the peer has the public posts", || bob.holds(public.as_flattened()));

    let theirs = [plain_article("theirs", "misc.other", 0, "", b"Hello.")];
    bob.load(&theirs);
    engine.sync();
    assert!(home.holds(&theirs));
    let private = private.as_flattened();
    assert_eq!(bob.reader().missing(private), private.iter().map(|article| &article.id).collect::<Vec<_>>());

    let doctor = engine.run(&["doctor"]).success().stdout;
    assert!(doctor.contains("home offers its new"), "{doctor}");
}
