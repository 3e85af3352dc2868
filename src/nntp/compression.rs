//! The two directions of a connection after `COMPRESS DEFLATE` (RFC 8054). No I/O.

use std::io::Write;

use bytes::{Buf, BytesMut};
use flate2::write::DeflateEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};

use super::NntpError;

/// The level is low, since the network thread does this work.
const LEVEL: u32 = 2;

pub(super) struct Deflater(DeflateEncoder<Vec<u8>>);

impl Deflater {
    pub fn new() -> Self {
        Self(DeflateEncoder::new(Vec::new(), Compression::new(LEVEL)))
    }

    /// The bytes from which the other side can read all of `plain` at once.
    pub fn deflate(&mut self, plain: &[u8]) -> Result<Vec<u8>, NntpError> {
        self.0.write_all(plain).and_then(|()| self.0.flush()).map_err(|_| NntpError::Closed)?;
        Ok(std::mem::take(self.0.get_mut()))
    }
}

pub(super) struct Inflater {
    stream: Decompress,
    /// What has come over the wire and has not been inflated.
    pub received: BytesMut,
}

impl Inflater {
    pub fn new(received: BytesMut) -> Self {
        Self { stream: Decompress::new(false), received }
    }

    /// Appends at most `most` bytes, however well the sender has compressed. Returns how many, or 0 if more must
    /// be received first.
    pub fn inflate(&mut self, plain: &mut BytesMut, most: usize) -> Result<usize, NntpError> {
        let (start, read, written) = (plain.len(), self.stream.total_in(), self.stream.total_out());
        plain.resize(start + most, 0);
        let status = self.stream.decompress(&self.received, &mut plain[start..], FlushDecompress::None);
        let count = (self.stream.total_out() - written) as usize;
        plain.truncate(start + count);
        self.received.advance((self.stream.total_in() - read) as usize);
        match status {
            Err(_) => Err(NntpError::Malformed("bytes that are not DEFLATE".into())),
            Ok(Status::StreamEnd) if count == 0 => Err(NntpError::Closed),
            Ok(_) => Ok(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn each_write_can_be_read_whole_however_it_is_cut_and_never_more_than_asked_at_once() {
        for seed in 0..20 {
            let mut rng = StdRng::seed_from_u64(seed);
            let (mut deflater, mut inflater) = (Deflater::new(), Inflater::new(BytesMut::new()));
            for _ in 0..10 {
                let (length, variety) = (1 << rng.random_range(0..17), rng.random_range(0..=u8::MAX));
                let sent: Vec<u8> = (0..length).map(|_| rng.random_range(0..=variety / 16 * 17)).collect();
                let (mut read, most) = (BytesMut::new(), rng.random_range(1..5000));
                for piece in deflater.deflate(&sent).unwrap().chunks(rng.random_range(1..3000)) {
                    inflater.received.extend_from_slice(piece);
                    while let count @ 1.. = inflater.inflate(&mut read, most).unwrap() {
                        assert!(count <= most, "seed {seed}");
                    }
                }
                assert!(read == sent, "seed {seed}");
            }
        }
    }
}
