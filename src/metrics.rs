//! Every Prometheus metric. Labels come from enums and from the names of configured peers, so they are bounded.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};
use serde::{Deserialize, Serialize};

use crate::home::Outcome;
use crate::nntp::{NntpError, Traffic};
use crate::reconcile::completeness::Completeness;
use crate::store::{Direction, Reason};

/// The actors, as `instep_actor_restarts_total` names them.
pub const ACTORS: [&str; 6] = ["fetch", "peer", "offer", "feed", "scheduler", "upkeep"];
/// Why a reconciliation runs, as `instep_reconciliations_total` has it.
pub const TRIGGERS: [&str; 7] =
    ["first_contact", "long_absence", "daily", "operator", "terms_changed", "clock_jump", "overflow"];
/// How a repair is made, as `instep_repairs_total` has it.
pub const REPAIR_WAYS: [&str; 2] = ["negentropy", "listing"];
const DIRECTIONS: [Direction; 2] = [Direction::In, Direction::Out];

/// What became of one article on its way, in the words of news operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The receiver took it.
    Accepted,
    /// The receiver had it already.
    Duplicate,
    /// The sender no longer has it.
    Missing,
    /// It did not cross.
    Declined(Reason),
}

impl From<Outcome> for Fate {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Accepted => Self::Accepted,
            Outcome::Duplicate => Self::Duplicate,
            Outcome::Declined(reason) => Self::Declined(reason),
        }
    }
}

impl Fate {
    const OUTCOMES: [&str; 7] =
        ["accepted", "duplicate", "missing", "deferred", "rejected", "refused", "withheld"];

    fn outcome(self, direction: Direction) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Duplicate => "duplicate",
            Self::Missing => "missing",
            Self::Declined(Reason::Queued | Reason::Deferred | Reason::SetAside | Reason::HeldBack) => {
                "deferred"
            }
            Self::Declined(Reason::Rejected) => "rejected",
            Self::Declined(Reason::NotSent | Reason::Refused(_)) if direction == Direction::Out => "withheld",
            Self::Declined(_) => "refused",
        }
    }
}

/// The metrics of one engine.
#[allow(missing_docs, reason = "the help texts say it")]
pub struct Metrics {
    registry: Registry,
    pub home_up: IntGauge,
    pub index_items: IntGauge,
    pub filling_held_back: IntGauge,
    pub store_size: IntGauge,
    pub store_writable: IntGauge,
    pub store_damaged: IntGauge,
    pub config_reload_ok: IntGauge,
    pub actor_restarts: IntCounterVec,
    pub feed_articles: IntCounter,
    pub blobs: IntCounterVec,
    pub lookups: IntCounterVec,
    pub listener_connections: IntGauge,
    pub listener_commands: IntCounter,
    pub listener_turned_away: IntCounterVec,
    articles: IntCounterVec,
    refusals: IntCounterVec,
    errors: IntCounterVec,
    octets: IntCounterVec,
    reconciliations: IntCounterVec,
    repairs: [IntCounterVec; 3],
    reconcile_duration: HistogramVec,
    counters: [IntCounterVec; 6],
    gauges: [IntGaugeVec; 10],
    declined: IntGaugeVec,
    completeness: IntGaugeVec,
}

const PEER_COUNTERS: [(&str, &str); 6] = [
    ("articles_found_total", "Articles that the peer listed and home lacked."),
    ("articles_fetched_total", "Articles received from the peer, pulled or pushed."),
    ("articles_offered_total", "Articles offered to the peer by CHECK or IHAVE."),
    (
        "backlog_dropped_total",
        "Offers given up: key-bound ones left to a reconciliation, and posts past retention.",
    ),
    ("reconcile_round_trips_total", "Round trips spent on reconciling."),
    ("reconcile_bytes_total", "Range lines sent and received."),
];

const REPAIR_COUNTERS: [(&str, &str); 3] = [
    ("repairs_total", "Repairs of articles below the cursor."),
    ("repairs_unfinished_total", "Those of them that ran out of rounds."),
    ("repair_articles_total", "Articles fetched by repairs."),
];

