//! Hashes and text encodings (UN-RFC 0003 §1).
//!
//! We write one spelling, but read those that unseenet 0.5.0 reads, so as not to refuse an article
//! that the network has accepted.

use data_encoding::Encoding;
use data_encoding_macro::new_encoding;
use sha2::{Digest, Sha256};

pub(super) static BASE32: Encoding = new_encoding! {
    symbols: "abcdefghijklmnopqrstuvwxyz234567",
    check_trailing_bits: false,
};

pub(super) static BASE64: Encoding = new_encoding! {
    symbols: "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
    check_trailing_bits: false,
};

/// SHA-256 of the parts, joined.
pub(super) fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// Decodes text that spells exactly `N` bytes, without allocating.
pub(super) fn decode_array<const N: usize>(encoding: &Encoding, text: &[u8]) -> Option<[u8; N]> {
    if encoding.decode_len(text.len()) != Ok(N) {
        return None;
    }
    let mut bytes = [0; N];
    encoding.decode_mut(text, &mut bytes).ok()?;
    Some(bytes)
}

/// Like [`decode_loose_base64`], for exactly `N` bytes.
pub(super) fn decode_loose_base64_array<const N: usize>(text: &str) -> Option<[u8; N]> {
    decode_array(&BASE64, text.as_bytes()).or_else(|| decode_loose_base64(text)?.try_into().ok())
}

/// Decodes base64 in either alphabet, skipping stray ASCII and stopping at complete padding.
pub(super) fn decode_loose_base64(text: &str) -> Option<Vec<u8>> {
    if !text.is_ascii() {
        return None;
    }
    // Stray characters count in the length from which the padding is inferred.
    let implied_padding = std::iter::repeat_n(b'=', text.len().next_multiple_of(4) - text.len());
    let mut symbols = Vec::with_capacity(text.len());
    let mut padding = 0;
    for byte in text.bytes().chain(implied_padding) {
        let symbol = match byte {
            b'+' | b'-' => b'-',
            b'/' | b'_' => b'_',
            _ if byte.is_ascii_alphanumeric() => byte,
            b'=' if symbols.len() % 4 >= 2 => {
                padding += 1;
                if (symbols.len() + padding).is_multiple_of(4) {
                    break;
                }
                continue;
            }
            _ => continue,
        };
        symbols.push(symbol);
        padding = 0;
    }
    (symbols.len() + padding).is_multiple_of(4).then(|| BASE64.decode(&symbols).ok())?
}

pub(super) fn is_base32(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'2'..=b'7'))
}

/// White space as the network counts it: Unicode's, and the four ASCII separators.
pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\x1c'..='\x1f')
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_space).filter(|word| !word.is_empty())
}

/// Reads digits only; `str::parse` alone would let a sign through.
pub(super) fn decimal<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// Reads `<scheme>; <number_key><n>; <bytes_key><base64>`, the form of stamps and ripening points.
pub(super) fn parse_proof(
    header: &str,
    [scheme, number_key, bytes_key]: [&str; 3],
) -> Option<(u64, Vec<u8>)> {
    let (number, bytes) = header.strip_prefix(scheme)?.strip_prefix(';')?.split_once(';')?;
    let number = number.trim_start_matches(is_space).strip_prefix(number_key)?;
    let bytes = bytes.trim_start_matches(is_space).strip_prefix(bytes_key)?;
    Some((decimal(number)?, BASE64.decode(bytes.as_bytes()).ok()?))
}

/// Implements serde's traits through `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(super) use serde_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loose_base64_skips_strays_and_stops_at_padding() {
        for text in ["-_8", "+/8=", "-_....8", "-_8=ignored"] {
            assert_eq!(decode_loose_base64(text), Some(vec![0xfb, 0xff]), "{text}");
        }
        for text in ["A", "-_.8", "-_8æ"] {
            assert_eq!(decode_loose_base64(text), None, "{text}");
        }
    }
}
