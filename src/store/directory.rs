//! The data directory: its lock, its free space, and moving a damaged store out of the way.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::StoreError;

const STATE: &str = "state";
const MARK: &str = "DAMAGED";
/// This file marks a damaged store that has not been salvaged yet.
const UNSALVAGED: &str = "UNSALVAGED";
const MOVED_ASIDE: &str = "state.damaged-";

/// A data directory that this process alone uses.
pub(super) struct Directory {
    path: PathBuf,
    /// Whether an engine has used it before. Its store must then be there.
    pub was_used: bool,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, StoreError> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(path)?;
        let was_used = path.join("lock").exists();
        let lock = File::options().create(true).append(true).open(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(path.into()),
            TryLockError::Error(error) => error.into(),
        })?;
        private.create(path.join(STATE))?;
        Ok(Self { path: path.into(), was_used, _lock: lock })
    }

    pub fn has_state(path: &Path) -> bool {
        // An unreadable directory counts as present, so that opening it reports the error.
        path.join(STATE).try_exists().unwrap_or(true)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn state(&self) -> PathBuf {
        self.path.join(STATE)
    }

    pub fn ensure_room(&self, bytes: u64) -> Result<(), StoreError> {
        if fs4::available_space(&self.path)? < bytes { Err(StoreError::Full) } else { Ok(()) }
    }

    /// Marks the store as damaged for the next opening. If that fails, the damage is found again.
    pub fn mark_damaged(&self, cause: &str) {
        let _ = fs::write(self.state().join(MARK), cause);
    }

    pub fn check_mark(&self) -> Result<(), StoreError> {
        fs::read_to_string(self.state().join(MARK)).map_or(Ok(()), |cause| Err(StoreError::Damaged(cause)))
    }

    pub fn move_state_aside(&self) -> Result<PathBuf, StoreError> {
        File::create(self.state().join(UNSALVAGED))?;
        let target = tempfile::Builder::new().prefix(MOVED_ASIDE).tempdir_in(&self.path)?.keep();
        fs::rename(self.state(), &target)?;
        DirBuilder::new().mode(0o700).create(self.state())?;
        Ok(target)
    }

    pub fn damaged_copies(&self) -> usize {
        self.moved_aside().count()
    }

    pub fn unsalvaged(&self) -> Vec<PathBuf> {
        self.moved_aside().filter(|path| path.join(UNSALVAGED).exists()).collect()
    }

    fn moved_aside(&self) -> impl Iterator<Item = PathBuf> {
        let is_moved_aside =
            |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(MOVED_ASIDE);
        entries(&self.path).filter(is_moved_aside).map(|entry| entry.path())
    }
}

pub(super) fn mark_salvaged(damaged: &Path) -> io::Result<()> {
    fs::remove_file(damaged.join(UNSALVAGED))?;
    File::open(damaged)?.sync_all()
}

/// Makes the files in `directory`, their names and its own name survive a power cut.
pub(super) fn sync_all_in(directory: &Path) -> io::Result<()> {
    let paths = entries(directory).map(|entry| entry.path()).chain([directory.into(), directory.join("..")]);
    paths.into_iter().try_for_each(|path| match File::open(path) {
        // sled deletes the files that it has replaced.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        file => file?.sync_all(),
    })
}

pub(super) fn size_of(directory: &Path) -> u64 {
    let size = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { size_of(&entry.path()) } else { metadata.blocks() * 512 })
    };
    entries(directory).filter_map(size).sum()
}

pub(super) fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}
