//! Ranges of keys, and the parts of the key space that a node carries (UN-RFC 0040 §4.2, §8).

use ruint::aliases::{U256, U320};

use super::Key;
use crate::protocol::NodeInfo;

/// A non-empty range of keys. Both ends are included, so that 256 bits suffice for the last range too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    first: Key,
    last: Key,
}

/// A key prefix that is not 1 to 64 hex digits.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a key prefix: use 1 to 64 hex digits, such as \"0\" or \"a7\"")]
pub struct BadPrefix(String);

impl Range {
    /// Every key.
    pub const ALL: Self = Self { first: Key::MIN, last: Key::MAX };

    /// The keys from `first` through `last`, if there are any.
    pub fn new(first: Key, last: Key) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }

    /// The keys that begin with these hex digits.
    pub fn with_prefix(prefix: &str) -> Result<Self, BadPrefix> {
        let key = |digits: String| hex::FromHex::from_hex(digits).ok().map(Key::from_bytes);
        key(format!("{prefix:0<64}"))
            .zip(key(format!("{prefix:f<64}")))
            .filter(|_| !prefix.is_empty())
            .map(|(first, last)| Self { first, last })
            .ok_or_else(|| BadPrefix(prefix.to_owned()))
    }

    /// The lowest key inside.
    pub fn first(&self) -> Key {
        self.first
    }

    /// The highest key inside.
    pub fn last(&self) -> Key {
        self.last
    }

    /// Whether `key` lies inside.
    pub fn contains(&self, key: Key) -> bool {
        self.first <= key && key <= self.last
    }

    /// What is left of this range above `key`.
    pub fn after(&self, key: Key) -> Option<Self> {
        Self::new(key.next()?, self.last)
    }

    /// Cuts the range into 2^`bits` equal parts, rounding each cut down and leaving out empty parts.
    pub fn split(self, bits: usize) -> impl Iterator<Item = Self> {
        let width = U320::from(self.last.0 - self.first.0) + U320::ONE;
        let (mut scaled, mut start) = (U320::ZERO, U320::ZERO);
        (0..1_u32 << bits).filter_map(move |_| {
            scaled += width;
            let end = scaled >> bits;
            let start = std::mem::replace(&mut start, end);
            let key = |offset: U320| Key(self.first.0 + U256::wrapping_from(offset));
            (start < end).then(|| Self { first: key(start), last: key(end - U320::ONE) })
        })
    }
}

/// A part of the key space: ascending ranges that do not overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(Vec<Range>);

impl Scope {
    /// The whole key space.
    pub fn all() -> Self {
        Range::ALL.into()
    }

    /// The keys that begin with any of these hex prefixes.
    pub fn with_prefixes(prefixes: &[String]) -> Result<Self, BadPrefix> {
        prefixes.iter().map(|prefix| Range::with_prefix(prefix)).collect()
    }

    /// What a node says that it carries. Prefixes that cannot be read count as no statement.
    pub fn of(node: &NodeInfo) -> Self {
        node.key_bound
            .as_ref()
            .and_then(|prefixes| Self::with_prefixes(prefixes).ok())
            .unwrap_or_else(Self::all)
    }

    /// The ranges, ascending.
    pub fn ranges(&self) -> &[Range] {
        &self.0
    }

    /// Whether no key is left out.
    pub fn is_all(&self) -> bool {
        self.0 == [Range::ALL]
    }

    /// Whether `key` lies inside.
    pub fn contains(&self, key: Key) -> bool {
        self.0.get(self.0.partition_point(|range| range.last < key)).is_some_and(|range| range.contains(key))
    }

    /// The keys that lie in both.
    pub fn intersect(&self, other: &Self) -> Self {
        let pairs = self.0.iter().flat_map(|ours| other.0.iter().map(move |theirs| (ours, theirs)));
        pairs.filter_map(|(a, b)| Range::new(a.first.max(b.first), a.last.min(b.last))).collect()
    }
}

impl From<Range> for Scope {
    fn from(range: Range) -> Self {
        Self(vec![range])
    }
}

impl FromIterator<Range> for Scope {
    fn from_iter<I: IntoIterator<Item = Range>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort();
        ranges.dedup_by(|later, earlier| {
            let touches = earlier.last.next().is_none_or(|next| later.first <= next);
            if touches {
                earlier.last = earlier.last.max(later.last);
            }
            touches
        });
        Self(ranges)
    }
}
