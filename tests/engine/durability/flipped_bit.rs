//! One wrong bit anywhere in sled's file.
//!
//! It may go unnoticed: when sled replays its log, it passes over the rest of a damaged older part.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use instep::store::StoreError;
use tempfile::TempDir;

use super::open_store;

const TRIES: usize = 40;
const VALUES: u16 = 600;

fn value(number: u16) -> Vec<u8> {
    number.to_be_bytes().repeat(1000)
}

/// Over two openings, so that half is in sled's snapshot and half only in its log.
fn fill(data_dir: &Path) {
    for numbers in [0..VALUES / 2, VALUES / 2..VALUES] {
        let store = open_store(data_dir);
        numbers.for_each(|number| store.put(&number.to_string(), &value(number)).unwrap());
        store.sync().unwrap();
    }
}

fn flip_a_bit(path: &Path, at: u64) {
    let (file, mut octet) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut octet, at).unwrap();
    file.write_all_at(&[octet[0] ^ 1 << rand::random_range(0..8)], at).unwrap();
}

fn outcome_of_a_flip() -> &'static str {
    let directory = TempDir::new().unwrap();
    fill(directory.path());
    let db = directory.path().join("state/db");
    flip_a_bit(&db, rand::random_range(0..fs::metadata(&db).unwrap().len()));

    let store = open_store(directory.path());
    if store.damaged_copies() > 0 {
        return "noticed at opening";
    }
    let mut outcome = "harmless";
    for number in 0..VALUES {
        match store.get::<Vec<u8>>(&number.to_string()) {
            Ok(Some(read)) => assert!(read == value(number), "value {number} has changed"),
            Ok(None) => outcome = "values lost unnoticed",
            Err(StoreError::Damaged(_)) => return "noticed at reading",
            Err(error) => panic!("{error}"),
        }
    }
    outcome
}

#[test]
fn the_store_opens_and_gives_no_wrong_value() {
    let mut outcomes = BTreeMap::<_, usize>::new();
    (0..TRIES).for_each(|_| *outcomes.entry(outcome_of_a_flip()).or_default() += 1);
    println!("{outcomes:?}");
}
