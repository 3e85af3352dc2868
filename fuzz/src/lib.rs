//! What the targets for articles and manifests share.

use bytes::Bytes;
use instep::protocol::{
    Article, KeyBound, MessageId, Policy, Timestamp, check, mirror, strip_reader_headers,
};

/// The time at which the test vectors were recorded.
pub const NOW: Timestamp = 1_794_744_000;

/// Does all that the engine does with an article. A bad signature stops nothing, since anyone can sign anything.
pub fn judge(raw: Bytes) {
    let (policy, key_bound) = (Policy::permissive(), KeyBound::default());
    let _ = strip_reader_headers(raw.clone());
    let Ok(article) = Article::parse(raw.clone()) else { return };
    assert_eq!(MessageId::parse(article.id().to_string().as_bytes()).as_ref(), Some(article.id()));
    assert!(!article.group().to_string().contains(|c: char| c.is_control() || c.is_whitespace()));
    assert!(!article.supersedes(&article));

    let _ = (article.blobs(), article.ripe_group(), article.postage(), article.delivery_rank());
    let _ = (article.is_ripened_by(&article), article.is_aged(u32::MAX, NOW));
    let _ = check(raw, &policy, &key_bound, NOW);
    let _ = mirror::examine(&article, &policy, &key_bound);
    for held in [None, Some(&article)] {
        let _ = mirror::admit(&article, held, held, &policy);
    }
}
