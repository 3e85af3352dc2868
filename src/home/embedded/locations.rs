//! Where each article lies, by Message-ID.
//!
//! IDs are hashes, so their first bits spread them evenly over short sorted lists. At five million articles that
//! takes 100 MB less than a hash table, and never has to be copied whole in order to grow.

use rayon::prelude::*;

use crate::store::Location;

const LIST_BITS: usize = 14;
/// A full list grows by this many entries.
const GROWTH: usize = 16;

type Id = [u8; 20];

pub(super) struct Locations(Vec<Vec<(Id, Location)>>);

fn list_of(id: &Id) -> usize {
    usize::from(u16::from_be_bytes([id[0], id[1]])) >> (16 - LIST_BITS)
}

/// Returns a sort key that compares faster than the ID's bytes.
fn rank(id: &Id) -> (u128, [u8; 4]) {
    let [leading @ .., a, b, c, d] = *id;
    (u128::from_be_bytes(leading), [a, b, c, d])
}

/// Locations that are collected in any order, to be sorted once.
pub(super) struct Unsorted(Locations);

impl Unsorted {
    pub fn with_room_for(articles: usize) -> Self {
        Self(Locations(
            (0..1 << LIST_BITS)
                .map(|_| Vec::with_capacity((articles + articles / 12) >> LIST_BITS))
                .collect(),
        ))
    }

    pub fn push(&mut self, id: Id, location: Location) {
        self.0.list_with_room(&id).push((id, location));
    }

    pub fn sort(mut self) -> Locations {
        self.0.0.par_iter_mut().for_each(|list| list.sort_unstable_by_key(|(id, _)| rank(id)));
        self.0
    }
}

impl Locations {
    pub fn get(&self, id: &Id) -> Option<Location> {
        self.find(id).ok().map(|at| self.0[list_of(id)][at].1)
    }

    /// Adds an ID, which must be absent.
    pub fn insert(&mut self, id: Id, location: Location) {
        let (Ok(at) | Err(at)) = self.find(&id);
        self.list_with_room(&id).insert(at, (id, location));
    }

    pub fn remove(&mut self, id: &Id) -> Option<Location> {
        self.find(id).ok().map(|at| self.0[list_of(id)].remove(at).1)
    }

    fn list_with_room(&mut self, id: &Id) -> &mut Vec<(Id, Location)> {
        let list = &mut self.0[list_of(id)];
        if list.len() == list.capacity() {
            list.reserve_exact(GROWTH);
        }
        list
    }

    fn find(&self, id: &Id) -> Result<usize, usize> {
        self.0[list_of(id)].binary_search_by_key(&rank(id), |(id, _)| rank(id))
    }
}
