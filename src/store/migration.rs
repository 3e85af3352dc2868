//! Bringing a store of an earlier format up to the present one. Each step may be repeated after a crash.

use super::{Direction, Ledger, Roster, Slot, Store, StoreError};
use crate::rules::Entry;

/// Format 2 has a roster, and more fields at the end of entries and of peers' records.
pub(super) fn from_format_1(store: &Store) -> Result<(), StoreError> {
    let roster = Roster::open(store)?;
    for (direction, slot) in store.ledger_names() {
        roster.enter(&slot.0)?;
        upgrade_ledger(store, &slot, direction)?;
        store.write(|| {
            let lengthen = |record: Option<&[u8]>| record.map(with_empty_fields);
            Ok(store.0.db.update_and_fetch(slot.record_name(), lengthen)?)
        })?;
    }
    Ok(())
}

fn upgrade_ledger(store: &Store, slot: &Slot, direction: Direction) -> Result<(), StoreError> {
    let ledger = Ledger::open(store, slot, direction)?;
    ledger.rebuild(|stored| postcard::from_bytes(&with_empty_fields(stored)).ok())?;
    ledger.revise(|entry: Entry| Some(entry.upgraded_from_format_1()))
}

/// Appends zeros, which postcard reads as 0, false or None. It ignores any that are left over.
fn with_empty_fields(stored: &[u8]) -> Vec<u8> {
    [stored, &[0; 3]].concat()
}
