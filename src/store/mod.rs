//! Everything kept on disk but the engine's key. This is the only module that names sled.
//!
//! Writes are applied at once and are on disk after [`Store::sync`]. They reach the disk in the order made, so
//! a crash takes the store back to an earlier moment, never to a mixture. Methods block; call them through
//! [`crate::runtime::blocking`].

mod catalog;
mod database;
mod directory;
mod error;
mod file_spool;
mod index_pages;
mod ledger;
mod migration;
mod milestone;
mod roster;
mod salvage;
mod spool;
mod table;
mod tables;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

pub use catalog::{Catalog, CatalogRecord};
pub use error::StoreError;
pub use file_spool::{FileSpool, HeldArticle};
pub use index_pages::IndexPages;
pub use ledger::{Direction, Ledger, Totals};
use parking_lot::Mutex;
pub use roster::{Identity, Roster, Slot};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use spool::{Location, Segment, Spool};
pub use table::Table;
pub use tables::{Arrival, Dated, Interest, Tables};
use tokio_util::sync::CancellationToken;

use self::database::{Database, DatabaseFile};
use self::directory::Directory;
use self::milestone::Milestone;

/// The layout of everything under `state/`. Raise it with a migration whenever a stored type changes.
const FORMAT: u32 = 2;
const FORMAT_NAME: &str = "format";
/// sled does not survive a failed write, so writing stops while less than this is free.
const RESERVE_BYTES: u64 = 32 << 20;

/// Recovery work that is pending after a loss. It stays on record until done.
#[derive(Clone, Copy, Debug)]
pub enum Flag {
    /// Backlogs may lack entries, so all that home has received within its retention is offered again.
    OffersLost,
    /// An inbound ledger may lack entries, so the peers are asked for everything again.
    RetriesLost,
    /// The embedded store has article files that its catalog does not describe.
    CatalogLost,
}

impl Flag {
    fn name(self) -> &'static str {
        match self {
            Self::OffersLost => "offers_lost",
            Self::RetriesLost => "retries_lost",
            Self::CatalogLost => "catalog_lost",
        }
    }
}

/// A handle to the open store. It closes with the last handle.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    db: sled::Db,
    db_file: DatabaseFile,
    /// The open ledgers. Two on one tree would each keep counts of their own.
    ledgers: Mutex<HashMap<(Direction, Slot), Weak<Ledger>>>,
    milestone: Mutex<Milestone>,
    broken: CancellationToken,
    fault: Mutex<Option<StoreError>>,
    // This field is last, so that the lock outlasts the database.
    directory: Directory,
}

impl Store {
    /// Opens or creates the store in `data_dir`. A damaged one is moved aside first, and then salvaged.
    pub fn open(data_dir: &Path) -> Result<Self, StoreError> {
        let directory = Directory::lock(data_dir)?;
        directory.ensure_room(RESERVE_BYTES)?;
        let was_deleted = directory.was_used && database::is_new(&directory.state());
        let mut opened = directory.check_mark().and_then(|()| database::open(&directory.state()));
        if let Err(StoreError::Damaged(cause)) = &opened {
            // A write that fails while sled recovers can look like damage.
            directory.ensure_room(RESERVE_BYTES)?;
            let moved_to = directory.move_state_aside()?;
            let moved_to = moved_to.display();
            tracing::error!(%cause, %moved_to, "the store is damaged; keeping what is intact, and rebuilding the rest from home and peers");
            opened = database::open(&directory.state());
        }
        let Database { db, file, milestone, format } = opened?;
        let store = Self(Arc::new(Inner {
            db,
            db_file: file,
            ledgers: Mutex::default(),
            milestone: milestone.into(),
            broken: CancellationToken::new(),
            fault: Mutex::default(),
            directory,
        }));
        if format == 1 {
            migration::from_format_1(&store)?;
            store.put(FORMAT_NAME, &FORMAT)?;
            store.sync()?;
        }
        if was_deleted {
            tracing::warn!("the store is gone; making a new one, and offering home's articles again");
            store.raise(Flag::OffersLost)?;
        }
        salvage::run(&store)?;
        Ok(store)
    }

    pub fn exists(data_dir: &Path) -> bool {
        Directory::has_state(data_dir)
    }

