//! Expiring manifests, and freeing the space of those that are expired, replaced or removed.

use super::shelf::Shelf;
use crate::protocol::Timestamp;
use crate::reconcile::Key;
use crate::store::{CatalogRecord, StoreError};

const MOVED_AT_ONCE: usize = 512;

impl Shelf {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.tables.read().next_expiry <= now
    }

    /// Removes expired manifests. Nothing is recorded, since loading the catalog expires them again.
    pub fn expire(&self, now: Timestamp) -> Result<(), StoreError> {
        if !self.has_expired(now) {
            return Ok(());
        }
        let mut writer = self.writer.lock();
        self.flush_with(&mut writer)?;
        let due: Vec<_> = self
            .tables
            .read()
            .segments
            .iter()
            .filter(|(_, s)| s.next_expiry <= now)
            .map(|(&n, _)| n)
            .collect();
        for number in due {
            let mut next_expiry = Timestamp::MAX;
            self.catalog.scan(number, |record| match record.expires {
                Some(expires) if expires > now => next_expiry = next_expiry.min(expires),
                Some(_) if self.tables.read().is_live(&record) => {
                    self.index.write().set(Key::of(record.group), None);
                    self.tables.write().forget(&record.id);
                }
                _ => {}
            })?;
            self.tables
                .write()
                .segments
                .entry(number)
                .and_modify(|segment| segment.next_expiry = next_expiry);
        }
        let mut tables = self.tables.write();
        tables.next_expiry =
            tables.segments.values().map(|segment| segment.next_expiry).min().unwrap_or(Timestamp::MAX);
        Ok(())
    }

    /// Rewrites each segment that is more than a third waste, so the spool stays within 1.5 times its content.
    pub fn compact(&self) -> Result<(), StoreError> {
        let wasteful: Vec<_> = self
            .tables
            .read()
            .segments
            .iter()
            .filter(|(_, s)| s.live * 3 < s.written * 2)
            .map(|(&n, _)| n)
            .collect();
        wasteful.into_iter().try_for_each(|number| self.empty_out(number))
    }

    fn empty_out(&self, number: u32) -> Result<(), StoreError> {
        let mut writer = self.writer.lock();
        let Some(segment) = self.tables.read().segments.get(&number).map(|segment| segment.file.clone())
        else {
            return Ok(());
        };
        if writer.segment.number() == number {
            self.begin_segment(&mut writer)?;
        }
        let mut live = Vec::new();
        self.catalog.scan(number, |record| {
            if self.tables.read().is_live(&record) {
                let CatalogRecord { id, group, location, received, expires } = record;
                live.push(CatalogRecord { id, group: group.to_owned(), location, received, expires });
            }
        })?;
        for records in live.chunks(MOVED_AT_ONCE) {
            let articles = records.iter().map(|record| Ok((record.clone(), segment.read(record.location)?)));
            self.store(&mut writer, articles.collect::<Result<_, StoreError>>()?)?;
        }
        // The copies are on disk before the originals go; a crash in between leaves both, and the later wins.
        self.flush_with(&mut writer)?;
        self.catalog.forget(number)?;
        self.store.sync()?;
        self.tables.write().segments.remove(&number);
        self.spool.delete(number)
    }
}
