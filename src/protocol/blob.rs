//! Files that travel beside an article (UN-RFC 0027 §3-4).

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::encoding::{BASE32, decimal, is_base32, sha256, words};

const PREFIX: &str = "blob1:";
const ID_SYMBOLS: usize = 52;
pub(super) const MAX_BLOB: usize = 4 << 20;
const MAX_TOTAL: usize = 8 << 20;
const MAX_PER_ARTICLE: usize = 4;

/// The name of a blob, which follows from its content.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BlobId(Arc<str>);

/// An entry in an article's `Blobs` header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    /// The blob's name.
    pub id: BlobId,
    /// The blob's length in bytes, as the article states it.
    pub size: usize,
}

/// Which blobs a node says that it carries (UN-RFC 0027 §8). What it does not state is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct BlobPolicy {
    /// Whether it carries those of encrypted articles.
    pub encrypted: Option<bool>,
    /// The bytes that it takes from one author in a UTC day.
    pub daily_per_key: Option<usize>,
    /// The bytes that it takes for one group in a UTC day.
    pub daily_per_group: Option<usize>,
}

impl BlobId {
    /// Reads `blob1:` and 52 base32 characters.
    pub fn parse(text: &str) -> Option<Self> {
        let symbols = text.strip_prefix(PREFIX)?;
        (symbols.len() == ID_SYMBOLS && is_base32(symbols)).then(|| Self(text.into()))
    }

    /// The name of the blob with this content.
    pub fn of(content: &[u8]) -> Self {
        let digest = sha256(&[b"UNSEENET-BLOB-1\0", content]);
        Self(format!("{PREFIX}{}", BASE32.encode_display(&digest)).into())
    }
}

impl TryFrom<String> for BlobId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a blob ID")
    }
}

impl From<BlobId> for String {
    fn from(id: BlobId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Reads a `Blobs` header that keeps within the limits and names no blob twice.
pub(super) fn parse_list(header: &str) -> Option<Vec<Blob>> {
    let mut blobs: Vec<Blob> = Vec::new();
    for entry in words(header) {
        let (id, size) = entry.split_once('=')?;
        let (id, size) = (BlobId::parse(id)?, decimal(size)?);
        let is_repeated = blobs.iter().any(|earlier| earlier.id == id);
        if is_repeated || blobs.len() == MAX_PER_ARTICLE || !(1..=MAX_BLOB).contains(&size) {
            return None;
        }
        blobs.push(Blob { id, size });
    }
    (total_size(&blobs) <= MAX_TOTAL).then_some(blobs)
}

pub(super) fn total_size(blobs: &[Blob]) -> usize {
    blobs.iter().map(|blob| blob.size).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(sizes: &[usize]) -> String {
        sizes.iter().zip(0..).map(|(size, content)| format!("{}={size} ", BlobId::of(&[content]))).collect()
    }

    #[test]
    fn a_list_keeps_within_the_limits() {
        assert_eq!(parse_list(&header(&[MAX_BLOB; 2])).map(|blobs| blobs.len()), Some(2));
        for sizes in [&[0][..], &[MAX_BLOB + 1], &[MAX_BLOB, MAX_BLOB, 1], &[1; 5]] {
            assert_eq!(parse_list(&header(sizes)), None, "{sizes:?}");
        }
        assert_eq!(parse_list(&header(&[1]).repeat(2)), None);
    }
}
