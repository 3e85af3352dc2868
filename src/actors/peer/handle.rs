//! A peer as the other actors see it: its settings, its ledgers, and the way to its record actor.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::record::Record;
use super::standing::{Event, Standing, Work};
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::supervisor::{Actor, Address, Bell, Mailbox, Supervisor};
use crate::config::PeerConfig;
use crate::memory::Account;
use crate::metrics::PeerMetrics;
use crate::nntp::{Credentials, Endpoint, Greeting, Mode, Trusted};
use crate::protocol::{DAY, GroupId, Network, Timestamp};
use crate::rules::Entry;
use crate::rules::inbound::Sender;
use crate::rules::outbound::{Recipient, release_time};
use crate::runtime::blocking;
use crate::store::{Direction, Ledger, Slot, Store, StoreError};

/// Once reconciling has failed for this long, it is no longer relied on to find what the peer lacks.
const RECONCILING_GIVEN_UP: Timestamp = DAY;

/// The record actor owns one peer's standing, and publishes it after each event.
struct RecordActor {
    config: PeerConfig,
    standing: watch::Sender<Standing>,
}

impl Actor for RecordActor {}

/// What the store has for one peer.
pub(crate) struct StoredPeer {
    pub slot: Slot,
    ledgers: [Arc<Ledger>; 2],
    record: Record,
}

impl StoredPeer {
    pub fn open(store: &Store, slot: Slot, config: &PeerConfig) -> Result<Self, StoreError> {
        let ledgers =
            [Ledger::open(store, &slot, Direction::In)?, Ledger::open(store, &slot, Direction::Out)?];
        let record: Record = store.get(&slot.record_name())?.unwrap_or_default();
        let (before, groups) = (store.get::<String>(&slot.groups_name())?, config.groups.to_string());
        if before.as_ref() != Some(&groups) {
            // Only a reconciliation finds what the old `groups` has kept back, so one is made due.
            let reconciles =
                config.is_pulled() && record.schedule.last_reconciled.is_some() && !record.schedule.pull_only;
            if before.is_some() && config.is_fed() && reconciles {
                ledgers[Direction::Out as usize].set_overflowed(true)?;
            }
            store.put(&slot.groups_name(), &groups)?;
        }
        Ok(Self { slot, ledgers, record })
    }
}

pub struct Peer {
    /// What it has and home has not taken.
    pub inbound: Arc<Ledger>,
    /// What home has and it has not taken.
    pub outbound: Arc<Ledger>,
    pub metrics: PeerMetrics,
    pub(crate) config: PeerConfig,
    pub(crate) context: Arc<Context>,
    /// The name under which its state is stored.
    pub(crate) slot: Slot,
    /// What its calls to the listener hold of the memory budget.
    pub(crate) calls: Account,
    pub(crate) pass_bell: Bell,
    pub(crate) offer_bells: [Bell; 2],
    record: Address<RecordActor>,
    standing: watch::Receiver<Standing>,
}

impl Peer {
    pub(crate) fn start(
        supervisor: &Supervisor,
        context: Arc<Context>,
        config: PeerConfig,
        stored: StoredPeer,
    ) -> Self {
        let StoredPeer { slot, ledgers: [inbound, outbound], record } = stored;
        let ((publisher, standing), settings) = (watch::channel(Standing::new(record)), config.clone());
        let record = supervisor.start("peer", Mailbox::new(), move || {
            publisher.send_modify(|standing| *standing = Standing::new(standing.record.clone()));
            RecordActor { config: settings.clone(), standing: publisher.clone() }
        });
        let (metrics, (pass_bell, offer_bells)) = (context.metrics.peer(&config.name), Default::default());
        let calls = context.memory.peers.account();
        Self {
            inbound,
            outbound,
            metrics,
            config,
            context,
            slot,
            calls,
            pass_bell,
            offer_bells,
            record,
            standing,
        }
    }

