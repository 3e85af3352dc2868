//! Key ripening (UN-RFC 0025): levels, and the chains of proofs that earn them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::encoding::{BASE64, decimal, decode_loose_base64_array, parse_proof};
use super::json::Json;

/// The name of the group whose manifest holds a key's chain.
pub(super) const RIPE: &str = "ripe";
pub(super) const ALGORITHM: &str = "vdf-cg1";
const MAX_SEGMENTS: usize = 64;

/// The iterations at which each level begins (§4).
const THRESHOLDS: [u64; 5] = [1 << 26, 1 << 29, 1 << 32, 1 << 35, 1 << 37];
pub(super) const TOP_LEVEL: u8 = THRESHOLDS.len() as u8 - 1;

/// An element of the class group, compressed.
pub(super) type Form = [u8; 100];

/// The ripening that a node or a group asks of authors (§5). The default is level 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MinRipe {
    /// No ripening is required. This is written `-`.
    Waived,
    /// At least this level, from 0 to 4.
    Level(u8),
}

/// The value is not a [`MinRipe`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a ripening level is a number from 0 to {TOP_LEVEL}, or \"-\" for none")]
pub struct ParseMinRipeError;

impl MinRipe {
    fn of_level(level: u8) -> Option<Self> {
        (level <= TOP_LEVEL).then_some(Self::Level(level))
    }

    pub(super) fn from_json(value: &Json<'_>) -> Option<Self> {
        if value.as_text() == Some("-") { Some(Self::Waived) } else { Self::of_level(value.as_integer()?) }
    }
}

impl Default for MinRipe {
    fn default() -> Self {
        Self::Level(0)
    }
}

impl fmt::Display for MinRipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waived => f.pad("-"),
            Self::Level(level) => level.fmt(f),
        }
    }
}

impl FromStr for MinRipe {
    type Err = ParseMinRipeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "-" {
            Ok(Self::Waived)
        } else {
            decimal(text).and_then(Self::of_level).ok_or(ParseMinRipeError)
        }
    }
}

// Binary formats cannot tell a number from text by looking, so they always get text.
impl Serialize for MinRipe {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Level(level) if serializer.is_human_readable() => serializer.serialize_u8(*level),
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for MinRipe {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a ripening level is a number from 0 to 4, or \"-\" for none")]
        enum Written {
            Number(i64),
            Text(String),
        }
        let text = if deserializer.is_human_readable() {
            match Written::deserialize(deserializer)? {
                Written::Number(level) => level.to_string(),
                Written::Text(text) => text,
            }
        } else {
            String::deserialize(deserializer)?
        };
        text.parse().map_err(de::Error::custom)
    }
}

/// The end of a segment, as a `Key-Ripening` header names it (§3.4).
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Point {
    /// The iterations since the chain's start.
    iterations: u64,
    form: Form,
}

impl Point {
    pub fn parse(header: &str) -> Option<Self> {
        let (iterations, form) = parse_proof(header, [ALGORITHM, "t=", "y="])?;
        Some(Self { iterations, form: form.try_into().ok()? })
    }

    /// The level reached, or `None` below level 0. `shift` is [`Policy::ripe_shift`](super::Policy::ripe_shift).
    pub fn level(&self, shift: u8) -> Option<u8> {
        let threshold = |level| THRESHOLDS[usize::from(level)].unbounded_shr(shift.into());
        (0..=TOP_LEVEL).rfind(|&level| self.iterations >= threshold(level))
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ALGORITHM}; t={}; y={}", self.iterations, BASE64.encode_display(&self.form))
    }
}

/// A key's segments of work, each starting where the last ended (§3.2). Parsing does not verify them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Chain {
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Segment {
    pub iterations: u64,
    pub end: Form,
    pub proof: Form,
}

impl Chain {
    /// Reads a manifest's `ripening` field (§3.3).
    pub fn from_json(value: &Json<'_>) -> Option<Self> {
        let fields = value.as_object()?;
        let segments = fields.get("segments")?.as_list()?;
        if fields.text("alg") != Some(ALGORITHM) || !(1..=MAX_SEGMENTS).contains(&segments.len()) {
            return None;
        }
        Some(Self { segments: segments.iter().map(Segment::from_json).collect::<Option<_>>()? })
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.segments.iter().scan(0, |total: &mut u64, segment| {
            *total = total.checked_add(segment.iterations)?;
            Some(Point { iterations: *total, form: segment.end })
        })
    }

    pub fn contains(&self, point: &Point) -> bool {
        self.points().any(|on_chain| on_chain == *point)
    }

    pub fn extends(&self, earlier: &Self) -> bool {
        self.segments.starts_with(&earlier.segments)
    }
}

impl Segment {
    fn from_json(value: &Json<'_>) -> Option<Self> {
        let fields = value.as_object()?;
        Some(Self {
            iterations: fields.get("t")?.as_integer().filter(|&iterations| iterations > 0)?,
            end: decode_loose_base64_array(fields.text("y")?)?,
            proof: decode_loose_base64_array(fields.text("pi")?)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_level_begins_at_its_threshold() {
        let level = |iterations| Point { iterations, form: [0; 100] }.level(0);
        let iterations = [(1 << 26) - 1, 1 << 26, (1 << 37) - 1, 1 << 37, u64::MAX];
        assert_eq!(iterations.map(level), [None, Some(0), Some(3), Some(4), Some(4)]);
    }

    #[test]
    fn a_minimum_is_a_number_or_a_dash() {
        assert_eq!(json!([MinRipe::Level(2), MinRipe::Waived]), json!([2, "-"]));
        assert_eq!(from_value(json!([2, "-"])).ok(), Some([MinRipe::Level(2), MinRipe::Waived]));
        for wrong in [json!(5), json!(-1), json!("none"), json!(true)] {
            assert!(from_value::<MinRipe>(wrong).unwrap_err().to_string().contains("from 0 to 4"));
        }
    }
}
