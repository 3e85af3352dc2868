//! The repair core on generated sets, with every message passed as JSON.

use std::collections::BTreeSet;
use std::ops::Range;

use instep::repair::{
    DatedId, Digest, Found, Message, Search, Span, SpanSummary, Timeline, TooMuchWork, respond,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sha2::{Digest as _, Sha256};

/// Items with times in `0..seconds`. The same number always gives the same one.
fn items(numbers: Range<u32>, seconds: u32) -> Vec<DatedId> {
    let item = |number: u32| {
        let id: [u8; 32] = Sha256::digest(number.to_be_bytes()).into();
        DatedId { time: (u32::from_be_bytes([id[9], id[8], id[7], id[6]]) % seconds).into(), id: Digest(id) }
    };
    numbers.map(item).collect()
}

fn timeline(parts: &[&[DatedId]]) -> Timeline {
    parts.concat().into_iter().collect()
}

fn over_the_wire(message: &Message) -> Message {
    let json = serde_json::to_vec(message).unwrap();
    assert!(json.len() < 6 << 20, "a message of {} octets", json.len());
    serde_json::from_slice(&json).unwrap()
}

fn search(from: Option<i64>, ours: &Timeline, answer: impl Fn(&Message) -> Message) -> Found {
    let mut search = Search::since(from, ours);
    while let Some(request) = search.next_request(ours) {
        search.absorb(ours, over_the_wire(&answer(&over_the_wire(&request))));
    }
    search.finish()
}

/// Asserts that a search finds each difference from `from` on exactly once. Returns its rounds.
fn check(from: Option<i64>, ours: &Timeline, theirs: &Timeline) -> u32 {
    let mut found = search(from, ours, |request| respond(theirs, request).unwrap());
    let [ours, theirs] = [ours, theirs].map(|side| -> BTreeSet<_> {
        side.within(&Span::default()).iter().filter(|item| Some(item.time) >= from).copied().collect()
    });
    let mut need: Vec<_> = theirs.difference(&ours).map(|item| item.id).collect();
    need.sort_unstable();
    found.need.sort_unstable();
    found.have.sort_unstable();
    assert!(found.is_complete);
    assert_eq!(found.need, need);
    assert!(found.have.iter().eq(ours.difference(&theirs)));
    found.rounds
}

/// From all in one second to nearly all apart.
fn seconds() -> impl Strategy<Value = u32> {
    prop_oneof![Just(1), Just(3), Just(1000), Just(90 * 86_400)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Default::default() })]

    #[test]
    fn equal_sets_settle_in_one_round(size in 0..6000u32, seconds in seconds()) {
        let shared = items(0..size, seconds);
        prop_assert_eq!(check(None, &timeline(&[&shared]), &timeline(&[&shared])), 1);
    }

    #[test]
    fn one_sided_differences_are_found_from_either_side(size in 0..3000u32, extra in 1..200u32, seconds in seconds()) {
        let [fewer, more] = [size, size + extra].map(|size| timeline(&[&items(0..size, seconds)]));
        check(None, &fewer, &more);
        check(None, &more, &fewer);
    }

    #[test]
    fn two_sided_differences_are_found_within_the_window(
        size in 0..5000u32, ours in 0..100u32, theirs in 0..100u32, seconds in seconds(), from in proptest::option::of(-1..1000i64),
    ) {
        let all = items(0..ours + size + theirs, seconds);
        check(from, &timeline(&[&all[..(ours + size) as usize]]), &timeline(&[&all[ours as usize..]]));
    }

    #[test]
    fn rounds_are_logarithmic(bits in 4..15u32, differences in 1..6u32, seconds in seconds()) {
        let all = items(0..(1 << bits) + differences, seconds);
        let rounds = check(None, &timeline(&[&all[differences as usize..]]), &timeline(&[&all]));
        // Each round splits 16 ways on both sides.
        prop_assert!(rounds <= bits.div_ceil(8) + 1, "{} rounds", rounds);
    }

    #[test]
    fn no_cached_fingerprint_outlives_a_change(
        seconds in seconds(), changes in proptest::collection::vec((0..2990usize, 0..4usize, 0..4u32), 1..5),
    ) {
        let shared = items(0..3000, seconds);
        let (ours, mut theirs) = (timeline(&[&shared]), timeline(&[&shared]));
        for (at, removed, added) in changes {
            check(None, &ours, &theirs);
            let first_new = 10_000 + at as u32;
            theirs.change(items(first_new..first_new + added, seconds), shared[at..at + removed].to_vec());
        }
        check(None, &ours, &theirs);
        check(None, &theirs, &ours);
    }
}

#[test]
fn a_set_larger_than_a_page_is_fetched_in_pages() {
    assert!(check(None, &Timeline::default(), &timeline(&[&items(0..100_000, 1000)])) > 1);
}

#[test]
fn times_may_lie_on_both_sides_of_zero_and_at_the_ends() {
    let times = [i64::MIN, -5, 0, 7, i64::MAX].into_iter().cycle();
    let all: Vec<_> =
        items(0..6000, 1).into_iter().zip(times).map(|(item, time)| DatedId { time, ..item }).collect();
    check(None, &timeline(&[&all[7..]]), &timeline(&[&all[..5990]]));
}

#[test]
fn a_server_that_makes_no_progress_leaves_the_search_unfinished() {
    let never_equal = |_: &Message| Message {
        ranges: vec![SpanSummary::Fingerprint { range: Span::default(), fp: String::new() }],
    };
    assert!(!search(None, &timeline(&[&items(0..100, 1000)]), never_equal).is_complete);
}

#[test]
fn a_request_cannot_have_the_set_hashed_over_and_over() {
    let ranges = vec![SpanSummary::Fingerprint { range: Span::default(), fp: String::new() }; 100];
    assert_eq!(respond(&timeline(&[&items(0..5000, 1000)]), &Message { ranges }), Err(TooMuchWork));
}
