//! The Wesolowski proofs behind ripening (UN-RFC 0025 §3.1), by way of chiavdf.

use super::PublicKey;
use super::encoding::sha256;
use super::ripening::{Chain, Form, Segment};

const DISCRIMINANT_BITS: usize = 1024;

/// Where every chain starts, in chiavdf's encoding.
const GENERATOR: Form = {
    let mut form = [0; size_of::<Form>()];
    form[0] = 0x08;
    form
};

/// Whether every segment's proof holds for this key. Takes milliseconds per segment.
pub(super) fn verify(key: &PublicKey, chain: &Chain) -> bool {
    let mut discriminant = [0; DISCRIMINANT_BITS / 8];
    let starts = std::iter::once(&GENERATOR).chain(chain.segments.iter().map(|segment| &segment.end));
    chiavdf::create_discriminant(&challenge(key), &mut discriminant)
        && starts.zip(&chain.segments).all(|(start, segment)| {
            let witness = [segment.end, segment.proof];
            chiavdf::verify_n_wesolowski(&discriminant, start, witness.as_flattened(), segment.iterations, 0)
        })
}

/// Computes segments of these lengths, leaving out any that cannot be proved.
pub(super) fn prove(key: &PublicKey, lengths: &[u64]) -> Chain {
    let mut segments: Vec<Segment> = Vec::new();
    for &iterations in lengths.iter().filter(|&&iterations| iterations > 0) {
        let start = segments.last().map_or(GENERATOR, |previous| previous.end);
        let witness =
            chiavdf::prove(&challenge(key), &start, DISCRIMINANT_BITS, iterations).unwrap_or_default();
        if let (&[end, proof], []) = witness.as_chunks() {
            segments.push(Segment { iterations, end, proof });
        }
    }
    Chain { segments }
}

fn challenge(key: &PublicKey) -> [u8; 32] {
    sha256(&[b"UNSEENET-RIPEN-1\0", key.as_bytes()])
}
