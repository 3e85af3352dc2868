//! A set on disk whose members are forgotten by age.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoreError, decode, encode};
use crate::protocol::Timestamp;

/// A set that remembers when each member was added.
pub struct DatedSet<T> {
    store: Store,
    tree: sled::Tree,
    members: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> DatedSet<T> {
    pub(super) fn open(store: &Store, name: &str) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree(name)?, members: PhantomData })
    }

    /// Whether the set is empty.
    pub fn is_empty(&self) -> bool {
        self.tree.is_empty()
    }

    /// Whether the set has this member.
    pub fn contains(&self, member: &T) -> Result<bool, StoreError> {
        self.store.guarded(|| Ok(self.tree.contains_key(encode(member))?))
    }

    /// The members whose first field is `first`. With `&()`, that is all of them.
    pub fn beginning_with(&self, first: &impl Serialize) -> Result<Vec<T>, StoreError> {
        self.store.guarded(|| self.tree.scan_prefix(encode(first)).keys().map(|key| decode(&key?)).collect())
    }

    /// Adds members.
    pub fn insert(&self, members: &[T], now: Timestamp) -> Result<(), StoreError> {
        self.change(members, |key| self.tree.insert(key, encode(&now)))
    }

    /// Removes members.
    pub fn remove(&self, members: &[T]) -> Result<(), StoreError> {
        self.change(members, |key| self.tree.remove(key))
    }

    /// Removes the members that were added before `time`.
    pub fn forget_before(&self, time: Timestamp) -> Result<(), StoreError> {
        self.store.write(|| {
            for pair in &self.tree {
                let (key, added) = pair?;
                if decode::<Timestamp>(&added)? < time {
                    self.tree.remove(key)?;
                }
            }
            Ok(())
        })
    }

    fn change(
        &self,
        members: &[T],
        change: impl Fn(Vec<u8>) -> sled::Result<Option<sled::IVec>>,
    ) -> Result<(), StoreError> {
        if members.is_empty() {
            return Ok(());
        }
        self.store.write(|| Ok(members.iter().try_for_each(|member| change(encode(member)).map(drop))?))
    }
}
