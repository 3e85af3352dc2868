//! Opening sled's database, after removing files that a kill left unfinished.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::milestone::Milestone;
use super::{FORMAT, FORMAT_NAME, StoreError, decode, directory, encode};

/// sled's cache counts only part of what it allocates, so this is several times as much in practice.
const CACHE_BYTES: u64 = 4 << 20;
/// The threads of a database that has just been closed hold its lock a little longer.
const LOCK_TRIES: u32 = 250;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// An open database that has passed its checks.
pub(super) struct Database {
    pub db: sled::Db,
    pub file: DatabaseFile,
    pub milestone: Milestone,
    pub format: u32,
}

/// sled's main file.
pub(super) struct DatabaseFile {
    file: File,
    path: PathBuf,
}

impl DatabaseFile {
    /// sled's `flush` does not reach the disk, so we sync its file ourselves.
    pub fn sync(&self) -> Result<(), StoreError> {
        self.file.sync_data()?;
        self.ensure_in_place()
    }

    /// Fails if the file was deleted or moved: writes would succeed, but the next start would not find them.
    pub fn ensure_in_place(&self) -> Result<(), StoreError> {
        let open = self.file.metadata()?;
        match fs::metadata(&self.path) {
            Ok(named) if (named.dev(), named.ino()) == (open.dev(), open.ino()) => Ok(()),
            _ => Err(StoreError::Vanished(self.path.clone())),
        }
    }
}

pub(super) fn open(path: &Path) -> Result<Database, StoreError> {
    // sled reports some kinds of damage by a failed assertion.
    std::panic::catch_unwind(|| open_and_check(path))
        .unwrap_or_else(|_| Err(StoreError::Damaged("it cannot be read back".into())))
}

pub(super) fn open_unchecked(path: &Path) -> Result<sled::Db, StoreError> {
    remove_unfinished_files(path)?;
    let config = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(Some(2000));
    for _ in 0..LOCK_TRIES {
        match config().open() {
            Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                std::thread::sleep(LOCK_PAUSE);
            }
            opened => return Ok(opened?),
        }
    }
    Err(StoreError::InUse(path.into()))
}

/// Whether no database has been written at `path`.
pub(super) fn is_new(path: &Path) -> bool {
    !fs::metadata(path.join("db")).is_ok_and(|db| db.len() > 0)
}

/// Removes half-written files, which sled would report as corruption.
fn remove_unfinished_files(path: &Path) -> Result<(), StoreError> {
    for file in fs::read_dir(path)?.flatten() {
        let name = file.file_name();
        let is_snapshot = name.to_string_lossy().ends_with(".generating");
        if is_snapshot || (is_new(path) && name == "conf") {
            fs::remove_file(file.path())?;
        }
    }
    Ok(())
}

fn open_and_check(path: &Path) -> Result<Database, StoreError> {
    let db = open_unchecked(path)?;
    let file = DatabaseFile { file: File::open(path.join("db"))?, path: path.join("db") };
    let format = match db.get(FORMAT_NAME)?.map(|value| decode::<u32>(&value)).transpose()? {
        Some(known @ 1..=FORMAT) => known,
        Some(other) => return Err(StoreError::Format(other)),
        None if db.was_recovered() && db.tree_names().len() > 1 => {
            return Err(StoreError::Damaged("it has no format version".into()));
        }
        None => {
            db.insert(FORMAT_NAME, encode(&FORMAT))?;
            db.flush()?;
            FORMAT
        }
    };
    directory::sync_all_in(path)?;
    let milestone = Milestone::check(&db, path)?;
    Ok(Database { db, file, milestone, format })
}

#[cfg(test)]
mod tests {
    use crate::store::Store;

    #[test]
    fn what_a_kill_leaves_of_an_opening_is_no_damage() {
        let directory = tempfile::tempdir().unwrap();
        let state = directory.path().join("state");
        std::fs::create_dir(&state).unwrap();
        std::fs::write(state.join("conf"), "segment_size: 524288\nuse_compression: false\nversion: 0.34\n")
            .unwrap();
        let store = Store::open(directory.path()).unwrap();
        store.put("kept", &true).and_then(|()| store.sync()).unwrap();
        drop(store);
        std::fs::write(state.join("snap.00000000FFFFFFFF.generating"), "").unwrap();

        let store = Store::open(directory.path()).unwrap();

        assert_eq!((store.get("kept").unwrap(), store.damaged_copies()), (Some(true), 0));
    }
}
