//! All that the engine knows about one peer, shared by that peer's actors.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::actors::claims::Claims;
use crate::actors::repair::Repair;
use crate::actors::supervisor::Bell;
use crate::actors::{Backoff, Failure, Schedule, Shared};
use crate::config::PeerConfig;
use crate::home::Terms;
use crate::metrics::{Metrics, PeerMetrics};
use crate::nntp::{Greeting, Link};
use crate::protocol::{DAY, GroupId, MessageId, Network, Refusal, Timestamp};
use crate::rules::{Entry, Recipient};
use crate::store::{Direction, Ledger, Slot, Store, StoreError};

/// Once reconciling has failed for this long, it is no longer relied on to find what the peer lacks.
const RECONCILING_GIVEN_UP: Timestamp = DAY;

/// One configured peer.
pub struct Peer {
    /// Its settings.
    pub config: PeerConfig,
    /// The name under which its state is stored.
    pub slot: Slot,
    /// What it has and home has not taken.
    pub inbound: Arc<Ledger>,
    /// What home has and it has not taken.
    pub outbound: Arc<Ledger>,
    /// Its series.
    pub metrics: PeerMetrics,
    pub(in crate::actors) record: Mutex<Record>,
    pub(in crate::actors) sending: Arc<Claims<MessageId>>,
    pub(in crate::actors) pass_bell: Bell,
    pub(in crate::actors) offer_bells: [Bell; 2],
    /// Items that the reconciliation under way expects to find beyond those it has.
    pub(in crate::actors) expected: AtomicU64,
    /// Kept between a partial node's lookups, which have no time for dialling.
    pub(in crate::actors) lookup_link: OnceLock<Arc<Link>>,
    /// The last pass's connection, kept if a reconciliation for a full backlog is soon to follow.
    pub(super) overflow_link: Mutex<Option<Arc<Link>>>,
    standing: Mutex<Standing>,
}

/// What outlives a restart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::actors) struct Record {
    pub schedule: Schedule,
    /// Whether the peer took us for a peer at the last contact.
    pub logged_in: Option<bool>,
    /// The failure that the peer has not got over, and when it last happened.
    pub error: Option<(Timestamp, String)>,
    /// The last repair.
    pub repair: Option<Repair>,
    /// When home was last known to have all that the peer has.
    pub repaired_at: Option<Timestamp>,
    /// Hashes of all that decided what each ledger's entries were declined for.
    terms: [Option<[u8; 32]>; 2],
    /// The last article that it served. Asking for that again shows whether it serves any.
    pub last_served: Option<MessageId>,
    /// Since when every reconciliation has failed.
    pub reconciling_fails_since: Option<Timestamp>,
}

/// What the peer actor is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::actors) enum Activity {
    #[default]
    Idle,
    Connecting,
    Reconciling,
    Pulling,
    Repairing,
}

/// The two kinds of work, which fail and back off apart: a peer may refuse `NEWNEWS` and still take offers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::actors) enum Work {
    Pull,
    Offer,
}

