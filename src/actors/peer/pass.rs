//! One pass over one peer.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::OptionFuture;

use super::download::{Listed, Order, Pull, Wanted};
use super::{Activity, PassNow, Peer, Work, reconciliation};
use crate::actors::repair::repair_if_due;
use crate::actors::{Failure, Shared, Trigger};
use crate::home::Terms;
use crate::nntp::{Greeting, Link, REMOVALS};
use crate::protocol::{DAY, MINUTE, Timestamp};
use crate::rules::{Entry, Lane, Reason};
use crate::store::{Direction, Ledger, StoreError};

/// Reconciliations that only make up for a full backlog keep this distance.
const OVERFLOW_SPACING: Timestamp = 5 * MINUTE;
/// Deferred articles taken up in one pass.
const RETRIES: usize = 50_000;

pub(super) struct Pass {
    shared: Arc<Shared>,
    peer: Arc<Peer>,
    /// A reason to reconcile that the schedule does not know of.
    trigger: Option<Trigger>,
    /// False if only deferred articles are due.
    pulls: bool,
    /// Whether to repair even if that is not due.
    repairs: bool,
}

impl Pass {
    pub fn ordered(shared: &Arc<Shared>, peer: &Arc<Peer>, PassNow { trigger, repair }: PassNow) -> Self {
        Self {
            shared: shared.clone(),
            peer: peer.clone(),
            trigger: Some(trigger),
            pulls: true,
            repairs: repair,
        }
    }

    /// The pass that only takes up reopened articles, if there are any.
    pub fn of_retries(shared: &Arc<Shared>, peer: &Arc<Peer>) -> Option<Self> {
        let has_reopened = peer.inbound.totals().counts.contains_key(&Reason::Queued);
        has_reopened.then(|| Self {
            shared: shared.clone(),
            peer: peer.clone(),
            trigger: None,
            pulls: false,
            repairs: false,
        })
    }

    /// The pass that is due, if any.
    pub fn due(shared: &Arc<Shared>, peer: &Arc<Peer>, now: Timestamp) -> Option<Self> {
        let schedule = peer.record.lock().schedule.clone();
        let backlog = peer.outbound.totals();
        let overflowed = backlog.overflowed
            && !schedule.pass_due(now)
            && peer.is_reconciled(now)
            && backlog.backlog() <= shared.config.limits.backlog.get() / 2
            && schedule.last_reconciled.is_none_or(|last| now - last >= OVERFLOW_SPACING);
        let new_terms = shared
            .home
            .known_terms()
            .is_some_and(|terms| !peer.has_terms(Direction::In, &inbound_terms(shared, peer, &terms)));
        let overflowed = overflowed && !new_terms;
        let pulls = peer.is_pulled() && (schedule.pass_due(now) || overflowed || new_terms);
        let retries = peer.inbound.next_due().is_some_and(|due| due <= now);
        (pulls || retries).then(|| Self {
            shared: shared.clone(),
            peer: peer.clone(),
            trigger: overflowed.then_some(Trigger::Overflow),
            pulls,
            repairs: false,
        })
    }

    pub async fn run(self) -> Result<(), Failure> {
        let result = self.steps().await;
        self.peer.set_activity(Activity::Idle);
        self.peer.finished(&self.shared, Work::Pull, result.as_ref().err());
        let saved = self.save().await;
        self.peer.wake_offers();
        result.and(saved)
    }

    async fn steps(&self) -> Result<(), Failure> {
        let Self { shared, peer, .. } = self;
        peer.set_activity(Activity::Connecting);
        shared.on_disk(|shared| shared.store.ensure_writable()).await?;
        shared.on_disk(Shared::follow_clock).await?;
        let terms = shared.home.terms().await?;
        self.follow_terms(&terms).await?;
        let kept = peer.overflow_link.lock().take().filter(|_| self.trigger == Some(Trigger::Overflow));
        let link = kept.unwrap_or_else(|| Arc::new(Link::new(shared.endpoint(peer))));
        let greeting = link.greeting().await.inspect_err(|_| peer.note_pass(false))?;
        let started = shared.clock.now();
        peer.meet(shared, &greeting).await?;
        let pull = Pull::new(shared, peer, link, &greeting, terms);
        let result = match self.trigger {
            _ if !(self.pulls && peer.is_pulled()) => self.retry(&pull, started).await,
            // Only our own side has changed, so there is nothing to pull.
            Some(Trigger::Overflow) => self.reconcile(&pull, &greeting, Trigger::Overflow).await.map(drop),
            _ => self.all_steps(&pull, &greeting, started).await,
        };
        peer.note_pass(result.is_err());
        result.and_then(|()| pull.passed_over())
    }

