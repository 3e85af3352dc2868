//! Lines and dot-terminated blocks (RFC 3977 §3.1), without I/O.
//!
//! A lone LF ends a line too, both when reading and when stuffing dots, so that no server can see the end of
//! a block where we saw none.

use bytes::{Buf, Bytes, BytesMut};

/// A line or block passed this limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge(pub usize);

/// Received octets, from which whole frames are taken. `Ok(None)` means that more must arrive first.
#[derive(Default)]
pub struct Frames {
    /// Where the socket's octets go.
    pub buffer: BytesMut,
    /// How far the buffer has been searched, so that a frame that arrives in drops is searched once.
    searched: usize,
    /// Where the line being searched begins.
    line_start: usize,
    stuffed_lines: usize,
}

/// Some whole lines of a block.
#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    /// The lines with their ends, dot-stuffing undone.
    pub lines: Bytes,
    /// Whether the block ends here.
    pub is_last: bool,
}

impl Frames {
    /// Takes a line of at most `limit` octets, and drops its end.
    pub fn line(&mut self, limit: usize) -> Result<Option<Bytes>, TooLarge> {
        match self.next_line_end() {
            Some(end) if end <= limit => {
                let mut line = self.take(end).freeze();
                line.truncate(line.trim_ascii_end().len());
                Ok(Some(line))
            }
            None if self.buffer.len() < limit => Ok(None),
            _ => Err(TooLarge(limit)),
        }
    }

    /// Takes a whole block of at most `limit` octets.
    pub fn block(&mut self, limit: usize) -> Result<Option<Bytes>, TooLarge> {
        Ok(self.piece(usize::MAX, limit)?.map(|piece| piece.lines))
    }

    /// Takes the rest of a block, or whole lines of it once they come to `size` octets.
    pub fn piece(&mut self, size: usize, limit: usize) -> Result<Option<Piece>, TooLarge> {
        while let Some(end) = self.next_line_end() {
            let start = std::mem::replace(&mut self.line_start, end);
            match &self.buffer[start..end] {
                b".\r\n" | b".\n" => {
                    let lines = self.take_unstuffed(start);
                    self.buffer.advance(end - start);
                    return Ok(Some(Piece { lines, is_last: true }));
                }
                [b'.', ..] => self.stuffed_lines += 1,
                _ => {}
            }
            if end - self.stuffed_lines > limit {
                return Err(TooLarge(limit));
            }
            if end >= size {
                return Ok(Some(Piece { lines: self.take_unstuffed(end), is_last: false }));
            }
        }
        // The unfinished line may yet be the final dot.
        let certain = (self.buffer.len() - self.stuffed_lines).saturating_sub(b".\r".len());
        if certain > limit { Err(TooLarge(limit)) } else { Ok(None) }
    }

    /// Takes exactly `count` octets.
    pub fn octets(&mut self, count: usize) -> Option<Bytes> {
        (self.buffer.len() >= count).then(|| self.take(count).freeze())
    }

    fn next_line_end(&mut self) -> Option<usize> {
        let end = memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at + 1);
        self.searched = end.unwrap_or(self.buffer.len());
        end
    }

    fn take(&mut self, count: usize) -> BytesMut {
        (self.searched, self.line_start, self.stuffed_lines) = (0, 0, 0);
        self.buffer.split_to(count)
    }

    fn take_unstuffed(&mut self, count: usize) -> Bytes {
        if self.stuffed_lines == 0 {
            return self.take(count).freeze();
        }
        let mut plain = Vec::with_capacity(count);
        for line in self.take(count).split_inclusive(|&octet| octet == b'\n') {
            plain.extend_from_slice(line.strip_prefix(b".").unwrap_or(line));
        }
        plain.into()
    }
}

/// Appends `content` as a block: leading dots doubled, and the final dot.
pub fn write_block(out: &mut Vec<u8>, content: &[u8]) {
    write_lines(out, content);
    out.extend_from_slice(b".\r\n");
}

/// Appends some lines of a block.
pub fn write_lines(out: &mut Vec<u8>, content: &[u8]) {
    if content.starts_with(b".") {
        out.push(b'.');
    }
    let mut written = 0;
    for line_start in memchr::memchr_iter(b'\n', content).map(|at| at + 1) {
        if content.get(line_start) == Some(&b'.') {
            out.extend_from_slice(&content[written..=line_start]);
            written = line_start;
        }
    }
    out.extend_from_slice(&content[written..]);
    if content.last().is_some_and(|&octet| octet != b'\n') {
        out.extend_from_slice(b"\r\n");
    }
}

/// The lines of a block, without their ends.
pub fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', block)
        .map(move |end| block[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_survives_being_cut_at_every_octet() {
        let content = b".\r\n..a\r\n\r\nb\n.\nc\r\n";
        let mut wire = Vec::new();
        write_block(&mut wire, content);
        wire.extend_from_slice(b"next\r\n");
        for cut in 0..wire.len() {
            let mut frames = Frames::default();
            frames.buffer.extend_from_slice(&wire[..cut]);
            let early = frames.block(content.len()).unwrap();
            frames.buffer.extend_from_slice(&wire[cut..]);
            let block = early.or_else(|| frames.block(content.len()).unwrap());
            assert_eq!(block.as_deref(), Some(&content[..]), "cut at {cut}");
            assert_eq!(frames.line(6).unwrap().as_deref(), Some(&b"next"[..]));
        }
    }

    #[test]
    fn limits_fire_before_the_frame_ends() {
        let endless = || Frames { buffer: BytesMut::from(&[b'x'; 100][..]), ..Frames::default() };
        assert_eq!(endless().line(100), Err(TooLarge(100)));
        assert_eq!(endless().block(90), Err(TooLarge(90)));
        assert_eq!(endless().piece(10, 90), Err(TooLarge(90)));
        assert_eq!(endless().block(100), Ok(None));
    }
}
