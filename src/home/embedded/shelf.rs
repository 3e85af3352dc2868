//! Reading and writing the embedded store's articles.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use super::tables::{SegmentUse, Tables};
use crate::protocol::{GroupId, KeyBound, MessageId, Timestamp, Wildmat};
use crate::reconcile::{Index, Key};
use crate::store::{Catalog, CatalogRecord, Location, Segment, Spool, Store, StoreError};

/// Records that may wait in memory for the next flush.
const UNFLUSHED: usize = 16_384;

pub(super) struct Shelf {
    pub index: RwLock<Index>,
    pub tables: RwLock<Tables>,
    /// Every change to the store holds this lock.
    pub writer: Mutex<Writer>,
    pub spool: Spool,
    pub catalog: Catalog,
    pub store: Store,
}

pub(super) struct Writer {
    pub segment: Arc<Segment>,
    /// Records kept out of the catalog until their articles are synced to disk.
    unflushed: Vec<CatalogRecord<String>>,
}

impl Shelf {
    pub fn load(store: &Store, key_bound: &KeyBound, now: Timestamp) -> Result<Self, StoreError> {
        let (spool, catalog) = (Spool::open(store)?, Catalog::open(store)?);
        super::recovery::rebuild_catalog(store, &spool, &catalog, key_bound, now)?;
        let (mut tables, index) = Tables::replay(&catalog, &spool)?;
        // A crash can leave segments that were never catalogued, or were emptied but not deleted.
        for number in spool.numbers()?.into_iter().filter(|number| !tables.segments.contains_key(number)) {
            spool.delete(number)?;
        }
        if tables.segments.is_empty() {
            tables.segments.insert(1, SegmentUse::new(spool.segment(1)?));
        }
        let segment = tables.segments.values().next_back().expect("one was just made sure of").file.clone();
        let writer = Mutex::new(Writer { segment, unflushed: Vec::new() });
        let shelf = Self {
            index: RwLock::new(index),
            tables: RwLock::new(tables),
            writer,
            spool,
            catalog,
            store: store.clone(),
        };
        shelf.expire(now)?;
        Ok(shelf)
    }

    pub fn holds(&self, id: &MessageId) -> bool {
        id.packed().is_some_and(|id| self.tables.read().locations.get(id).is_some())
    }

    pub fn removal(&self, key: Key) -> Option<MessageId> {
        self.tables.read().removals.get(&key).copied().map(MessageId::from_packed)
    }

    fn place(&self, id: &MessageId) -> Option<(Arc<Segment>, Location)> {
        let tables = self.tables.read();
        let location = tables.locations.get(id.packed()?)?;
        Some((tables.segments.get(&location.segment())?.file.clone(), location))
    }

    pub fn read(&self, id: &MessageId) -> Result<Option<Bytes>, StoreError> {
        self.place(id).map(|(segment, location)| segment.read(location)).transpose()
    }

    /// Like [`Self::read`], but returns None if it would have to wait for the disk.
    pub fn read_cached(&self, id: &MessageId) -> Option<Option<Bytes>> {
        self.place(id).map_or(Some(None), |(segment, location)| segment.read_cached(location).map(Some))
    }

    pub fn manifest(&self, group: &GroupId) -> Result<Option<(MessageId, Bytes)>, StoreError> {
        let Some(id) = self.index.read().get(group.into()).cloned() else { return Ok(None) };
        Ok(self.read(&id)?.map(|raw| (id, raw)))
    }

    pub fn segments_since(&self, since: Timestamp) -> Vec<u32> {
        let tables = self.tables.read();
        tables
            .segments
            .iter()
            .filter(|(_, segment)| segment.last_received >= since)
            .map(|(&number, _)| number)
            .collect()
    }

    pub fn received_since(
        &self,
        segment: u32,
        groups: &Wildmat,
        since: Timestamp,
    ) -> Result<Vec<MessageId>, StoreError> {
        let mut ids = Vec::new();
        self.catalog.scan(segment, |record| {
            if record.received >= since && groups.matches(record.group) && self.tables.read().is_live(&record)
            {
                ids.push(MessageId::from_packed(record.id));
            }
        })?;
        Ok(ids)
    }

    /// Appends articles, fills in their records' locations, and updates the tables and index.
    pub fn store(
        &self,
        writer: &mut Writer,
        articles: Vec<(CatalogRecord<String>, Bytes)>,
    ) -> Result<(), StoreError> {
        let mut articles = articles.into_iter();
        while articles.len() > 0 {
            let locations = writer.segment.append(articles.as_slice().iter().map(|(_, raw)| raw))?;
            if locations.is_empty() {
                self.begin_segment(writer)?;
                continue;
            }
            let (mut tables, mut index) = (self.tables.write(), self.index.write());
            for (location, (record, _)) in locations.into_iter().zip(&mut articles) {
                let record = CatalogRecord { location, ..record };
                tables.apply(&mut index, &record);
                writer.unflushed.push(record);
            }
        }
        if writer.unflushed.len() >= UNFLUSHED { self.flush_with(writer) } else { Ok(()) }
    }

    pub fn begin_segment(&self, writer: &mut Writer) -> Result<(), StoreError> {
        self.flush_with(writer)?;
        let segment = SegmentUse::new(self.spool.segment(writer.segment.number() + 1)?);
        writer.segment = segment.file.clone();
        self.tables.write().segments.insert(writer.segment.number(), segment);
        Ok(())
    }

    pub fn flush(&self) -> Result<(), StoreError> {
        self.flush_with(&mut self.writer.lock())
    }

    pub fn flush_with(&self, writer: &mut Writer) -> Result<(), StoreError> {
        if !writer.unflushed.is_empty() {
            // A crash between the sync and the append leaves uncatalogued bytes, which is harmless.
            writer.segment.sync()?;
            self.catalog.append(&writer.unflushed)?;
            self.store.sync()?;
            writer.unflushed.clear();
        }
        Ok(())
    }
}
