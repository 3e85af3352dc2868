//! Message-IDs, small enough to keep millions in memory.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::encoding::{BASE32, decode_array, sha256};

const PACKED_TEMPLATE: [u8; 43] = *b"<................................@unseenet>";
const PACKED_SYMBOLS: std::ops::Range<usize> = 1..33;
const PACKED_SUFFIX: &[u8] = b"@unseenet>";
/// The length limit of RFC 3977 §3.6 includes the angle brackets.
const MAX_BYTES: usize = 250;

/// An article's name, with its angle brackets. IDs order as their ASCII text does.
///
/// An Unseenet ID (UN-RFC 0002 §4) is held as its 20 bytes, any other RFC 3977 ID as shared text.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MessageId(Form);

/// Every ID that can be packed is packed, so equal IDs have equal forms.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Form {
    Packed([u8; 20]),
    Text(Arc<str>),
}

/// The text is not a Message-ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a Message-ID is printable ASCII between < and >, at most {MAX_BYTES} characters in all")]
pub struct ParseMessageIdError;

impl MessageId {
    /// Reads an ID, angle brackets included.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let unbracketed = text.strip_prefix(b"<")?;
        let symbols = unbracketed.strip_suffix(PACKED_SUFFIX);
        if let Some(bytes) = symbols.and_then(|symbols| decode_array(&BASE32, symbols)) {
            return Some(Self::from_packed(bytes));
        }
        let inner = unbracketed.strip_suffix(b">")?;
        let is_printable = |byte: &u8| byte.is_ascii_graphic() && *byte != b'>';
        if inner.is_empty() || text.len() > MAX_BYTES || !inner.iter().all(is_printable) {
            return None;
        }
        Some(Self(Form::Text(str::from_utf8(text).ok()?.into())))
    }

    /// Makes an Unseenet ID from its 20 bytes.
    pub const fn from_packed(bytes: [u8; 20]) -> Self {
        Self(Form::Packed(bytes))
    }

    /// The 20 bytes of an Unseenet ID; `None` for any other ID.
    pub fn packed(&self) -> Option<&[u8; 20]> {
        match &self.0 {
            Form::Packed(bytes) => Some(bytes),
            Form::Text(_) => None,
        }
    }

    /// Appends the text to `out`.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        self.with_text(|text| out.extend_from_slice(text));
    }

    /// SHA-256 of the text: an item's value in reconciliation (UN-RFC 0040 §2).
    pub fn digest(&self) -> [u8; 32] {
        self.with_text(|text| sha256(&[text]))
    }

    /// Calls `read` with the text. A packed ID is encoded on the stack.
    fn with_text<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        match &self.0 {
            Form::Packed(bytes) => {
                let mut text = PACKED_TEMPLATE;
                BASE32.encode_mut(bytes, &mut text[PACKED_SYMBOLS]);
                read(&text)
            }
            Form::Text(text) => read(text.as_bytes()),
        }
    }
}

impl Ord for MessageId {
    // Packed bytes order differently: base32 puts the digits last, ASCII puts them first.
    fn cmp(&self, other: &Self) -> Ordering {
        self.with_text(|ours| other.with_text(|theirs| ours.cmp(theirs)))
    }
}

impl PartialOrd for MessageId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.pad(&String::from_utf8_lossy(text)))
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for MessageId {
    type Err = ParseMessageIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.as_bytes()).ok_or(ParseMessageIdError)
    }
}

/// What binary formats store. Records on disk depend on the order of the variants.
#[derive(Serialize, Deserialize)]
enum Compact<'a> {
    Packed([u8; 20]),
    Text(Cow<'a, str>),
}

impl Serialize for MessageId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            _ if serializer.is_human_readable() => serializer.collect_str(self),
            Form::Packed(bytes) => Compact::Packed(*bytes).serialize(serializer),
            Form::Text(text) => Compact::Text(Cow::Borrowed(text)).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for MessageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(de::Error::custom);
        }
        match Compact::deserialize(deserializer)? {
            Compact::Packed(bytes) => Ok(Self::from_packed(bytes)),
            Compact::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fits_in_24_bytes_even_when_optional() {
        assert_eq!(size_of::<Option<MessageId>>(), 24);
    }

    #[test]
    fn packs_only_the_exact_unseenet_spelling() {
        let id = |symbols: String| format!("<{symbols}@unseenet>").parse::<MessageId>().unwrap();
        assert_eq!(id("a".repeat(32)).packed(), Some(&[0; 20]));
        assert_eq!(id("A".repeat(32)).packed(), None);
        assert_eq!(id("a".repeat(33)).packed(), None);
    }

    #[test]
    fn refuses_what_cannot_stand_in_a_command() {
        let too_long = format!("<{}>", "a".repeat(249));
        for text in ["", "<>", "a@b", "<a b>", "<a>b>", "<a\r\n>", "<æ>", &too_long] {
            assert_eq!(MessageId::parse(text.as_bytes()), None, "{text}");
        }
    }
}
