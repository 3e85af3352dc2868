use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::waits::VERDICTS;
use super::*;
use crate::protocol::HOUR;

const START: Timestamp = 1_800_000_000;

fn entry() -> Entry {
    Entry::queued(MessageId::from_packed([1; 20]), START, START)
}

/// The waits after up to ten tries that all end for one reason.
fn waits(reason: Reason) -> Vec<Timestamp> {
    let tries = std::iter::successors(Some(entry()), |entry| {
        Some(entry.clone().after_try(reason, entry.due()?, None))
    });
    tries.skip(1).take(10).filter_map(|entry| Some(entry.due()? - entry.tried()?)).collect()
}

#[test]
fn the_waits_are_those_of_the_manual() {
    assert_eq!(waits(Reason::Deferred), [30, 120, 480, 1920, 7680, 21600, 21600, 21600, 21600, 21600]);
    assert_eq!(waits(Reason::PeerFailed), [30, 120, 480, 1920, 3600, 3600, 3600, 3600, 3600, 3600]);
    assert_eq!(waits(Reason::SetAside), [600, 2400, 9600, 38400, DAY, DAY, DAY, DAY, DAY, DAY]);
    assert_eq!(waits(Reason::Rejected), [600, 2400, 9600, 38400, 153_600, 614_400, 2_457_600]);
    assert_eq!(waits(Refusal::FutureDate.into())[..2], [HOUR, 4 * HOUR]);
    assert_eq!(waits(Reason::Unwanted)[0], 7 * DAY);
    assert!(waits(Refusal::Signature.into()).is_empty());
}

#[test]
fn an_article_is_set_aside_once_it_fails_again_after_another_got_through() {
    let failed = entry().after_try(Reason::HomeFailed, START, Some(START));
    let again = |last_success| failed.clone().after_try(Reason::HomeFailed, START + 30, last_success);

    assert_eq!(failed.reason(), Reason::HomeFailed);
    assert_eq!([None, Some(START)].map(|at| again(at).reason()), [Reason::HomeFailed; 2]);
    assert_eq!(again(Some(START + 1)).reason(), Reason::SetAside);
}

#[test]
fn the_operator_does_not_cut_the_privacy_delay_short() {
    let delayed = Entry::queued(entry().id, START, START + 40);
    assert_eq!(delayed.clone().hastened(START), delayed);
    assert_eq!(delayed.clone().reopened(START), delayed);
}

fn undecided() -> impl Strategy<Value = Reason> {
    use Reason::{Deferred, HomeFailed, PeerFailed, Queued, SetAside};
    prop::sample::select(vec![Queued, Deferred, SetAside, PeerFailed, HomeFailed])
}

fn any_reason() -> impl Strategy<Value = Reason> {
    prop_oneof![
        undecided(),
        Just(Reason::Rejected),
        prop::sample::select(Vec::from_iter(Reason::all_verdicts()))
    ]
}

/// The entry after these tries, each at its due time, and with or without another article's success before it.
fn after(tries: &[(Reason, bool)]) -> Entry {
    tries.iter().fold(entry(), |entry, &(reason, others_got_through)| match entry.due() {
        Some(now) => entry.after_try(reason, now, others_got_through.then_some(now)),
        None => entry,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_nobody_turned_down_is_due_again_within_a_day(
        tries in prop::collection::vec((undecided(), any::<bool>()), 0..600),
    ) {
        let entry = after(&tries);
        prop_assert!(entry.reason().is_undecided());
        prop_assert!(entry.due().is_some_and(|due| due <= entry.tried().unwrap_or(START) + DAY));
        prop_assert_eq!(entry.verdicts, 0);
    }

    #[test]
    fn an_outage_alone_blames_no_article(homes_fault in prop::collection::vec(any::<bool>(), 1..300)) {
        let failure = |is_home| (if is_home { Reason::HomeFailed } else { Reason::PeerFailed }, false);
        let entry = after(&homes_fault.into_iter().map(failure).collect::<Vec<_>>());
        prop_assert!(entry.reason().is_backlog());
        prop_assert!(entry.due() <= entry.tried().map(|at| at + HOUR));
    }

    #[test]
    fn the_operators_tries_use_up_nothing(
        before in prop::collection::vec((any_reason(), any::<bool>()), 0..12),
        extra in prop::collection::vec(any_reason(), 1..40),
    ) {
        let mut entry = after(&before);
        let (verdicts, repeats) = (entry.verdicts, entry.repeats.max(1));
        for reason in extra {
            let now = entry.tried().unwrap_or(START);
            entry = entry.hastened(now);
            if entry.is_extra_try {
                entry = entry.after_try(reason, now, None);
            }
            prop_assert!(entry.verdicts == verdicts && entry.repeats <= repeats);
        }
    }

    #[test]
    fn no_mixture_of_answers_makes_the_rejections_endless(
        between in prop::collection::vec(undecided(), usize::from(VERDICTS)),
    ) {
        let tries: Vec<_> = between.into_iter().flat_map(|other| [(other, true), (Reason::Rejected, true)]).collect();
        prop_assert!(after(&tries[..tries.len() - 1]).due().is_some());
        prop_assert_eq!(after(&tries).due(), None);
    }

    #[test]
    fn every_try_is_followed_by_a_pause(
        before in prop::collection::vec((any_reason(), any::<bool>()), 0..12),
        reason in any_reason().prop_filter("a try that began", |reason| *reason != Reason::Queued),
    ) {
        let now = START + 1000 * DAY;
        prop_assert!(after(&before).after_try(reason, now, None).due().is_none_or(|due| due >= now + 30));
    }
}
