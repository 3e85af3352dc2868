//! The articles that wait or were declined between us and one peer, in one direction.
//!
//! An entry leaves only after its final reply, so a crash repeats work and never loses it.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Slot, Store, StoreError, decode, encode};
use crate::protocol::{MessageId, Timestamp};
use crate::rules::{Entry, Lane, Reason};

mod mending;

const ENTRY: u8 = b'e';
const DUE: u8 = b'd';
const TOTALS: &[u8] = b"t";
const LAST_CROSSED: &[u8] = b"c";
/// Entries changed in one atomic batch. sled's memory grows with the size of a batch.
const BATCH: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the peer to home.
    In,
    /// From home to the peer.
    Out,
}

impl Direction {
    pub fn label(self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Out => "out",
        }
    }
}

fn due_key(entry: &Entry) -> Option<Vec<u8>> {
    Some([due_prefix(entry.lane, entry.due()?).as_slice(), &entry.sequence.to_be_bytes()].concat())
}

fn due_prefix(lane: Lane, due: Timestamp) -> Vec<u8> {
    [[DUE, lane as u8].as_slice(), &due.max(0).to_be_bytes()].concat()
}

fn due_time(due_key: &[u8]) -> Option<Timestamp> {
    Some(Timestamp::from_be_bytes(*due_key.get(2..)?.first_chunk()?))
}

fn entry_key(id: &MessageId) -> Vec<u8> {
    encode(&(ENTRY, id))
}

/// A ledger's running counts, stored together with each change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub counts: BTreeMap<Reason, u64>,
    /// Whether key-bound manifests were left out, for a reconciliation to find.
    pub overflowed: bool,
    sequence: u64,
}

impl Totals {
    /// Whether any entry waits because a server was failing.
    pub fn has_server_failures(&self) -> bool {
        self.counts.keys().any(|reason| reason.is_server_failure())
    }

    /// The number of entries that wait and have not been declined.
    pub fn backlog(&self) -> u64 {
        self.counts.iter().filter(|(reason, _)| reason.is_backlog()).map(|(_, count)| count).sum()
    }
}

/// The entries for one peer and direction.
pub struct Ledger {
    store: Store,
    tree: sled::Tree,
    /// Every write holds this lock.
    writer: Mutex<()>,
    /// The totals and the earliest due time, for callers that must not wait for the disk.
    summary: Mutex<(Totals, Option<Timestamp>)>,
    last_crossed: Mutex<Option<Timestamp>>,
}

impl Ledger {
    /// Opens or creates the ledger. All callers share one instance.
    pub fn open(store: &Store, slot: &Slot, direction: Direction) -> Result<Arc<Self>, StoreError> {
        let mut open = store.0.ledgers.lock();
        if let Some(ledger) = open.get(&(direction, slot.clone())).and_then(Weak::upgrade) {
            return Ok(ledger);
        }
        let tree = store.tree(&format!("{}/{}", direction.label(), slot.0))?;
        let last_crossed = store.guarded(|| Ok(tree.get(LAST_CROSSED)?))?.and_then(|time| decode(&time).ok());
        let (writer, summary) = Default::default();
        let ledger = Self { store: store.clone(), tree, writer, summary, last_crossed: last_crossed.into() };
        match store
            .guarded(|| Ok(ledger.tree.get(TOTALS)?))?
            .map_or(Ok(Totals::default()), |value| decode(&value))
        {
            Ok(totals) => store.guarded(|| ledger.publish(totals))?,
            Err(_) => drop(ledger.mend()?),
        }
        let ledger = Arc::new(ledger);
        open.insert((direction, slot.clone()), Arc::downgrade(&ledger));
        Ok(ledger)
    }

    /// Parses a ledger's tree name. Other trees give None.
    pub(super) fn parse_name(tree: &[u8]) -> Option<(Direction, Slot)> {
        let (label, slot) = str::from_utf8(tree).ok()?.split_once('/')?;
        let direction = [Direction::In, Direction::Out].into_iter().find(|way| way.label() == label)?;
        Some((direction, Slot(slot.into())))
    }

    /// The running counts. Does not block.
    pub fn totals(&self) -> Totals {
        self.summary.lock().0.clone()
    }

    /// Whether there are no entries. Does not block.
    pub fn is_empty(&self) -> bool {
        self.summary.lock().0.counts.is_empty()
    }

