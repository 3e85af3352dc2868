//! The search for a stamp (UN-RFC 0006 §1).

use sha2::block_api::compress256;

use crate::protocol::encoding::BASE64;
use crate::protocol::postage::STAMP_LABEL;

/// SHA-256's initial hash value (FIPS 180-4 §5.3.3).
const INITIAL_STATE: [u32; 8] =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

const NONCE_START: usize = STAMP_LABEL.len() + 32;
const NONCE_END: usize = NONCE_START + size_of::<u64>();

/// A `Proof-Of-Work` value worth `bits`, or an invalid one for more bits than anyone could find.
///
/// Label, digest and nonce just fit one SHA-256 block, so it is padded once and each attempt is a
/// single compression.
pub(super) fn mint(canonical_digest: &[u8; 32], bits: u32) -> String {
    let mut block = [0; 64];
    block[..NONCE_START].copy_from_slice(&[STAMP_LABEL, canonical_digest].concat());
    block[NONCE_END] = 0x80;
    block[NONCE_END + 1..].copy_from_slice(&(NONCE_END as u64 * 8).to_be_bytes());

    let suffices = |nonce: &u64| {
        block[NONCE_START..NONCE_END].copy_from_slice(&nonce.to_be_bytes());
        let mut state = INITIAL_STATE;
        compress256(&mut state, std::slice::from_ref(&block));
        (u64::from(state[0]) << 32 | u64::from(state[1])).leading_zeros() >= bits
    };
    let nonce = if bits < u64::BITS { (0..u64::MAX).find(suffices) } else { None };
    format!("sha256; bits={bits}; nonce={}", BASE64.encode_display(&nonce.unwrap_or(0).to_be_bytes()))
}
