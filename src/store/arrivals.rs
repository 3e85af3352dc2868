//! The articles that reached a home server lately and have been queued for the peers.
//!
//! We hear of an article in up to three ways, and this record makes it go out only once.

use serde::{Deserialize, Serialize};

use super::{Store, StoreError, decode, encode};
use crate::protocol::{MessageId, Timestamp};

/// When and from where an article came.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    /// The peer from which the engine took the article, or None if home got it another way.
    pub source: Option<String>,
    /// When the engine first saw the article.
    pub at: Timestamp,
    /// When home last listed the article as new.
    pub listed: Timestamp,
}

/// Arrivals by Message-ID.
pub struct Arrivals {
    store: Store,
    tree: sled::Tree,
}

impl Arrivals {
    /// Opens or creates the record.
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree("arrivals")? })
    }

    /// One article's arrival.
    pub fn get(&self, id: &MessageId) -> Result<Option<Arrival>, StoreError> {
        self.store.guarded(|| self.tree.get(encode(id))?.map(|value| decode(&value)).transpose())
    }

    /// Records articles that came together.
    pub fn insert<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a MessageId>,
        arrival: &Arrival,
    ) -> Result<(), StoreError> {
        let value = encode(arrival);
        self.store.write(|| {
            Ok(ids.into_iter().try_for_each(|id| self.tree.insert(encode(id), &value[..]).map(drop))?)
        })
    }

    /// Forgets what home has not listed since `time`.
    pub fn forget_before(&self, time: Timestamp) -> Result<(), StoreError> {
        self.store.write(|| {
            for pair in &self.tree {
                let (key, value) = pair?;
                if decode::<Arrival>(&value)?.listed < time {
                    self.tree.remove(key)?;
                }
            }
            Ok(())
        })
    }
}
