//! The embedded store's articles, appended to plain files.
//!
//! sled loses values of 64 KiB in a power cut, and reads sixteen values to return one. So it holds only the
//! [`super::Catalog`], and an article counts as stored once the catalog lists it.

use std::fs::{self, File};
use std::io::IoSliceMut;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use rustix::io::{ReadWriteFlags, preadv2};
use serde::{Deserialize, Serialize};

use super::{Store, StoreError, encode};
use crate::protocol::{MAX_ARTICLE, Timestamp};

pub(super) const DIRECTORY: &str = "articles";
/// Each article is preceded by its length and its CRC-32.
const HEADER: usize = 8;
const BLOCK: usize = 512;
const OFFSET_BITS: u32 = 26;
const BLOCKS_BITS: u32 = 8;

/// Where an article lies: segment, offset, and size in blocks. It is packed, as millions are kept in memory.
/// Locations sort in the order of writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location([u8; 8]);

impl Location {
    fn new(segment: u32, offset: u64, size: usize) -> Self {
        let packed =
            (u64::from(segment) << OFFSET_BITS | offset) << BLOCKS_BITS | size.div_ceil(BLOCK) as u64;
        Self(packed.to_be_bytes())
    }

    pub fn segment(self) -> u32 {
        (u64::from_be_bytes(self.0) >> (OFFSET_BITS + BLOCKS_BITS)) as u32
    }

    /// The bytes that the article takes up, rounded up to whole blocks.
    pub fn size(self) -> u64 {
        u64::from(self.0[7]) * BLOCK as u64
    }

    /// Bytes that sort in the order of writing.
    pub(super) fn to_bytes(self) -> [u8; 8] {
        self.0
    }

    pub(super) fn start_of(segment: u32) -> Self {
        Self::new(segment, 0, 0)
    }

    fn offset(self) -> u64 {
        u64::from_be_bytes(self.0) >> BLOCKS_BITS & ((1 << OFFSET_BITS) - 1)
    }
}

pub struct Spool {
    store: Store,
    path: PathBuf,
}

impl Spool {
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        let path = store.path(DIRECTORY);
        fs::create_dir_all(&path)?;
        File::open(path.join(".."))?.sync_all()?;
        Ok(Self { store: store.clone(), path })
    }

    /// The numbers of the segments on disk.
    pub fn numbers(&self) -> Result<Vec<u32>, StoreError> {
        Ok(fs::read_dir(&self.path)?
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect())
    }

    /// Opens or creates a segment. Fails if its file was truncated or lost.
    pub fn segment(&self, number: u32) -> Result<Segment, StoreError> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(self.file(number))?;
        File::open(&self.path)?.sync_all()?;
        // Appending to a truncated file would put new articles where the catalog expects old ones.
        let (length, synced) = (file.metadata()?.len(), self.store.get(&length_name(number))?.unwrap_or(0));
        if length < synced {
            let cause = format!("segment {number} has {length} of its {synced} bytes");
            return self.store.guarded(|| Err(StoreError::Damaged(cause)));
        }
        Ok(Segment { store: self.store.clone(), number, file, is_failing: AtomicBool::new(false) })
    }

    /// Deletes a segment. Readers that have it open can finish.
    pub fn delete(&self, number: u32) -> Result<(), StoreError> {
        // The length goes first, or after a crash a new segment of this number would seem truncated.
        self.store.guarded(|| Ok(self.store.0.db.remove(length_name(number))?))?;
        self.store.sync()?;
        Ok(fs::remove_file(self.file(number))?)
    }

    fn file(&self, number: u32) -> PathBuf {
        self.path.join(format!("{number:010}"))
    }
}

/// The name under which the store keeps a segment's length at its last sync.
fn length_name(number: u32) -> String {
    format!("segment/{number}")
}

pub struct Segment {
    store: Store,
    number: u32,
    file: File,
    /// Whether the last write failed.
    is_failing: AtomicBool,
}

