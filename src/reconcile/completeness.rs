//! Whether a node is complete (UN-RFC 0040 §7, 0021 §6).

use serde::{Deserialize, Serialize};

use crate::protocol::{HOUR, Timestamp, Wildmat};

/// Something counts as lacking only if it was so in two runs at least this far apart.
pub const RUNS_APART: Timestamp = 6 * HOUR;

/// What a node lacked, compared with another node, in both of two runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// The other node's item count.
    pub their_items: u64,
    /// The items that the node lacks.
    pub items: u64,
    /// The lacking items that its policy refuses.
    pub items_by_policy: u64,
    /// The ordinary groups that the node lacks, apart from its `excludes`.
    pub groups: u64,
    /// The lacking groups that its policy refuses.
    pub groups_by_policy: u64,
}

/// The verdict on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Completeness {
    #[error("not judged yet: that takes two reconciliations 6 hours apart")]
    Unknown,
    #[error("complete")]
    Complete,
    #[error("incomplete, but only by its own policy")]
    ByPolicy,
    #[error("incomplete")]
    Incomplete,
    #[error("incomplete: it does not advertise UNSEENET-RECONCILE")]
    NoCapability,
    #[error("never complete: it is a partial node")]
    Partial,
}

/// What a node says of itself.
pub struct Subject {
    /// Whether the node advertises `UNSEENET-RECONCILE`.
    pub reconciles: bool,
    /// Whether the node carries only some key prefixes.
    pub is_partial: bool,
}

impl Shortfall {
    /// The items that may be lacking: 0.1%, and at least 100.
    pub fn allowance(&self) -> u64 {
        (self.their_items / 1000).max(100)
    }
}

/// Whether a node with these `excludes` may omit a group. No node may omit `unseenet.*`.
pub fn is_excused(excludes: &Wildmat, group: &str) -> bool {
    excludes.matches(group) && !group.starts_with("unseenet.")
}

impl Subject {
    /// The verdict. `shortfall` is None until there have been two runs.
    pub fn judge(&self, shortfall: Option<&Shortfall>) -> Completeness {
        match shortfall {
            _ if self.is_partial => Completeness::Partial,
            _ if !self.reconciles => Completeness::NoCapability,
            None => Completeness::Unknown,
            Some(short) if short.items <= short.allowance() && short.groups == 0 => Completeness::Complete,
            Some(short)
                if short.items - short.items_by_policy <= short.allowance()
                    && short.groups == short.groups_by_policy =>
            {
                Completeness::ByPolicy
            }
            Some(_) => Completeness::Incomplete,
        }
    }
}

impl Completeness {
    /// Every verdict, with its label for metrics.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Unknown, "unknown"),
        (Self::Complete, "complete"),
        (Self::ByPolicy, "by_policy"),
        (Self::Incomplete, "incomplete"),
        (Self::NoCapability, "no_capability"),
        (Self::Partial, "partial"),
    ];
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_is_a_thousandth_and_at_least_a_hundred() {
        let node = Subject { reconciles: true, is_partial: false };
        let judge = |their_items, items, items_by_policy| {
            node.judge(Some(&Shortfall { their_items, items, items_by_policy, ..Shortfall::default() }))
        };
        assert_eq!(judge(500, 100, 0), Completeness::Complete);
        assert_eq!(judge(500, 101, 0), Completeness::Incomplete);
        assert_eq!(judge(5_000_000, 5000, 0), Completeness::Complete);
        assert_eq!(judge(5_000_000, 5001, 0), Completeness::Incomplete);
        assert_eq!(judge(5_000_000, 1_005_000, 1_000_000), Completeness::ByPolicy);
        assert_eq!(
            node.judge(Some(&Shortfall { groups: 1, ..Shortfall::default() })),
            Completeness::Incomplete
        );
    }

    #[test]
    fn the_networks_own_groups_cannot_be_excluded() {
        let excludes = Wildmat::everything();
        assert!(is_excused(&excludes, "talk@aaaaaaaaaaaaaaaa"));
        assert!(!is_excused(&excludes, "unseenet.announce@aaaaaaaaaaaaaaaa"));
    }
}
