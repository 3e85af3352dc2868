//! Where the engine stands with one peer, and how each event changes that. The only output is the log.

use rand::Rng;

use super::record::{Record, Repair};
use crate::actors::failure::Failure;
use crate::config::PeerConfig;
use crate::protocol::{MessageId, Timestamp};
use crate::rules::{Backoff, Trigger};
use crate::store::Direction;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Activity {
    #[default]
    Idle,
    Connecting,
    Reconciling,
    Pulling,
    Repairing,
}

/// The two kinds of work, which fail and back off apart: a peer may refuse `NEWNEWS` and still take offers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Pull,
    Offer,
}

/// The messages of the record actor.
pub(crate) enum Event {
    Began(Activity),
    /// The reconciliation under way has this many items left to list.
    Expects(u64),
    /// A pass has connected, and the two clocks stood at these times.
    Greeted {
        reconciles: bool,
        theirs: Timestamp,
        ours: Timestamp,
    },
    LoggedIn(bool),
    Served(MessageId),
    Reconciled(Trigger),
    ReconcilingFailed,
    /// A pull from `from` has ended, which began when the two clocks stood at these times.
    Pulled {
        from: Timestamp,
        theirs: Timestamp,
        ours: Timestamp,
    },
    Repaired(Repair),
    /// Home has all that the peer has, as after a first pull or a whole repair.
    HomeHasAll,
    /// The ledger now follows the terms with this hash.
    AdoptedTerms(Direction, [u8; 32]),
    /// Everything is to be asked for again.
    StartOver,
    PassEnded {
        failed_after_connecting: bool,
    },
    Succeeded {
        work: Work,
        has_offers: bool,
    },
    Failed(Work, Failure),
    /// The peer has connected to us.
    ShowsLife,
    HomeIsBack,
}

/// What a failure comes down to. A failure is logged only if its cause is new.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The peer cannot be reached. Over Tor, each dial may show that in another way.
    Down,
    /// The work failed at home or in the engine.
    Home,
    Other(&'static str),
}

/// How one kind of work is going.
#[derive(Clone, Default)]
struct Progress {
    backoff: Backoff,
    cause: Option<Cause>,
    failure: Option<(Timestamp, Failure)>,
}

#[derive(Clone, Default)]
pub(crate) struct Standing {
    pub record: Record,
    pub activity: Activity,
    pub expected: u64,
    /// Whether the last pass reached the peer and then failed.
    pub failed_after_connecting: bool,
    progress: [Progress; 2],
    /// What the log last said of our login.
    login_last_logged: Option<bool>,
}

impl Standing {
    pub fn new(record: Record) -> Self {
        Self { record, ..Self::default() }
    }

    /// When the back-off of this work ends, if it has not.
    pub fn waits_until(&self, work: Work, now: Timestamp) -> Option<Timestamp> {
        self.progress[work as usize].backoff.waiting_until(now)
    }

    /// The work's last failure and its time, if both servers were there and one failed at articles.
    pub fn failure_at_articles(&self, work: Work) -> Option<(Timestamp, Failure)> {
        self.progress[work as usize].failure.clone().filter(|(_, failure)| failure.is_at_articles())
    }

    pub fn apply(&mut self, event: Event, peer: &PeerConfig, now: Timestamp, rng: &mut impl Rng) {
        let record = &mut self.record;
        match event {
            Event::Began(activity) => self.activity = activity,
            Event::Expects(items) => self.expected = items,
            Event::Greeted { reconciles, theirs, ours } => {
                record.schedule.pull_only = !reconciles;
                record.schedule.compare_clocks(theirs, ours);
            }
            Event::LoggedIn(logged_in) => self.logged_in(logged_in, peer, now, rng),
            Event::Served(id) => record.last_served = Some(id),
            Event::Reconciled(trigger) => {
                record.reconciling_fails_since = None;
                match trigger {
                    Trigger::Overflow => record.schedule.last_reconciled = Some(now),
                    _ => record.schedule.reconciled(now, rng),
                }
            }
            Event::ReconcilingFailed => _ = record.reconciling_fails_since.get_or_insert(now),
            Event::Pulled { from, theirs, ours } => record.schedule.pulled(from, theirs, ours, now, rng),
            Event::Repaired(repair) => record.repair = Some(repair),
            Event::HomeHasAll => record.repaired_at = Some(now),
            Event::AdoptedTerms(direction, hash) => {
                if record.terms[direction as usize].replace(hash).is_some() && direction == Direction::In {
                    record.schedule.start_over();
                }
            }
            Event::StartOver => record.schedule.start_over(),
            Event::PassEnded { failed_after_connecting: failed } => self.failed_after_connecting = failed,
            Event::Succeeded { work, has_offers } => self.succeeded(work, has_offers, &peer.name),
            Event::Failed(work, failure) => self.failed(work, failure, &peer.name, now, rng),
            Event::ShowsLife => self.end_waits_for(Cause::Down),
            Event::HomeIsBack => self.end_waits_for(Cause::Home),
        }
    }

    fn logged_in(&mut self, logged_in: bool, config: &PeerConfig, now: Timestamp, rng: &mut impl Rng) {
        const AS_READER: &str = "going on as a reader, so offers wait in the backlog";
        self.record.logged_in = Some(logged_in);
        let (peer, backoff) = (&config.name, &mut self.progress[Work::Offer as usize].backoff);
        if !logged_in {
            backoff.failed(now, rng);
        }
        match (self.login_last_logged.replace(logged_in), logged_in) {
            (None | Some(true), false) if config.has_credentials() => {
                tracing::warn!(peer, "the peer does not accept our login; {AS_READER}");
            }
            (None, false) if config.is_fed() => {
                tracing::warn!(peer, "no `key` or `password` for this peer; {AS_READER}");
            }
            (Some(false), true) => {
                tracing::info!(peer, "the peer accepts our login now");
                *backoff = Backoff::default();
            }
            _ => {}
        }
    }

    fn succeeded(&mut self, work: Work, has_offers: bool, peer: &str) {
        if std::mem::take(&mut self.progress[work as usize]).cause == Some(Cause::Down) {
            self.end_waits_for(Cause::Down);
        }
        // With nothing left to offer, no later run of offers would clear its cause.
        if !has_offers {
            self.progress[Work::Offer as usize].cause = None;
        }
        let is_sound =
            self.progress.iter().all(|progress| matches!(progress.cause, None | Some(Cause::Home)));
        if is_sound && self.record.error.take().is_some() {
            tracing::info!(peer, "the peer is working again");
        }
    }

    fn failed(&mut self, work: Work, failure: Failure, peer: &str, now: Timestamp, rng: &mut impl Rng) {
        let cause = match failure.peers_fault() {
            None => Cause::Home,
            Some("dial" | "closed" | "timeout" | "unavailable") => Cause::Down,
            Some(kind) => Cause::Other(kind),
        };
        if cause != Cause::Home {
            if self.progress.iter().all(|progress| progress.cause != Some(cause)) {
                tracing::warn!(peer, "the peer is failing: {failure}");
            }
            self.record.error = Some((now, failure.to_string()));
        } else if !matches!(failure, Failure::Home(_)) {
            // Home's own failures are logged by the health actor.
            tracing::warn!(peer, "{failure}");
        }
        let progress = &mut self.progress[work as usize];
        progress.backoff.failed(now, rng);
        (progress.cause, progress.failure) = (Some(cause), Some((now, failure)));
    }

    fn end_waits_for(&mut self, cause: Cause) {
        for progress in self.progress.iter_mut().filter(|progress| progress.cause == Some(cause)) {
            progress.backoff.end_wait();
        }
    }
}
