//! `limits.memory`.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

/// With less, one file or one long answer would take a whole share.
const LEAST: ByteSize = ByteSize::mib(16);
const MOST: ByteSize = ByteSize::gib(1024);

/// A size that is written with its unit, as `"128 MiB"`, or in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryLimit(ByteSize);

impl MemoryLimit {
    pub fn bytes(self) -> usize {
        usize::try_from(self.0.as_u64()).unwrap_or(usize::MAX / 4)
    }
}

impl Default for MemoryLimit {
    fn default() -> Self {
        Self(ByteSize::mib(128))
    }
}

impl<'de> Deserialize<'de> for MemoryLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let size = ByteSize::deserialize(deserializer).ok().filter(|size| (LEAST..=MOST).contains(size));
        size.map(Self).ok_or_else(|| {
            de::Error::custom(
                "`memory` must be a size from 16 MiB (16.8 MB) to 1 TiB with its unit, such as \"128 MiB\"",
            )
        })
    }
}
