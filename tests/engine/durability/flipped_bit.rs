//! One wrong bit anywhere in sled's file.
//!
//! sled may pass over the rest of a damaged part of its log without a word. The ledgers' own counts must show that.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use instep::protocol::MessageId;
use instep::rules::{Entry, Lane};
use instep::store::{Direction, Flag, Identity, Ledger, Roster, Store, StoreError};
use tempfile::TempDir;

use super::open_store;
use crate::support::draw;

const TRIES: usize = 40;
const OFFERS: u16 = 3000;
const PEERS: [&str; 2] = ["bob", "carol"];

fn id(number: u16) -> MessageId {
    format!("<{number}.{}@example.test>", "x".repeat(100)).parse().unwrap()
}

fn backlogs(store: &Store) -> Result<Vec<Arc<Ledger>>, StoreError> {
    let peers = PEERS.map(|name| Identity { name: name.into(), key: None, address: name.into() });
    Roster::open(store)?
        .assign_slots(&peers, 0)?
        .iter()
        .map(|slot| Ledger::open(store, slot, Direction::Out))
        .collect()
}

/// Writes over two openings, so that half is in sled's snapshot and half only in its log.
fn fill(data_dir: &Path) {
    for half in [0..OFFERS / 2, OFFERS / 2..OFFERS] {
        let store = open_store(data_dir);
        for ledger in backlogs(&store).unwrap() {
            for numbers in half.clone().collect::<Vec<_>>().chunks(50) {
                let ids = numbers.iter().map(|&number| (id(number), ()));
                ledger.update(ids, |_, id, ()| Some(Entry::queued(id, 5, 5))).unwrap();
            }
            store.sync().unwrap();
        }
    }
}

fn flip_a_bit(path: &Path) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    let at = draw(0..fs::metadata(path).unwrap().len());
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << draw(0..8)], at).unwrap();
}

/// Each outcome but "harmless" makes the engine offer everything again.
fn examine(store: &Store) -> Result<&'static str, StoreError> {
    if store.damaged_copies() > 0 {
        assert!(store.is_raised(Flag::OffersLost)?);
        return Ok("noticed at opening");
    }
    let ledgers = backlogs(store)?;
    for ledger in &ledgers {
        if ledger.mend()? {
            return Ok("noticed by counting");
        }
    }
    for ledger in ledgers {
        let due = ledger.due(Lane::Normal, 0..=5).collect::<Result<Vec<_>, _>>()?;
        assert_eq!(due.len(), usize::from(OFFERS), "offers were lost unnoticed");
        assert!(due.into_iter().eq((0..OFFERS).map(id)), "an offer has changed");
    }
    Ok("harmless")
}

#[test]
fn the_store_opens_and_no_offer_is_lost_unnoticed() {
    let mut outcomes = BTreeMap::<_, usize>::new();
    for _ in 0..std::env::var("INSTEP_FLIPS").map_or(TRIES, |flips| flips.parse().expect("a number of flips"))
    {
        let directory = TempDir::new().unwrap();
        fill(directory.path());
        flip_a_bit(&directory.path().join("state/db"));
        let outcome = match examine(&open_store(directory.path())) {
            Err(StoreError::Damaged(_)) => "noticed at reading",
            outcome => outcome.unwrap(),
        };
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:?}");
    assert!(outcomes.len() > 1, "no flip hit anything");
}
