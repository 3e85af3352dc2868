//! Where the embedded store's articles are: the tables in memory, and their way to and from the disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::protocol::{GroupId, MessageId, Timestamp, Wildmat};
use crate::reconcile::{Index, Key};
use crate::store::{Catalog, Location, Record, Segment, Spool, Store, StoreError};

/// The table of locations is in parts, so that growing copies only a small one at a time.
const SHARDS: usize = 64;
/// Records that may wait in memory for the next flush.
const UNFLUSHED: usize = 16_384;

pub(super) struct Shelf {
    pub index: RwLock<Index>,
    pub tables: RwLock<Tables>,
    /// Held while changing anything.
    pub writer: Mutex<Writer>,
    pub spool: Spool,
    pub catalog: Catalog,
    pub store: Store,
}

pub(super) struct Tables {
    /// The current manifests and the removals.
    locations: [HashMap<[u8; 20], Location>; SHARDS],
    removals: HashMap<Key, [u8; 20]>,
    pub segments: BTreeMap<u32, SegmentUse>,
    /// No manifest expires before this.
    pub next_expiry: Timestamp,
}

pub(super) struct SegmentUse {
    pub file: Arc<Segment>,
    pub written: u64,
    pub live: u64,
    pub next_expiry: Timestamp,
    last_received: Timestamp,
}

pub(super) struct Writer {
    pub segment: Arc<Segment>,
    /// Records whose articles may not be on disk yet, and which the catalog must not name before.
    unflushed: Vec<Record<String>>,
}

impl SegmentUse {
    fn new(file: Segment) -> Self {
        Self {
            file: Arc::new(file),
            written: 0,
            live: 0,
            next_expiry: Timestamp::MAX,
            last_received: Timestamp::MIN,
        }
    }
}

impl Tables {
    pub fn location(&self, id: &[u8; 20]) -> Option<Location> {
        self.locations[usize::from(id[0]) % SHARDS].get(id).copied()
    }

    /// Whether a record is the one by which its article is now found.
    pub fn is_live<G>(&self, record: &Record<G>) -> bool {
        self.location(&record.id) == Some(record.location)
    }

    pub fn forget(&mut self, id: &[u8; 20]) {
        if let Some(location) = self.locations[usize::from(id[0]) % SHARDS].remove(id) {
            self.segments.entry(location.segment()).and_modify(|segment| segment.live -= location.size());
        }
    }

    /// Makes a record take effect. Replaying the catalog and storing an article both come down to this.
    fn apply<G: AsRef<str>>(&mut self, index: &mut Index, record: &Record<G>) {
        let key = Key::of(record.group.as_ref());
        let replaced = index.set(key, record.expires.map(|_| MessageId::from_packed(record.id)));
        if let Some(id) = replaced.as_ref().and_then(MessageId::packed) {
            self.forget(id);
        }
        if record.expires.is_none() {
            self.forget(&record.id);
            self.removals.insert(key, record.id);
        }
        self.locations[usize::from(record.id[0]) % SHARDS].insert(record.id, record.location);
        let expires = record.expires.unwrap_or(Timestamp::MAX);
        self.next_expiry = self.next_expiry.min(expires);
        self.segments.entry(record.location.segment()).and_modify(|segment| {
            segment.written += record.location.size();
            segment.live += record.location.size();
            segment.next_expiry = segment.next_expiry.min(expires);
            segment.last_received = segment.last_received.max(record.received);
        });
    }
}

impl Shelf {
    pub fn load(store: &Store, now: Timestamp) -> Result<Self, StoreError> {
        let (spool, catalog) = (Spool::open(store)?, Catalog::open(store)?);
        let mut index = Index::default();
        let mut tables = Tables {
            locations: std::array::from_fn(|_| HashMap::default()),
            removals: HashMap::default(),
            segments: BTreeMap::new(),
            next_expiry: Timestamp::MAX,
        };
        for number in catalog.segments()? {
            tables.segments.insert(number, SegmentUse::new(spool.segment(number)?));
            catalog.scan(number, |record| tables.apply(&mut index, &record))?;
        }
        // A crash leaves these: begun but never catalogued, or emptied but not yet deleted.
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
        id.packed().is_some_and(|id| self.tables.read().location(id).is_some())
    }

    pub fn removal(&self, key: Key) -> Option<MessageId> {
        self.tables.read().removals.get(&key).copied().map(MessageId::from_packed)
    }

    pub fn read(&self, id: &MessageId) -> Result<Option<Bytes>, StoreError> {
        let place = id.packed().and_then(|id| {
            let tables = self.tables.read();
            let location = tables.location(id)?;
            Some((tables.segments.get(&location.segment())?.file.clone(), location))
        });
        place.map(|(segment, location)| segment.read(location)).transpose()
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

    /// Writes articles, each with its record but for the location, and makes them take effect.
    pub fn store(
        &self,
        writer: &mut Writer,
        articles: Vec<(Record<String>, Bytes)>,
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
                let record = Record { location, ..record };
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
            // A crash between these two leaves octets that nothing names, which is harmless.
            writer.segment.sync()?;
            self.catalog.append(&writer.unflushed)?;
            self.store.sync()?;
            writer.unflushed.clear();
        }
        Ok(())
    }
}