    /// A peer that fails at one step may still do the others. The first failure is then the pass's.
    async fn all_steps(
        &self,
        pull: &Arc<Pull>,
        greeting: &Greeting,
        started: Timestamp,
    ) -> Result<(), Failure> {
        let Self { shared, peer, .. } = self;
        let mut steps = Steps { link: &pull.link, failure: None };
        let trigger = self.reason_to_reconcile(greeting, started);
        let reconciled = OptionFuture::from(trigger.map(|trigger| self.reconcile(pull, greeting, trigger)));
        let their_items = steps.get_past(reconciled.await.transpose()).await?.flatten();

        peer.set_activity(Activity::Pulling);
        let has_all_state = their_items.is_some() && !pull.is_held_back();
        let pulled = steps.get_past(self.pull_news(pull, greeting, started, has_all_state).await).await?;
        steps.get_past(self.retry(pull, started).await).await?;

        if pulled.is_some() {
            peer.set_activity(Activity::Repairing);
            steps.get_past(repair_if_due(pull, greeting, trigger, self.repairs).await).await?;
            if let Some(their_items) = their_items {
                steps.get_past(shared.gather_evidence(peer, &pull.link, their_items).await).await?;
            }
        }
        *peer.overflow_link.lock() = peer.outbound.totals().overflowed.then(|| pull.link.clone());
        steps.failure.map_or(Ok(()), Err)
    }

    /// Returns how many items the peer has.
    async fn reconcile(
        &self,
        pull: &Arc<Pull>,
        greeting: &Greeting,
        trigger: Trigger,
    ) -> Result<u64, Failure> {
        let Self { shared, peer, .. } = self;
        peer.set_activity(Activity::Reconciling);
        let overflowed = peer.outbound.totals().overflowed;
        let reconciled = reconciliation::run(pull, greeting, trigger).await;
        let outbound = peer.outbound.clone();
        if reconciled.is_err() && overflowed {
            shared.on_disk(move |_| outbound.set_overflowed(true)).await?;
        }
        let their_items = reconciled.inspect_err(|failure| {
            if failure.peers_fault().is_some() {
                peer.record.lock().reconciling_fails_since.get_or_insert(shared.clock.now());
            }
        })?;
        peer.record.lock().reconciling_fails_since = None;
        shared.home.flush().await?;
        match (&mut peer.record.lock().schedule, trigger) {
            (schedule, Trigger::Overflow) => schedule.last_reconciled = Some(shared.clock.now()),
            (schedule, _) => schedule.reconciled(shared.clock.now(), &mut rand::rng()),
        }
        self.save().await?;
        peer.wake_offers();
        Ok(their_items)
    }

    /// Makes up for what was declined or skipped, if that was decided under other terms.
    async fn follow_terms(&self, terms: &Terms) -> Result<(), StoreError> {
        let (peer, terms) = (self.peer.clone(), inbound_terms(&self.shared, &self.peer, terms));
        if peer.has_terms(Direction::In, &terms) {
            return Ok(());
        }
        let adopt = move |shared: &Shared| {
            peer.adopt_terms(&shared.store, Direction::In, &terms, || {
                peer.record.lock().schedule.start_over();
                peer.inbound.revise(|entry| Some(entry).filter(|entry| entry.reason().is_backlog()))
            })
        };
        self.shared.on_disk(adopt).await
    }

    fn reason_to_reconcile(&self, greeting: &Greeting, now: Timestamp) -> Option<Trigger> {
        let schedule = &mut self.peer.record.lock().schedule;
        schedule.pull_only = !greeting.capabilities.reconciles();
        schedule.compare_clocks(greeting.date, now);
        schedule.reconciliation_due(now).or(self.trigger).filter(|_| !schedule.pull_only)
    }

