//! The location of each article in the [`super::Spool`], in write order. Replaying it rebuilds the embedded store.

use serde::{Deserialize, Serialize};

use super::{Location, Store, StoreError, decode, encode, walk};
use crate::protocol::Timestamp;

/// A value holds about 1 KiB, since sled caches some thousand pages whatever their size.
const RECORDS_PER_VALUE: usize = 16;
/// This key prefix sorts the counts after all records.
const COUNT: u8 = 0xff;

fn count_key(segment: u32) -> Vec<u8> {
    [[COUNT; 8].as_slice(), &segment.to_be_bytes()].concat()
}

/// One stored article. `G` is the text of its Group ID, borrowed when reading.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CatalogRecord<G> {
    pub id: [u8; 20],
    pub group: G,
    pub location: Location,
    pub received: Timestamp,
    /// When a manifest expires. None for a removal, which stays for ever.
    pub expires: Option<Timestamp>,
}

/// The records, packed into values.
pub struct Catalog {
    store: Store,
    tree: sled::Tree,
}

impl Catalog {
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), tree: store.tree("catalog")? })
    }

    /// Adds records whose articles are on disk.
    pub fn append(&self, records: &[CatalogRecord<String>]) -> Result<(), StoreError> {
        let by_segment = records.chunk_by(|a, b| a.location.segment() == b.location.segment());
        // Free space was checked when the articles were written, and their records must not be refused now.
        self.store.guarded(|| {
            for records in by_segment {
                let (segment, mut batch) = (records[0].location.segment(), sled::Batch::default());
                for pack in records.chunks(RECORDS_PER_VALUE) {
                    batch.insert(&pack[0].location.to_bytes(), encode(&pack));
                }
                batch.insert(count_key(segment), encode(&(self.count(segment)? + records.len())));
                self.tree.apply_batch(batch)?;
            }
            Ok(())
        })
    }

    /// Goes through the records of one segment, in the order written.
    pub fn scan(&self, segment: u32, mut visit: impl FnMut(CatalogRecord<&str>)) -> Result<(), StoreError> {
        self.store.guarded(|| {
            for pack in self.packs(segment) {
                postcard::from_bytes::<Vec<CatalogRecord<&str>>>(&pack?.1)?.into_iter().for_each(&mut visit);
            }
            Ok(())
        })
    }

    /// Like [`Self::scan`], but fails if records are missing, which sled does not report. Nothing may be written
    /// meanwhile.
    pub fn replay(&self, segment: u32, mut visit: impl FnMut(CatalogRecord<&str>)) -> Result<(), StoreError> {
        let mut found = 0;
        self.scan(segment, |record| {
            found += 1;
            visit(record);
        })?;
        self.store.guarded(|| match self.count(segment)? {
            written if found < written => {
                Err(StoreError::Damaged(format!("segment {segment} has {found} of its {written} records")))
            }
            _ => Ok(()),
        })
    }

    /// How many records a segment has been given.
    pub fn count(&self, segment: u32) -> Result<usize, StoreError> {
        self.store.guarded(|| self.tree.get(count_key(segment))?.map_or(Ok(0), |count| decode(&count)))
    }

    /// The segments that have records, ascending.
    pub fn segments(&self) -> Result<Vec<u32>, StoreError> {
        self.store.guarded(|| {
            let mut segments: Vec<u32> = Vec::new();
            let start =
                |segments: &[u32]| Location::start_of(segments.last().map_or(0, |last| last + 1)).to_bytes();
            while let Some(key) = self.tree.range(start(&segments)..[COUNT; 8]).keys().next() {
                segments.push(decode::<Location>(&key?)?.segment());
            }
            Ok(segments)
        })
    }

    pub fn forget(&self, segment: u32) -> Result<(), StoreError> {
        self.store.guarded(|| {
            // The count goes first, so that a crash midway does not look like damage.
            self.tree.remove(count_key(segment))?;
            Ok(self.packs(segment).try_for_each(|pack| self.tree.remove(pack?.0).map(drop))?)
        })
    }

    fn packs(&self, segment: u32) -> impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>> {
        let end = Location::start_of(segment + 1).to_bytes();
        walk(&self.tree, Location::start_of(segment).to_bytes(), move |key| key < &end[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_sled_has_lost_counts_as_damage() {
        let directory = tempfile::tempdir().unwrap();
        let catalog = Catalog::open(&Store::open(directory.path()).unwrap()).unwrap();
        let location = Location::start_of(3);
        catalog
            .append(&[CatalogRecord {
                id: [1; 20],
                group: "a@b".into(),
                location,
                received: 0,
                expires: None,
            }])
            .unwrap();
        assert_eq!(catalog.segments().unwrap(), [3]);
        catalog.replay(3, |record| assert_eq!(record.group, "a@b")).unwrap();
        catalog.tree.remove(location.to_bytes()).unwrap();
        assert!(matches!(catalog.replay(3, |_| {}), Err(StoreError::Damaged(_))));
    }
}
