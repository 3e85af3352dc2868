//! Everything kept on disk but the engine's key. This is the only module that names sled.
//!
//! Writes are applied at once and are on disk after [`Store::sync`]. They reach the disk in the order made, so
//! a crash takes the store back to an earlier moment, never to a mixture. Methods block; call them through
//! [`crate::runtime::blocking`].

mod arrivals;
mod catalog;
mod dates;
mod directory;
mod error;
mod index_pages;
mod interests;
mod ledger;
mod milestone;
mod reason;
mod spool;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use arrivals::{Arrival, Arrivals};
pub use catalog::{Catalog, Record};
pub use dates::{Dated, Dates};
pub use error::StoreError;
pub use index_pages::IndexPages;
pub use interests::{Interest, Interests};
pub use ledger::{Direction, Entry, Lane, Ledger, Totals};
use parking_lot::Mutex;
pub use reason::Reason;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use spool::{Location, Segment, Spool};
use tokio_util::sync::CancellationToken;

use self::directory::Directory;
use self::milestone::Milestone;

/// The layout of everything under `state/`. Raise it with a migration whenever a stored type changes.
const FORMAT: u32 = 1;
/// sled's cache counts only part of what it allocates, so this is several times as much in practice.
const CACHE_OCTETS: u64 = 4 << 20;
/// sled does not survive a failed write, so writing stops while less than this is free.
const RESERVE_OCTETS: u64 = 32 << 20;

/// A handle to the open store. It closes with the last handle.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    db: sled::Db,
    /// sled's `flush` does not reach the disk, so we sync its file ourselves.
    db_file: File,
    milestone: Mutex<Milestone>,
    broken: CancellationToken,
    fault: Mutex<Option<StoreError>>,
    // Last, so that the lock outlasts the database.
    directory: Directory,
}

impl Store {
    /// Opens or creates the store in `data_dir`. A damaged one is moved aside first.
    pub fn open(data_dir: &Path) -> Result<Self, StoreError> {
        let directory = Directory::lock(data_dir)?;
        directory.ensure_room(RESERVE_OCTETS)?;
        let mut opened = directory.check_mark().and_then(|()| open_database(&directory.state()));
        if let Err(StoreError::Damaged(cause)) = &opened {
            // A write that fails while sled recovers can look like damage.
            directory.ensure_room(RESERVE_OCTETS)?;
            let moved_to = directory.move_state_aside()?;
            let moved_to = moved_to.display();
            tracing::error!(%cause, %moved_to, "the store is damaged; rebuilding it from home and peers");
            opened = open_database(&directory.state());
        }
        let (db, db_file, milestone) = opened?;
        Ok(Self(Arc::new(Inner {
            db,
            db_file,
            milestone: milestone.into(),
            broken: CancellationToken::new(),
            fault: Mutex::default(),
            directory,
        })))
    }

    /// The data directory, which is also the place for temporary files.
    pub fn directory(&self) -> &Path {
        self.0.directory.path()
    }

