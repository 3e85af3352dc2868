//! Replies on their way to one client.

use std::fmt::Display;
use std::io::Write;

use crate::nntp::{NntpError, Writer};

/// Replies are gathered up to this size before they are written.
pub(super) const PIECE: usize = 64 << 10;

pub(super) struct Output {
    pub writer: Writer,
    pub buffer: Vec<u8>,
}

impl Output {
    pub fn line(&mut self, text: impl Display) {
        // Writing to memory does not fail.
        let _ = write!(self.buffer, "{text}\r\n");
    }

    pub fn block(&mut self, status: impl Display, content: &[u8]) {
        self.line(status);
        self.writer.framing.write_block(&mut self.buffer, content);
    }

    pub async fn flush(&mut self) -> Result<(), NntpError> {
        self.writer.write(&std::mem::take(&mut self.buffer)).await
    }

    /// Keeps the memory of a long answer bounded.
    pub async fn flush_if_full(&mut self) -> Result<(), NntpError> {
        if self.buffer.len() >= PIECE {
            self.writer.write(&self.buffer).await?;
            self.buffer.clear();
        }
        Ok(())
    }
}
