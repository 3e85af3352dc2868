//! What can go wrong with the store.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Another process has the data directory.
    #[error("another instep is using {}", .0.display())]
    InUse(PathBuf),
    /// The disk is full. Nothing is damaged, and work resumes once there is room.
    #[error("the disk of the data directory is full; work resumes once 32 MiB are free")]
    Full,
    /// Stored data is corrupt. The next opening moves it aside.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The store's file is no longer where the next start would look for it.
    #[error("{} has been deleted or moved while the engine was running", .0.display())]
    Vanished(PathBuf),
    /// A later version of instep wrote the store.
    #[error("the store has format {0}, which this version of instep does not know; upgrade instep")]
    Format(u32),
    #[error("cannot use the data directory: {0}")]
    Io(Arc<io::Error>),
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => Self::Damaged(error.to_string()),
            _ => Self::Io(Arc::new(error)),
        }
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            // A file that the database refers to is gone.
            sled::Error::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::Damaged(error.to_string())
            }
            sled::Error::Io(error) => error.into(),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(format!("a record does not decode: {error}"))
    }
}