impl Segment {
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Appends as many of the articles as fit, and tells where they lie. None fit in a full segment.
    pub fn append<'a>(
        &self,
        articles: impl IntoIterator<Item = &'a Bytes>,
    ) -> Result<Vec<Location>, StoreError> {
        self.store.ensure_writable()?;
        let start = self.file.metadata()?.len();
        let (mut bytes, mut locations) = (Vec::new(), Vec::new());
        for article in articles {
            let offset = start + bytes.len() as u64;
            if offset >= 1 << OFFSET_BITS {
                break;
            }
            locations.push(Location::new(self.number, offset, HEADER + article.len()));
            bytes.extend((article.len() as u32).to_be_bytes());
            bytes.extend(crc32fast::hash(article).to_be_bytes());
            bytes.extend_from_slice(article);
        }
        self.write(&bytes, start)?;
        Ok(locations)
    }

    /// Writes at `start`. A failure harms nothing stored, so the store stays open for reading.
    fn write(&self, bytes: &[u8], start: u64) -> Result<(), StoreError> {
        let written = self.file.write_all_at(bytes, start).map_err(StoreError::from);
        let was_failing = self.is_failing.swap(written.is_err(), Ordering::Relaxed);
        written.inspect_err(|error| {
            // Truncating only frees space: the catalog never lists what a failed write leaves.
            let _ = self.file.set_len(start);
            if !was_failing {
                tracing::error!("cannot store articles: {error}");
            }
        })
    }

    /// Reads an article without blocking, if it is in the page cache.
    pub fn read_cached(&self, location: Location) -> Option<Bytes> {
        let mut record = vec![0; location.size() as usize];
        let count = preadv2(
            &self.file,
            &mut [IoSliceMut::new(&mut record)],
            location.offset(),
            ReadWriteFlags::NOWAIT,
        )
        .ok()?;
        article_in(record, count)
    }

    pub fn read(&self, location: Location) -> Result<Bytes, StoreError> {
        let mut record = vec![0; location.size() as usize];
        let count = self.file.read_at(&mut record, location.offset())?;
        let damaged =
            || StoreError::Damaged(format!("an article in segment {} fails its checksum", self.number));
        self.store.guarded(|| article_in(record, count).ok_or_else(damaged))
    }

    /// Every article in the file whose checksum is right, in the order written.
    pub fn intact_articles(&self) -> Result<Vec<(Location, Bytes)>, StoreError> {
        let mut content = vec![0; self.file.metadata()?.len() as usize];
        self.file.read_exact_at(&mut content, 0)?;
        let (content, mut offset, mut articles) = (Bytes::from(content), 0, Vec::new());
        while offset < content.len().min(1 << OFFSET_BITS) {
            // After a damaged record, the next one may begin at any byte.
            let Some(length) = intact_length(&content[offset..]) else {
                offset += 1;
                continue;
            };
            let location = Location::new(self.number, offset as u64, HEADER + length);
            articles.push((location, content.slice(offset + HEADER..offset + HEADER + length)));
            offset += HEADER + length;
        }
        Ok(articles)
    }

    pub fn modified(&self) -> Result<Timestamp, StoreError> {
        Ok(self.file.metadata()?.mtime())
    }

    /// Returns once what was appended would survive a power cut.
    pub fn sync(&self) -> Result<(), StoreError> {
        self.store.guarded(|| {
            let metadata = self.file.metadata()?;
            if metadata.nlink() == 0 {
                return Err(StoreError::Damaged(format!("segment {} has been deleted", self.number)));
            }
            let length = metadata.len();
            self.file.sync_data()?;
            Ok(self.store.0.db.insert(length_name(self.number), encode(&length)).map(drop)?)
        })
    }
}

/// The article in the first `count` bytes of a record, if it is whole and its checksum is right.
fn article_in(record: Vec<u8>, count: usize) -> Option<Bytes> {
    let length = intact_length(&record[..count])?;
    Some(Bytes::from(record).slice(HEADER..HEADER + length))
}

/// The length of the article whose record begins `bytes`, if it is whole and its checksum is right.
fn intact_length(bytes: &[u8]) -> Option<usize> {
    let (header, rest) = bytes.split_first_chunk::<HEADER>()?;
    let header = u64::from_be_bytes(*header);
    let length = Some((header >> 32) as usize).filter(|length| (1..=MAX_ARTICLE).contains(length))?;
    (crc32fast::hash(rest.get(..length)?) == header as u32).then_some(length)
}