    /// Reads a small named value.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        self.watch(|| self.0.db.get(name)?.map(|value| decode(&value)).transpose())
    }

    /// Writes a small named value.
    pub fn put<T: Serialize>(&self, name: &str, value: &T) -> Result<(), StoreError> {
        self.write(|| Ok(self.0.db.insert(name, encode(value)).map(drop)?))
    }

    /// Returns once all earlier writes would survive a power cut.
    pub fn sync(&self) -> Result<(), StoreError> {
        let Inner { db, db_file, milestone, .. } = &*self.0;
        let sync = || {
            db.flush()?;
            Ok(db_file.sync_data()?)
        };
        // Counting is a write too, and is not worth the reserve.
        self.watch(|| if self.ensure_room().is_ok() { milestone.lock().pass(db, sync) } else { sync() })
    }

    /// Fails while the disk is too full to write to.
    pub fn ensure_room(&self) -> Result<(), StoreError> {
        self.0.directory.ensure_room(RESERVE_OCTETS)
    }

    /// The octets that the store takes up.
    pub fn size_on_disk(&self) -> u64 {
        directory::size_of(&self.0.directory.state())
    }

    /// How many damaged stores lie moved aside in the data directory.
    pub fn damaged_copies(&self) -> usize {
        self.0.directory.damaged_copies()
    }

    /// Waits for a fault after which the store must be opened anew.
    pub async fn fault(&self) -> StoreError {
        self.0.broken.cancelled().await;
        self.0.fault.lock().clone().unwrap_or(StoreError::Full)
    }

    fn tree(&self, name: &str) -> Result<sled::Tree, StoreError> {
        self.watch(|| Ok(self.0.db.open_tree(name)?))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.directory.state().join(name)
    }

    fn write<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.ensure_room()?;
        self.watch(work)
    }

    /// Runs `work`, and notes a failure. Nothing runs after one: sled's state is then unknown, and a sync that
    /// is repeated reports success for what the failed one has dropped.
    fn watch<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        if self.0.broken.is_cancelled()
            && let Some(fault) = self.0.fault.lock().clone()
        {
            return Err(fault);
        }
        work().inspect_err(|error| {
            // Only the first is believed, since others may be its consequences.
            self.0.fault.lock().get_or_insert_with(|| {
                if let StoreError::Damaged(cause) = error {
                    self.0.directory.mark_damaged(cause);
                }
                error.clone()
            });
            self.0.broken.cancel();
        })
    }
}

fn open_database(path: &Path) -> Result<(sled::Db, File, Milestone), StoreError> {
    // sled reports some kinds of damage by a failed assertion.
    std::panic::catch_unwind(|| open_and_check(path))
        .unwrap_or_else(|_| Err(StoreError::Damaged("it cannot be read back".into())))
}

fn open_and_check(path: &Path) -> Result<(sled::Db, File, Milestone), StoreError> {
    let config = sled::Config::new().path(path).cache_capacity(CACHE_OCTETS).flush_every_ms(Some(2000));
    let db = config.open().map_err(|error| match error {
        // The threads of a database that has just been closed hold its lock a little longer.
        sled::Error::Io(error) if error.to_string().contains("could not acquire lock") => {
            StoreError::InUse(path.into())
        }
        error => error.into(),
    })?;
    let db_file = File::open(path.join("db"))?;
    match db.get("format")?.map(|value| decode::<u32>(&value)).transpose()? {
        Some(FORMAT) => {}
        Some(other) => return Err(StoreError::Format(other)),
        None if db.was_recovered() && db.tree_names().len() > 1 => {
            return Err(StoreError::Damaged("it has no format version".into()));
        }
        None => {
            db.insert("format", encode(&FORMAT))?;
            db.flush()?;
        }
    }
    directory::sync_all_in(path)?;
    let milestone = Milestone::check(&db, path)?;
    Ok((db, db_file, milestone))
}

/// The entries from `start` on for as long as their keys pass `is_inside`, each looked up afresh.
///
/// sled trims its cache only every 16,000 page accesses or so. Its own iterator makes one for each page, and so
/// leaves a whole tree of large values in memory.
fn walk(
    tree: &sled::Tree,
    start: impl AsRef<[u8]>,
    is_inside: impl Fn(&[u8]) -> bool,
) -> impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>> {
    let first = tree.range(start.as_ref()..).next();
    let entries =
        std::iter::successors(first, |previous| tree.get_gt(&previous.as_ref().ok()?.0).transpose());
    entries.take_while(move |entry| entry.as_ref().map_or(true, |(key, _)| is_inside(key)))
}

fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("stored types have a known length and no failing serializer")
}

fn decode<T: DeserializeOwned>(octets: &[u8]) -> Result<T, StoreError> {
    Ok(postcard::from_bytes(octets)?)
}
