//! Rules that the recorded vectors do not reach, tried on composed articles.

use instep::protocol::compose::Draft;
use instep::protocol::{
    Article, Blob, BlobId, DAY, KeyBound, MinRipe, Policy, Refusal, SecretKey, Timestamp, check, mirror,
};
use serde_json::json;

const NOW: Timestamp = 1_800_000_000;
/// What [`cheap`] asks of an unripe key.
const PRICE: u32 = 12;

fn cheap() -> Policy {
    Policy { min_pow: 6, ..Policy::permissive() }
}

fn owner() -> SecretKey {
    SecretKey::from_seed([1; 32])
}

fn manifest(name: &str) -> Draft {
    Draft::manifest(&owner(), name, NOW)
}

fn signed(draft: &Draft, bits: u32) -> Article {
    Article::parse(draft.sign(bits)).unwrap()
}

fn examined(draft: &Draft, policy: &Policy) -> Result<Article, Refusal> {
    let article = check(draft.sign(PRICE), policy, &KeyBound::default(), NOW)?;
    mirror::examine(&article, policy, &KeyBound::default()).map(|()| article)
}

fn offer(policy: &Policy, draft: &Draft, bits: u32, group: Option<&Article>) -> Result<(), Refusal> {
    policy.would_take(&signed(draft, bits), group, &KeyBound::default())
}

/// A `Key-Ripening` value that no chain bears out.
fn claim(iterations: u64) -> String {
    format!("vdf-cg1; t={iterations}; y={}", "A".repeat(134))
}

#[test]
fn a_mirror_takes_every_key_bound_draft_and_its_removal() {
    for name in KeyBound::default().names().filter(|name| mirror::VERIFIES_RIPENING || *name != "ripe") {
        let first = examined(&manifest(name), &cheap()).unwrap();
        assert_eq!(mirror::admit(&first, None, None, &cheap()), Ok(()), "{name}");
        let removal = examined(&Draft::removal(&owner(), first.group(), NOW), &cheap()).unwrap();
        assert_eq!(mirror::admit(&removal, Some(&first), None, &cheap()), Ok(()), "{name}");
    }
}

#[test]
fn a_mirror_takes_no_posts_or_ordinary_groups() {
    let message = Draft::sealed_message(&owner(), manifest("inbox").group(), NOW, b"sealed");
    for draft in [manifest("talk"), message] {
        for policy in [cheap(), Policy { state_only: true, ..cheap() }] {
            assert_eq!(examined(&draft, &policy).err(), Some(Refusal::NotCarried));
        }
    }
}

#[test]
fn a_mirror_judges_each_field() {
    let key = owner().public();
    let link = |kind| json!({ "v": 1, "links": [{ "kind": kind, "value": "v" }] });
    let picture = |kind| json!({ "v": 1, "type": kind, "px": 32, "data": "_9j_" });
    for (name, field, valid, invalid) in [
        ("feed", "v", json!(1), json!(2)),
        ("feed", "name", json!("feed"), json!("other")),
        ("feed", "moderators", json!([key]), json!(["nobody"])),
        ("feed", "banned", json!([{ "key": key }]), json!([key])),
        ("feed", "kinds", json!(["chat"]), json!(["chat", "chat"])),
        ("feed", "comment_days", json!(1), json!(0)),
        ("feed", "max_pins", json!(25), json!(26)),
        ("feed", "reactions", json!(["👍", "👍🏽", "❤"]), json!(["❤", "❤\u{fe0f}"])),
        ("feed", "reactions", json!("any"), json!(["a"])),
        ("feed", "attachments", json!({ "max_size": 1 }), json!({})),
        ("site", "home", json!("a/b.md"), json!("a/../b")),
        ("state", "state", json!("x"), json!("")),
        ("names", "type", json!("open"), json!("state")),
        ("profile", "profile", link("x-own"), link("own")),
        ("profile", "profile", json!({ "v": 1, "lang": ["da-DK"] }), json!({ "v": 1, "lang": ["d"] })),
        ("avatar", "avatar", picture("image/jpeg"), picture("image/png")),
    ] {
        let verdict = |value| examined(&manifest(name).field(field, value), &cheap()).err();
        assert_eq!((verdict(valid), verdict(invalid)), (None, Some(Refusal::Syntax)), "{name} {field}");
    }
    for misplaced in [manifest("feed").field("ripening", json!({})), manifest("feed").attach(b"file")] {
        assert_eq!(examined(&misplaced, &cheap()).err(), Some(Refusal::Syntax));
    }
}

#[test]
fn an_unproven_level_earns_nothing_but_a_second_look() {
    let policy = Policy { min_pow: 8, ..cheap() };
    let admit = |draft: &Draft, bits| mirror::admit(&signed(draft, bits), None, None, &policy);
    let boastful = manifest("feed").header("Key-Ripening", claim(1 << 37));
    assert_eq!(admit(&boastful, 12), Err(Refusal::Unripened));
    assert_eq!(admit(&boastful, 14), Ok(()));
    assert_eq!(admit(&manifest("feed"), 12), Err(Refusal::Postage));
}

