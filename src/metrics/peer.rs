//! One peer's series, looked up once so that counting needs no label hashing.

use std::collections::BTreeMap;

use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge};

use super::{Metrics, REPAIR_WAYS, Tally};
use crate::nntp::{NntpError, Traffic};
use crate::reconcile::completeness::Completeness;
use crate::rules::{Outcome, Reason, Trigger};
use crate::store::Direction;

const DIRECTIONS: [Direction; 2] = [Direction::In, Direction::Out];
const OUTCOMES: [&str; 7] =
    ["accepted", "duplicate", "missing", "deferred", "rejected", "refused", "withheld"];

type ByLabel = BTreeMap<&'static str, IntCounter>;

/// The series of one peer.
#[allow(missing_docs, reason = "the help texts say it")]
pub struct PeerMetrics {
    articles: [ByLabel; 2],
    refusals: [ByLabel; 2],
    repairs: [ByLabel; 3],
    pub errors: ByLabel,
    pub reconciliations: ByLabel,
    pub reconcile_duration: Histogram,
    pub declined: [IntGauge; 2],
    pub traffic: Traffic,
    pub found: IntCounter,
    pub fetched: IntCounter,
    pub offered: IntCounter,
    pub dropped: IntCounter,
    pub round_trips: IntCounter,
    pub reconcile_bytes: IntCounter,
    pub failing: IntGauge,
    pub logged_in: IntGauge,
    pub login_refused: IntGauge,
    pub reconciled_at: IntGauge,
    pub reconcile_due: IntGauge,
    pub pulled_at: IntGauge,
    pub backlog: IntGauge,
    pub backlog_age: IntGauge,
    pub lacking: IntGauge,
    pub lacking_by_policy: IntGauge,
    pub completeness: [IntGauge; 6],
}

impl Metrics {
    /// The series of one peer, which all start at zero.
    pub fn peer(&self, name: &str) -> PeerMetrics {
        let by_label = |counters: &IntCounterVec, values: &[&'static str]| {
            values.iter().map(|&value| (value, counters.with_label_values(&[name, value]))).collect()
        };
        let by_direction = |counters: &IntCounterVec, values: &[&'static str]| {
            DIRECTIONS.map(|way| {
                values
                    .iter()
                    .map(|&value| (value, counters.with_label_values(&[name, way.label(), value])))
                    .collect()
            })
        };
        let [found, fetched, offered, dropped, round_trips, reconcile_bytes] =
            self.counters.each_ref().map(|all| all.with_label_values(&[name]));
        let [
            failing,
            logged_in,
            login_refused,
            reconciled_at,
            reconcile_due,
            pulled_at,
            backlog,
            backlog_age,
            lacking,
            lacking_by_policy,
        ] = self.gauges.each_ref().map(|all| all.with_label_values(&[name]));
        let [received, sent] = DIRECTIONS.map(|way| self.bytes.with_label_values(&[name, way.label()]));
        let reasons: Vec<_> = Reason::all_verdicts().map(Reason::label).collect();
        PeerMetrics {
            articles: by_direction(&self.articles, &OUTCOMES),
            refusals: by_direction(&self.refusals, &reasons),
            errors: by_label(&self.errors, &NntpError::KINDS),
            reconciliations: by_label(&self.reconciliations, &Trigger::LABELS),
            reconcile_duration: self.reconcile_duration.with_label_values(&[name]),
            declined: DIRECTIONS.map(|way| self.declined.with_label_values(&[name, way.label()])),
            repairs: self.repairs.each_ref().map(|counters| by_label(counters, &REPAIR_WAYS)),
            traffic: Traffic { received, sent },
            found,
            fetched,
            offered,
            dropped,
            round_trips,
            reconcile_bytes,
            failing,
            logged_in,
            login_refused,
            reconciled_at,
            reconcile_due,
            pulled_at,
            backlog,
            backlog_age,
            lacking,
            lacking_by_policy,
            completeness: Completeness::ALL
                .map(|(_, verdict)| self.completeness.with_label_values(&[name, verdict])),
        }
    }
}

impl PeerMetrics {
    /// Counts one article.
    pub fn count(&self, direction: Direction, outcome: Outcome) {
        self.articles[direction as usize][label(outcome, direction)].inc();
        if let Outcome::Declined(reason) = outcome {
            self.refusals[direction as usize].get(reason.label()).into_iter().for_each(IntCounter::inc);
        }
    }

    /// Counts one repair.
    pub fn count_repair(&self, way: &str, finished: bool, articles: u64) {
        for (counters, count) in self.repairs.iter().zip([1, u64::from(!finished), articles]) {
            counters[way].inc_by(count);
        }
    }

    /// The counts since the engine started.
    pub fn tally(&self) -> Tally {
        let reasons = |direction: Direction| {
            let counts = self.refusals[direction as usize]
                .iter()
                .map(|(&reason, counter)| (reason.to_owned(), counter.get()));
            counts.filter(|&(_, count)| count > 0).collect()
        };
        Tally {
            round_trips: self.round_trips.get(),
            reconcile_bytes: self.reconcile_bytes.get(),
            repairs: self.repairs[0].values().map(IntCounter::get).sum(),
            found: self.found.get(),
            fetched: self.fetched.get(),
            accepted: self.articles[Direction::In as usize]["accepted"].get(),
            refused: reasons(Direction::In),
            offered: self.offered.get(),
            sent: self.articles[Direction::Out as usize]["accepted"].get(),
            not_sent: reasons(Direction::Out),
        }
    }
}

/// The `outcome` label of `instep_articles_total`, in the words of news operators.
fn label(outcome: Outcome, direction: Direction) -> &'static str {
    match outcome {
        Outcome::Declined(reason) if reason.is_undecided() || reason == Reason::HeldBack => "deferred",
        Outcome::Declined(Reason::Rejected) => "rejected",
        Outcome::Declined(Reason::NotSent | Reason::InPath | Reason::Refused(_))
            if direction == Direction::Out =>
        {
            "withheld"
        }
        Outcome::Declined(_) => "refused",
        _ => outcome.label(),
    }
}
