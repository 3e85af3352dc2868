//! The recorded verdicts of the real server, against the embedded store.

use bytes::Bytes;
use chrono::DateTime;
use data_encoding::BASE64;
use instep::config::{Config, HomeConfig};
use instep::protocol::{GroupId, KeyBound, Timestamp, VERIFIES_RIPENING};
use serde_json::Value;
use tempfile::TempDir;

use crate::clocked::Clocked;

fn octets(base64: &Value) -> Bytes {
    BASE64.decode(base64.as_str().unwrap().as_bytes()).unwrap().into()
}

fn time(rfc3339: &Value) -> Option<Timestamp> {
    Some(DateTime::parse_from_rfc3339(rfc3339.as_str()?).unwrap().timestamp())
}

/// Read without the library, since some of the articles are malformed.
fn header(article: &[u8], name: &str) -> String {
    let text = String::from_utf8_lossy(article);
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default().to_owned()
}

fn is_about_state_or_a_removal(case: &Value) -> bool {
    let article = octets(&case["article"]);
    let group = GroupId::parse(&header(&article, "Newsgroups"));
    let is_key_bound = group.is_some_and(|group| KeyBound::default().contains(&group));
    (is_key_bound && header(&article, "Control") == "manifest")
        || case["name"].as_str().unwrap().contains("rmgroup")
}

fn open(case: &Value, directory: &TempDir) -> Result<Clocked, String> {
    let keys = ["min_pow", "min_ripe", "avatars", "sites"];
    let text = keys.map(|key| format!("policy.{key} = {}\n", case["policy"][key])).concat();
    let mut config = Config::parse(&text, &directory.path().join("instep.toml")).unwrap();
    if let HomeConfig::Embedded(policy) = &mut config.home {
        policy.ripe_shift = case["policy"]["ripe_shift"].as_u64().unwrap_or(0).try_into().unwrap();
    }
    Clocked::try_start(config, time(&case["held_now"]).or(time(&case["now"])).unwrap())
}

fn servers_word(outcome: &str) -> &str {
    match outcome {
        "accepted" => "ok",
        "fields" => "syntax",
        "future_date" => "date",
        "owner" | "immutable" => "permission",
        "expired" | "removed" | "avatar" | "site" | "not_carried" => "group",
        "unripened" => "later",
        other => other,
    }
}

fn expected(case: &Value) -> &str {
    let is_ripe = header(&octets(&case["article"]), "Newsgroups").starts_with("ripe@");
    match case["name"].as_str().unwrap() {
        _ if is_ripe && !VERIFIES_RIPENING && case["verdict"] != "size" => "excluded",
        // The server takes this from its own users only, and a mirror has none.
        "local-inbox-posted" => "local",
        // The server's word is `ripening`. It too takes the article once it has the newer `ripe@`.
        "scaled-point-newer-than-held-chain" => "later",
        _ if case["current"] == false => "stale",
        _ => case["verdict"].as_str().unwrap(),
    }
}

#[test]
fn manifests_and_removals_get_the_servers_outcome() {
    let cases =
        include_str!("../vectors/articles.jsonl").lines().map(|line| serde_json::from_str(line).unwrap());
    let cases: Vec<Value> = cases.filter(is_about_state_or_a_removal).collect();
    let cases: Vec<_> = cases.iter().filter(|case| case["quirk"].is_null()).collect();
    assert_eq!(cases.len(), 81);
    let mut departures = Vec::new();
    for case in cases {
        let (name, directory) = (&case["name"], TempDir::new().unwrap());
        let opened = open(case, &directory);
        if !VERIFIES_RIPENING && case["policy"]["min_ripe"] != "-" {
            assert!(opened.is_err_and(|error| error.contains("--features vdf")), "{name}");
            continue;
        }
        let store = opened.unwrap();
        for held in case["held"].as_array().into_iter().flatten() {
            store.publish(vec![octets(held)]);
        }
        store.advance(time(&case["now"]).unwrap() - store.now());
        let article = octets(&case["article"]);
        let outcome = servers_word(store.publish(vec![article.clone()]).into_keys().next().unwrap());
        if outcome != expected(case) {
            departures.push(format!("{name}: {outcome}, not {}", expected(case)));
        }
        let group = GroupId::parse(&header(&article, "Newsgroups")).unwrap();
        let current = store.handles.context.home.index().read().get((&group).into()).map(ToString::to_string);
        let is_item = outcome == "duplicate" || (outcome == "ok" && case["current"] == true);
        assert_eq!(current == Some(header(&article, "Message-ID")), is_item, "{name}");
    }
    assert!(departures.is_empty(), "{departures:#?}");
}