    async fn pull_news(
        &self,
        pull: &Arc<Pull>,
        greeting: &Greeting,
        our_time: Timestamp,
        has_all_state: bool,
    ) -> Result<(), Failure> {
        let Self { shared, peer, .. } = self;
        let retention = Timestamp::from(pull.terms.info.policy.retention_days) * DAY;
        let (schedule, their_time) = (peer.record.lock().schedule.clone(), greeting.date);
        let from = schedule.pull_from(their_time, our_time, retention);
        let lacks_only_removals =
            has_all_state && peer.config.pull.is_everything() && shared.config.scope.is_all();
        if lacks_only_removals && schedule.lacks_cursor() && greeting.capabilities.has(REMOVALS) {
            pull.fetch_listed(pull.link.removals(shared.store.directory()).await?, Listed::No).await?;
        } else {
            pull.list_and_fetch(from).await?;
        }
        // Only now is everything listed either at home or in the ledger.
        shared.home.flush().await?;
        peer.record.lock().schedule.pulled(from, their_time, our_time, shared.clock.now(), &mut rand::rng());
        Ok(())
    }

    /// Takes up the deferred articles that are due, and those that may only have come before their turn.
    async fn retry(&self, pull: &Arc<Pull>, started: Timestamp) -> Result<(), Failure> {
        if self.peer.inbound.next_due().is_none() {
            return Ok(());
        }
        let (ledger, now) = (self.peer.inbound.clone(), self.shared.clock.now());
        let is_ripe = move |entry: &Entry| entry.is_ripe(now, started);
        let wanted = self.shared.on_disk(move |_| waiting(&ledger, now + MINUTE, is_ripe)).await?;
        pull.fetch(futures::stream::iter([Ok(wanted)]).boxed(), Order::Any).await
    }

    async fn save(&self) -> Result<(), Failure> {
        let peer = self.peer.clone();
        self.shared.on_disk(move |shared| peer.save(&shared.store)).await?;
        self.shared.make_durable().await
    }
}

/// The steps of one pass, and the first failure among them.
struct Steps<'a> {
    link: &'a Link,
    failure: Option<Failure>,
}

impl Steps<'_> {
    /// Gives None for a step at which the peer failed, provided that it still lets us connect.
    async fn get_past<T>(&mut self, step: Result<T, Failure>) -> Result<Option<T>, Failure> {
        let failure = match step {
            Ok(result) => return Ok(Some(result)),
            Err(failure) if failure.peers_fault().is_none() => return Err(failure),
            Err(failure) => self.failure.get_or_insert(failure).clone(),
        };
        self.link.hang_up().await;
        self.link.greeting().await.map(|_| None).map_err(|_| failure)
    }
}

/// All that decides what is asked of a peer and what home takes from it.
fn inbound_terms(shared: &Shared, peer: &Peer, home: &Terms) -> String {
    let (config, peer) = (&shared.config, &peer.config);
    let max_aged = config.server().and_then(|server| server.max_aged_manifests);
    let source = peer.key.map_or_else(|| peer.address.to_string(), |key| key.to_string());
    let names = format!("{:?}", config.key_bound_names);
    serde_json::json!([
        home.info.policy,
        home.info.node_key,
        home.losses,
        config.key_bound,
        names,
        max_aged,
        source,
        peer.pull,
        peer.accept
    ])
    .to_string()
        + &home.network.control_groups().map(|groups| groups.to_string()).unwrap_or_default()
}

fn waiting(
    ledger: &Ledger,
    horizon: Timestamp,
    is_ripe: impl Fn(&Entry) -> bool,
) -> Result<Vec<Wanted>, StoreError> {
    let entries =
        ledger.due(Lane::Normal, 0..=horizon).filter_map(|id| id.and_then(|id| ledger.get(&id)).transpose());
    let ripe = entries.filter(|entry| entry.as_ref().map_or(true, &is_ripe)).take(RETRIES);
    ripe.map(|entry| entry.map(|entry| Wanted::new(entry.id, entry.difference))).collect()
}
