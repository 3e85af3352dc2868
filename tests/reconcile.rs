//! The reconciliation core against the recorded answers of the real server, and against a plain model.

use std::collections::BTreeMap;

use data_encoding::BASE32_NOPAD;
use instep::protocol::MessageId;
use instep::reconcile::wire::{self, Statement};
use instep::reconcile::{
    Answer, Difference, Division, Exchange, ExchangeError, Index, Item, Key, Limits, Range, Scope, Settled,
    Summary, in_process, run_in_process,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use sha2::{Digest, Sha256};

type Model = BTreeMap<Key, MessageId>;

fn generated(number: usize) -> Item {
    let text = |prefix, length| {
        BASE32_NOPAD.encode(&Sha256::digest(format!("{prefix}{number}")))[..length].to_lowercase()
    };
    Item::of(&format!("profile@{}", text("g", 16)), format!("<{}@unseenet>", text("m", 32)).parse().unwrap())
}

/// Answers in pieces of `size` octets.
fn answer(index: &Index, request: &[u8], size: usize) -> Result<String, wire::WireError> {
    let (mut answer, mut text) = (Answer::to(wire::parse_request(request)?), Vec::new());
    loop {
        let mut piece = Vec::new();
        let is_complete = answer.write(index, &mut piece, size);
        text.extend(piece);
        if is_complete {
            return Ok(String::from_utf8(text).unwrap());
        }
    }
}

#[test]
fn the_rfcs_test_vector() {
    let item = Item::of("profile@example", "<abc@example>".parse().unwrap());
    assert_eq!(item.key.to_string(), "545adb31607abddce27addb5f721edb1300bdd50fc5728de3461585c8a0b2828");
    assert_eq!(Summary::from(&item).fingerprint().to_string(), "1a7d54bbcaac7496050261a6ad763789");
}

#[test]
fn answers_are_the_real_servers_line_for_line() {
    let block = |lines: &Value| {
        lines
            .as_array()
            .unwrap()
            .iter()
            .map(|line| format!("{}\r\n", line.as_str().unwrap()))
            .collect::<String>()
    };
    let cases: Vec<Value> = include_str!("vectors/reconcile.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 30);
    for case in cases {
        let name = &case["name"];
        let index: Index = match case["items"].as_array() {
            Some(items) => items
                .iter()
                .map(|item| Item::of(item[0].as_str().unwrap(), item[1].as_str().unwrap().parse().unwrap()))
                .collect(),
            None => (0..case["item_count"].as_u64().unwrap() as usize).map(generated).collect(),
        };
        let bound = |at: u64| format!("{:04x}{:060}", at * 8, 0);
        let request = match case["request_ranges"].as_u64() {
            Some(count) => {
                (0..count).map(|at| format!("{} {} F {:032} 0\r\n", bound(at), bound(at + 1), 0)).collect()
            }
            None => block(&case["request"]),
        };
        for size in [1, 1000, usize::MAX] {
            match (answer(&index, request.as_bytes(), size), case["reply_sha256"].as_str()) {
                (Err(_), _) => assert_eq!(case["status"], 501, "{name}"),
                (Ok(text), Some(hash)) => assert_eq!(hex::encode(Sha256::digest(text)), hash, "{name}"),
                (Ok(text), None) => {
                    assert_eq!((295.into(), text), (case["status"].clone(), block(&case["reply"])), "{name}")
                }
            }
        }
    }
}

/// Keys that are spread like hashes, crowd together, or lie at the very ends.
fn key() -> impl Strategy<Value = Key> {
    let crowded = |fill: u8| {
        any::<[u8; 2]>()
            .prop_map(move |end| std::array::from_fn(|at| if at < 30 { fill } else { end[at - 30] }))
    };
    let (first, last) = (Just([0; 32]), Just([0xff; 32]));
    prop_oneof![4 => any::<[u8; 32]>(), 2 => crowded(0), 2 => crowded(0xff), 1 => first, 1 => last]
        .prop_map(Key::from_bytes)
}

fn id() -> impl Strategy<Value = MessageId> {
    prop_oneof![
        (0..3_u8).prop_map(|version| MessageId::from_packed([version; 20])),
        Just("<other@example>".parse().unwrap())
    ]
}

fn range() -> impl Strategy<Value = Range> {
    (key(), key()).prop_map(|(a, b)| Range::new(a.min(b), a.max(b)).unwrap())
}

/// Two sets with a common part, and changes to some of its keys.
fn sides() -> impl Strategy<Value = (Model, Model)> {
    let set = |most| proptest::collection::btree_map(key(), id(), 0..most);
    (set(3000), prop_oneof![set(4), set(1500)], prop_oneof![set(4), set(1500)], 1..2000_usize).prop_map(
        |(common, ours, theirs, every)| {
            let renewed = common.keys().step_by(every).map(|&key| (key, MessageId::from_packed([9; 20])));
            (
                common.clone().into_iter().chain(ours).collect(),
                common.clone().into_iter().chain(theirs).chain(renewed).collect(),
            )
        },
    )
}

fn index_of(model: &Model) -> Index {
    model.iter().map(|(&key, id)| Item { key, id: id.clone() }).collect()
}

fn differences(ours: &Model, theirs: &Model) -> Vec<Difference> {
    let keys: std::collections::BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let all = keys.into_iter().map(|&key| Difference {
        key,
        ours: ours.get(&key).cloned(),
        theirs: theirs.get(&key).cloned(),
    });
    all.filter(|difference| difference.ours != difference.theirs).collect()
}

fn sorted(mut found: Vec<Difference>) -> Vec<Difference> {
    found.sort_by_key(|difference| difference.key);
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(40), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_index_is_a_sorted_map_with_sums(
        edits in proptest::collection::vec((key(), proptest::option::weighted(0.8, id())), 0..2000),
        ranges in proptest::collection::vec(range(), 20),
    ) {
        let (mut index, mut model, mut snapshots) = (Index::default(), Model::new(), Vec::new());
        for (at, (key, id)) in edits.iter().cloned().enumerate() {
            // Half of the removals are of a key that is there.
            let key = if id.is_none() && at % 2 == 0 { edits[at / 2].0 } else { key };
            let before = match id.clone() { Some(id) => model.insert(key, id), None => model.remove(&key) };
            prop_assert_eq!(index.set(key, id), before);
            prop_assert_eq!(index.get(key), model.get(&key));
            if at % 700 == 0 {
                snapshots.push((index.clone(), model.clone()));
            }
        }
        let (lower, upper): (Model, Model) = model.clone().into_iter().partition(|(key, _)| *key < ranges[0].last());
        snapshots.push((index_of(&upper).merge(index_of(&lower)), model.clone()));
        snapshots.push((index, model));
        for (index, model) in snapshots {
            prop_assert!(index.verify());
            prop_assert_eq!(index.len(), model.len());
            for range in ranges.iter().copied().chain(Range::ALL.split(5)) {
                let expected: Vec<_> = model.range(range.first()..=range.last()).map(|(&key, id)| Item { key, id: id.clone() }).collect();
                prop_assert_eq!(index.items(range).cloned().collect::<Vec<_>>(), expected.clone());
                prop_assert_eq!(index.summary(range), expected.iter().sum());
            }
        }
    }

    #[test]
    fn the_parts_of_a_range_cover_it_exactly(range in range(), bits in 0..8_usize) {
        let parts: Vec<_> = range.split(bits).collect();
        prop_assert!(parts.windows(2).all(|pair| pair[0].last().next() == Some(pair[1].first())));
        prop_assert_eq!(parts.into_iter().collect::<Scope>(), range.into());
    }

    #[test]
    fn an_exchange_finds_each_difference_in_its_scope_once(
        (ours, theirs) in sides(),
        scope in prop_oneof![Just(Scope::all()), proptest::collection::vec(range(), 0..4).prop_map(Scope::from_iter)],
    ) {
        let limits = Limits { answer_lines: 64, answer_items: 50, ..Limits::default() };
        let mut exchange = Exchange::new(&scope, Settled::default(), limits, Division::default());
        let found = run_in_process(&mut exchange, &index_of(&ours), &index_of(&theirs)).unwrap();
        let mut expected = differences(&ours, &theirs);
        expected.retain(|difference| scope.contains(difference.key));
        prop_assert_eq!(sorted(found.differences), expected);
    }

    #[test]
    fn settled_differences_cost_nothing_and_hide_no_new_ones(
        (ours, mut theirs) in sides(),
        changes in proptest::collection::vec((any::<prop::sample::Index>(), proptest::option::of(id())), 0..5),
    ) {
        let known = differences(&ours, &theirs);
        let run = |theirs: &Model| {
            let mut settled = Settled::default();
            known.iter().cloned().for_each(|difference| settled.insert(difference));
            let mut exchange = Exchange::new(&Scope::all(), settled, Limits::default(), Division::default());
            (run_in_process(&mut exchange, &index_of(&ours), &index_of(theirs)).unwrap(), exchange.cost())
        };
        let (found, cost) = run(&theirs);
        prop_assert!(found.differences.is_empty() && found.outdated.is_empty());
        prop_assert_eq!((cost.round_trips, cost.requests), (1, 1));

        let keys: Vec<_> = ours.keys().chain(theirs.keys()).copied().chain([Key::MIN]).collect();
        for (at, id) in changes {
            match id { Some(id) => theirs.insert(*at.get(&keys), id), None => theirs.remove(at.get(&keys)) };
        }
        let (now, (found, _)) = (differences(&ours, &theirs), run(&theirs));
        prop_assert_eq!(sorted(found.differences), now.iter().filter(|new| !known.contains(new)).cloned().collect::<Vec<_>>());
        prop_assert_eq!(sorted(found.outdated), known.iter().filter(|old| !now.contains(old)).cloned().collect::<Vec<_>>());
    }
}

#[test]
fn a_few_differences_among_many_items_take_three_round_trips() {
    let ours: Index = (0..100_000).map(generated).collect();
    let theirs: Index = (50..100_050).map(generated).collect();
    let (found, cost) = in_process(&ours, &theirs).unwrap();
    assert_eq!((found.len(), cost.round_trips), (100, 3));
    let (found, cost) = in_process(&ours, &ours).unwrap();
    assert_eq!((found.len(), cost.round_trips, cost.requests), (0, 1, 1));
}

#[test]
fn an_empty_side_works_through_the_other_a_part_at_a_time() {
    let (empty, full): (_, Index) = (Index::default(), (0..100_000).map(generated).collect());
    for (ours, theirs) in [(&empty, &full), (&full, &empty)] {
        let mut exchange =
            Exchange::new(&Scope::all(), Settled::default(), Limits::default(), Division::default());
        let mut found = 0;
        loop {
            let requests: Vec<_> = std::iter::from_fn(|| exchange.next_request(ours)).collect();
            if requests.is_empty() {
                break;
            }
            let answers: Vec<_> =
                requests.iter().map(|request| answer(theirs, &request.block, usize::MAX).unwrap()).collect();
            assert!(answers.concat().len() < 600_000, "too much was under way at once");
            for (request, answer) in requests.into_iter().zip(answers) {
                exchange.absorb(ours, request, answer.as_bytes()).unwrap();
            }
            while let Some(findings) = exchange.next_findings(ours) {
                assert!(findings.differences.len() < 5000);
                found += findings.differences.len();
            }
        }
        assert_eq!(found, 100_000);
    }
}

#[test]
fn exchanges_with_several_peers_list_different_parts_and_finish_what_one_leaves() {
    let (mut ours, theirs, division): (_, Index, _) =
        (Index::default(), (0..50_000).map(generated).collect(), Division::default());
    let mut exchanges = [(); 3]
        .map(|()| Exchange::new(&Scope::all(), Settled::default(), Limits::default(), division.join()));
    let (mut listed, mut under_way) = (0, Vec::new());
    for turn in 0..1000 {
        // What was listed a turn ago arrives now. The third peer never delivers.
        let arriving: Vec<Difference> = std::mem::take(&mut under_way);
        for (peer, exchange) in exchanges.iter_mut().enumerate().filter(|&(peer, _)| peer < 2 || turn < 5) {
            let Some(request) = exchange.next_request(&ours) else { continue };
            let answer = answer(&theirs, &request.block, usize::MAX).unwrap();
            exchange.absorb(&ours, request, answer.as_bytes()).unwrap();
            let found: Vec<_> = std::iter::from_fn(|| exchange.next_findings(&ours))
                .flat_map(|found| found.differences)
                .collect();
            listed += found.len();
            under_way.extend(found.into_iter().filter(|_| peer < 2));
        }
        arriving.into_iter().for_each(|difference| drop(ours.set(difference.key, difference.theirs)));
    }
    assert_eq!(ours.summary(Range::ALL), theirs.summary(Range::ALL));
    assert!(listed < 58_000, "{listed} items were listed");
}

/// Runs an exchange against a peer that answers each asked range as `lie` writes it.
fn against_a_liar(lie: impl Fn(&mut Vec<u8>, Range, &Statement)) -> Result<(), ExchangeError> {
    let ours: Index = (0..1000).map(generated).collect();
    let mut exchange =
        Exchange::new(&Scope::all(), Settled::default(), Limits::default(), Division::default());
    while let Some(request) = exchange.next_request(&ours) {
        let mut answer = Vec::new();
        wire::parse_request(&request.block)
            .unwrap()
            .iter()
            .for_each(|(range, claim)| lie(&mut answer, *range, claim));
        exchange.absorb(&ours, request, &answer)?;
    }
    Ok(())
}

#[test]
fn answers_that_skip_repeat_or_never_end_are_errors() {
    let differing = instep::reconcile::Fingerprint { count: 5000, hash: [1; 16] };
    let split = |out: &mut Vec<u8>, range: Range, parts| {
        range.split(4).take(parts).for_each(|part| wire::write_fingerprint(out, part, &differing))
    };
    assert_eq!(against_a_liar(|_, _, _| {}), Err(ExchangeError::Unasked));
    assert_eq!(against_a_liar(|out, range, _| split(out, range, 15)), Err(ExchangeError::Unasked));
    assert_eq!(
        against_a_liar(|out, range, _| wire::write_fingerprint(out, range, &differing)),
        Err(ExchangeError::Unasked)
    );
    assert_eq!(against_a_liar(|out, range, _| split(out, range, 16)), Err(ExchangeError::Endless));
}
