//! Long replies that wait in a temporary file, so that a slow sender holds no memory.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use tempfile::SpooledTempFile;

use super::{NntpError, Reader};
use crate::runtime::blocking;

/// A reply stays in memory up to this size, and is read in pieces of it.
const IN_MEMORY: usize = 256 << 10;

pub struct Spooled(pub(super) SpooledTempFile);

impl Spooled {
    pub(super) fn new(directory: &Path) -> Self {
        Self(tempfile::spooled_tempfile_in(IN_MEMORY, directory))
    }

    /// Reads `size` raw bytes.
    pub(super) async fn receive(
        reader: &mut Reader,
        size: usize,
        directory: &Path,
    ) -> Result<Self, NntpError> {
        let mut spooled = Self::new(directory);
        for start in (0..size).step_by(IN_MEMORY) {
            spooled = spooled.append(reader.bytes(IN_MEMORY.min(size - start)).await?).await?;
        }
        Ok(spooled)
    }

    pub(super) async fn append(mut self, piece: Bytes) -> Result<Self, NntpError> {
        blocking(move || self.0.write_all(&piece).map(|()| self)).await.map_err(spool_error)
    }

    /// All that it holds. Blocks.
    pub fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let mut content = Vec::with_capacity(self.0.stream_position()? as usize);
        self.0.rewind()?;
        self.0.read_to_end(&mut content).map(|_| content)
    }
}

pub(super) fn spool_error(error: io::Error) -> NntpError {
    NntpError::TempFile(Arc::new(error))
}
