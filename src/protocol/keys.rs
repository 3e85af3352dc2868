//! Ed25519 keys and signatures (UN-RFC 0003 §2-3).

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use zeroize::Zeroizing;

use super::encoding::{
    BASE32, BASE64, decode_array, decode_loose_base64_array, is_space, serde_as_text, sha256,
};

const ALGORITHM: &str = "ed25519:";
pub(super) const FINGERPRINT_LEN: usize = 16;

/// The identity of an author or a node, written `ed25519:` and 52 base32 characters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey([u8; 32]);

/// Why a text is not a [`PublicKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseKeyError {
    /// The prefix is missing or names another algorithm.
    #[error("a key begins with \"{ALGORITHM}\"")]
    Algorithm,
    /// The rest does not spell 32 bytes.
    #[error("a key has 52 characters (a-z, 2-7) after \"{ALGORITHM}\"")]
    Encoding,
}

impl PublicKey {
    /// The key's 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The 16 characters that stand for the key in Group IDs.
    pub fn fingerprint(&self) -> String {
        self.fingerprint_symbols().into_iter().map(char::from).collect()
    }

    pub(super) fn fingerprint_symbols(&self) -> [u8; FINGERPRINT_LEN] {
        let mut symbols = [0; FINGERPRINT_LEN];
        BASE32.encode_mut(&sha256(&[b"UNSEENET-FP-1\0", &self.0])[..FINGERPRINT_LEN * 5 / 8], &mut symbols);
        symbols
    }

    /// Verifies strictly, as only that agrees with the network on edge cases (UN-RFC 0003 §7).
    pub(super) fn has_signed(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }
}

impl FromStr for PublicKey {
    type Err = ParseKeyError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let symbols = text.trim_matches(is_space).strip_prefix(ALGORITHM).ok_or(ParseKeyError::Algorithm)?;
        // Servers also read upper case and padding.
        let unusual = || {
            let unpadded = symbols.get(..52).filter(|_| "====".starts_with(&symbols[52..]))?;
            decode_array(&BASE32, unpadded.to_ascii_lowercase().as_bytes())
        };
        decode_array(&BASE32, symbols.as_bytes()).or_else(unusual).map(Self).ok_or(ParseKeyError::Encoding)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ALGORITHM}{}", BASE32.encode_display(&self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(PublicKey);

/// A signing key. It is wiped when dropped and never printed.
#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// The key that this seed stands for.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&Zeroizing::new(seed)))
    }

    /// The seed, for storing the key.
    pub fn seed(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.0.to_bytes())
    }

    /// The public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(super) fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message).to_bytes())
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").field("public", &self.public()).finish_non_exhaustive()
    }
}

pub(super) struct Signature([u8; 64]);

impl Signature {
    pub fn parse(text: &str) -> Option<Self> {
        decode_loose_base64_array(text.strip_prefix(ALGORITHM)?).map(Self)
    }

    pub fn as_bytes(&self) -> &[u8; 64] {
        &self.0
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ALGORITHM}{}", BASE64.encode_display(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_upper_case_and_padding() {
        let key = SecretKey::from_seed([1; 32]).public();
        let symbols = BASE32.encode(key.as_bytes());
        assert_eq!(format!("ed25519:{}====", symbols.to_uppercase()).parse(), Ok(key));
        assert_eq!(symbols.parse::<PublicKey>(), Err(ParseKeyError::Algorithm));
        assert_eq!(format!("{key}a").parse::<PublicKey>(), Err(ParseKeyError::Encoding));
    }

    #[test]
    fn a_secret_key_prints_only_its_public_half() {
        let key = SecretKey::from_seed([1; 32]);
        assert_eq!(format!("{key:?}"), format!("SecretKey {{ public: {}, .. }}", key.public()));
    }
}
