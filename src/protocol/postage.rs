//! Stamps (UN-RFC 0006) and what an article has to pay (UN-RFC 0025 §5).

use super::encoding::{parse_proof, sha256};
use super::refusal::require;
use super::ripening::TOP_LEVEL;
use super::{Article, Kind, Manifest, MinRipe, Policy, Refusal, blob};

pub(super) const STAMP_LABEL: &[u8] = b"UNSEENET-POW-1\0";
const NONCE_BYTES: std::ops::RangeInclusive<usize> = 1..=32;

/// No discount takes the price below this.
const FLOOR_BITS: u32 = 12;
/// Each doubling of an article's blobs beyond this costs one bit (UN-RFC 0027 §4.5).
const FREE_BLOB_BYTES: usize = 65536;

/// The bits that a `Proof-Of-Work` header claims, if the hash confirms them.
pub(super) fn stamp_value(header: &str, canonical_digest: &[u8; 32]) -> Option<u32> {
    let (claimed, nonce) = parse_proof(header, ["sha256", "bits=", "nonce="])?;
    let claimed = u32::try_from(claimed).ok()?;
    let work = leading_zeros(&sha256(&[STAMP_LABEL, canonical_digest, &nonce]));
    (NONCE_BYTES.contains(&nonce.len()) && work >= claimed).then_some(claimed)
}

fn leading_zeros(digest: &[u8; 32]) -> u32 {
    let first_set = digest.iter().zip(0..).find(|&(&byte, _)| byte != 0);
    first_set.map_or(256, |(byte, index)| index * 8 + byte.leading_zeros())
}

/// The postage and ripening level that one node requires of one article.
pub(super) struct Tariff<'a> {
    article: &'a Article,
    base_bits: u32,
    /// The lowest level accepted, or `None` if ripening is waived.
    min_level: Option<u8>,
}

impl<'a> Tariff<'a> {
    /// `group` is the manifest that the node holds for the article's group.
    pub fn new(article: &'a Article, policy: &Policy, group: Option<&Manifest>) -> Self {
        // An owner is never priced out of updating or removing the group (UN-RFC 0004 §3.3, 0013 §2.1).
        let group_bits = match article.kind() {
            Kind::Manifest | Kind::Removal => 0,
            Kind::KeyUpdate | Kind::Other => group.map_or(0, |group| group.min_pow),
        };
        // As in unseenet 0.5.0, a waiver by either the node or the group lifts both minimums.
        let min_level = match (policy.min_ripe, group.map(|group| group.min_ripe).unwrap_or_default()) {
            _ if is_sealed_to_an_inbox(article) => None,
            (MinRipe::Level(of_node), MinRipe::Level(of_group)) => Some(of_node.max(of_group)),
            _ => None,
        };
        Self { article, base_bits: policy.min_pow.max(group_bits), min_level }
    }

    pub fn waives_ripening(&self) -> bool {
        self.min_level.is_none()
    }

    /// Requires the price at the highest level, which is the lowest price.
    pub fn require_least_postage(&self) -> Result<(), Refusal> {
        self.require_postage(Some(TOP_LEVEL))
    }

    /// Demands the price at this level, whether or not the level is high enough.
    pub fn require_postage(&self, level: Option<u8>) -> Result<(), Refusal> {
        self.article.require_postage(match self.article.kind() {
            Kind::Removal => self.base_bits,
            _ => price(self.base_bits, level, blob::total_size(&self.article.blobs())),
        })
    }

    /// Demands a high enough level, and its price.
    pub fn require_level_and_postage(&self, level: Option<u8>) -> Result<(), Refusal> {
        require(level >= self.min_level, Refusal::Ripening)?;
        self.require_postage(level)
    }
}

/// Messages sealed to an inbox are signed by one-time keys, which cannot ripen (UN-RFC 0025 §3.5).
fn is_sealed_to_an_inbox(article: &Article) -> bool {
    article.group().name() == "inbox"
        && matches!(article.header("Encrypted"), Some("sealedbox" | "sealedbox2"))
}

/// An unripe key, where it is let in at all, pays as one at level 0.
fn price(base_bits: u32, level: Option<u8>, blob_bytes: usize) -> u32 {
    let surcharge = 6 - 2 * i32::from(level.unwrap_or(0));
    let blob_bits = blob_bytes.div_ceil(FREE_BLOB_BYTES).next_power_of_two().ilog2();
    base_bits.saturating_add_signed(surcharge).max(FLOOR_BITS).saturating_add(blob_bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ripening_lowers_the_price_down_to_the_floor() {
        let levels = [None, Some(0), Some(1), Some(2), Some(3), Some(4)];
        assert_eq!(levels.map(|level| price(18, level, 0)), [24, 24, 22, 20, 18, 16]);
        assert_eq!(levels.map(|level| price(0, level, 0)), [12; 6]);
    }

    #[test]
    fn each_doubling_of_blobs_costs_a_bit() {
        let sizes = [65_536, 65_537, 131_072, 131_073, 8 << 20];
        assert_eq!(sizes.map(|bytes| price(0, None, bytes)), [12, 13, 13, 14, 19]);
    }
}
