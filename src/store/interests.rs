//! The key-bound groups outside a partial node's ranges that its users need.

use serde::{Deserialize, Serialize};

use super::{Store, StoreError, decode, encode};
use crate::protocol::{GroupId, Timestamp};

pub(super) const TREE: &str = "interests";

/// Why a group is kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Interest {
    /// A user of this node owns it.
    Own,
    /// A user last asked for it at about this time.
    Asked(Timestamp),
}

/// The stored interests.
pub struct Interests {
    store: Store,
    tree: sled::Tree,
}

impl Interests {
    /// Opens or creates the interests.
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree(TREE)? })
    }

    /// All stored interests.
    pub fn all(&self) -> impl Iterator<Item = Result<(GroupId, Interest), StoreError>> {
        self.tree.iter().map(|pair| {
            self.store.guarded(|| {
                pair.map_err(Into::into)
                    .and_then(|(group, interest)| Ok((decode(&group)?, decode(&interest)?)))
            })
        })
    }

    /// Sets each group's interest; None removes it.
    pub fn set(&self, changes: &[(GroupId, Option<Interest>)]) -> Result<(), StoreError> {
        let set = |(group, interest): &(GroupId, Option<Interest>)| match interest {
            Some(interest) => self.tree.insert(encode(group), encode(interest)).map(drop),
            None => self.tree.remove(encode(group)).map(drop),
        };
        self.store.write(|| Ok(changes.iter().try_for_each(set)?))
    }
}
