//! Where each article lies, by Message-ID.
//!
//! IDs are hashes, so their first bits spread them evenly over short sorted lists. At five million articles that
//! takes 100 MB less than a hash table, and never has to be copied whole in order to grow.

use rayon::prelude::*;

use crate::store::Location;

const LIST_BITS: usize = 14;
/// Lists grow by this many entries.
const GROWTH: usize = 16;

type Id = [u8; 20];

pub(super) struct Locations(Vec<Vec<(Id, Location)>>);

fn list_of(id: &Id) -> usize {
    usize::from(u16::from_be_bytes([id[0], id[1]])) >> (16 - LIST_BITS)
}

/// Comparing this is quicker than comparing octets.
fn rank(id: &Id) -> (u128, [u8; 4]) {
    let [leading @ .., a, b, c, d] = *id;
    (u128::from_be_bytes(leading), [a, b, c, d])
}

impl Locations {
    /// From batches of distinct IDs.
    pub fn new(batches: Vec<Vec<(Id, Location)>>) -> Self {
        let mut lengths = vec![0; 1 << LIST_BITS];
        batches.iter().flatten().for_each(|(id, _)| lengths[list_of(id)] += 1);
        let mut lists: Vec<_> = lengths.into_iter().map(Vec::with_capacity).collect();
        batches.into_iter().flatten().for_each(|entry| lists[list_of(&entry.0)].push(entry));
        lists.par_iter_mut().for_each(|list| list.sort_unstable_by_key(|(id, _)| rank(id)));
        Self(lists)
    }

    pub fn get(&self, id: &Id) -> Option<Location> {
        self.find(id).ok().map(|at| self.0[list_of(id)][at].1)
    }

    /// The ID must be absent.
    pub fn insert(&mut self, id: Id, location: Location) {
        let (Ok(at) | Err(at)) = self.find(&id);
        let list = &mut self.0[list_of(&id)];
        if list.len() == list.capacity() {
            list.reserve_exact(GROWTH);
        }
        list.insert(at, (id, location));
    }

    pub fn remove(&mut self, id: &Id) -> Option<Location> {
        self.find(id).ok().map(|at| self.0[list_of(id)].remove(at).1)
    }

    fn find(&self, id: &Id) -> Result<usize, usize> {
        self.0[list_of(id)].binary_search_by_key(&rank(id), |(id, _)| rank(id))
    }
}