const PEER_GAUGES: [(&str, &str); 10] = [
    ("peer_failing", "1 while the last attempt to pull from or offer to the peer has failed."),
    ("peer_logged_in", "1 if the peer took us for a peer at the last contact."),
    ("peer_login_refused", "1 if we have a key or password for the peer and it did not accept them."),
    ("reconcile_last_success_timestamp_seconds", "When a reconciliation with the peer last ended well."),
    (
        "reconcile_due_timestamp_seconds",
        "When the next reconciliation is due. 0 for a peer that is never reconciled.",
    ),
    ("pull_last_success_timestamp_seconds", "When a pull from the peer last ended well."),
    ("backlog_articles", "Offers that wait for the peer."),
    ("backlog_age_seconds", "How long the offer at the head of the backlog has waited."),
    ("lacking_items", "Items of the peer that home lacked in two reconciliations at least 6 hours apart."),
    ("lacking_by_policy_items", "Those of them that home's policy or `accept` refuses."),
];

struct Declare(Registry);

impl Declare {
    fn add<M: Collector + Clone + 'static>(&self, metric: prometheus::Result<M>) -> M {
        let metric = metric.expect("names and labels are constants");
        self.0.register(Box::new(metric.clone())).expect("each name is declared once");
        metric
    }

    fn opts(name: &str, help: &str) -> Opts {
        Opts::new(name, help).namespace("instep")
    }

    fn gauge(&self, name: &str, help: &str) -> IntGauge {
        self.add(IntGauge::with_opts(Self::opts(name, help)))
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
        self.add(IntGaugeVec::new(Self::opts(name, help), labels))
    }

    fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.add(IntCounter::with_opts(Self::opts(name, help)))
    }

    fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.add(IntCounterVec::new(Self::opts(name, help), labels))
    }

    fn counters_for(&self, name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
        let counters = self.counters(name, help, &[label]);
        values.iter().for_each(|value| counters.with_label_values(&[value]).reset());
        counters
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let new = Declare(Registry::new());
        #[cfg(target_os = "linux")]
        new.0
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("it is the first");
        let build = new.gauges("build_info", "Always 1; the labels describe the build.", &["version", "vdf"]);
        build
            .with_label_values(&[env!("CARGO_PKG_VERSION"), &crate::protocol::VERIFIES_RIPENING.to_string()])
            .set(1);
        let duration = HistogramOpts::from(Declare::opts(
            "reconcile_duration_seconds",
            "Time for a reconciliation, with its fetching.",
        ));
        Self {
            home_up: new.gauge("home_up", "1 if home answered the last time that it was asked."),
            index_items: new.gauge("index_items", "Key-bound manifests that home holds."),
            filling_held_back: new
                .gauge("filling_held_back", "1 while max_aged_manifests keeps manifests from home."),
            store_size: new.gauge("store_size_bytes", "The store's size on disk."),
            store_writable: new.gauge("store_writable", "0 while the disk is too full to write to."),
            store_damaged: new
                .gauge("store_damaged_copies", "Damaged stores that lie moved aside in the data directory."),
            config_reload_ok: new
                .gauge("config_last_reload_successful", "0 if the last SIGHUP found a bad file."),
            actor_restarts: new.counters_for(
                "actor_restarts_total",
                "Restarts after a panic or stop.",
                "actor",
                &ACTORS,
            ),
            feed_articles: new.counter("feed_articles_total", "New articles heard of from home."),
            blobs: new.counters_for(
                "blobs_total",
                "Blobs asked of the listener, by where they were found.",
                "source",
                &["home", "peer", "none"],
            ),
            lookups: new.counters_for(
                "lookups_total",
                "Groups that readers of a partial node asked for and home lacked.",
                "outcome",
                &["found", "missed", "failed", "joined", "limited"],
            ),
            listener_connections: new.gauge("listener_connections", "Open connections to the listener."),
            listener_commands: new
                .counter("listener_commands_total", "Commands that the listener has answered."),
            listener_turned_away: new.counters_for(
                "listener_turned_away_total",
                "Clients that ran into a limit of the listener.",
                "reason",
                &["connections", "login", "rounds", "rate"],
            ),
            articles: new.counters(
                "articles_total",
                "Articles by what became of them.",
                &["peer", "direction", "outcome"],
            ),
            refusals: new.counters(
                "refusals_total",
                "Articles that did not cross, by reason.",
                &["peer", "direction", "reason"],
            ),
            errors: new.counters(
                "peer_errors_total",
                "Passes and offer runs that failed.",
                &["peer", "kind"],
            ),
            octets: new.counters(
                "peer_bytes_total",
                "Octets on the connections that we dial.",
                &["peer", "direction"],
            ),
            reconciliations: new.counters(
                "reconciliations_total",
                "Reconciliations that ended well.",
                &["peer", "trigger"],
            ),
            reconcile_duration: new
                .add(HistogramVec::new(duration.buckets(vec![1.0, 5.0, 30.0, 300.0, 3600.0]), &["peer"])),
            repairs: REPAIR_COUNTERS.map(|(name, help)| new.counters(name, help, &["peer", "way"])),
            counters: PEER_COUNTERS.map(|(name, help)| new.counters(name, help, &["peer"])),
            gauges: PEER_GAUGES.map(|(name, help)| new.gauges(name, help, &["peer"])),
            declined: new.gauges(
                "declined_articles",
                "Articles remembered as declined.",
                &["peer", "direction"],
            ),
            completeness: new.gauges(
                "completeness",
                "1 for the verdict on home against the peer, and 0 for the others.",
                &["peer", "verdict"],
            ),
            registry: new.0,
        }
    }
}

