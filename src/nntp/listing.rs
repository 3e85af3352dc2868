//! `NEWNEWS` answers of any length.
//!
//! The answer is read off the connection at once, so that articles can be asked for on the same one. A long
//! one waits in a temporary file.

use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use chrono::{DateTime, NaiveDateTime};
use futures::Stream;
use tempfile::SpooledTempFile;

use super::framing::lines;
use super::spooled::{Spooled, spool_error};
use super::{NntpError, Reader};
use crate::protocol::{MessageId, Timestamp};
use crate::runtime::blocking;

/// This holds about 24 million Message-IDs.
const LARGEST: usize = 1 << 30;
/// Bytes read back at a time: some 1,400 Message-IDs.
const CHUNK: u64 = 64 << 10;

pub struct Listing(SpooledTempFile);

impl Listing {
    pub(super) async fn receive(reader: &mut Reader, spill_to: &Path) -> Result<Self, NntpError> {
        let mut spooled = Spooled::new(spill_to);
        let mut size = 0;
        loop {
            let piece = reader.piece().await?;
            size += piece.lines.len();
            if size > LARGEST {
                return Err(NntpError::TooLarge(LARGEST));
            }
            spooled = spooled.append(piece.lines).await?;
            if piece.is_last {
                return blocking(|| spooled.0.rewind().map(|()| Self(spooled.0))).await.map_err(spool_error);
            }
        }
    }

    /// The lines in order and in chunks. None stands for a line that is no Message-ID.
    pub fn chunks(self) -> impl Stream<Item = Result<Vec<Option<MessageId>>, NntpError>> + Send {
        futures::stream::try_unfold(BufReader::new(self.0), |mut file| {
            blocking(move || {
                let mut text = Vec::new();
                file.by_ref().take(CHUNK).read_to_end(&mut text).map_err(spool_error)?;
                file.read_until(b'\n', &mut text).map_err(spool_error)?;
                Ok((!text.is_empty()).then(|| (lines(&text).map(MessageId::parse).collect(), file)))
            })
        })
    }
}

/// Writes a time as `DATE` and `NEWNEWS` have it, with `between` between day and time of day.
pub fn format_time(time: Timestamp, between: &str) -> String {
    let time = DateTime::from_timestamp(time.max(0), 0).unwrap_or_default();
    format!("{}{between}{}", time.format("%Y%m%d"), time.format("%H%M%S"))
}

/// Reads `yyyymmddhhmmss` as UTC.
pub fn parse_time(digits: &str) -> Option<Timestamp> {
    let time = NaiveDateTime::parse_from_str(digits, "%Y%m%d%H%M%S").ok().filter(|_| digits.len() == 14)?;
    Some(time.and_utc().timestamp())
}