    /// The latest snapshot. Drop it before waiting for anything.
    pub(crate) fn standing(&self) -> watch::Ref<'_, Standing> {
        self.standing.borrow()
    }

    /// Sends an event to the record actor. On return, the snapshot shows it.
    pub(crate) async fn note(&self, event: Event) {
        // An event that is lost in a restart makes work be repeated, as after a crash.
        let _ = self.record.ask(self.applying(event)).await;
    }

    /// Sends an event without waiting.
    pub(crate) fn tell(&self, event: Event) {
        self.record.tell(self.applying(event));
    }

    fn applying(&self, event: Event) -> impl AsyncFnOnce(&mut RecordActor) + Send + use<> {
        let now = self.context.clock.now();
        async move |RecordActor { config, standing }: &mut RecordActor| {
            standing.send_modify(|standing| standing.apply(event, config, now, &mut rand::rng()))
        }
    }

    /// Has the record actor write the record to the store.
    pub(crate) async fn save(&self) -> Result<(), Failure> {
        let (context, name) = (self.context.clone(), self.slot.record_name());
        let saved = self.record.ask(async move |actor| {
            let record = actor.standing.borrow().record.clone();
            context.on_disk(move |context| context.store.put(&name, &record)).await
        });
        Ok(saved.await??)
    }

    /// Ends the back-off after failed dials, because the peer has just connected to us.
    pub fn shows_life(&self) {
        self.tell(Event::ShowsLife);
    }

    /// Runs work on the peer's ledgers off the network thread.
    pub(crate) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let peer = self.clone();
        blocking(move || work(&peer)).await
    }

    pub(crate) fn ledger(&self, direction: Direction) -> &Ledger {
        if direction == Direction::In { &self.inbound } else { &self.outbound }
    }

    pub(crate) fn wake_offers(&self) {
        self.offer_bells.iter().for_each(Bell::ring);
    }

    pub(crate) fn sender(&self) -> Sender<'_> {
        Sender { accept: &self.config.accept, pull: &self.config.pull }
    }

    pub(crate) fn recipient(&self, network: Network) -> Recipient<'_> {
        let PeerConfig { groups, path_identity, .. } = &self.config;
        Recipient { network, groups, path_identity, key_bound: &self.context.config.key_bound_names }
    }

    /// When a post in this group may go to the peer. None stands for any group.
    pub(crate) fn release_time(
        &self,
        group: Option<&GroupId>,
        arrival: Timestamp,
        now: Timestamp,
    ) -> Timestamp {
        let terms = self.context.home.known_terms();
        let node = terms.as_ref().and_then(|terms| terms.node.as_ref());
        let home_sends_too = node.is_some_and(|node| node.sends(&self.config, group));
        release_time(self.context.network(), arrival, home_sends_too, now, &mut rand::rng())
    }

    /// How the peer is reached and logged in to.
    pub(crate) fn endpoint(&self, mode: Mode) -> Endpoint {
        let Self { config, context, .. } = self;
        let terms = context.home.known_terms();
        let node_name = terms.as_ref().map(|terms| &terms.info.name);
        let node_name = node_name.filter(|name| !name.is_empty() && !name.contains(char::is_control));
        let user = config.user.as_ref().or(context.config.name.as_ref()).or(node_name);
        let user = user.map_or("instep", String::as_str).to_owned();
        Endpoint {
            address: if mode == Mode::Reader { &config.address } else { &config.transit_address }.clone(),
            mode,
            network: terms.map(|terms| terms.network),
            largest_article: context.largest_article(),
            compresses: true,
            proxy: config.proxy.clone(),
            credentials: Credentials {
                key: config.key.map(|key| (context.keys.identity.clone(), Trusted::Only(key))),
                password: config.password.as_ref().map(|password| (user, password.expose().to_owned())),
            },
            timeout: context.config.limits.timeout(),
            traffic: Some(self.metrics.traffic.clone()),
        }
    }

    /// Whether its `groups` may cover any key-bound group.
    pub(crate) fn gets_state(&self) -> bool {
        self.context.config.key_bound_names.names().any(|name| !self.config.groups.excludes_name(name))
    }

    /// Whether a reconciliation will find the key-bound manifests that the peer lacks.
    pub(crate) fn can_rely_on_reconciling(&self, now: Timestamp) -> bool {
        let record = &self.standing().record;
        let is_given_up =
            record.reconciling_fails_since.is_some_and(|since| now - since >= RECONCILING_GIVEN_UP);
        self.config.is_pulled() && !record.schedule.pull_only && !is_given_up
    }

    /// The last failure at articles, as long as those still wait and no other article has crossed since.
    pub(crate) fn lasting_failure(&self, work: Work) -> Option<Failure> {
        let ledger = self.ledger(if work == Work::Pull { Direction::In } else { Direction::Out });
        let (at, failure) = self.standing().failure_at_articles(work)?;
        (ledger.totals().has_server_failures() && ledger.last_crossed() <= Some(at)).then_some(failure)
    }

    /// Notes how a pass or a run of offers has ended.
    pub(crate) async fn finished(&self, work: Work, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            failure.peers_fault().inspect(|&kind| self.metrics.errors[kind].inc());
            self.note(Event::Failed(work, failure.clone())).await;
        } else if self.lasting_failure(work).is_none() {
            self.note(Event::Succeeded { work, has_offers: self.outbound.next_due().is_some() }).await;
        }
    }

    /// Whether the ledger's declined entries were judged under `terms`, which describe all that decides them.
    pub(crate) fn has_terms(&self, direction: Direction, terms: &str) -> bool {
        self.standing().record.terms[direction as usize] == Some(Sha256::digest(terms).into())
    }

    /// If the terms have changed, gives the ledger's declined entries another chance.
    pub(crate) async fn adopt_terms(
        self: &Arc<Self>,
        direction: Direction,
        terms: &str,
    ) -> Result<(), Failure> {
        if self.has_terms(direction, terms) {
            return Ok(());
        }
        if self.standing().record.terms[direction as usize].is_some() {
            let now = self.context.clock.now();
            let revise = move |entry: Entry| match direction {
                _ if entry.reason().is_backlog() => Some(entry),
                // The pass starts over, and finds the article again.
                Direction::In => None,
                Direction::Out => Some(entry.reopened(now)),
            };
            self.on_disk(move |peer| peer.ledger(direction).revise(revise)).await?;
        }
        self.note(Event::AdoptedTerms(direction, Sha256::digest(terms).into())).await;
        if direction == Direction::Out {
            self.wake_offers();
        }
        self.save().await
    }

    /// Takes in what the peer said on a new connection.
    pub(crate) async fn meet(self: &Arc<Self>, greeting: &Greeting) -> Result<(), Failure> {
        if greeting.is_for_transit {
            self.note(Event::LoggedIn(greeting.logged_in)).await;
        }
        let mut terms =
            serde_json::json!([greeting.info.policy, greeting.info.key_bound, self.config.groups])
                .to_string();
        if greeting.network == Network::Plain {
            terms += &format!("{} {}", self.config.path_identity, self.context.largest_article());
        }
        self.adopt_terms(Direction::Out, &terms).await
    }
}

/// The configured peers, as the engine publishes them after each reload.
#[derive(Clone)]
pub struct Peers(pub(crate) watch::Receiver<Vec<Arc<Peer>>>);

impl Peers {
    pub fn all(&self) -> Vec<Arc<Peer>> {
        self.0.borrow().clone()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Peer>> {
        self.0.borrow().iter().find(|peer| peer.config.name == name).cloned()
    }

    /// Has every peer's actors look whether something is due.
    pub fn wake(&self) {
        for peer in self.0.borrow().iter() {
            peer.pass_bell.ring();
            peer.wake_offers();
        }
    }

    /// Ends the back-offs that failures of home have caused.
    pub(crate) fn home_is_back(&self) {
        self.0.borrow().iter().for_each(|peer| peer.tell(Event::HomeIsBack));
    }

    pub(crate) fn any_is_fed(&self) -> bool {
        self.0.borrow().iter().any(|peer| peer.config.is_fed())
    }
}