impl Metrics {
    /// The text that Prometheus scrapes. Series of peers that are no longer configured are left out.
    pub fn render(&self, is_configured: impl Fn(&str) -> bool) -> String {
        let mut families = self.registry.gather();
        for family in &mut families {
            family.mut_metric().retain(|series| {
                series.get_label().iter().all(|label| label.name() != "peer" || is_configured(label.value()))
            });
        }
        families.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }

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
        let [found, fetched, offered, dropped, round_trips, reconcile_octets] =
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
        let [received, sent] = DIRECTIONS.map(|way| self.octets.with_label_values(&[name, way.label()]));
        let reasons: Vec<_> =
            Reason::all().filter(|&reason| reason != Reason::Queued).map(Reason::label).collect();
        PeerMetrics {
            articles: by_direction(&self.articles, &Fate::OUTCOMES),
            refusals: by_direction(&self.refusals, &reasons),
            errors: by_label(&self.errors, &NntpError::KINDS),
            reconciliations: by_label(&self.reconciliations, &TRIGGERS),
            reconcile_duration: self.reconcile_duration.with_label_values(&[name]),
            declined: DIRECTIONS.map(|way| self.declined.with_label_values(&[name, way.label()])),
            repairs: self.repairs.each_ref().map(|counters| by_label(counters, &REPAIR_WAYS)),
            traffic: Traffic { received, sent },
            found,
            fetched,
            offered,
            dropped,
            round_trips,
            reconcile_octets,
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
    pub reconcile_octets: IntCounter,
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

/// A peer's counters at one moment, for reports.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Round trips of reconciling.
    pub round_trips: u64,
    /// Range lines, both ways.
    pub reconcile_bytes: u64,
    /// Repairs made.
    pub repairs: u64,
    /// Articles that the peer listed and home lacked.
    pub found: u64,
    /// Articles received.
    pub fetched: u64,
    /// Articles that home took.
    pub accepted: u64,
    /// Articles that home did not get, by reason.
    pub refused: BTreeMap<String, u64>,
    /// Articles offered.
    pub offered: u64,
    /// Articles that the peer took.
    pub sent: u64,
    /// Articles that the peer did not get, by reason.
    pub not_sent: BTreeMap<String, u64>,
}

impl PeerMetrics {
    /// Counts one article.
    pub fn count(&self, direction: Direction, fate: Fate) {
        self.articles[direction as usize][fate.outcome(direction)].inc();
        if let Fate::Declined(reason) = fate {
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
            reconcile_bytes: self.reconcile_octets.get(),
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

impl Tally {
    /// What has been counted since `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let reasons = |now: &BTreeMap<String, u64>, then: &BTreeMap<String, u64>| {
            let counts =
                now.iter().map(|(reason, count)| (reason.clone(), count - then.get(reason).unwrap_or(&0)));
            counts.filter(|&(_, count)| count > 0).collect()
        };
        Self {
            round_trips: self.round_trips - earlier.round_trips,
            reconcile_bytes: self.reconcile_bytes - earlier.reconcile_bytes,
            repairs: self.repairs - earlier.repairs,
            found: self.found - earlier.found,
            fetched: self.fetched - earlier.fetched,
            accepted: self.accepted - earlier.accepted,
            refused: reasons(&self.refused, &earlier.refused),
            offered: self.offered - earlier.offered,
            sent: self.sent - earlier.sent,
            not_sent: reasons(&self.not_sent, &earlier.not_sent),
        }
    }
}
