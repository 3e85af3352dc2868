//! Differences that are known and will not close, such as pictures that one side refuses.
//!
//! The asking side states the set that it expects the peer to hold: its own, with these differences applied.
//! They then cost nothing, however many there are.

use super::{Difference, Index, Key, Range, Summary};

/// The settled differences with one peer.
#[derive(Default)]
pub struct Settled {
    ours: Index,
    theirs: Index,
}

impl Settled {
    /// Adds a difference. Its `ours` must be what the index holds for that key.
    pub fn insert(&mut self, difference: Difference) {
        self.ours.set(difference.key, difference.ours);
        self.theirs.set(difference.key, difference.theirs);
    }

    /// What the peer holds in `range` if nothing else differs.
    pub(super) fn expected(&self, index: &Index, range: Range) -> Summary {
        let mut summary = index.summary(range);
        if !self.ours.is_empty() {
            summary = summary - self.ours.summary(range);
        }
        if !self.theirs.is_empty() {
            summary = summary + self.theirs.summary(range);
        }
        // An item that left the index in mid-exchange can take the count below zero.
        if summary.count.cast_signed() < 0 { Summary::default() } else { summary }
    }

    pub(super) fn contains(&self, difference: &Difference) -> bool {
        self.ours.get(difference.key) == difference.ours.as_ref()
            && self.theirs.get(difference.key) == difference.theirs.as_ref()
    }

    pub(super) fn within(&self, range: Range) -> impl Iterator<Item = Difference> {
        let only_theirs = self.theirs.items(range).filter(|item| self.ours.get(item.key).is_none());
        self.ours.items(range).chain(only_theirs).map(|item| self.at(item.key))
    }

    fn at(&self, key: Key) -> Difference {
        Difference { key, ours: self.ours.get(key).cloned(), theirs: self.theirs.get(key).cloned() }
    }
}
