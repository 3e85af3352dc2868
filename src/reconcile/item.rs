//! Items: which manifest is current for which key-bound group (UN-RFC 0040 §2).

use std::fmt;

use ruint::aliases::U256;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::protocol::{GroupId, MessageId};

/// The SHA-256 of a Group ID, ordered as a number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(super) U256);

impl Key {
    /// The lowest key.
    pub const MIN: Self = Self(U256::ZERO);
    /// The highest key.
    pub const MAX: Self = Self(U256::MAX);

    /// The key of the group with this Group ID.
    pub fn of(group: &str) -> Self {
        Self::from_bytes(Sha256::digest(group).into())
    }

    /// Reads big-endian bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(U256::from_be_bytes(bytes))
    }

    /// The big-endian bytes.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0.to_be_bytes()
    }

    /// The key that follows, unless this is the highest.
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(U256::ONE).map(Self)
    }

    /// The key that precedes, unless this is the lowest.
    pub fn previous(self) -> Option<Self> {
        self.0.checked_sub(U256::ONE).map(Self)
    }

    /// The hex digit at `depth`, counted from the most significant.
    pub(super) fn digit(&self, depth: usize) -> usize {
        (self.0.as_limbs()[3 - depth / 16] >> (60 - depth % 16 * 4)) as usize & 15
    }
}

impl From<&GroupId> for Key {
    fn from(group: &GroupId) -> Self {
        Self::from_bytes(group.key())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.to_bytes()))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.to_bytes().serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            hex::FromHex::from_hex(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer)
        }
        .map(Self::from_bytes)
    }
}

/// A key-bound group and its current manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The group.
    pub key: Key,
    /// Its current manifest.
    pub id: MessageId,
}

impl Item {
    /// The item of the group with this Group ID.
    pub fn of(group: &str, id: MessageId) -> Self {
        Self { key: Key::of(group), id }
    }

    /// What this item adds to the sum of a range.
    pub(super) fn summand(&self) -> U256 {
        let hash = Sha256::new().chain_update(self.key.to_bytes()).chain_update(self.id.digest());
        U256::from_be_bytes::<32>(hash.finalize().into())
    }
}

/// A key on which two sides disagree. It does not show which side is newer; only the articles do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// The group.
    pub key: Key,
    /// The asking side's manifest.
    pub ours: Option<MessageId>,
    /// The answering side's manifest.
    pub theirs: Option<MessageId>,
}
