//! The processor time of a whole reconciliation, both sides and the wire form, beside the `negentropy` crate.

use instep::reconcile::{Index, Item, in_process};
use negentropy::{Id, Negentropy, NegentropyStorageVector};

use crate::best_of;
use crate::fixtures::item;

pub fn run() {
    for size in [500_000, 5_000_000] {
        let mut items: Vec<_> = (0..size).map(item).collect();
        for differences in [100, 10_000] {
            compare(
                &format!("{size} items, {differences} differences"),
                &items[differences / 2..],
                &items[..size - differences / 2],
            );
        }
        items.sort_unstable_by_key(|item| item.key);
        compare(
            &format!("{size} items, 10000 differences in two clusters"),
            &items[5000..],
            &items[..size - 5000],
        );
    }
}

fn compare(what: &str, ours: &[Item], theirs: &[Item]) {
    let indexes = [ours, theirs].map(|items| items.iter().cloned().collect::<Index>());
    let (found, cost) = in_process(&indexes[0], &indexes[1]).unwrap();
    let seconds = best_of(5, || in_process(&indexes[0], &indexes[1]).unwrap());

    let vectors = [ours, theirs].map(|items| vector(items.iter().map(|item| (0, item.key.to_bytes()))));
    assert_eq!(negentropy(&vectors), found.len());
    let peer = best_of(5, || negentropy(&vectors));
    println!(
        "{what}: {:.3} ms in {} round trips; negentropy {:.1} ms; {:.1} times as fast",
        seconds * 1e3,
        cost.round_trips,
        peer * 1e3,
        peer / seconds
    );
}

pub fn vector(items: impl Iterator<Item = (u64, [u8; 32])>) -> NegentropyStorageVector {
    let mut vector = NegentropyStorageVector::new();
    items.for_each(|(time, id)| vector.insert(time, Id::from_byte_array(id)).unwrap());
    vector.seal().unwrap();
    vector
}

/// The number of differences.
pub fn negentropy([ours, theirs]: &[NegentropyStorageVector; 2]) -> usize {
    let (mut client, mut server) =
        (Negentropy::borrowed(ours, 0).unwrap(), Negentropy::borrowed(theirs, 0).unwrap());
    let (mut have, mut need) = (Vec::new(), Vec::new());
    let mut message = Some(client.initiate().unwrap());
    while let Some(request) = message {
        message =
            client.reconcile_with_ids(&server.reconcile(&request).unwrap(), &mut have, &mut need).unwrap();
    }
    have.len() + need.len()
}
