//! Which files home will collect.

use instep::protocol::{Article, BlobId, BlobPolicy, DAY};
use instep::rules::files::{DailyUse, FilePolicy};

use crate::{NOW, pattern, post, signed};

fn with_files(group: &str, sizes: &[usize], headers: &str) -> Article {
    let files: Vec<_> =
        sizes.iter().map(|size| format!("{}={size}", BlobId::of(&size.to_be_bytes()))).collect();
    let headers = format!("Blobs: {}\r\n{headers}", files.join(" "));
    Article::parse([headers.as_bytes(), signed(post(group)).raw()].concat().into()).unwrap()
}

#[test]
fn home_carries_the_files_that_its_size_groups_and_encrypted_allow() {
    const ENCRYPTED: &str = "Encrypted: sealedbox\r\n";
    for (group, sizes, headers, encrypted, carried) in [
        ("pics.cats", &[1000, 1001, 5][..], "", Some(false), &[1000, 5][..]),
        ("talk", &[5], "", Some(false), &[]),
        ("pics.cats", &[5], ENCRYPTED, Some(false), &[]),
        ("pics.cats", &[5], ENCRYPTED, Some(true), &[5]),
        ("pics.cats", &[5], ENCRYPTED, None, &[5]),
    ] {
        let stated = BlobPolicy { encrypted, ..BlobPolicy::default() };
        let policy = FilePolicy { max_size: 1000, stated, groups: pattern("pics.*") };
        let files = policy.carried(&with_files(group, sizes, headers));
        assert_eq!(
            files.iter().map(|file| file.size).collect::<Vec<_>>(),
            carried,
            "{group} {headers} {encrypted:?}"
        );
    }
}

#[test]
fn an_authors_and_a_groups_quota_last_for_a_day() {
    let policy = BlobPolicy { daily_per_key: Some(150), daily_per_group: Some(100), encrypted: None };
    let mut used = DailyUse::default();
    for (group, bytes, days_later, fits) in [
        ("a", 100, 0, true),
        ("a", 1, 0, false),
        ("b", 51, 0, false),
        ("b", 50, 0, true),
        ("a", 100, 1, true),
    ] {
        let charged = used.charge(&policy, &signed(post(group)), bytes, NOW + days_later * DAY);
        assert_eq!(charged, fits, "{bytes} bytes in {group}");
    }
}
