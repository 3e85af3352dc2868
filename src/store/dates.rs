//! The date and groups of each article that home has had within its retention, by the id that repair uses.

use serde::{Deserialize, Serialize};

use super::{Store, StoreError, decode, encode};
use crate::protocol::{MessageId, Timestamp};
use crate::repair::Digest;

/// What is known of one article.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dated {
    /// The article's Message-ID.
    pub id: MessageId,
    /// The article's `Date`.
    pub date: Timestamp,
    /// The article's `Newsgroups`.
    pub groups: String,
    /// False if home has withdrawn the article or keeps it local. It is then neither served nor fetched again.
    pub is_shared: bool,
    /// When this record was made.
    pub since: Timestamp,
}

/// The records, by Message-ID digest.
pub struct Dates {
    store: Store,
    tree: sled::Tree,
}

impl Dates {
    /// Opens or creates the records.
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree("dates")? })
    }

    /// Reads one article's record.
    pub fn get(&self, id: &Digest) -> Result<Option<Dated>, StoreError> {
        self.store.guarded(|| self.tree.get(id.0)?.map(|value| decode(&value)).transpose())
    }

    /// All records, in the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = Result<Dated, StoreError>> {
        self.tree.iter().values().map(|value| self.store.guarded(|| decode(&value?)))
    }

    /// Adds or replaces records.
    pub fn put(&self, records: &[Dated]) -> Result<(), StoreError> {
        self.store.write(|| {
            Ok(records
                .iter()
                .try_for_each(|record| self.tree.insert(record.id.digest(), encode(record)).map(drop))?)
        })
    }

    /// Forgets records.
    pub fn forget(&self, ids: &[MessageId]) -> Result<(), StoreError> {
        self.store.write(|| Ok(ids.iter().try_for_each(|id| self.tree.remove(id.digest()).map(drop))?))
    }
}
