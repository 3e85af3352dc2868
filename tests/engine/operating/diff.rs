//! `instep diff`

use std::fs;
use std::net::SocketAddr;

use instep::protocol::HOUR;
use instep::reconcile::Item;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_contains, json, read, run_in};
use crate::support::{Article, Author, Link, Node, Output, Port, ScriptedPeer, profiles};

/// Two servers, and a directory to run the command in.
struct Two {
    nodes: [Node; 2],
    directory: TempDir,
}

impl Two {
    fn start() -> Self {
        let mut nodes = ["first", "second"].map(Node::new);
        nodes.iter_mut().for_each(Node::start);
        Self { nodes, directory: TempDir::new().unwrap() }
    }

    fn diff(&self, options: &[&str]) -> Output {
        self.diff_at(self.nodes.each_ref().map(Node::address), options)
    }

    fn diff_at(&self, servers: [SocketAddr; 2], options: &[&str]) -> Output {
        let [first, second] = servers.map(|address| address.to_string());
        run_in(self.directory.path(), &[&["diff", &first, &second], options].concat())
    }

    fn backdate_saved_run(&self) {
        let path = self.directory.path().join("run");
        let mut run: Value = serde_json::from_str(&read(&path)).unwrap();
        run["at"] = (run["at"].as_i64().unwrap() - 6 * HOUR).into();
        fs::write(path, run.to_string()).unwrap();
    }
}

fn key(manifest: &Article) -> String {
    Item::of(&manifest.group, manifest.id.parse().unwrap()).key.to_string()
}

#[test]
fn counts_places_and_lists_the_differences() {
    let two = Two::start();
    let [first, second] = &two.nodes;
    assert_contains(&two.diff(&[]).success().stdout, &["in step"]);
    let (manifests, renewed) = (profiles(0..10), Author::new(4).profile().serial(2).sign());
    first.load(&manifests[..7]);
    second.load(manifests[2..].iter().chain([&renewed]));

    let counts = json(two.diff(&["--json"]).success());
    let report = json(two.diff(&["--json", "--ranges", "--items"]).success());
    let text = two.diff(&["--ranges", "--items"]).success().stdout;

    assert_eq!(
        counts,
        json!({ "first_items": 7, "second_items": 8, "only_first": 2, "only_second": 3, "different": 1 })
    );
    assert_eq!(report["ranges"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), 6);
    let items = report["items"].as_array().unwrap();
    assert_eq!(items.len(), 6);
    assert!(items.contains(&json!({ "key": key(&renewed), "first": manifests[4].id, "second": renewed.id })));
    let only_second = &manifests[9];
    assert_contains(
        &text,
        &[
            &format!("prefix {}:", &key(only_second)[..2]),
            &format!("{} - {}", key(only_second), only_second.id),
        ],
    );
}

#[test]
fn moves_no_article_and_costs_what_the_differences_cost() {
    let two = Two::start();
    let common = profiles(0..300);
    two.nodes.iter().for_each(|node| node.load(&common));
    let cost = || {
        let links = two.nodes.each_ref().map(|node| Link::to(node.address()));
        two.diff_at(links.each_ref().map(Link::address), &[]).success();
        for verb in ["ARTICLE", "HEAD", "BODY", "XUN-MANIFESTS", "CHECK", "TAKETHIS", "IHAVE"] {
            assert_eq!(links[0].commands.count(verb) + links[1].commands.count(verb), 0, "{verb}");
        }
        (links[0].commands.count("XUN-RECONCILE"), links[0].bytes_to_client())
    };

    let (equal_rounds, equal_octets) = cost();
    two.nodes[1].load(&profiles(2000..2001));
    let (rounds, octets) = cost();

    // Listing all items would take 30,000 octets.
    assert!(equal_rounds == 1 && equal_octets < 5000, "{equal_rounds} rounds, {equal_octets} octets");
    assert!(rounds <= 3 && octets < 10_000, "{rounds} rounds, {octets} octets");
    assert_eq!(fs::read_dir(two.directory.path()).unwrap().count(), 0, "it keeps no state");
}

#[test]
fn judges_by_what_was_lacking_in_both_runs() {
    let two = Two::start();
    let [first, second] = &two.nodes;
    let (lacking, group) = (profiles(0..101), Author::new(0).group("talk").sign());
    second.load(lacking.iter().chain([&group]));
    second.post(&Author::new(0).group("here").set("local", true).sign());
    two.diff(&["--save", "run"]).success();
    two.diff(&["--earlier", "run"]).exits_with(2).assert_says("6 hours apart");
    two.backdate_saved_run();
    second.load(&profiles(200..220));
    let verdict = || json(two.diff(&["--earlier", "run", "--json"]).success());

    let text = two.diff(&["--earlier", "run"]).success().stdout;
    assert_contains(
        &text,
        &[
            "is incomplete",
            "lacked 101 of that node's 121",
            &format!("{} (", &key(&lacking[0])[..2]),
            &group.group,
        ],
    );
    assert!(!text.contains("here@"), "a local group is owed by nobody");

    first.load(&lacking[..1]);
    assert_eq!(verdict()["verdict"], "incomplete", "the group is still lacking");
    first.load([&group]);
    let report = verdict();
    assert_eq!(
        [&report["verdict"], &report["shortfall"]["items"], &report["note"]],
        [&json!("complete"), &json!(100), &Value::Null]
    );

    two.diff_at([second.address(), first.address()], &["--earlier", "run"])
        .exits_with(2)
        .assert_says("that run compared");
}

#[test]
fn names_the_server_that_cannot_be_compared() {
    let (two, closed) = (Two::start(), Port::reserve());
    let working = two.nodes[0].address();
    let old = ScriptedPeer::lacking(working, &["UNSEENET-RECONCILE"]);

    two.diff_at([working, closed.address()], &[]).exits_with(1).assert_says(&closed.address().to_string());
    two.diff_at([old.address(), working], &[])
        .exits_with(1)
        .assert_says(&format!("{} does not advertise", old.address()));
}