    /// The earliest due time. Does not block.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.summary.lock().1
    }

    /// When a transfer last succeeded while other entries waited after a server failure.
    pub fn last_crossed(&self) -> Option<Timestamp> {
        *self.last_crossed.lock()
    }

    /// Records a successful transfer, which matters only while entries wait after a server failure.
    pub fn note_crossing(&self, now: Timestamp) -> Result<(), StoreError> {
        if self.totals().has_server_failures() && self.last_crossed.lock().replace(now) != Some(now) {
            self.store.write(|| Ok(self.tree.insert(LAST_CROSSED, encode(&now))?))?;
        }
        Ok(())
    }

    pub fn get(&self, id: &MessageId) -> Result<Option<Entry>, StoreError> {
        self.store.guarded(|| self.tree.get(entry_key(id))?.map(|value| decode(&value)).transpose())
    }

    /// The articles of one lane that are due within `times`, earliest first.
    pub fn due(
        &self,
        lane: Lane,
        times: RangeInclusive<Timestamp>,
    ) -> impl Iterator<Item = Result<MessageId, StoreError>> {
        let keys = due_prefix(lane, *times.start())..due_prefix(lane, times.end().saturating_add(1));
        self.store.scan(self.tree.range(keys).values().map(|id| decode(&id?)))
    }

    /// The entry at the head of each lane.
    pub fn heads(&self) -> Result<Vec<Entry>, StoreError> {
        let ids = [Lane::Urgent, Lane::Normal]
            .into_iter()
            .filter_map(|lane| self.due(lane, 0..=Timestamp::MAX).next());
        ids.filter_map(|id| id.and_then(|id| self.get(&id)).transpose()).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, StoreError>> {
        self.store.scan(self.tree.scan_prefix([ENTRY]).values().map(|value| decode(&value?)))
    }

    /// Replaces each article's entry with the result of `change`. None means no entry.
    pub fn update<T>(
        &self,
        changes: impl IntoIterator<Item = (MessageId, T)>,
        mut change: impl FnMut(Option<Entry>, MessageId, T) -> Option<Entry>,
    ) -> Result<(), StoreError> {
        let mut changes = changes.into_iter().peekable();
        while changes.peek().is_some() {
            let _writer = self.writer.lock();
            let mut entries: HashMap<MessageId, (Option<Entry>, Option<Entry>)> = HashMap::new();
            let mut totals = self.totals();
            for (id, argument) in changes.by_ref().take(BATCH) {
                let (old, present) = match entries.remove(&id) {
                    Some(pair) => pair,
                    None if totals.counts.is_empty() => (None, None),
                    None => self.get(&id).map(|old| (old.clone(), old))?,
                };
                let mut new = change(present, id.clone(), argument);
                if let Some(entry) = new.as_mut().filter(|entry| entry.sequence == 0) {
                    totals.sequence += 1;
                    entry.sequence = totals.sequence;
                }
                entries.insert(id, (old, new));
            }
            entries.retain(|_, (old, new)| old != new);
            if !entries.is_empty() {
                self.commit(entries.into_values(), totals)?;
            }
        }
        Ok(())
    }

    /// Replaces every entry with the result of `revise`.
    pub fn revise(&self, mut revise: impl FnMut(Entry) -> Option<Entry>) -> Result<(), StoreError> {
        let mut entries = self.entries().peekable();
        while entries.peek().is_some() {
            let mut changed = Vec::new();
            for entry in entries.by_ref().take(BATCH) {
                let entry = entry?;
                let revised = revise(entry.clone());
                if revised.as_ref() != Some(&entry) {
                    changed.push((entry.id.clone(), (entry, revised)));
                }
            }
            // An entry that changed since it was read is left as it now is.
            self.update(
                changed,
                |present, _, (read, revised)| if present == Some(read) { revised } else { present },
            )?;
        }
        Ok(())
    }

    pub fn set_overflowed(&self, overflowed: bool) -> Result<(), StoreError> {
        let _writer = self.writer.lock();
        let totals = self.totals();
        if totals.overflowed == overflowed {
            Ok(())
        } else {
            self.commit([], Totals { overflowed, ..totals })
        }
    }

    fn commit(
        &self,
        changes: impl IntoIterator<Item = (Option<Entry>, Option<Entry>)>,
        mut totals: Totals,
    ) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        for (old, new) in changes {
            if let Some(old) = old {
                totals.counts.entry(old.reason()).and_modify(|count| *count = count.saturating_sub(1));
                batch.remove(entry_key(&old.id));
                due_key(&old).into_iter().for_each(|key| batch.remove(key));
            }
            if let Some(new) = new {
                *totals.counts.entry(new.reason()).or_default() += 1;
                batch.insert(entry_key(&new.id), encode(&new));
                due_key(&new).into_iter().for_each(|key| batch.insert(key, encode(&new.id)));
            }
        }
        totals.counts.retain(|_, count| *count > 0);
        batch.insert(TOTALS, encode(&totals));
        self.store.write(|| {
            self.tree.apply_batch(batch)?;
            self.publish(totals)
        })
    }

    fn publish(&self, totals: Totals) -> Result<(), StoreError> {
        let first = |lane| self.tree.scan_prefix([DUE, lane as u8]).keys().next().transpose();
        let next_due = [first(Lane::Urgent)?, first(Lane::Normal)?]
            .into_iter()
            .flatten()
            .filter_map(|key| due_time(&key))
            .min();
        *self.summary.lock() = (totals, next_due);
        Ok(())
    }
}
