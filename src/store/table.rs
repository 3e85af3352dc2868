//! A sled tree whose keys and values are encoded with postcard.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoreError, decode, encode};

pub struct Table<K, V> {
    store: Store,
    tree: sled::Tree,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> Table<K, V> {
    pub(super) fn open(store: &Store, name: &str) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree(name)?, types: PhantomData })
    }

    pub fn is_empty(&self) -> bool {
        self.store.guarded(|| Ok(self.tree.is_empty())).unwrap_or(false)
    }

    pub fn contains(&self, key: &K) -> Result<bool, StoreError> {
        self.store.guarded(|| Ok(self.tree.contains_key(encode(key))?))
    }

    pub fn get(&self, key: &K) -> Result<Option<V>, StoreError> {
        self.store.guarded(|| self.tree.get(encode(key))?.map(|value| decode(&value)).transpose())
    }

    /// All rows, in the order of their encoded keys.
    pub fn all(&self) -> impl Iterator<Item = Result<(K, V), StoreError>> {
        let read = |(key, value): (sled::IVec, sled::IVec)| Ok((decode(&key)?, decode(&value)?));
        self.store.scan(self.tree.iter().map(move |row| read(row?)))
    }

    /// The keys whose first field is `first`. With `&()`, that is all of them.
    pub fn beginning_with(&self, first: &impl Serialize) -> Result<Vec<K>, StoreError> {
        self.store.guarded(|| self.tree.scan_prefix(encode(first)).keys().map(|key| decode(&key?)).collect())
    }

    /// Gives each key its value. None removes the key.
    pub fn set<'a>(&self, rows: impl IntoIterator<Item = (&'a K, Option<&'a V>)>) -> Result<(), StoreError>
    where
        K: 'a,
        V: 'a,
    {
        let set = |(key, value): (&K, Option<&V>)| match value {
            Some(value) => self.tree.insert(encode(key), encode(value)).map(drop),
            None => self.tree.remove(encode(key)).map(drop),
        };
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() { Ok(()) } else { self.store.write(|| Ok(rows.try_for_each(set)?)) }
    }

    /// Gives all these keys one value.
    pub fn insert(&self, keys: &[K], value: &V) -> Result<(), StoreError> {
        self.set(keys.iter().map(|key| (key, Some(value))))
    }

    pub fn remove(&self, keys: &[K]) -> Result<(), StoreError> {
        self.set(keys.iter().map(|key| (key, None)))
    }

    pub fn retain(&self, keep: impl Fn(&V) -> bool) -> Result<(), StoreError> {
        self.store.write(|| {
            for row in &self.tree {
                let (key, value) = row?;
                if !keep(&decode(&value)?) {
                    self.tree.remove(key)?;
                }
            }
            Ok(())
        })
    }
}
