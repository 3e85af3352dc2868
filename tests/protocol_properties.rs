//! Properties of the protocol library on generated input. The seed is fixed, so every run is the same.

use instep::protocol::compose::Draft;
use instep::protocol::{
    Article, KeyBound, MessageId, Policy, SecretKey, Wildmat, mirror, strip_reader_headers,
};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value;
use sha2::{Digest, Sha256};

fn draft(name: &str) -> Draft {
    Draft::manifest(&SecretKey::from_seed([1; 32]), name, 1_800_000_000)
}

fn message_id() -> impl Strategy<Value = String> {
    prop_oneof!["<[ab2-3]{2}[a-z2-7]{30}@unseenet>", "<[!-=?-~]{1,60}>"]
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "(?s).{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map("(?s).{0,3}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Wildcard matching by its definition, at exponential cost.
fn matches_by_definition(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|taken| matches_by_definition(rest, &text[taken..])),
        ([wanted, rest @ ..], [found, after @ ..]) => {
            (*wanted == b'?' || wanted == found) && matches_by_definition(rest, after)
        }
        _ => pattern.is_empty() && text.is_empty(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(40),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn message_ids_behave_as_their_text(a in message_id(), b in message_id()) {
        let (id, other): (MessageId, MessageId) = (a.parse()?, b.parse()?);
        let mut written = Vec::new();
        id.write_to(&mut written);
        prop_assert_eq!(written, a.as_bytes());
        prop_assert_eq!(id.digest(), <[u8; 32]>::from(Sha256::digest(&a)));
        prop_assert_eq!(id.cmp(&other), a.cmp(&b));
        prop_assert_eq!(serde_json::to_value(&id)?, a);
        prop_assert_eq!(postcard::from_bytes::<MessageId>(&postcard::to_stdvec(&id)?)?, id);
    }

    #[test]
    fn wildmats_match_by_the_definition(pattern in "[ab*?]{1,6}", text in "[ab]{0,7}") {
        let expected = matches_by_definition(pattern.as_bytes(), text.as_bytes());
        prop_assert_eq!(pattern.parse::<Wildmat>()?.matches(&text), expected);
    }

    #[test]
    fn any_field_composes_to_canonical_json(value in json()) {
        Article::parse(draft("talk").field("extra", value).sign(0))?;
    }

    #[test]
    fn any_post_verifies(body in "[a.æ\r\n]{0,20}", bits in 0..8u32) {
        let post = Draft::post(&SecretKey::from_seed([2; 32]), draft("talk").group(), 0, &body);
        let article = Article::parse(post.sign(bits))?;
        prop_assert_eq!((article.verify(), article.postage()), (Ok(()), bits));
    }

    #[test]
    fn damage_is_refused_or_changes_nothing_signed(
        name in select(vec!["avatar", "profile", "site", "state"]),
        place: Index,
        cut in 0..4usize,
        junk in "[\r\n\":,{}\\[\\]\\\\æ0a -]{0,3}",
    ) {
        let original = Article::parse(draft(name).sign(0))?;
        let mut raw = original.raw().to_vec();
        let start = place.index(raw.len() - cut);
        raw.splice(start..start + cut, junk.bytes());
        if let Ok(damaged) = Article::parse(strip_reader_headers(raw.into())) {
            // Any verdict will do, short of a panic.
            let _ = mirror::examine(&damaged, &Policy::default(), &KeyBound::default());
            let _ = Policy::default().would_take(&damaged, None, &KeyBound::default());
            if damaged.verify().is_ok() {
                prop_assert_eq!((damaged.id(), damaged.manifest()), (original.id(), original.manifest()));
            }
        }
    }
}
