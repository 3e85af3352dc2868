//! Comparing two servers from outside, against a plain model.

use std::collections::{BTreeMap, BTreeSet};

use instep::reconcile::{Answer, Comparison, Difference, Index, Item, Scope, wire};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn item(group: u32, version: u32) -> Item {
    Item::of(&format!("profile@{group}"), format!("<{group}.{version}@example>").parse().unwrap())
}

fn answer(index: &Index, request: &[u8]) -> Vec<u8> {
    let mut block = Vec::new();
    if !request.is_empty() {
        Answer::to(wire::parse_request(request).unwrap()).write(index, &mut block, usize::MAX);
    }
    block
}

/// The differences in order, each side's count of items, and the octets of all answers.
fn compare(sides: &[Vec<Item>; 2], scope: &Scope) -> (Vec<Difference>, [u64; 2], usize) {
    let indexes = sides.each_ref().map(|items| items.iter().cloned().collect::<Index>());
    let (mut comparison, mut found, mut octets) = (Comparison::new(scope), Vec::new(), 0);
    while let Some(requests) = comparison.next_requests() {
        let answers = [0, 1].map(|side| answer(&indexes[side], &requests[side]));
        octets += answers[0].len() + answers[1].len();
        found.extend(comparison.absorb([&answers[0], &answers[1]]).unwrap());
    }
    found.sort_by_key(|difference| difference.key);
    (found, comparison.items(), octets)
}

fn size() -> impl Strategy<Value = u32> {
    prop_oneof![Just(0), 1..4u32, 50..80u32, 900..1500u32]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(40), ..ProptestConfig::default() })]

    #[test]
    fn finds_each_difference_once(
        [common, only_first, only_second, renewed] in [size(), size(), size(), size()],
        prefixes in prop::collection::vec("[0-9a-f]{1,2}", 0..3),
    ) {
        let some = |block: u32, count, version| (0..count).map(move |n| item(block * 10_000 + n, version));
        let sides: [Vec<_>; 2] = [
            some(0, common, 0).chain(some(1, only_first, 0)).chain(some(3, renewed, 0)).collect(),
            some(0, common, 0).chain(some(2, only_second, 0)).chain(some(3, renewed, 1)).collect(),
        ];
        let scope = if prefixes.is_empty() { Scope::all() } else { Scope::with_prefixes(&prefixes).unwrap() };

        let (found, counts, _) = compare(&sides, &scope);

        let is_in_scope = |item: &&Item| scope.ranges().iter().any(|range| range.contains(item.key));
        let [first, second]: [BTreeMap<_, _>; 2] = sides
            .each_ref()
            .map(|items| items.iter().filter(is_in_scope).map(|item| (item.key, item.id.clone())).collect());
        let keys: BTreeSet<_> = first.keys().chain(second.keys()).collect();
        let expected: Vec<_> = keys
            .into_iter()
            .map(|key| Difference { key: *key, ours: first.get(key).cloned(), theirs: second.get(key).cloned() })
            .filter(|difference| difference.ours != difference.theirs)
            .collect();
        prop_assert_eq!(found, expected);
        prop_assert_eq!(counts, [first.len() as u64, second.len() as u64]);
    }
}

#[test]
fn ten_times_the_items_cost_less_than_twice_as_much() {
    let [small, large] = [5000, 50_000].map(|items| {
        let sides = [0, 5].map(|first| (first..items).map(|group| item(group, 0)).collect());
        compare(&sides, &Scope::all()).2
    });

    assert!(large < 2 * small, "{small} and {large} octets");
}

#[test]
fn an_answer_that_skips_the_question_is_an_error() {
    let mut comparison = Comparison::new(&Scope::all());
    let requests = comparison.next_requests().unwrap();

    assert!(comparison.absorb([&answer(&Index::default(), &requests[0]), b""]).is_err());
}
