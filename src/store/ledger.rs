//! What is open or was declined between us and one peer, in one direction.
//!
//! ```text
//!   found, announced ──▶ waiting (has a due time) ──▶ accepted or gone: no entry
//!                            ▲        │
//!              tried again   └────────┤ deferred, rejected, ...
//!                                     ▼
//!                            settled (no due time): until a policy or the item changes
//! ```
//!
//! An entry leaves only after its final reply, so a crash repeats work and never loses it.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Reason, Store, StoreError, decode, encode};
use crate::protocol::{MessageId, Timestamp};
use crate::reconcile::Difference;

const ENTRY: u8 = b'e';
const DUE: u8 = b'd';
const TOTALS: &[u8] = b"t";
/// Entries changed in one atomic batch. sled's memory grows with the size of a batch.
const BATCH: usize = 1024;
/// Tries after which an entry is settled. Each waits four times as long as the one before.
const TRIES: u8 = 8;

/// Which way articles go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the peer to home.
    In,
    /// From home to the peer.
    Out,
}

impl Direction {
    /// A word for metrics and reports.
    pub fn label(self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Out => "out",
        }
    }
}

/// Waiting entries are kept in two queues, so that chat does not stand behind the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    /// Posts in low-latency groups.
    Urgent,
    /// Everything else.
    Normal,
}

/// One article's standing with one peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The article.
    pub id: MessageId,
    /// The difference that it would close, if a reconciliation found it.
    pub difference: Option<Difference>,
    /// Why it has not crossed.
    pub reason: Reason,
    /// Its queue.
    pub lane: Lane,
    /// When it is tried next. None once it is settled.
    pub due: Option<Timestamp>,
    /// When we first knew of it.
    pub since: Timestamp,
    /// When it was last tried.
    pub tried: Option<Timestamp>,
    /// How often it was tried.
    pub tries: u8,
    /// Keeps entries with one due time in the order added. The ledger replaces a 0.
    pub sequence: u64,
}

impl Entry {
    /// An entry that has not been tried.
    pub fn queued(id: MessageId, now: Timestamp, due: Timestamp) -> Self {
        let (reason, lane) = (Reason::Queued, Lane::Normal);
        Self {
            id,
            difference: None,
            reason,
            lane,
            due: Some(due),
            since: now,
            tried: None,
            tries: 0,
            sequence: 0,
        }
    }

    /// The entry after a try that failed for `reason`.
    pub fn failed(self, reason: Reason, now: Timestamp) -> Self {
        let tries = self.tries.saturating_add(1);
        let wait = reason.first_wait().filter(|_| tries < TRIES).map(|wait| wait << (2 * self.tries));
        // A receiver that says "later" for ever has in effect said no.
        let reason = if reason.is_backlog() && wait.is_none() { Reason::Rejected } else { reason };
        Self { reason, due: wait.map(|wait| now + wait), tried: Some(now), tries, ..self }
    }

    fn due_key(&self) -> Option<Vec<u8>> {
        Some([due_prefix(self.lane, self.due?).as_slice(), &self.sequence.to_be_bytes()].concat())
    }
}

fn due_prefix(lane: Lane, due: Timestamp) -> Vec<u8> {
    [[DUE, lane as u8].as_slice(), &due.max(0).to_be_bytes()].concat()
}

fn entry_key(id: &MessageId) -> Vec<u8> {
    encode(&(ENTRY, id))
}

/// A ledger's running counts, stored together with each change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// Entries by reason.
    pub counts: BTreeMap<Reason, u64>,
    /// Key-bound manifests were left out, for a reconciliation to find.
    pub gave_way: bool,
    sequence: u64,
}

impl Totals {
    /// Entries to which nobody has said no.
    pub fn backlog(&self) -> u64 {
        self.counts.iter().filter(|(reason, _)| reason.is_backlog()).map(|(_, count)| count).sum()
    }
}

/// The entries for one peer and direction.
pub struct Ledger {
    store: Store,
    tree: sled::Tree,
    /// Held while writing.
    writer: Mutex<()>,
    /// The totals and the earliest due time, for callers that must not wait for the disk.
    summary: Mutex<(Totals, Option<Timestamp>)>,
}

