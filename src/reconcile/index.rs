//! The item index: a trie over the hex digits of the key, with running sums at every level.
//!
//! A range's summary costs one addition per level. Only where a bound cuts through the finest cell are
//! items hashed, so no hash is stored per item.

use std::sync::Arc;

use ruint::aliases::U256;

use super::{Item, Key, Range, Summary};
use crate::protocol::MessageId;

/// A leaf with more items than this becomes 16 leaves.
const LEAF_ITEMS: usize = 256;
/// Leaves grow by this many items: doubling would waste a third of the index.
const LEAF_GROWTH: usize = 8;

/// A set of items, at most one per key. A clone is a cheap snapshot: nodes are copied only when written.
#[derive(Clone, Default)]
pub struct Index {
    root: Node,
}

#[derive(Clone, Default)]
struct Node {
    /// For each digit, the summary of the items whose digit at this depth is that or lower.
    through: [Summary; 16],
    content: Content,
}

#[derive(Clone)]
enum Content {
    Items(Vec<Item>),
    /// One child for each hex digit.
    Nodes(Arc<[Node]>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Items(Vec::new())
    }
}

impl Node {
    /// Builds the node for `items`, which ascend and share their first `depth` digits.
    fn build(items: &[Item], depth: usize) -> Self {
        let cell = |digit| {
            let start = items.partition_point(|item| item.key.digit(depth) < digit);
            &items[start..items.partition_point(|item| item.key.digit(depth) <= digit)]
        };
        let content = if items.len() > LEAF_ITEMS {
            Content::Nodes((0..16).map(|digit| Self::build(cell(digit), depth + 1)).collect())
        } else {
            Content::Items(items.to_vec())
        };
        Self { through: content.sums(depth), content }
    }

    fn before(&self, digit: usize) -> Summary {
        digit.checked_sub(1).map_or_else(Summary::default, |lower| self.through[lower])
    }

    /// Where the items with this digit lie in a leaf.
    fn cell(&self, digit: usize) -> std::ops::Range<usize> {
        self.before(digit).count as usize..self.through[digit].count as usize
    }

    /// Sets or clears one key. Returns what it held, and how the sums changed.
    fn set(&mut self, key: Key, id: Option<MessageId>, depth: usize) -> (Option<MessageId>, Summary) {
        let digit = key.digit(depth);
        let cell = self.cell(digit);
        let (old, change) = match &mut self.content {
            Content::Nodes(nodes) => Arc::make_mut(nodes)[digit].set(key, id, depth + 1),
            Content::Items(items) => {
                let at = cell.start + items[cell].partition_point(|item| item.key < key);
                let old = items.get(at).is_some_and(|item| item.key == key).then(|| items.remove(at));
                let new = id.map(|id| Item { key, id });
                let change = new.iter().sum::<Summary>() - old.iter().sum();
                match new {
                    Some(item) => {
                        if items.len() == items.capacity() {
                            items.reserve_exact(LEAF_GROWTH);
                        }
                        items.insert(at, item);
                    }
                    None if items.len() < items.capacity() / 2 => items.shrink_to_fit(),
                    None => {}
                }
                (old.map(|item| item.id), change)
            }
        };
        for sum in &mut self.through[digit..] {
            *sum = *sum + change;
        }
        if let Content::Items(items) = &self.content
            && items.len() > LEAF_ITEMS
        {
            *self = Self::build(items, depth);
        }
        (old, change)
    }

    fn merge(mut self, other: Self, depth: usize) -> Self {
        match (&mut self.content, other.content) {
            (Content::Items(items), content) if items.is_empty() => return Self { content, ..other },
            (_, Content::Items(items)) => {
                items.into_iter().for_each(|item| drop(self.set(item.key, Some(item.id), depth)))
            }
            (Content::Items(_), content) => return Self { content, ..other }.merge(self, depth),
            (Content::Nodes(ours), Content::Nodes(mut theirs)) => {
                for (ours, theirs) in Arc::make_mut(ours).iter_mut().zip(Arc::make_mut(&mut theirs)) {
                    *ours = std::mem::take(ours).merge(std::mem::take(theirs), depth + 1);
                }
                self.through = self.content.sums(depth);
            }
        }
        self
    }

