//! One peer's series, looked up once so that counting needs no label hashing.

use std::collections::BTreeMap;

use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

use super::declare::Declare;
use super::{Metrics, REPAIR_WAYS, Tally};
use crate::nntp::{NntpError, Traffic};
use crate::reconcile::completeness::Completeness;
use crate::rules::{Outcome, Reason, Trigger};
use crate::store::Direction;

const DIRECTIONS: [Direction; 2] = [Direction::In, Direction::Out];
const OUTCOMES: [&str; 7] =
    ["accepted", "duplicate", "missing", "deferred", "rejected", "refused", "withheld"];

type ByLabel = BTreeMap<&'static str, IntCounter>;

/// Declares the series whose only label is `peer`, from each one's field, name and help text.
macro_rules! plain_series {
    ($($kind:ident: $family:ty => $series:ty { $($field:ident: $name:literal, $help:literal;)* })*) => {
        pub(super) struct Families { $($($field: $family,)*)* }
        pub struct Plain { $($(pub $field: $series,)*)* }

        impl Families {
            pub fn declare(new: &Declare) -> Self {
                Self { $($($field: new.$kind($name, $help, &["peer"]),)*)* }
            }

            fn of(&self, peer: &str) -> Plain {
                Plain { $($($field: self.$field.with_label_values(&[peer]),)*)* }
            }
        }
    };
}

plain_series! {
    counters: IntCounterVec => IntCounter {
        found: "articles_found_total", "Articles that the peer listed and home lacked.";
        fetched: "articles_fetched_total", "Articles received from the peer, pulled or pushed.";
        offered: "articles_offered_total", "Articles offered to the peer by CHECK or IHAVE.";
        dropped: "backlog_dropped_total",
            "Offers given up: key-bound ones left to a reconciliation, and posts past retention.";
        files: "files_fetched_total", "Files received from the peer.";
        files_not_found: "files_not_found_total", "Files for which the peer's articles waited in vain.";
        round_trips: "reconcile_round_trips_total", "Round trips spent on reconciling.";
        reconcile_bytes: "reconcile_bytes_total", "Range lines sent and received.";
    }
    gauges: IntGaugeVec => IntGauge {
        failing: "peer_failing", "1 while the last attempt to pull from or offer to the peer has failed.";
        logged_in: "peer_logged_in", "1 if the peer took us for a peer at the last contact.";
        login_refused: "peer_login_refused",
            "1 if we are to send to the peer and it did not accept our key or password.";
        reconciled_at: "reconcile_last_success_timestamp_seconds",
            "When a reconciliation with the peer last ended well.";
        reconcile_due: "reconcile_due_timestamp_seconds",
            "When the next reconciliation is due. 0 for a peer that is never reconciled.";
        pulled_at: "pull_last_success_timestamp_seconds", "When a pull from the peer last ended well.";
        backlog: "backlog_articles", "Offers that wait for the peer.";
        backlog_age: "backlog_age_seconds", "How long the offer at the head of the backlog has waited.";
        lacking: "lacking_items",
            "Items of the peer that home lacked in two reconciliations at least 6 hours apart.";
        lacking_by_policy: "lacking_by_policy_items", "Those of them that home's policy or `accept` refuses.";
    }
}

pub struct PeerMetrics {
    articles: [ByLabel; 2],
    refusals: [ByLabel; 2],
    repairs: [ByLabel; 3],
    pub errors: ByLabel,
    pub reconciliations: ByLabel,
    pub reconcile_duration: Histogram,
    pub declined: [IntGauge; 2],
    pub traffic: Traffic,
    plain: Plain,
    pub completeness: [IntGauge; 6],
}

impl std::ops::Deref for PeerMetrics {
    type Target = Plain;

    fn deref(&self) -> &Plain {
        &self.plain
    }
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
            plain: self.plain.of(name),
            completeness: Completeness::ALL
                .map(|(_, verdict)| self.completeness.with_label_values(&[name, verdict])),
        }
    }
}

impl PeerMetrics {
    pub fn count(&self, direction: Direction, outcome: Outcome) {
        self.articles[direction as usize][label(outcome, direction)].inc();
        if let Outcome::Declined(reason) = outcome {
            self.refusals[direction as usize].get(reason.label()).into_iter().for_each(IntCounter::inc);
        }
    }

    pub fn count_repair(&self, way: &str, finished: bool, articles: u64) {
        for (counters, count) in self.repairs.iter().zip([1, u64::from(!finished), articles]) {
            counters[way].inc_by(count);
        }
    }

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
            files: self.files.get(),
            files_not_found: self.files_not_found.get(),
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
