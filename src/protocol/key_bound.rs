//! The names of the groups that follow from their owner's key alone (UN-RFC 0029 §2).

use std::collections::BTreeMap;

use super::{DAY, GroupId, Timestamp, Wildmat};

/// How long after its `Date` a key-bound manifest may expire (UN-RFC 0029 §3).
pub(super) const MAX_LIFETIME: Timestamp = 730 * DAY;

/// Names and size limits in KiB (UN-RFC 0040 §9).
pub(super) const STANDARD: [(&str, usize); 8] = [
    ("avatar", 12),
    ("feed", 8),
    ("inbox", 16),
    ("names", 64),
    ("profile", 10),
    ("ripe", 24),
    ("site", 64),
    ("state", 24),
];

/// The key-bound names, each with the size limit of its manifest.
///
/// The protocol keeps gaining names, so the table is data. The default is that of unseenet 0.5.0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyBound {
    limits: BTreeMap<String, usize>,
}

impl KeyBound {
    /// Adds a name, or changes its limit.
    pub fn insert(&mut self, name: &str, max_bytes: usize) {
        self.limits.insert(name.to_owned(), max_bytes);
    }

    /// The most bytes that the group's manifest may have; `None` for an ordinary group.
    pub fn limit(&self, group: &GroupId) -> Option<usize> {
        self.limits.get(group.name()).copied()
    }

    /// Whether the group is key-bound. The whole name counts: `profile.old` is ordinary.
    pub fn contains(&self, group: &GroupId) -> bool {
        self.limit(group).is_some()
    }

    /// The pattern for all key-bound groups.
    pub fn wildmat(&self) -> Wildmat {
        Wildmat::lossy(&self.names().map(|name| format!("{name}@*")).collect::<Vec<_>>().join(","))
    }

    /// The names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.limits.keys().map(String::as_str)
    }
}

impl Default for KeyBound {
    fn default() -> Self {
        Self { limits: STANDARD.iter().map(|&(name, kib)| (name.to_owned(), kib * 1024)).collect() }
    }
}
