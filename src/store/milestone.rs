//! Detecting a database that has lost its latest writes.
//!
//! sled takes damage in its log for the log's end, and silently opens an older state or an empty one. So each sync is
//! counted twice: in the database, and once that is on disk, in a file beside it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{StoreError, decode, encode};

const NAME: &str = "milestone";

/// The number of syncs so far.
pub(super) struct Milestone {
    /// This file is never synced, since a count that lags raises no false alarm.
    file: File,
    count: u64,
}

impl Milestone {
    /// Fails if `db` lacks writes that were once on disk.
    pub fn check(db: &sled::Db, directory: &Path) -> Result<Self, StoreError> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(directory.join(NAME))?;
        let count = db.get(NAME)?.map_or(Ok(0), |value| decode(&value))?;
        if let Some(reached) = read(&file).filter(|&reached| reached > count) {
            return Err(StoreError::Damaged(format!(
                "it has lost the last {} of {reached} commits",
                reached - count
            )));
        }
        let milestone = Self { file, count };
        // Allocate the file's block now, while there is known to be room.
        milestone.note()?;
        Ok(milestone)
    }

    /// Counts a sync: in `db` before `sync` runs, and in the file after it.
    pub fn pass(
        &mut self,
        db: &sled::Db,
        sync: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.count += 1;
        db.insert(NAME, encode(&self.count))?;
        sync()?;
        self.note()
    }

    fn note(&self) -> Result<(), StoreError> {
        Ok(self.file.write_all_at([self.count, !self.count].map(u64::to_be_bytes).as_flattened(), 0)?)
    }
}

/// Reads the count. None means a new or damaged file.
fn read(file: &File) -> Option<u64> {
    let mut words = [[0; 8]; 2];
    file.read_exact_at(words.as_flattened_mut(), 0).ok()?;
    let [count, complement] = words.map(u64::from_be_bytes);
    (count == !complement).then_some(count)
}
