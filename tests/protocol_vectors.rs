//! The protocol library against the recorded behaviour of unseenet 0.5.0.

use bytes::Bytes;
use chrono::DateTime;
use data_encoding::BASE64;
use instep::protocol::{
    Article, Challenge, GroupId, KeyBound, Kind, Policy, Refusal, SecretKey, Timestamp, VaultError, check,
    mirror, open_vault,
};
use serde::Deserialize;
use serde_json::Value;

/// The refusals that depend on what a server holds, or on rules that `check` leaves to it.
const LEFT_TO_THE_SERVER: &[&str] = &[
    "date-post-past-retention",
    "date-unparseable",
    "duplicate",
    "feed-wrong-view",
    "local-post-from-peer",
    "manifest-after-rmgroup",
    "manifest-changes-type",
    "missing-subject",
    "post-in-channel-by-stranger",
    "post-without-manifest",
    "postage-group-minimum",
    "postage-unripe-surcharge-short",
    "ripe-below-level-0",
    "ripe-chain-of-other-key",
    "ripe-older-version",
    "ripening-chain-not-held",
    "ripening-header-missing",
    "rmgroup-by-stranger",
    "scaled-level-1-surcharge-short",
    "scaled-point-newer-than-held-chain",
    "state-too-soon",
    "unknown-control",
];

#[derive(Deserialize)]
struct Case {
    name: String,
    now: String,
    policy: Value,
    #[serde(default)]
    held: Vec<String>,
    via: String,
    article: String,
    verdict: String,
    group: Option<String>,
    message_id: Option<String>,
    serial: Option<u64>,
    expires: Option<String>,
    item_key: Option<String>,
    current: Option<bool>,
    quirk: Option<Value>,
}

impl Case {
    fn from_peers() -> impl Iterator<Item = Self> {
        let cases =
            include_str!("vectors/articles.jsonl").lines().map(|line| serde_json::from_str(line).unwrap());
        cases.filter(|case: &Self| case.via == "peer")
    }

    fn policy(&self) -> Policy {
        Policy { retention_days: 90, ..Policy::deserialize(&self.policy).unwrap() }
    }

    fn has_real_thresholds(&self) -> bool {
        self.policy.get("ripe_shift").is_none()
    }

    fn check(&self) -> Result<Article, Refusal> {
        check(octets(&self.article), &self.policy(), &KeyBound::default(), timestamp(&self.now))
    }

    fn held(&self) -> Vec<Article> {
        self.held.iter().map(|article| Article::parse(octets(article)).unwrap()).collect()
    }
}

fn octets(base64: &str) -> Bytes {
    BASE64.decode(base64.as_bytes()).unwrap().into()
}

fn timestamp(rfc3339: &str) -> Timestamp {
    DateTime::parse_from_rfc3339(rfc3339).unwrap().timestamp()
}

fn servers_word<T>(verdict: &Result<T, Refusal>) -> &'static str {
    use Refusal::*;
    match verdict {
        // The server stores a manifest that loses, without making it current.
        Ok(_) | Err(Stale) => "ok",
        Err(Syntax | Fields) => "syntax",
        Err(Date | FutureDate) => "date",
        Err(Owner | Immutable) => "permission",
        Err(Expired | Local | Removed | Avatar | Site) => "group",
        Err(Unripened) => "later",
        Err(other) => other.label(),
    }
}

fn manifest_of<'a>(held: &'a [Article], group: &GroupId) -> Option<&'a Article> {
    held.iter().rfind(|article| article.kind() == Kind::Manifest && article.group() == group)
}

#[test]
fn check_gives_the_servers_verdict_wherever_that_is_certain() {
    for case in Case::from_peers() {
        let expected = match case.name.as_str() {
            "serial-as-string" | "serial-2-pow-63" => "syntax",
            name if LEFT_TO_THE_SERVER.contains(&name) => "ok",
            _ => &case.verdict,
        };
        assert_eq!(servers_word(&case.check()), expected, "{}", case.name);
    }
}

#[test]
fn accepted_articles_read_as_the_server_read_them() {
    for case in Case::from_peers().filter(|case| case.verdict == "ok" && case.quirk.is_none()) {
        let article = case.check().unwrap();
        assert_eq!(Some(article.id().to_string()), case.message_id);
        assert_eq!(Some(article.group().to_string()), case.group);
        assert_eq!(article.manifest().map(|manifest| manifest.serial), case.serial, "{}", case.name);
        let expires = article.manifest().and_then(|manifest| manifest.expires);
        assert_eq!(expires, case.expires.as_deref().map(timestamp), "{}", case.name);
        let is_item = article.kind() == Kind::Manifest && KeyBound::default().contains(article.group());
        assert_eq!(is_item.then(|| hex::encode(article.group().key())), case.item_key, "{}", case.name);
    }
}