impl Ledger {
    /// Opens or creates it.
    pub fn open(store: &Store, peer: &str, direction: Direction) -> Result<Self, StoreError> {
        let tree = store.tree(&format!("{}/{peer}", direction.label()))?;
        let ledger = Self { store: store.clone(), tree, writer: Mutex::default(), summary: Mutex::default() };
        store.watch(|| {
            ledger.publish(
                ledger.tree.get(TOTALS)?.map(|value| decode(&value)).transpose()?.unwrap_or_default(),
            )
        })?;
        Ok(ledger)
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

    /// The entry for one article.
    pub fn get(&self, id: &MessageId) -> Result<Option<Entry>, StoreError> {
        self.store.watch(|| self.tree.get(entry_key(id))?.map(|value| decode(&value)).transpose())
    }

    /// The articles of one lane that are due within `times`, earliest first.
    pub fn due(
        &self,
        lane: Lane,
        times: RangeInclusive<Timestamp>,
    ) -> impl Iterator<Item = Result<MessageId, StoreError>> {
        let keys = due_prefix(lane, *times.start())..due_prefix(lane, times.end().saturating_add(1));
        self.tree.range(keys).values().map(|id| self.store.watch(|| decode(&id?)))
    }

    /// The entry at the head of each lane.
    pub fn heads(&self) -> Result<Vec<Entry>, StoreError> {
        let ids = [Lane::Urgent, Lane::Normal]
            .into_iter()
            .filter_map(|lane| self.due(lane, 0..=Timestamp::MAX).next());
        ids.filter_map(|id| id.and_then(|id| self.get(&id)).transpose()).collect()
    }

    /// All entries.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, StoreError>> {
        self.tree.scan_prefix([ENTRY]).values().map(|value| self.store.watch(|| decode(&value?)))
    }

    /// Gives each article the entry that `change` makes of its present one. None stands for no entry.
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

    /// Goes through all entries, and replaces each by what `revise` makes of it.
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

    /// Fails if entries have gone missing, which sled does not report. Writers wait meanwhile.
    pub fn verify(&self) -> Result<(), StoreError> {
        let _writer = self.writer.lock();
        let (mut entries, mut waiting) = (0, 0);
        for entry in self.entries() {
            entries += 1;
            waiting += usize::from(entry?.due.is_some());
        }
        let is_whole = entries == self.totals().counts.values().sum::<u64>()
            && waiting == self.tree.scan_prefix([DUE]).count();
        self.store.watch(|| {
            if is_whole { Ok(()) } else { Err(StoreError::Damaged("a ledger has lost entries".into())) }
        })
    }

    /// Sets [`Totals::gave_way`].
    pub fn set_gave_way(&self, gave_way: bool) -> Result<(), StoreError> {
        let _writer = self.writer.lock();
        let totals = self.totals();
        if totals.gave_way == gave_way { Ok(()) } else { self.commit([], Totals { gave_way, ..totals }) }
    }

    fn commit(
        &self,
        changes: impl IntoIterator<Item = (Option<Entry>, Option<Entry>)>,
        mut totals: Totals,
    ) -> Result<(), StoreError> {
        let mut batch = sled::Batch::default();
        for (old, new) in changes {
            if let Some(old) = old {
                totals.counts.entry(old.reason).and_modify(|count| *count = count.saturating_sub(1));
                batch.remove(entry_key(&old.id));
                old.due_key().into_iter().for_each(|key| batch.remove(key));
            }
            if let Some(new) = new {
                *totals.counts.entry(new.reason).or_default() += 1;
                batch.insert(entry_key(&new.id), encode(&new));
                new.due_key().into_iter().for_each(|key| batch.insert(key, encode(&new.id)));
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
        let next_due = self.heads()?.iter().filter_map(|entry| entry.due).min();
        *self.summary.lock() = (totals, next_due);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_sled_has_lost_counts_as_damage() {
        let directory = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&Store::open(directory.path()).unwrap(), "bob", Direction::Out).unwrap();
        let ids = [1, 2].map(|number| MessageId::from_packed([number; 20]));
        ledger.update(ids.clone().map(|id| (id, ())), |_, id, ()| Some(Entry::queued(id, 5, 5))).unwrap();
        ledger.verify().unwrap();
        ledger.tree.remove(entry_key(&ids[0])).unwrap();
        assert!(matches!(ledger.verify(), Err(StoreError::Damaged(_))));
    }
}
