//! Deciding when a pass is due, and running its steps.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::OptionFuture;

use super::{evidence, reconciliation};
use crate::actors::failure::Failure;
use crate::actors::fetch::{Intake, Order, Pull, Wanted};
use crate::actors::peer::{Activity, Event, Overflow, Peer, Peers, Work};
use crate::actors::repair::{Inventory, repair_if_due};
use crate::actors::supervisor::{Actor, Address};
use crate::actors::upkeep::follow_clock;
use crate::home::Terms;
use crate::nntp::{Link, Mode, REMOVALS};
use crate::protocol::{MINUTE, Timestamp};
use crate::rules::inbound::Route;
use crate::rules::{Lane, Reason, Trigger};
use crate::store::Direction;

/// Deferred articles taken up in one pass.
const RETRIES: usize = 50_000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Plan {
    /// A reason to reconcile that the schedule does not know of.
    pub trigger: Option<Trigger>,
    /// Whether to do more than retry deferred articles.
    pub pulls: bool,
    /// Whether to repair even if that is not due.
    pub repairs: bool,
}

pub(crate) struct PassActor {
    peer: Arc<Peer>,
    peers: Peers,
    intake: Arc<Intake>,
    inventory: Inventory,
    /// The last pass's connection, kept if a reconciliation for an overflow is soon to follow.
    kept_link: Option<Arc<Link>>,
}

impl Address<PassActor> {
    /// Runs a pass now, after the one under way. The reply means that its results are on disk.
    pub async fn pass(&self, plan: Plan) -> Result<(), Failure> {
        self.ask(async move |actor| actor.run(plan).await).await?
    }

    /// Retries the articles that have been reopened, if there are any.
    pub async fn retry(&self) -> Result<(), Failure> {
        let retried = self.ask(async |actor| {
            let has_reopened = actor.peer.inbound.totals().counts.contains_key(&Reason::Queued);
            if has_reopened { actor.run(Plan::default()).await } else { Ok(()) }
        });
        retried.await?
    }
}

impl Actor for PassActor {
    async fn wake(&mut self) {
        if let Some(plan) = self.due() {
            // The pass has logged and counted its own failure.
            let _ = self.run(plan).await;
        }
    }
}

impl PassActor {
    pub fn new(peer: Arc<Peer>, peers: Peers, intake: Arc<Intake>, inventory: Inventory) -> Self {
        // A panic may have ended a pass in any step.
        peer.tell(Event::Began(Activity::Idle));
        peer.tell(Event::Expects(0));
        Self { peer, peers, intake, inventory, kept_link: None }
    }

    fn due(&self) -> Option<Plan> {
        let (peer, now) = (&self.peer, self.peer.context.clock.now());
        if peer.standing().waits_until(Work::Pull, now).is_some() {
            return None;
        }
        let are_new = |terms: Arc<Terms>| !peer.has_terms(Direction::In, &inbound_terms(peer, &terms));
        let is_scheduled = peer.standing().record.schedule.pass_due(now);
        let is_due = is_scheduled || peer.context.home.known_terms().is_some_and(are_new);
        let trigger = (!is_due && Overflow(peer).is_due(now)).then_some(Trigger::Overflow);
        let pulls = peer.config.is_pulled() && (is_due || trigger.is_some());
        let retries = peer.inbound.next_due().is_some_and(|due| due <= now);
        (pulls || retries).then_some(Plan { trigger, pulls, repairs: false })
    }

    async fn run(&mut self, plan: Plan) -> Result<(), Failure> {
        let result = self.connect_and_run(plan).await;
        self.intake.health.note_failure(result.as_ref().err()).await;
        self.peer.finished(Work::Pull, result.as_ref().err()).await;
        self.peer.note(Event::Began(Activity::Idle)).await;
        let saved = self.save().await;
        self.peer.wake_offers();
        result.and(saved)
    }

    async fn connect_and_run(&mut self, plan: Plan) -> Result<(), Failure> {
        let (peer, context) = (self.peer.clone(), self.peer.context.clone());
        peer.note(Event::Began(Activity::Connecting)).await;
        context.on_disk(|context| context.store.ensure_writable()).await?;
        follow_clock(&context, &self.peers).await?;
        let terms = context.home.terms().await?;
        peer.adopt_terms(Direction::In, &inbound_terms(&peer, &terms)).await?;
        let kept = self.kept_link.take().filter(|_| plan.trigger == Some(Trigger::Overflow));
        let link = kept.unwrap_or_else(|| Arc::new(Link::new(peer.endpoint(Mode::Reader))));
        let greeting = link.greeting().await;
        let greeting =
            greeting.inspect_err(|_| peer.tell(Event::PassEnded { failed_after_connecting: false }))?;
        let started = context.clock.now();
        peer.meet(&greeting).await?;
        let pull = Pull::new(&self.intake, &peer, link, greeting, terms);
        let result = match plan.trigger {
            _ if !(plan.pulls && peer.config.is_pulled()) => retry(&pull, started).await,
            // Only our own side has changed, so there is nothing to pull.
            Some(Trigger::Overflow) => self.reconcile(&pull, Trigger::Overflow).await.map(drop),
            _ => self.all_steps(plan, &pull, started).await,
        };
        peer.note(Event::PassEnded { failed_after_connecting: result.is_err() }).await;
        result.and_then(|()| pull.tolerated_failure())
    }

