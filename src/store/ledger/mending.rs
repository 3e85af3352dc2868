//! Repairing a ledger's counts and queues from its entries, since sled can lose values silently.

use super::{DUE, ENTRY, Ledger, TOTALS, Totals, due_key, entry_key};
use crate::protocol::{MessageId, Timestamp};
use crate::rules::{Entry, Lane};
use crate::store::{StoreError, decode, encode};

impl Ledger {
    /// Repairs the ledger, blocking writers. Returns whether anything was wrong, in which case entries may be lost.
    pub fn mend(&self) -> Result<bool, StoreError> {
        self.rebuild(|stored| decode(stored).ok())
    }

    /// Like [`Self::mend`], but decodes entries with `read` and rewrites those that change.
    pub(in crate::store) fn rebuild(
        &self,
        read: impl Fn(&[u8]) -> Option<Entry>,
    ) -> Result<bool, StoreError> {
        let _writer = self.writer.lock();
        let before = self.totals();
        self.store.write(|| {
            let mut totals = Totals { counts: Default::default(), ..before.clone() };
            let changed_queues = self.mend_queues(&read)?;
            let changed_entries = self.count_entries(&read, &mut totals)?;
            let was_wrong = changed_queues || changed_entries || totals.counts != before.counts;
            self.check_queues()?;
            if was_wrong {
                self.tree.insert(TOTALS, encode(&totals))?;
            }
            self.publish(totals)?;
            Ok(was_wrong)
        })
    }

    /// Fails if reading the queues in order gives fewer articles than wait. A tree that has lost a page can answer
    /// for single keys and still pass over them.
    fn check_queues(&self) -> Result<(), StoreError> {
        let queued = [Lane::Urgent, Lane::Normal].map(|lane| self.due(lane, 0..=Timestamp::MAX).count());
        let waiting =
            self.entries().filter(|entry| entry.as_ref().is_ok_and(|it| it.due().is_some())).count();
        match waiting.saturating_sub(queued.iter().sum()) {
            0 => Ok(()),
            lost => Err(StoreError::Damaged(format!("{lost} waiting articles are out of a queue's reach"))),
        }
    }

    /// Removes queue keys that match no entry, and recreates lost entries from their queue keys.
    fn mend_queues(&self, read: impl Fn(&[u8]) -> Option<Entry>) -> Result<bool, StoreError> {
        let mut has_changed = false;
        for pair in self.tree.scan_prefix([DUE]) {
            let (key, id) = pair?;
            if let Ok(id) = decode::<MessageId>(&id) {
                match self.tree.get(entry_key(&id))?.and_then(|stored| read(&stored)) {
                    Some(entry) if due_key(&entry).is_some_and(|own| own == *key) => continue,
                    Some(_) => {}
                    None => {
                        let due = super::due_time(&key).unwrap_or_default();
                        let entry = Entry::queued(id.clone(), due, due);
                        self.tree.insert(entry_key(&id), encode(&entry))?;
                    }
                }
            }
            self.tree.remove(key)?;
            has_changed = true;
        }
        Ok(has_changed)
    }

    /// Counts the readable entries, drops the others, and makes sure that each waiting one is queued.
    fn count_entries(
        &self,
        read: impl Fn(&[u8]) -> Option<Entry>,
        totals: &mut Totals,
    ) -> Result<bool, StoreError> {
        let mut has_changed = false;
        for pair in self.tree.scan_prefix([ENTRY]) {
            let (key, stored) = pair?;
            let Some(mut entry) = read(&stored) else {
                self.tree.remove(key)?;
                has_changed = true;
                continue;
            };
            while let Some(place) = due_key(&entry) {
                match self.tree.get(&place)? {
                    Some(id) if id == encode(&entry.id) => break,
                    Some(_) => entry.sequence = totals.sequence.max(entry.sequence) + 1,
                    None => has_changed |= self.tree.insert(place, encode(&entry.id))?.is_none(),
                }
            }
            if stored != encode(&entry) {
                self.tree.insert(key, encode(&entry))?;
                has_changed = true;
            }
            totals.sequence = totals.sequence.max(entry.sequence);
            *totals.counts.entry(entry.reason()).or_default() += 1;
        }
        Ok(has_changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Direction, Slot, Store};

    #[test]
    fn whatever_one_value_sled_loses_or_spoils_every_entry_is_still_offered() {
        let ids = [1, 2, 3].map(|number| MessageId::from_packed([number; 20]));
        for (place, spoiled) in (0..7).flat_map(|place| [(place, None), (place, Some([0xff]))]) {
            let directory = tempfile::tempdir().unwrap();
            let store = Store::open(directory.path()).unwrap();
            let open = || Ledger::open(&store, &Slot("bob".into()), Direction::Out).unwrap();
            let ledger = open();
            ledger.update(ids.clone().map(|id| (id, ())), |_, id, ()| Some(Entry::queued(id, 5, 5))).unwrap();
            assert!(!ledger.mend().unwrap());
            let key = ledger.tree.iter().keys().nth(place).unwrap().unwrap();
            ledger.tree.update_and_fetch(key, |_| spoiled.as_ref().map(|value| &value[..])).unwrap();
            drop(ledger);

            let ledger = open();
            ledger.mend().unwrap();

            let mut due: Vec<_> = ledger.due(Lane::Normal, 0..=5).map(Result::unwrap).collect();
            due.sort_by_key(|id| *id.packed().unwrap());
            assert_eq!((&due[..], ledger.totals().backlog()), (&ids[..], 3), "value {place}");
            assert!(!ledger.mend().unwrap());
            store.sync().unwrap();
        }
    }

    #[test]
    fn the_space_of_entries_that_are_gone_is_used_again() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        let sizes = [0, 1, 2, 3, 4, 5].map(|round| {
            let ledger = Ledger::open(&store, &Slot(format!("peer{round}")), Direction::In).unwrap();
            let ids = (0..10_000).map(|number| (format!("<{round}.{number}@test>").parse().unwrap(), ()));
            ledger
                .update(ids, |_, id, ()| Some(Entry::queued(id, 5, 5)))
                .and_then(|()| store.sync())
                .unwrap();
            ledger.revise(|_| None).and_then(|()| store.sync()).unwrap();
            store.size_on_disk()
        });
        assert!(sizes[5] < 2 * sizes[1], "{sizes:?}");
    }

    #[test]
    fn a_ledger_is_open_only_once() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        let [first, second] =
            [(); 2].map(|()| Ledger::open(&store, &Slot("bob".into()), Direction::In).unwrap());
        assert!(std::sync::Arc::ptr_eq(&first, &second));
    }
}
