//! What the engine reads in the `node.toml` that home runs with. The node states none of it over NNTP.

use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use toml::Value;

use super::{ConfigError, PeerConfig, line_at};
use crate::nntp::Address;
use crate::protocol::{GroupId, PublicKey, Wildmat};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeConfig {
    blobs: Blobs,
    peer: Vec<NodePeer>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Blobs {
    enabled: Option<Value>,
    groups: Pattern,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodePeer {
    name: String,
    #[serde(deserialize_with = "if_readable")]
    address: Option<Address>,
    #[serde(deserialize_with = "if_readable")]
    key: Option<PublicKey>,
    groups: Pattern,
}

impl NodePeer {
    /// The node sends these groups to the peer, and asks it for their files.
    pub fn groups(&self) -> &Wildmat {
        &self.groups.0
    }

    pub fn address(&self) -> Option<&Address> {
        self.address.as_ref()
    }
}

/// Parses a text once, since the peers are compared for every post.
fn if_readable<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<Option<T>, D::Error> {
    Ok(String::deserialize(deserializer)?.parse().ok())
}

/// A wildmat as the node reads it: it refuses none, and a missing one is `*`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
struct Pattern(Wildmat);

impl Default for Pattern {
    fn default() -> Self {
        Self(Wildmat::everything())
    }
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(Wildmat::lossy(&text.split(',').map(str::trim).collect::<Vec<_>>().join(",")))
    }
}

impl NodeConfig {
    /// Blocks.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = std::fs::read_to_string(path)
            .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        toml::from_str(&text).map_err(|error| ConfigError::Invalid {
            path: path.into(),
            line: line_at(&text, error.span().unwrap_or_default().start),
            cause: error.message().to_owned(),
        })
    }

    /// The groups whose files the node carries, if it carries any.
    pub fn file_groups(&self) -> Option<&Wildmat> {
        // The node takes any value but these for true, even "no".
        let is_off = |value: &Value| [false.into(), 0.into(), "".into()].contains(value);
        self.blobs.enabled.as_ref().filter(|value| !is_off(value)).map(|_| &self.blobs.groups.0)
    }

    /// The node's `[[peer]]` for one of our peers.
    pub fn peer(&self, peer: &PeerConfig) -> Option<&NodePeer> {
        let is_the_same = |listed: &&NodePeer| {
            listed.name == peer.name
                || peer.key.is_some_and(|key| listed.key == Some(key))
                || listed.address() == Some(&peer.address)
        };
        self.peer.iter().find(is_the_same)
    }

    /// The node's `[[peer]]` for the engine with this key.
    pub fn engine(&self, key: PublicKey) -> Option<&NodePeer> {
        self.peer.iter().find(|listed| listed.key == Some(key))
    }

    /// Whether the node sends this group to the peer itself. None stands for any group.
    pub fn sends(&self, peer: &PeerConfig, group: Option<&GroupId>) -> bool {
        self.peer(peer)
            .map(NodePeer::groups)
            .is_some_and(|sent| group.map_or(!sent.is_nothing(), |group| sent.matches(group.as_str())))
    }
}

/// The `groups` with which a node asks a peer for all files that it would under `sent`, and sends it no more than it
/// must. Two patterns can be joined only if one is `*` with exceptions; otherwise this is `sent`.
pub fn groups_for_files(sent: &str, with_files: &str) -> String {
    let exceptions = |pattern: &str| {
        let mut parts = pattern.split(',').map(str::trim);
        let begins_with_all = parts.next() == Some("*");
        (begins_with_all && parts.clone().all(|part| part.starts_with('!')))
            .then(|| parts.flat_map(|part| [",", part]).collect::<String>())
    };
    match (exceptions(with_files), exceptions(sent)) {
        _ if sent.is_empty() || with_files.is_empty() => String::new(),
        (Some(exceptions), _) => format!("{sent}{exceptions}"),
        (_, Some(exceptions)) => format!("{with_files}{exceptions}"),
        _ => sent.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_node_keeps_the_groups_that_it_both_sends_and_carries_files_for() {
        for (sent, with_files, kept) in [
            ("*", "*", "*"),
            ("*,!talk@*", "*", "*,!talk@*"),
            ("*, !talk@*", "pics.*,art.*", "pics.*,art.*,!talk@*"),
            ("dk.*", "*,!dk.big@*", "dk.*,!dk.big@*"),
            ("dk.*", "pics.*", "dk.*"),
            ("*,!a*,ab*", "pics.*", "*,!a*,ab*"),
            ("", "*,!a*", ""),
            ("*", "", ""),
        ] {
            assert_eq!(groups_for_files(sent, with_files), kept, "{sent} and {with_files}");
        }
    }
}
