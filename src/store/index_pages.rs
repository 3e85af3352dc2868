//! The saved copy of a home server's index, which spares the server a full listing at each start.
//!
//! The copy may safely be stale or incomplete, since the index is checked against home before use.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Store, StoreError, decode, encode, walk};
use crate::reconcile::{Index, Item, Key, Range};

/// Keys with the same first 17 bits share a page: 2 KiB at five million items.
const PAGE_BITS: u32 = 17;

/// The index in pages, of which only the changed ones are written.
pub struct IndexPages {
    store: Store,
    tree: sled::Tree,
    changed: Mutex<BTreeSet<u32>>,
}

impl IndexPages {
    pub fn load(store: &Store) -> Result<(Self, Index), StoreError> {
        let tree = store.tree("index")?;
        let part = |first_byte: u8| {
            let start = [first_byte];
            let pages =
                || walk(&tree, start, |key| key.starts_with(&start)).map(|page| decode(&page?.1)).collect();
            let pages: Vec<Vec<Item>> = store.guarded(pages)?;
            Ok::<Index, StoreError>(pages.into_iter().flatten().collect())
        };
        let index =
            (0..=u8::MAX).into_par_iter().map(part).try_reduce(Index::default, |a, b| Ok(a.merge(b)))?;
        Ok((Self { store: store.clone(), tree, changed: Mutex::default() }, index))
    }

    /// Notes that an item changed. Does not block.
    pub fn touch(&self, key: Key) {
        let [a, b, c, d, ..] = key.to_bytes();
        self.changed.lock().insert(u32::from_be_bytes([a, b, c, d]) & !(u32::MAX >> PAGE_BITS));
    }

    /// The pages that have changed since this was last asked. Does not block.
    pub fn take_changed(&self) -> BTreeSet<u32> {
        std::mem::take(&mut self.changed.lock())
    }

    /// Writes these pages of `index`.
    pub fn save(&self, changed: BTreeSet<u32>, index: &Index) -> Result<(), StoreError> {
        self.store.write(|| {
            for page in changed {
                let key = |start: u32, fill| {
                    Key::from_bytes(std::array::from_fn(|at| *start.to_be_bytes().get(at).unwrap_or(&fill)))
                };
                let range = Range::new(key(page, 0), key(page | u32::MAX >> PAGE_BITS, 0xff));
                let items: Vec<_> = range.into_iter().flat_map(|range| index.items(range)).collect();
                if items.is_empty() {
                    self.tree.remove(page.to_be_bytes())?;
                } else {
                    self.tree.insert(page.to_be_bytes(), encode(&items))?;
                }
            }
            Ok(())
        })
    }
}
