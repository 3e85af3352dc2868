//! Closed groups (UN-RFC 0004 §6), made by the server's own package since their posts are encrypted.

use super::articles::{Article, Author};
use super::tools;

const MAKER: &str = "
import json, sys
from unseenet.core import crypto, groups
owner, keys = crypto.Identity.generate(), crypto.GroupKeys.generate()
for number in range(int(sys.argv[1])):
    manifest = groups.make_manifest(owner, f'closed{number}', 'closed', pow_bits=12)
    update = groups.make_key_update(owner, manifest.group, 1, keys, [], pow_bits=12)
    post = groups.encrypted_article(manifest.group, 1, keys, owner, from_name='a', subject='b', body='c', pow_bits=12)
    print(json.dumps([[made.message_id, made.group, made.to_bytes().decode()] for made in (manifest, update, post)]))
";

impl Author {
    /// For each group: its manifest, its first key update, and a post.
    pub fn closed_groups(count: usize) -> Vec<[Article; 3]> {
        let made = tools::python(MAKER, &[&count.to_string()]);
        let article = |[id, group, text]: [String; 3]| Article { id, group, bytes: text.into_bytes() };
        made.lines()
            .map(|line| serde_json::from_str::<[_; 3]>(line).expect("three articles").map(article))
            .collect()
    }
}