#[test]
fn offers_go_out_if_the_server_accepts_and_stay_back_if_they_are_underpaid() {
    for case in Case::from_peers().filter(Case::has_real_thresholds) {
        let (Ok(article), held) = (Article::parse(octets(&case.article)), case.held()) else { continue };
        let verdict =
            case.policy().would_take(&article, manifest_of(&held, article.group()), &KeyBound::default());
        if matches!(case.verdict.as_str(), "ok" | "postage" | "size") {
            assert_eq!(servers_word(&verdict), case.verdict, "{}", case.name);
        }
    }
}

/// What a mirror that holds the case's articles makes of it.
fn mirror_verdict(case: &Case, key_bound: &KeyBound) -> Result<(), Refusal> {
    let (policy, held) = (case.policy(), case.held());
    let article = check(octets(&case.article), &policy, key_bound, timestamp(&case.now))?;
    mirror::examine(&article, &policy, key_bound)?;
    let authors_ripe = article.ripe_group().and_then(|group| manifest_of(&held, &group));
    mirror::admit(&article, manifest_of(&held, article.group()), authors_ripe, &policy)
}

#[test]
fn the_mirror_gives_the_servers_verdict_on_manifests_and_removals() {
    let left_to_the_store = ["duplicate", "manifest-after-rmgroup"];
    let mut judged = 0;
    for case in Case::from_peers().filter(|case| case.quirk.is_none() && case.has_real_thresholds()) {
        let Ok(article) = Article::parse(octets(&case.article)) else { continue };
        let key_bound = KeyBound::default();
        let is_state = article.kind() == Kind::Removal
            || (article.kind() == Kind::Manifest && key_bound.contains(article.group()));
        if !is_state || left_to_the_store.contains(&case.name.as_str()) {
            continue;
        }

        let verdict = mirror_verdict(&case, &key_bound);
        if !mirror::VERIFIES_RIPENING && article.group().name() == "ripe" && case.check().is_ok() {
            assert_eq!(verdict, Err(Refusal::Unverifiable), "{}", case.name);
        } else {
            assert_eq!(servers_word(&verdict), case.verdict, "{}", case.name);
            assert_eq!(verdict == Err(Refusal::Stale), case.current == Some(false), "{}", case.name);
        }
        judged += 1;
    }
    assert!(judged > 60, "only {judged} cases were judged");
}

fn peer_auth() -> Value {
    serde_json::from_str(include_str!("vectors/peer-auth.json")).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn logs_in_as_recorded() {
    let login = peer_auth();
    let client = SecretKey::from_seed(hex::FromHex::from_hex(text(&login["client"]["seed_hex"])).unwrap());
    assert_eq!(client.public().to_string(), login["client"]["public_key"]);
    assert_eq!(client.public().fingerprint(), login["client"]["fingerprint"]);

    let line = text(&login["transcript"][1]).strip_prefix("S: 383 ").unwrap();
    let challenge = Challenge::parse(line).unwrap();
    let proof = text(&login["proof"]);
    assert_eq!(challenge.to_string(), line);
    assert_eq!(challenge.prove(&client), proof);
    assert!(challenge.verify(&client.public(), proof));

    assert!(!challenge.verify(&challenge.server, proof));
    assert!(!Challenge { nonce: [0; 32], ..challenge }.verify(&client.public(), proof));
    assert!(!Challenge { server: client.public(), ..challenge }.verify(&client.public(), proof));
}

#[test]
fn opens_the_servers_vaults() {
    for vault in peer_auth()["vaults"].as_array().unwrap() {
        let key = open_vault(&octets(text(&vault["file_base64"])), text(&vault["passphrase"])).unwrap();
        assert_eq!(hex::encode(*key.seed()), vault["seed_hex"]);
        assert_eq!(key.public().to_string(), vault["public_key"]);
    }
}

#[test]
fn says_why_a_vault_stays_shut() {
    let mut file = octets(text(&peer_auth()["vaults"][1]["file_base64"])).to_vec();
    assert_eq!(open_vault(&file, "wrong").err(), Some(VaultError::Passphrase));
    assert_eq!(open_vault(&file[..100], "wrong").err(), Some(VaultError::Format));
    file[13..17].fill(0xff);
    assert_eq!(open_vault(&file, "wrong").err(), Some(VaultError::Cost { passes: 1, memory_kib: u32::MAX }));
}
