//! The metrics, alert rules and dashboards, with Prometheus's and Grafana's own tools.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::prometheus::Prometheus;
use super::{assert_contains, avatars, read, settled_daemon, shipped};
use crate::pair::Pair;
use crate::support::{Engine, Metrics, Process, eventually, profiles, program};

const DASHBOARDS: [&str; 2] = ["overview.json", "peer.json"];

fn dashboard(name: &str) -> Value {
    serde_json::from_str(&read(shipped("dashboards/grafana").join(name))).unwrap()
}

fn panels(dashboard: &Value) -> impl Iterator<Item = &Value> {
    dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row")
}

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '_'));
    words.filter(|word| word.len() > "instep_".len() && word.starts_with("instep_")).collect()
}

#[test]
fn metrics_pass_promtool_start_at_zero_and_match_the_rules_and_the_manual() {
    let (mut engine, peer) = (Engine::embedded(), Engine::new());
    let daemon = engine.peer(peer.as_peer().passive()).daemon();
    daemon.wait_until_ready();
    let scrape = daemon.get("/metrics").1;
    fs::write(engine.path("scrape"), &scrape).unwrap();

    let lint = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(File::open(engine.path("scrape")).unwrap())
        .output();

    let lint = lint.expect("promtool; run scripts/install-tools");
    assert!(lint.status.success(), "{}", String::from_utf8_lossy(&lint.stderr));
    let metrics = Metrics::parse(&scrape);
    for counter in metrics.names().filter(|name| name.starts_with("instep_") && name.ends_with("_total")) {
        assert_eq!(metrics.get(counter, &[]), Some(0.0), "{counter}");
    }
    let declared: String =
        scrape.lines().filter(|line| line.starts_with("# TYPE")).collect::<Vec<_>>().join("\n");
    let exported = metrics_named_in(&declared);
    assert_eq!(metrics_named_in(&read(shipped("docs/metrics.md"))), exported);
    assert!(metrics_named_in(&read(shipped("dashboards/alerts.yml"))).is_subset(&exported));
}

#[test]
fn each_alert_fires_stays_quiet_and_has_a_runbook_entry() {
    let mut promtool = Command::new("promtool");
    promtool.args(["test", "rules"]).arg(shipped("dashboards/alerts.test.yml"));
    Process::spawn("promtool", &mut promtool).wait().success();

    let [rules, cases, manual] = ["dashboards/alerts.yml", "dashboards/alerts.test.yml", "docs/metrics.md"]
        .map(|path| read(shipped(path)));
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        let case =
            cases.split("  - name: ").find(|case| case.starts_with(&format!("{alert}\n"))).expect(alert);
        assert_contains(
            case,
            &["instance=\"firing\"", "instance=\"quiet\"", &format!("alertname: {alert}\n")],
        );
        assert_contains(&manual, &[&format!("### {alert}\n")]);
    }
}

#[test]
fn every_panel_and_variable_gets_data_from_a_running_network() {
    let pair = Pair::start_with(|pair| {
        pair.bob.set("node.avatars", "accept");
    });
    pair.bob.load(profiles(0..10).iter().chain(&avatars(0..2)));
    pair.home.load(&profiles(10..20));
    let daemon = settled_daemon(&pair.engine);
    let config: toml::Table = read(pair.engine.path("instep.toml")).parse().unwrap();
    let instance = config["http"].as_str().unwrap();
    let prometheus = Prometheus::scraping(instance);
    eventually("there are two scrapes for a rate", || {
        !prometheus.query("rate(instep_home_up[5m])").is_empty()
    });
    let assert_has_data = |query: &str| {
        let values =
            [("$job", "instep"), ("$instance", instance), ("$peer", "bob"), ("$__rate_interval", "5m")];
        let query = values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
        // A scrape that times out on a busy machine leaves a gap.
        eventually(&format!("{query} returns data"), || !prometheus.query(&query).is_empty());
    };

    for dashboard in DASHBOARDS.map(dashboard) {
        for target in panels(&dashboard).flat_map(|panel| panel["targets"].as_array().unwrap()) {
            assert_has_data(target["expr"].as_str().unwrap());
        }
        for variable in &dashboard["templating"]["list"].as_array().unwrap()[1..] {
            let arguments =
                variable["query"].as_str().unwrap().trim_start_matches("label_values(").trim_end_matches(')');
            let (series, label) = arguments.rsplit_once(", ").unwrap();
            assert_has_data(&format!("{series} unless on ({label}) vector(1)"));
        }
    }
    let scrape = daemon.get("/metrics").1;
    assert!(!scrape.contains("127.0.0.1") && !scrape.contains('@'), "an address or ID in:\n{scrape}");
}

#[test]
fn dashboards_fit_grafanas_schema_and_are_what_their_source_builds() {
    let built = TempDir::new().unwrap();
    Process::spawn(
        "build.py",
        program("python").arg("-B").arg(shipped("dashboards/build.py")).arg(built.path()),
    )
    .wait()
    .success();
    let mut check = program("python");
    check
        .arg(shipped("tests/engine/operating/grafana_schema.py"))
        .args(DASHBOARDS)
        .current_dir(shipped("dashboards/grafana"));
    Process::spawn("grafana_schema.py", &mut check).wait().success();

    for name in DASHBOARDS {
        assert!(
            read(built.path().join(name)) == read(shipped("dashboards/grafana").join(name)),
            "run dashboards/build.py"
        );
        let dashboard = dashboard(name);
        let variables: Vec<_> = dashboard["templating"]["list"]
            .as_array()
            .unwrap()
            .iter()
            .map(|variable| &variable["name"])
            .collect();
        assert_eq!(variables, ["datasource", "job", "instance", "peer"]);
        for panel in panels(&dashboard) {
            assert!(
                panel["description"].is_string() && panel["fieldConfig"]["defaults"]["unit"].is_string(),
                "{panel}"
            );
            assert_eq!(panel["datasource"]["uid"], "${datasource}");
        }
    }
}
