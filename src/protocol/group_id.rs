//! Group IDs (UN-RFC 0004 §1).

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::PublicKey;
use super::encoding::{is_base32, serde_as_text, sha256};
use super::keys::FINGERPRINT_LEN;

const MAX_NAME: usize = 128;

/// A group's name and its owner's fingerprint, as `name@fingerprint`; or a plain newsgroup.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(Arc<str>);

/// The text is not a Group ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a Group ID is a lower-case name, then @ and its owner's {FINGERPRINT_LEN}-character fingerprint")]
pub struct ParseGroupIdError;

impl GroupId {
    /// Reads `name@fingerprint`.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, fingerprint) = text.split_once('@')?;
        let is_valid = is_name(name) && fingerprint.len() == FINGERPRINT_LEN && is_base32(fingerprint);
        is_valid.then(|| Self(text.into()))
    }

    /// Makes the ID of a plain newsgroup. It has no `@`, and so no [`name`](Self::name) or owner for a rule to match.
    /// Characters that a newsgroup name cannot hold become U+FFFD.
    pub(super) fn newsgroup(name: &[u8]) -> Self {
        let is_foreign = |c: char| c == '@' || c.is_whitespace() || c.is_control();
        Self(String::from_utf8_lossy(name).replace(is_foreign, "\u{fffd}").into())
    }

    /// The ID of `owner`'s group of this name, if the name is valid.
    pub fn of(name: &str, owner: &PublicKey) -> Option<Self> {
        is_name(name).then(|| Self::with_any_name(name, owner))
    }

    pub(super) fn with_any_name(name: &str, owner: &PublicKey) -> Self {
        Self(format!("{name}@{}", owner.fingerprint()).into())
    }

    /// The whole ID.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part before the `@`.
    pub fn name(&self) -> &str {
        self.parts().0
    }

    /// The part after the `@`.
    pub fn fingerprint(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&str, &str) {
        match self.0.len().checked_sub(FINGERPRINT_LEN + 1) {
            Some(at) if self.0.as_bytes()[at] == b'@' => (&self.0[..at], &self.0[at + 1..]),
            _ => ("", ""),
        }
    }

    /// SHA-256 of the text: an item's key in reconciliation (UN-RFC 0040 §2).
    pub fn key(&self) -> [u8; 32] {
        sha256(&[self.0.as_bytes()])
    }

    pub(super) fn is_owned_by(&self, key: &PublicKey) -> bool {
        self.fingerprint().as_bytes() == key.fingerprint_symbols()
    }
}

fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'+' | b'_' | b'-'))
    };
    name.len() <= MAX_NAME && name.split('.').all(is_part)
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for GroupId {
    type Err = ParseGroupIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or(ParseGroupIdError)
    }
}

serde_as_text!(GroupId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_into_name_and_fingerprint() {
        let group = GroupId::parse("comp.lang.c++@xigew3dmhkgxgwhs").unwrap();
        assert_eq!((group.name(), group.fingerprint()), ("comp.lang.c++", "xigew3dmhkgxgwhs"));
    }

    #[test]
    fn refuses_malformed_names_and_fingerprints() {
        for name in ["", "Talk", "a..b", "a.", "-a", "a b", "a@b", &"a".repeat(129)] {
            assert_eq!(GroupId::parse(&format!("{name}@xigew3dmhkgxgwhs")), None, "{name}");
        }
        for text in ["talk", "talk@short", "talk@xigew3dmhkgxgwh1"] {
            assert_eq!(GroupId::parse(text), None, "{text}");
        }
    }
}
