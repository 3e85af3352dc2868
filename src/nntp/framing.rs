//! Lines and dot-terminated blocks (RFC 3977 §3.1), without I/O.

use bytes::{Buf, Bytes, BytesMut};

/// Which line ends the other side recognises, and so where it sees a block end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// Every line feed ends a line, as at an Unseenet node.
    #[default]
    LineFeed,
    /// Only CRLF ends a line, as in INN. Bare line feeds are content.
    Crlf,
    /// A plain server that may do either. We read as from INN, and write what is safe for both.
    Unknown,
}

impl Framing {
    /// Whether `bytes` ends with the end of a line.
    fn ends_line(self, bytes: &[u8]) -> bool {
        bytes.ends_with(if self == Self::LineFeed { b"\n" } else { b"\r\n" })
    }

    /// Whether the dot that begins `rest` must be doubled, where `before` ends in a line feed.
    fn stuffs(self, before: &[u8], rest: &[u8]) -> bool {
        let is_alone = || rest[1..].iter().find(|&&byte| byte != b'\r').is_none_or(|&next| next == b'\n');
        rest.starts_with(b".") && (self.ends_line(before) || (self == Self::Unknown && is_alone()))
    }

    /// Appends `content` as a block: leading dots doubled, and the final dot.
    pub fn write_block(self, out: &mut Vec<u8>, content: &[u8]) {
        self.write_lines(out, content);
        out.extend_from_slice(b".\r\n");
    }

    /// Appends some lines of a block.
    pub fn write_lines(self, out: &mut Vec<u8>, content: &[u8]) {
        if content.starts_with(b".") {
            out.push(b'.');
        }
        let mut written = 0;
        for line_start in memchr::memchr_iter(b'\n', content).map(|at| at + 1) {
            if self.stuffs(&content[..line_start], &content[line_start..]) {
                out.extend_from_slice(&content[written..=line_start]);
                written = line_start;
            }
        }
        out.extend_from_slice(&content[written..]);
        if !content.is_empty() && !self.ends_line(content) {
            out.extend_from_slice(b"\r\n");
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge(pub usize);

/// Received bytes, from which whole frames are taken. `Ok(None)` means that more must arrive first.
#[derive(Default)]
pub struct Frames {
    /// Where the socket's bytes go.
    pub buffer: BytesMut,
    /// The framing of blocks. Commands and status lines end at any line feed.
    pub framing: Framing,
    /// How far the buffer has been searched, so that no byte is searched twice.
    searched: usize,
    /// Where the line being searched begins.
    line_start: usize,
    stuffed_lines: usize,
}

/// Some whole lines of a block.
#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    pub lines: Bytes,
    pub is_last: bool,
}

impl Frames {
    /// Takes a line of at most `limit` bytes, and drops its end.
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

    /// Takes a whole block of at most `limit` bytes.
    pub fn block(&mut self, limit: usize) -> Result<Option<Bytes>, TooLarge> {
        Ok(self.piece(usize::MAX, limit)?.map(|piece| piece.lines))
    }

    /// Takes the rest of a block, or whole lines of it once they come to `size` bytes.
    pub fn piece(&mut self, size: usize, limit: usize) -> Result<Option<Piece>, TooLarge> {
        while let Some((start, end)) = self.next_block_line() {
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

    /// Drops the rest of a block that was too large, however long its lines are. Returns whether it has ended.
    pub fn skip_block(&mut self) -> bool {
        while let Some((start, end)) = self.next_block_line() {
            if matches!(&self.buffer[start..end], b".\r\n" | b".\n") {
                self.take(end);
                return true;
            }
        }
        // Three bytes of a longer line are enough to show that it is not the final dot.
        self.take(self.line_start.max(self.buffer.len().saturating_sub(3)));
        false
    }

    /// Takes exactly `count` bytes.
    pub fn bytes(&mut self, count: usize) -> Option<Bytes> {
        (self.buffer.len() >= count).then(|| self.take(count).freeze())
    }

    /// Where the next whole line of a block begins and ends.
    fn next_block_line(&mut self) -> Option<(usize, usize)> {
        loop {
            let end = self.next_line_end()?;
            if self.framing.ends_line(&self.buffer[..end]) {
                return Some((std::mem::replace(&mut self.line_start, end), end));
            }
        }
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
        let (mut plain, mut begins_line) = (Vec::with_capacity(count), true);
        for part in self.take(count).split_inclusive(|&byte| byte == b'\n') {
            plain.extend_from_slice(part.strip_prefix(b".").filter(|_| begins_line).unwrap_or(part));
            begins_line = self.framing.ends_line(part);
        }
        plain.into()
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
    fn a_block_survives_being_cut_at_every_byte() {
        let content = b".\r\n..a\r\n\r\nb\n.\nc\r\n";
        let mut wire = Vec::new();
        Framing::LineFeed.write_block(&mut wire, content);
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
