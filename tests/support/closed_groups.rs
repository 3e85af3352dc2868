//! Closed groups (UN-RFC 0004 §6), made by the server's own package since their posts are encrypted.

use super::articles::{Article, Author};
use super::tools;

const MAKER: &str = "
import json, sys
from unseenet.core import crypto, groups
owner, keys = crypto.Identity.generate(), crypto.GroupKeys.generate()
for number in range(int(sys.argv[1])):
    manifest = groups.make_manifest(owner, f'closed{number}', 'closed', pow_bits=12, **json.loads(sys.argv[2]))
    update = groups.make_key_update(owner, manifest.group, 1, keys, [], pow_bits=12)
    post = groups.encrypted_article(manifest.group, 1, keys, owner, from_name='a', subject='b', body='c', pow_bits=12)
    closing = groups.make_key_update(
        owner, manifest.group, 2, crypto.GroupKeys.generate(), [], pow_bits=12, closes_previous=True)
    articles = (manifest, update, post, closing)
    print(json.dumps([[made.message_id, made.group, made.to_bytes().decode()] for made in articles]))
";

impl Author {
    /// For each group: its manifest, its first key update, and a post.
    pub fn closed_groups(count: usize) -> Vec<[Article; 3]> {
        let groups = Self::changing_closed_groups(count, "{}");
        groups.into_iter().map(|[manifest, update, post, _]| [manifest, update, post]).collect()
    }

    /// The same with more `fields` in each manifest, and with a key update that closes the first epoch.
    pub fn changing_closed_groups(count: usize, fields: &str) -> Vec<[Article; 4]> {
        let made = tools::python(MAKER, &[&count.to_string(), fields]);
        let article = |[id, group, text]: [String; 3]| Article { id, group, bytes: text.into_bytes() };
        made.lines()
            .map(|line| serde_json::from_str::<[_; 4]>(line).expect("four articles").map(article))
            .collect()
    }
}