#[cfg(feature = "vdf")]
#[test]
fn a_point_counts_only_on_its_authors_chain() {
    use instep::protocol::compose::Ripening;

    let (short, long) = (Ripening::prove(&owner(), &[100]), Ripening::prove(&owner(), &[100, 200]));
    let older = examined(&Draft::ripe(&owner(), &short, NOW), &cheap()).unwrap();
    let newer = examined(&Draft::ripe(&owner(), &long, NOW).serial(2), &cheap()).unwrap();
    assert_eq!(mirror::admit(&newer, Some(&older), None, &cheap()), Ok(()));
    assert_eq!(newer.ripe_group(), None);

    let feed = signed(&manifest("feed").ripened(&long), 0);
    assert_eq!(feed.ripe_group().as_ref(), Some(newer.group()));
    assert!(feed.is_ripened_by(&newer) && !feed.is_ripened_by(&older));

    let stranger = SecretKey::from_seed([2; 32]);
    assert!(!signed(&Draft::manifest(&stranger, "feed", NOW).ripened(&long), 0).is_ripened_by(&newer));
    let borrowed = Draft::ripe(&stranger, &long, NOW);
    assert_eq!(examined(&borrowed, &cheap()).err(), Some(Refusal::Ripening));
    assert_eq!(examined(&borrowed, &Policy { min_pow: 8, ..cheap() }).err(), Some(Refusal::Postage));
}

#[test]
fn offers_follow_the_advertised_level_and_its_waivers() {
    let strict = Policy { min_pow: 8, min_ripe: MinRipe::Level(1), ..cheap() };
    let post = Draft::post(&owner(), manifest("talk").group(), NOW, "Hello");
    let at = |iterations| post.clone().header("Key-Ripening", claim(iterations));
    assert_eq!(offer(&strict, &at(1 << 26), 14, None), Err(Refusal::Ripening));
    assert_eq!(offer(&strict, &at(1 << 29), 12, None), Ok(()));

    let waiving = signed(&manifest("talk").field("min_ripe", json!("-")), 0);
    assert_eq!(offer(&strict, &post, 13, Some(&waiving)), Err(Refusal::Postage));
    assert_eq!(offer(&strict, &post, 14, Some(&waiving)), Ok(()));

    let message = Draft::sealed_message(&owner(), manifest("inbox").group(), NOW, b"sealed");
    assert_eq!(offer(&strict, &message, 14, None), Ok(()));
    assert_eq!(offer(&Policy::permissive(), &post, 0, None), Ok(()));
}

#[test]
fn large_blobs_cost_more() {
    let file = vec![0; 65_537];
    let post = Draft::post(&owner(), manifest("talk").group(), NOW, "Hello").attach(&file);
    assert_eq!(signed(&post, 0).blobs(), [Blob { id: BlobId::of(&file), size: file.len() }]);
    assert_eq!(offer(&cheap(), &post, PRICE, None), Err(Refusal::Postage));
    assert_eq!(offer(&cheap(), &post, PRICE + 1, None), Ok(()));
}

#[test]
fn sites_are_refused_under_any_name_but_their_removals_pass() {
    let no_sites = Policy { sites: false, ..cheap() };
    let wiki = manifest("wiki").field("type", json!("channel")).field("view", json!("pages"));
    assert_eq!(offer(&no_sites, &wiki, PRICE, None), Err(Refusal::Site));
    assert!(examined(&Draft::removal(&owner(), manifest("site").group(), NOW), &no_sites).is_ok());
}

#[test]
fn local_groups_are_offered_to_nobody() {
    let local = signed(&manifest("talk").field("local", json!(true)), 0);
    let post = Draft::post(&owner(), local.group(), NOW, "Hello");
    assert_eq!(offer(&Policy::permissive(), &post, PRICE, Some(&local)), Err(Refusal::Local));
}

#[test]
fn delivery_order_follows_dependencies() {
    let group = manifest("talk").group().clone();
    let post = Draft::post(&owner(), &group, NOW, "Hello");
    let key_update = post.clone().header("Control", "key-update 2");
    let in_order =
        [manifest("ripe"), manifest("talk"), key_update, post, Draft::removal(&owner(), &group, NOW)];
    assert!(in_order.map(|draft| signed(&draft, 0).delivery_rank()).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_manifest_ages_by_the_shorter_retention() {
    let weekly = signed(&manifest("profile").field("retention_days", json!(7)), 0);
    assert!(!weekly.is_aged(90, NOW + 7 * DAY) && weekly.is_aged(90, NOW + 7 * DAY + 1));
    assert!(weekly.is_aged(1, NOW + 2 * DAY));
}