    /// A peer that fails at one step may still do the others. The first failure is then the pass's.
    async fn all_steps(&mut self, plan: Plan, pull: &Arc<Pull>, started: Timestamp) -> Result<(), Failure> {
        let Pull { peer, link, greeting, .. } = &**pull;
        let (mut steps, reconciles) = (Steps { link, failure: None }, greeting.capabilities.reconciles());
        peer.note(Event::Greeted { reconciles, theirs: greeting.date, ours: started }).await;
        let scheduled = peer.standing().record.schedule.reconciliation_due(started);
        let trigger = scheduled.or(plan.trigger).filter(|_| reconciles);
        let reconciled = OptionFuture::from(trigger.map(|trigger| self.reconcile(pull, trigger)));
        let their_items = steps.tolerate(reconciled.await.transpose()).await?.flatten();

        peer.note(Event::Began(Activity::Pulling)).await;
        let has_all_state = their_items.is_some() && !pull.is_held_back();
        let pulled = steps.tolerate(pull_news(pull, started, has_all_state).await).await?;
        steps.tolerate(retry(pull, started).await).await?;

        if pulled.is_some() {
            peer.note(Event::Began(Activity::Repairing)).await;
            steps.tolerate(repair_if_due(pull, &self.inventory, trigger, plan.repairs).await).await?;
            if let Some(their_items) = their_items {
                steps.tolerate(evidence::gather(pull, &self.peers, their_items).await).await?;
            }
        }
        self.kept_link = Overflow(peer).has_happened().then(|| link.clone());
        steps.failure.map_or(Ok(()), Err)
    }

    /// Returns how many items the peer has.
    async fn reconcile(&self, pull: &Arc<Pull>, trigger: Trigger) -> Result<u64, Failure> {
        let peer = &self.peer;
        peer.note(Event::Began(Activity::Reconciling)).await;
        let reconciled = reconciliation::run(pull, trigger).await;
        if reconciled.as_ref().is_err_and(|failure| failure.peers_fault().is_some()) {
            peer.note(Event::ReconcilingFailed).await;
        }
        let their_items = reconciled?;
        peer.context.home.flush().await?;
        peer.note(Event::Reconciled(trigger)).await;
        self.save().await?;
        peer.wake_offers();
        Ok(their_items)
    }

    async fn save(&self) -> Result<(), Failure> {
        self.peer.save().await?;
        self.peer.context.make_durable().await
    }
}

/// Fetches what the peer has received since the cursor. `ours` is our time at its greeting.
async fn pull_news(pull: &Arc<Pull>, ours: Timestamp, has_all_state: bool) -> Result<(), Failure> {
    let Pull { peer, link, greeting, terms, .. } = &**pull;
    let (context, schedule) = (&peer.context, peer.standing().record.schedule.clone());
    let from = schedule.pull_from(greeting.date, ours, terms.retention());
    let lacks_only_removals =
        has_all_state && peer.config.pull.is_everything() && context.config.scope.is_all();
    if lacks_only_removals && schedule.lacks_cursor() && greeting.capabilities.has(REMOVALS) {
        pull.fetch_listed(link.removals(context.store.directory()).await?, Route::Direct).await?;
    } else {
        pull.list_and_fetch(from).await?;
    }
    // The cursor may move only once everything listed is safe at home or in the ledger.
    context.home.flush().await?;
    peer.note(Event::Pulled { from, theirs: greeting.date, ours }).await;
    Ok(())
}

/// Fetches again the deferred articles that are due in the pass that began at `started`.
async fn retry(pull: &Arc<Pull>, started: Timestamp) -> Result<(), Failure> {
    if pull.peer.inbound.next_due().is_none() {
        return Ok(());
    }
    let due = move |Peer { inbound, context, .. }: &Peer| {
        let now = context.clock.now();
        let ids = inbound.due(Lane::Normal, 0..=now + MINUTE);
        let entries = ids.filter_map(|id| id.and_then(|id| inbound.get(&id)).transpose());
        let due =
            entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.is_due_in_pass(now, started)));
        due.take(RETRIES).map(|entry| entry.map(|entry| Wanted::new(entry.id, entry.difference))).collect()
    };
    let wanted = pull.peer.on_disk(due).await?;
    pull.fetch(futures::stream::iter([Ok(wanted)]).boxed(), Order::Any).await
}

/// The steps of one pass, and the first failure among them.
struct Steps<'a> {
    link: &'a Link,
    failure: Option<Failure>,
}

impl Steps<'_> {
    /// Gives None for a step at which the peer failed, provided that it still lets us connect.
    async fn tolerate<T>(&mut self, step: Result<T, Failure>) -> Result<Option<T>, Failure> {
        let failure = match step {
            Ok(result) => return Ok(Some(result)),
            Err(failure) if failure.peers_fault().is_none() => return Err(failure),
            Err(failure) => self.failure.get_or_insert(failure).clone(),
        };
        self.link.hang_up().await;
        self.link.greeting().await.map(|_| None).map_err(|_| failure)
    }
}

/// A text that changes with anything that decides what is asked of a peer and what home takes from it.
fn inbound_terms(peer: &Peer, home: &Terms) -> String {
    let (config, peer) = (&peer.context.config, &peer.config);
    let max_aged = config.server().and_then(|server| server.max_aged_manifests);
    let source = peer.key.map_or_else(|| peer.address.to_string(), |key| key.to_string());
    let (info, names) = (&home.info, format!("{:?}", config.key_bound_names));
    let terms = (
        &info.policy,
        info.node_key,
        home.losses,
        &config.key_bound,
        names,
        max_aged,
        source,
        &peer.pull,
        &peer.accept,
    );
    let control_groups = home.network.control_groups().map(|groups| groups.to_string());
    serde_json::json!(terms).to_string() + &control_groups.unwrap_or_default()
}
