//! The JSON of a round.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::protocol::Timestamp;

/// A SHA-256, written as 64 lower-case hex digits: an article's id, or a range's fingerprint.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Reads the written form, and no other spelling.
    pub fn parse(text: &str) -> Option<Self> {
        const_hex::decode_to_array(text).ok().map(Self).filter(|digest| digest.text().as_str() == text)
    }

    pub(super) fn text(&self) -> const_hex::Buffer<32> {
        let mut text = const_hex::Buffer::new();
        text.format(&self.0);
        text
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text().as_str())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.text().as_str())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("not 64 lower-case hex digits"))
    }
}

/// A place in the order of items. It need not be an item: `(t, "")` lies just before second `t`.
pub type Bound = (Timestamp, String);

/// The items from `lo` up to but excluding `hi`. None is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The lower bound.
    pub lo: Option<Bound>,
    /// The upper bound.
    pub hi: Option<Bound>,
}

/// What one side says of a range. A range that is settled is left out.
///
/// Fingerprints and ids stay text here: any text is a valid summary, which simply matches nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", try_from = "SummaryFields")]
pub enum SpanSummary {
    /// The fingerprint of its items there.
    Fingerprint {
        /// Where.
        range: Span,
        /// What.
        fp: String,
    },
    /// All its ids there, in item order.
    IdList {
        /// Where.
        range: Span,
        /// What.
        ids: Vec<String>,
    },
}

/// A summary as it is read. Reading the enum directly would first copy it whole, at many times its size.
#[derive(Deserialize)]
struct SummaryFields {
    kind: String,
    range: Span,
    fp: Option<String>,
    ids: Option<Vec<String>>,
}

impl TryFrom<SummaryFields> for SpanSummary {
    type Error = &'static str;

    fn try_from(SummaryFields { kind, range, fp, ids }: SummaryFields) -> Result<Self, Self::Error> {
        match (kind.as_str(), fp, ids) {
            ("fingerprint", Some(fp), _) => Ok(Self::Fingerprint { range, fp }),
            ("idlist", _, Some(ids)) => Ok(Self::IdList { range, ids }),
            _ => Err("a summary is a `fingerprint` with its `fp`, or an `idlist` with its `ids`"),
        }
    }
}

impl SpanSummary {
    /// The range that it is about.
    pub fn range(&self) -> &Span {
        let (Self::Fingerprint { range, .. } | Self::IdList { range, .. }) = self;
        range
    }
}

/// A request's summaries, or the whole of an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The summaries.
    pub ranges: Vec<SpanSummary>,
}

/// The body of `POST /negentropy`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    /// The set of articles, such as `news:*`.
    pub target: String,
    /// The asking side's summaries.
    pub message: Message,
}