#[derive(Default)]
struct Standing {
    activity: Activity,
    backoff: [Backoff; 2],
    /// The [`trouble`] behind each work's last failure, while that lasts.
    trouble: [Option<&'static str>; 2],
    /// Each work's last failure and its time, while that lasts.
    failure: [Option<(Timestamp, Failure)>; 2],
    /// Whether the last pass reached the peer and then failed.
    has_had_its_chance: bool,
    /// What the log last said of our login.
    logged_in: Option<bool>,
}

/// The trouble of a peer that cannot be reached. Over Tor, each dial may show that in another way.
const DOWN: &str = "down";
/// The trouble of work that failed at home or in the engine.
const HOME: &str = "home";

fn trouble(kind: &'static str) -> &'static str {
    if matches!(kind, "dial" | "closed" | "timeout" | "unavailable") { DOWN } else { kind }
}

impl Peer {
    /// Reads its state.
    pub(in crate::actors) fn open(
        config: PeerConfig,
        slot: Slot,
        store: &Store,
        metrics: &Metrics,
    ) -> Result<Self, StoreError> {
        Ok(Self {
            inbound: Ledger::open(store, &slot, Direction::In)?,
            outbound: Ledger::open(store, &slot, Direction::Out)?,
            metrics: metrics.peer(&config.name),
            record: Mutex::new(store.get(&slot.record_name())?.unwrap_or_default()),
            sending: Claims::new(),
            pass_bell: Bell::default(),
            offer_bells: Default::default(),
            expected: AtomicU64::new(0),
            lookup_link: OnceLock::new(),
            overflow_link: Mutex::default(),
            standing: Mutex::default(),
            config,
            slot,
        })
    }

    /// Whether we pull from it.
    pub fn is_pulled(&self) -> bool {
        !self.config.pull.is_nothing()
    }

    /// Whether a reconciliation will find the key-bound manifests that it lacks.
    pub fn is_reconciled(&self, now: Timestamp) -> bool {
        let record = self.record.lock();
        let is_given_up =
            record.reconciling_fails_since.is_some_and(|since| now - since >= RECONCILING_GIVEN_UP);
        self.is_pulled() && !record.schedule.pull_only && !is_given_up
    }

    pub(in crate::actors) fn ledger(&self, direction: Direction) -> &Arc<Ledger> {
        match direction {
            Direction::In => &self.inbound,
            Direction::Out => &self.outbound,
        }
    }

    pub(in crate::actors) fn recipient(&self, network: Network) -> Recipient<'_> {
        Recipient { network, groups: &self.config.groups, path_identity: &self.config.path_identity }
    }

    /// After a long absence much of the backlog is outdated, so a pass gets its chance first.
    pub(in crate::actors) fn offers_wait_for_pass(&self, now: Timestamp) -> bool {
        let is_long_absent = self.record.lock().schedule.is_long_absent(now);
        is_long_absent && self.is_pulled() && !self.standing.lock().has_had_its_chance
    }

    /// Whether the last run of offers reached both servers, and failed only at articles.
    pub(in crate::actors) fn fails_only_at_transfers(&self) -> bool {
        self.standing.lock().failure[Work::Offer as usize]
            .as_ref()
            .is_some_and(|(_, failure)| failure.is_at_articles())
    }

    /// A server that has failed at articles is failing until one crosses, or none of those waits any more.
    pub(in crate::actors) fn lasting_failure(&self, work: Work) -> Option<Failure> {
        let direction = if work == Work::Pull { Direction::In } else { Direction::Out };
        let (at, failure) = self.standing.lock().failure[work as usize].clone()?;
        let has_crossed_since = self.ledger(direction).last_crossed() > Some(at);
        let still_wait = self.ledger(direction).totals().has_server_failures();
        (failure.is_at_articles() && still_wait && !has_crossed_since).then_some(failure)
    }

    pub(super) fn note_pass(&self, failed_after_connecting: bool) {
        self.standing.lock().has_had_its_chance = failed_after_connecting;
    }

    /// Whether we have any way of logging in.
    pub fn has_credentials(&self) -> bool {
        self.config.key.is_some() || self.config.password.is_some()
    }

    /// Whether an article in these groups is taken from it, as far as their names tell.
    pub(in crate::actors) fn takes_groups(
        &self,
        shared: &Shared,
        home: &Terms,
        groups: &[GroupId],
    ) -> Result<(), Refusal> {
        if !self.config.accept.covers(groups.iter().map(GroupId::as_str)) {
            return Err(Refusal::NotAccepted);
        }
        groups.iter().try_for_each(|group| {
            home.info.policy.carries(group, &shared.config.key_bound_names)?;
            shared.needs_group(group)
        })
    }

    /// Ends the wait after failed dials: the peer has just connected to us.
    pub fn shows_life(&self) {
        self.end_waits_for(DOWN);
    }

    /// Ends the wait after failures of home.
    pub(in crate::actors) fn home_is_back(&self) {
        self.end_waits_for(HOME);
    }

    fn end_waits_for(&self, ended: &str) {
        let standing = &mut *self.standing.lock();
        for (backoff, trouble) in standing.backoff.iter_mut().zip(standing.trouble) {
            if trouble == Some(ended) {
                backoff.end_wait();
            }
        }
    }

    pub(in crate::actors) fn wake(&self) {
        self.pass_bell.ring();
        self.wake_offers();
    }

    pub(in crate::actors) fn wake_offers(&self) {
        self.offer_bells.iter().for_each(Bell::ring);
    }

    pub(in crate::actors) fn activity(&self) -> Activity {
        self.standing.lock().activity
    }

    pub(in crate::actors) fn set_activity(&self, activity: Activity) {
        self.standing.lock().activity = activity;
    }

    pub(in crate::actors) fn waits_until(&self, work: Work, now: Timestamp) -> Option<Timestamp> {
        self.standing.lock().backoff[work as usize].waiting_until(now)
    }

    /// Blocks.
    pub(in crate::actors) fn save(&self, store: &Store) -> Result<(), StoreError> {
        let record = self.record.lock().clone();
        store.put(&self.slot.record_name(), &record)
    }

    /// Stores the hash of the terms for one direction. Before that, if they have changed, calls `make_up`.
    pub(in crate::actors) fn adopt_terms(
        &self,
        store: &Store,
        direction: Direction,
        terms: &str,
        make_up: impl FnOnce() -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let known = self.record.lock().terms[direction as usize];
        if known.is_some() {
            make_up()?;
        }
        self.record.lock().terms[direction as usize] = Some(Sha256::digest(terms).into());
        self.save(store)
    }

    pub(in crate::actors) fn has_terms(&self, direction: Direction, terms: &str) -> bool {
        self.record.lock().terms[direction as usize] == Some(Sha256::digest(terms).into())
    }

    /// Takes in what the peer said on a new connection.
    pub(in crate::actors) async fn meet(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        greeting: &Greeting,
    ) -> Result<(), StoreError> {
        if greeting.is_for_transit {
            self.note_login(greeting.logged_in, shared.clock.now());
        }
        let mut terms =
            serde_json::json!([greeting.info.policy, greeting.info.key_bound, self.config.groups])
                .to_string();
        if greeting.network == Network::Plain {
            terms += &format!("{} {}", self.config.path_identity, shared.largest_article());
        }
        if !self.has_terms(Direction::Out, &terms) {
            let (peer, now) = (self.clone(), shared.clock.now());
            let offer_again = move |entry: Entry| {
                Some(if entry.reason().is_backlog() { entry } else { entry.reopened(now) })
            };
            shared
                .on_disk(move |shared| {
                    peer.adopt_terms(&shared.store, Direction::Out, &terms, || {
                        peer.outbound.revise(offer_again)
                    })
                })
                .await?;
            self.wake_offers();
        }
        Ok(())
    }

    fn note_login(&self, logged_in: bool, now: Timestamp) {
        self.record.lock().logged_in = Some(logged_in);
        let mut standing = self.standing.lock();
        let before = standing.logged_in.replace(logged_in);
        let peer = &self.config.name;
        if !logged_in {
            standing.backoff[Work::Offer as usize].failed(now, &mut rand::rng());
        }
        match (before, logged_in) {
            (None | Some(true), false) if self.has_credentials() => {
                tracing::warn!(
                    peer,
                    "the peer does not accept our login; going on as a reader, so offers wait in the backlog"
                );
            }
            (None, false) if !self.config.groups.is_nothing() => {
                tracing::warn!(
                    peer,
                    "no `key` or `password` for this peer; going on as a reader, so offers wait in the \
                     backlog"
                );
            }
            (Some(false), true) => {
                tracing::info!(peer, "the peer accepts our login now");
                standing.backoff[Work::Offer as usize] = Backoff::default();
            }
            _ => {}
        }
    }

    /// Takes in how a piece of work ended. Logs only what changes the peer's state.
    pub(in crate::actors) fn finished(&self, shared: &Shared, work: Work, failure: Option<&Failure>) {
        let (peer, now) = (&self.config.name, shared.clock.now());
        if failure.is_none() && self.lasting_failure(work).is_some() {
            return;
        }
        let mut standing = self.standing.lock();
        standing.failure[work as usize] = failure.map(|failure| (now, failure.clone()));
        let Some(failure) = failure else {
            standing.backoff[work as usize] = Backoff::default();
            let was_unreachable = standing.trouble[work as usize].take() == Some(DOWN);
            // With nothing left to offer, no later run would clear it.
            if self.outbound.next_due().is_none() {
                standing.trouble[Work::Offer as usize] = None;
            }
            let is_sound = standing.trouble.iter().all(|trouble| matches!(*trouble, None | Some(HOME)));
            if is_sound && self.record.lock().error.take().is_some() {
                tracing::info!(peer, "the peer is working again");
            }
            drop(standing);
            if was_unreachable {
                self.shows_life();
            }
            return;
        };
        standing.backoff[work as usize].failed(now, &mut rand::rng());
        let Some(kind) = failure.peers_fault() else {
            standing.trouble[work as usize] = Some(HOME);
            match failure {
                Failure::Home(error) => shared.home_failed(error),
                _ => tracing::warn!(peer, "{failure}"),
            }
            return;
        };
        self.metrics.errors[kind].inc();
        if !standing.trouble.contains(&Some(trouble(kind))) {
            tracing::warn!(peer, "the peer is failing: {failure}");
        }
        standing.trouble[work as usize] = Some(trouble(kind));
        self.record.lock().error = Some((now, failure.to_string()));
    }
}
