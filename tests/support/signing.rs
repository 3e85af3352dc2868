//! Signing and stamping an article (UN-RFC 0002 sections 3 and 4, UN-RFC 0006).
//!
//! It uses none of the library, so the engine is tested on articles that it had no part in making.

use chrono::{DateTime, Utc};
use data_encoding::{BASE32_NOPAD, BASE64URL_NOPAD};
use ed25519_dalek::{Signer as _, SigningKey};
use sha2::{Digest, Sha256};

pub struct Signer(SigningKey);

impl Signer {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    pub fn key(&self) -> String {
        format!("ed25519:{}", base32(self.0.verifying_key().as_bytes()))
    }

    pub fn fingerprint(&self) -> String {
        base32(&hash("UNSEENET-FP-1", &[self.0.verifying_key().as_bytes()]).finalize())[..16].to_owned()
    }

    /// Returns the Message-ID and the article, whose signed part is written in its canonical form.
    pub fn sign(
        &self,
        group: &str,
        date: DateTime<Utc>,
        headers: &[(&str, &str)],
        body: &str,
        postage_bits: u32,
    ) -> (String, String) {
        let (date, key) = (date.to_rfc2822(), self.key());
        let common =
            [("Unseenet-Version", "1"), ("Newsgroups", group), ("Date", &date), ("Author-Key", &key)];
        let mut headers: Vec<_> =
            common.iter().chain(headers).map(|(name, value)| (name.to_lowercase(), value)).collect();
        headers.sort();
        let head: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let canonical = format!("{head}\r\n{body}\r\n");

        let signature = self.0.sign(format!("UNSEENET-ARTICLE-1\0{canonical}").as_bytes()).to_bytes();
        let digest = hash("UNSEENET-MSGID-1", &[canonical.as_bytes(), &signature]).finalize();
        let id = format!("<{}@unseenet>", &base32(&digest)[..32]);
        let signature = BASE64URL_NOPAD.encode(&signature);
        let nonce = BASE64URL_NOPAD.encode(&find_nonce(&canonical, postage_bits));
        let text = format!(
            "Message-ID: {id}\r\n\
             Signature: ed25519:{signature}\r\n\
             Proof-Of-Work: sha256; bits={postage_bits}; nonce={nonce}\r\n\
             {canonical}"
        );
        (id, text)
    }
}

fn find_nonce(canonical: &str, bits: u32) -> [u8; 8] {
    let prefix = hash("UNSEENET-POW-1", &[&Sha256::digest(canonical)]);
    let pays = |nonce: &[u8; 8]| {
        let digest = prefix.clone().chain_update(nonce).finalize();
        u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]).leading_zeros() >= bits
    };
    (0..=u64::MAX).map(u64::to_be_bytes).find(pays).expect("a nonce that pays")
}

/// A hash that has taken in a domain-separating label and then these parts.
fn hash(label: &str, parts: &[&[u8]]) -> Sha256 {
    parts.iter().fold(Sha256::new_with_prefix(label).chain_update([0]), Sha256::chain_update)
}

fn base32(bytes: &[u8]) -> String {
    BASE32_NOPAD.encode(bytes).to_lowercase()
}
