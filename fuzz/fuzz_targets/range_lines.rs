//! The block of an `XUN-RECONCILE` request or answer.

#![no_main]

use std::sync::LazyLock;

use instep::protocol::MessageId;
use instep::reconcile::wire::{self, Line, Statement};
use instep::reconcile::{Answer, Index, Key};
use libfuzzer_sys::fuzz_target;

/// Enough items for an answer to split a range.
static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for number in 0..100 {
        index.set(Key::of(&format!("profile@{number}")), Some(MessageId::from_packed([number; 20])));
    }
    index
});

fuzz_target!(|block: &[u8]| {
    if let Ok(lines) = wire::parse_answer(block) {
        assert_eq!(wire::parse_answer(&written(&lines)), Ok(lines));
    }
    if let Ok(request) = wire::parse_request(block) {
        let mut out = Vec::new();
        Answer::to(request).write(&INDEX, &mut out, usize::MAX);
        wire::parse_answer(&out).expect("our own answer is well-formed");
    }
});

fn written(lines: &[Line]) -> Vec<u8> {
    let mut out = Vec::new();
    for (range, claim) in lines {
        match claim {
            Statement::Same => wire::write_same(&mut out, *range),
            Statement::Fingerprint(fingerprint) => wire::write_fingerprint(&mut out, *range, fingerprint),
            Statement::List(items) => {
                wire::write_list(&mut out, *range, items.len() as u64);
                items.iter().for_each(|item| wire::write_item(&mut out, item));
            }
        }
    }
    out
}
