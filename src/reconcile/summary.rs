//! Additive summaries of ranges and their fingerprints (UN-RFC 0040 §4.2).

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use ruint::aliases::U256;
use sha2::{Digest, Sha256};

use super::Item;

/// The count and sum of some items. Summaries add and subtract like the sets they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// How many items.
    pub count: u64,
    sum: U256,
}

/// What an `F` line says of a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// How many items.
    pub count: u64,
    /// The truncated hash of count and sum.
    pub hash: [u8; 16],
}

impl Summary {
    /// The form that goes on the wire.
    pub fn fingerprint(&self) -> Fingerprint {
        let digest =
            Sha256::new().chain_update(self.count.to_be_bytes()).chain_update(self.sum.to_be_bytes::<32>());
        let digest = digest.finalize();
        Fingerprint { count: self.count, hash: std::array::from_fn(|at| digest[at]) }
    }

    /// Whether the other side's fingerprint describes the same items.
    pub fn matches(&self, theirs: &Fingerprint) -> bool {
        self.count == theirs.count && self.fingerprint() == *theirs
    }
}

impl From<&Item> for Summary {
    fn from(item: &Item) -> Self {
        Self { count: 1, sum: item.summand() }
    }
}

impl Add for Summary {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count.wrapping_add(other.count), sum: self.sum.wrapping_add(other.sum) }
    }
}

impl Sub for Summary {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { count: self.count.wrapping_sub(other.count), sum: self.sum.wrapping_sub(other.sum) }
    }
}

impl<'a> Sum<&'a Item> for Summary {
    fn sum<I: Iterator<Item = &'a Item>>(items: I) -> Self {
        items.map(Self::from).fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.hash))
    }
}
