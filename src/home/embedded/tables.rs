//! What the embedded store keeps in memory beside its index, and how both are rebuilt from the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::locations::{Locations, Unsorted};
use crate::protocol::{MessageId, Timestamp};
use crate::reconcile::{Index, Item, Key};
use crate::store::{Catalog, CatalogRecord, Location, Segment, Spool, StoreError};

pub(super) struct Tables {
    /// The locations of the current manifests and the removals.
    pub locations: Locations,
    pub removals: HashMap<Key, [u8; 20]>,
    pub segments: BTreeMap<u32, SegmentUse>,
    /// No manifest expires before this.
    pub next_expiry: Timestamp,
}

pub(super) struct SegmentUse {
    pub file: Arc<Segment>,
    pub written: u64,
    pub live: u64,
    pub next_expiry: Timestamp,
    pub last_received: Timestamp,
}

impl SegmentUse {
    pub fn new(file: Segment) -> Self {
        Self {
            file: Arc::new(file),
            written: 0,
            live: 0,
            next_expiry: Timestamp::MAX,
            last_received: Timestamp::MIN,
        }
    }

    fn note<G>(&mut self, record: &CatalogRecord<G>) {
        self.written += record.location.size();
        self.next_expiry = self.next_expiry.min(record.expires.unwrap_or(Timestamp::MAX));
        self.last_received = self.last_received.max(record.received);
    }
}

struct Replayed {
    key: Key,
    id: [u8; 20],
    location: Location,
    is_removal: bool,
}

impl Tables {
    /// Reads the catalog. For each group, the last record wins.
    ///
    /// Applying records one by one would miss the CPU cache. So they are first partitioned by key: each part fits the
    /// cache, and the parts are processed in parallel.
    pub fn replay(catalog: &Catalog, spool: &Spool) -> Result<(Self, Index), StoreError> {
        let numbers = catalog.segments()?;
        let records: usize = numbers.iter().map(|&number| catalog.count(number)).sum::<Result<_, _>>()?;
        let parts: Vec<Mutex<Vec<Replayed>>> =
            (0..=u8::MAX).map(|_| Vec::with_capacity(records / 240).into()).collect();
        let read = |number| {
            let mut segment = SegmentUse::new(spool.segment(number)?);
            catalog.replay(number, |record| {
                segment.note(&record);
                let (key, is_removal) = (Key::of(record.group), record.expires.is_none());
                parts[usize::from(key.to_bytes()[0])].lock().push(Replayed {
                    key,
                    id: record.id,
                    location: record.location,
                    is_removal,
                });
            })?;
            Ok((number, segment))
        };
        let mut segments: BTreeMap<_, _> =
            numbers.into_par_iter().map(read).collect::<Result<_, StoreError>>()?;

        let mut parts: Vec<_> = parts.into_iter().map(Mutex::into_inner).collect();
        parts.par_iter_mut().for_each(|part| {
            part.sort_unstable_by(|a, b| a.key.cmp(&b.key).then_with(|| b.location.cmp(&a.location)));
            part.dedup_by_key(|record| record.key);
        });
        let mut removals = HashMap::default();
        for record in parts.iter().flatten() {
            segments
                .entry(record.location.segment())
                .and_modify(|segment| segment.live += record.location.size());
            removals.extend(record.is_removal.then_some((record.key, record.id)));
        }
        let locations = Mutex::new(Unsorted::with_room_for(parts.iter().map(Vec::len).sum()));
        // Each part is freed as soon as it is indexed.
        let index_part = |part: Vec<Replayed>| {
            let mut locations = locations.lock();
            part.iter().for_each(|record| locations.push(record.id, record.location));
            drop(locations);
            let manifests = part.iter().filter(|record| !record.is_removal);
            manifests.map(|record| Item { key: record.key, id: MessageId::from_packed(record.id) }).collect()
        };
        let index = parts.into_par_iter().map(index_part).reduce(Index::default, Index::merge);
        let next_expiry =
            segments.values().map(|segment| segment.next_expiry).min().unwrap_or(Timestamp::MAX);
        Ok((Self { locations: locations.into_inner().sort(), removals, segments, next_expiry }, index))
    }

    /// Whether the record points to its article's current location.
    pub fn is_live<G>(&self, record: &CatalogRecord<G>) -> bool {
        self.locations.get(&record.id) == Some(record.location)
    }

    pub fn forget(&mut self, id: &[u8; 20]) {
        if let Some(location) = self.locations.remove(id) {
            self.segments.entry(location.segment()).and_modify(|segment| segment.live -= location.size());
        }
    }

    /// Applies a new record to the tables and index.
    pub fn apply(&mut self, index: &mut Index, record: &CatalogRecord<String>) {
        let key = Key::of(&record.group);
        let replaced = index.set(key, record.expires.map(|_| MessageId::from_packed(record.id)));
        if let Some(id) = replaced.as_ref().and_then(MessageId::packed) {
            self.forget(id);
        }
        if record.expires.is_none() {
            self.forget(&record.id);
            self.removals.insert(key, record.id);
        }
        self.locations.insert(record.id, record.location);
        self.next_expiry = self.next_expiry.min(record.expires.unwrap_or(Timestamp::MAX));
        self.segments.entry(record.location.segment()).and_modify(|segment| {
            segment.note(record);
            segment.live += record.location.size();
        });
    }
}