    fn is_sound(&self, depth: usize) -> bool {
        self.through == self.content.sums(depth)
            && match &self.content {
                Content::Nodes(nodes) => nodes.iter().all(|node| node.is_sound(depth + 1)),
                Content::Items(items) => items.is_sorted_by(|a, b| a.key < b.key),
            }
    }
}

impl Content {
    fn sums(&self, depth: usize) -> [Summary; 16] {
        let mut sums = [Summary::default(); 16];
        match self {
            Self::Nodes(nodes) => sums = std::array::from_fn(|digit| nodes[digit].through[15]),
            Self::Items(items) => {
                for item in items {
                    let sum = &mut sums[item.key.digit(depth)];
                    *sum = *sum + item.into();
                }
            }
        }
        for digit in 1..16 {
            sums[digit] = sums[digit] + sums[digit - 1];
        }
        sums
    }
}

impl Index {
    /// How many items there are.
    pub fn len(&self) -> usize {
        self.root.through[15].count as usize
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The manifest held for `key`.
    pub fn get(&self, key: Key) -> Option<&MessageId> {
        self.run_from(key).0.first().filter(|item| item.key == key).map(|item| &item.id)
    }

    /// Makes `id` the manifest for `key`, or removes the item. Returns the manifest held before.
    pub fn set(&mut self, key: Key, id: Option<MessageId>) -> Option<MessageId> {
        self.root.set(key, id, 0).0
    }

    /// Merges two indexes with no key in common. Subtrees that only one has are moved, not copied.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        Self { root: self.root.merge(other.root, 0) }
    }

    /// The count and sum of the items in `range`.
    pub fn summary(&self, range: Range) -> Summary {
        range.last().next().map_or(self.root.through[15], |end| self.below(end)) - self.below(range.first())
    }

    /// The items in `range`, ascending.
    pub fn items(&self, range: Range) -> impl Iterator<Item = &Item> {
        let mut rest = Some(range);
        let runs = std::iter::from_fn(move || {
            let (run, leaf_end) = self.run_from(rest?.first());
            rest = range.after(leaf_end);
            Some(run)
        });
        runs.flatten().take_while(move |item| item.key <= range.last())
    }

    /// Recomputes every running sum from the items, and tells whether all were right.
    pub fn verify(&self) -> bool {
        self.root.is_sound(0)
    }

    /// The summary of all items with a key lower than `bound`.
    fn below(&self, bound: Key) -> Summary {
        let digits = 64 - bound.0.trailing_zeros() / 4;
        let (mut node, mut total) = (&self.root, Summary::default());
        for depth in 0..digits {
            let digit = bound.digit(depth);
            total = total + node.before(digit);
            match &node.content {
                _ if depth + 1 == digits => break,
                Content::Nodes(nodes) => node = &nodes[digit],
                Content::Items(items) => {
                    return total + items[node.cell(digit)].iter().take_while(|item| item.key < bound).sum();
                }
            }
        }
        total
    }

    /// The items from `key` to the end of its leaf, and the highest key that the leaf could hold.
    fn run_from(&self, key: Key) -> (&[Item], Key) {
        let (mut node, mut depth) = (&self.root, 0);
        loop {
            match &node.content {
                Content::Nodes(nodes) => node = &nodes[key.digit(depth)],
                Content::Items(items) => {
                    let cell = node.cell(key.digit(depth));
                    let at = cell.start + items[cell].partition_point(|item| item.key < key);
                    return (&items[at..], Key(key.0 | (U256::MAX >> (4 * depth))));
                }
            }
            depth += 1;
        }
    }
}

/// Of several items with one key, the last stays.
impl FromIterator<Item> for Index {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        if !items.is_sorted_by(|a, b| a.key < b.key) {
            items.reverse();
            items.sort_by_key(|item| item.key);
            items.dedup_by_key(|item| item.key);
        }
        Self { root: Node::build(&items, 0) }
    }
}
