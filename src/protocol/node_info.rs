//! What a node says about itself in answer to `LIST UNSEENET.NODEINFO` (UN-RFC 0011).

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{BlobPolicy, Policy, PublicKey};

/// A node's description of itself. It is not signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInfo {
    /// The name that its operator chose.
    pub name: String,
    /// The program and its version.
    pub software: String,
    /// The key that the node logs in with (UN-RFC 0016 §2).
    pub node_key: Option<PublicKey>,
    /// The node's policy.
    pub policy: Policy,
    /// Its policy on blobs, if it carries any.
    pub blobs: BlobPolicy,
    /// The hex prefixes of the item keys that a partial node holds; `None` for all (UN-RFC 0040 §8).
    pub key_bound: Option<Vec<String>>,
}

impl NodeInfo {
    /// Reads a JSON object. A field that is unknown or unreadable counts as left out.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let info = serde_json::from_slice(json).ok().filter(Value::is_object)?;
        let text = |key| info[key].as_str().unwrap_or_default();
        Some(Self {
            name: text("name").to_owned(),
            software: text("software").to_owned(),
            node_key: text("node_key").parse().ok(),
            policy: readable_policy(&info["policy"]).unwrap_or_else(Policy::permissive),
            blobs: BlobPolicy::deserialize(&info["policy"]["blobs"]).unwrap_or_default(),
            key_bound: prefixes(&info["key_bound"]),
        })
    }

    /// The information as one line of JSON.
    pub fn to_json(&self) -> String {
        let mut info = json!({ "v": 1, "name": self.name, "software": self.software, "policy": self.policy });
        info["key_bound"] = self.key_bound.as_ref().map_or(json!("all"), |prefixes| json!(prefixes));
        if let Some(key) = self.node_key {
            info["node_key"] = json!(key);
        }
        info.to_string()
    }
}

fn readable_policy(stated: &Value) -> Option<Policy> {
    let mut fields: Map<_, _> = stated.as_object()?.clone();
    fields.retain(|key, value| Policy::deserialize(json!({ key: value })).is_ok());
    Policy::deserialize(fields).ok()
}

fn prefixes(stated: &Value) -> Option<Vec<String>> {
    let is_prefix = |text: &&str| text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    stated
        .as_array()?
        .iter()
        .map(|prefix| Some(prefix.as_str().filter(is_prefix)?.to_ascii_lowercase()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::SecretKey;

    #[test]
    fn reads_what_it_writes() {
        let info = NodeInfo {
            name: "two\nlines".into(),
            software: "instep".into(),
            node_key: Some(SecretKey::from_seed([1; 32]).public()),
            policy: Policy { excludes: "alt.*".parse().unwrap(), state_only: true, ..Policy::default() },
            blobs: BlobPolicy::default(),
            key_bound: Some(vec!["0".into(), "a7".into()]),
        };
        let line = info.to_json();
        assert!(line.contains(r#""avatars":"refuse""#) && !line.contains('\n'));
        assert_eq!(NodeInfo::parse(line.as_bytes()), Some(info));
    }

    #[test]
    fn an_excludes_that_is_too_costly_to_match_counts_as_not_stated() {
        for (part, count, is_kept) in [
            ("alt.binaries.pictures@ojxnju7u42qouipa", 1500, true),
            ("alt.binaries.pictures@ojxnju7u42qouipa", 20_000, false),
            ("alt.*", 2048, true),
            ("alt.*", 2049, false),
            ("*.binaries.*", 170, true),
            ("*.binaries.*", 171, false),
        ] {
            let line = json!({ "policy": { "min_pow": 9, "excludes": vec![part; count].join(",") } });
            let policy = NodeInfo::parse(line.to_string().as_bytes()).unwrap().policy;
            assert_eq!((policy.min_pow, policy.excludes.is_nothing()), (9, !is_kept), "{count} of {part}");
        }
    }

    #[test]
    fn keeps_what_is_readable() {
        let line =
            br#"{"key_bound":"all","new":1,"policy":{"min_pow":9,"max_size":"big","excludes":"a,,[,b"}}"#;
        let info = NodeInfo::parse(line).unwrap();
        assert_eq!(
            info.policy,
            Policy { min_pow: 9, excludes: "a,b".parse().unwrap(), ..Policy::permissive() }
        );
        assert_eq!((info.node_key, info.key_bound), (None, None));
        assert_eq!(NodeInfo::parse(b"[]"), None);
    }
}
