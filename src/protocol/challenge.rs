//! Logging in with a node key (UN-RFC 0016 §4).

use std::fmt;

use super::encoding::{BASE64, decode_array};
use super::keys::Signature;
use super::{PublicKey, SecretKey};

/// A server's answer to `XUN-PEER`. It displays as the text after `383 `.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Challenge {
    /// The key that the server says it has. Compare it with the configured one before proving anything.
    pub server: PublicKey,
    /// Fresh random bytes, good for one attempt.
    pub nonce: [u8; 32],
}

impl Challenge {
    /// Reads the text after `383 `.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace();
        Some(Self {
            server: words.next()?.parse().ok()?,
            nonce: decode_array(&BASE64, words.next()?.as_bytes())?,
        })
    }

    /// The argument of `XUN-PEER-PROOF`.
    pub fn prove(&self, client: &SecretKey) -> String {
        client.sign(&self.message(&client.public())).to_string()
    }

    /// Whether `proof` answers this challenge and comes from `client`.
    pub fn verify(&self, client: &PublicKey, proof: &str) -> bool {
        Signature::parse(proof).is_some_and(|signature| client.has_signed(&self.message(client), &signature))
    }

    fn message(&self, client: &PublicKey) -> Vec<u8> {
        [b"UNSEENET-PEER-AUTH-1\0".as_slice(), &self.nonce, self.server.as_bytes(), client.as_bytes()]
            .concat()
    }
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.server, BASE64.encode_display(&self.nonce))
    }
}