    /// The data directory, which is also the place for temporary files.
    pub fn directory(&self) -> &Path {
        self.0.directory.path()
    }

    /// Reads a small named value.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        self.guarded(|| self.0.db.get(name)?.map(|value| decode(&value)).transpose())
    }

    /// Writes a small named value.
    pub fn put<T: Serialize>(&self, name: &str, value: &T) -> Result<(), StoreError> {
        self.write(|| Ok(self.0.db.insert(name, encode(value)).map(drop)?))
    }

    /// Records that the flag's work is pending.
    pub fn raise(&self, flag: Flag) -> Result<(), StoreError> {
        self.put(flag.name(), &())
    }

    /// Whether the flag's work is pending.
    pub fn is_raised(&self, flag: Flag) -> Result<bool, StoreError> {
        Ok(self.get::<()>(flag.name())?.is_some())
    }

    /// Records that the flag's work is done.
    pub fn lower(&self, flag: Flag) -> Result<(), StoreError> {
        self.remove(flag.name())
    }

    /// Returns once all earlier writes would survive a power cut.
    pub fn sync(&self) -> Result<(), StoreError> {
        let Inner { db, db_file, milestone, .. } = &*self.0;
        let sync = || {
            db.flush()?;
            db_file.sync()
        };
        // Counting the sync is a write too, so it is skipped when the disk is nearly full.
        let has_room = self.0.directory.ensure_room(RESERVE_BYTES).is_ok();
        self.guarded(|| if has_room { milestone.lock().pass(db, sync) } else { sync() })
    }

    /// Fails while the disk is too full to write to, and for good once the store has been deleted.
    pub fn ensure_writable(&self) -> Result<(), StoreError> {
        self.guarded(|| self.0.db_file.ensure_in_place())?;
        self.0.directory.ensure_room(RESERVE_BYTES)
    }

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

    fn remove(&self, name: &str) -> Result<(), StoreError> {
        self.write(|| Ok(self.0.db.remove(name).map(drop)?))
    }

    fn ledger_names(&self) -> Vec<(Direction, Slot)> {
        self.0.db.tree_names().iter().filter_map(|name| Ledger::parse_name(name)).collect()
    }

    fn tree(&self, name: &str) -> Result<sled::Tree, StoreError> {
        self.guarded(|| Ok(self.0.db.open_tree(name)?))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.directory.state().join(name)
    }

    fn write<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.ensure_writable()?;
        self.guarded(work)
    }

    /// Reads each row of a scan under [`Self::guarded`]. The first error ends the scan.
    fn scan<T>(
        &self,
        rows: impl Iterator<Item = Result<T, StoreError>>,
    ) -> impl Iterator<Item = Result<T, StoreError>> {
        let mut rows = Some(rows);
        std::iter::from_fn(move || {
            let open = rows.as_mut()?;
            let row = self.guarded(|| open.next().transpose()).transpose()?;
            Some(row.inspect_err(|_| rows = None))
        })
    }

    /// Runs `work` and records a failure, after which nothing more runs: sled's state is then unknown, and a retried
    /// sync would report success for data that the failed one dropped.
    fn guarded<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        if self.0.broken.is_cancelled()
            && let Some(fault) = self.0.fault.lock().clone()
        {
            return Err(fault);
        }
        // sled reports some kinds of damage by a failed assertion.
        let unreadable = |_| Err(StoreError::Damaged("a page cannot be read back".into()));
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(unreadable).inspect_err(|error| {
            // Only the first error is kept, since later ones may follow from it.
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

/// The entries from `start` on for as long as their keys pass `is_inside`, each looked up afresh.
///
/// sled trims its cache only every 16,000 page accesses or so. Its own iterator makes one access per page, and so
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

/// The items that pass a test for which the store is read.
pub fn try_filter<T>(
    items: impl IntoIterator<Item = T>,
    mut passes: impl FnMut(&T) -> Result<bool, StoreError>,
) -> Result<Vec<T>, StoreError> {
    items
        .into_iter()
        .filter_map(|item| passes(&item).map(|passes| passes.then_some(item)).transpose())
        .collect()
}

fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("stored types have a known length and no failing serializer")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    Ok(postcard::from_bytes(bytes)?)
}
