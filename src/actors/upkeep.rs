//! The upkeep actor: looks in on home, keeps the store tidy, and forgets what has grown too old to matter.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Supervised, WrapFuture};

use super::home_health::Duty;
use super::schedule::DRIFT;
use super::{Failure, HELD_BACK, Peer, Shared};
use crate::protocol::{DAY, MINUTE, Timestamp};
use crate::rules::{Entry, Reason};
use crate::store::{Flag, StoreError};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const TIDY_EVERY: Timestamp = MINUTE;
const PRUNED: &str = "pruned";
const CLOCK: &str = "clock";
/// Longer than home's feed can lag behind while both are running.
const ARRIVALS_KEPT: Timestamp = 7 * DAY;

pub(super) struct Upkeep(pub Arc<Shared>);

impl Actor for Upkeep {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let shared = self.0.clone();
        let keep_up = async move {
            let (mut tidied, mut was_held_back, mut was_down) = (None, false, false);
            let mut was_failing = false;
            loop {
                let now = shared.clock.now();
                let is_due = tidied.is_none_or(|at: Timestamp| (now - at).abs() >= TIDY_EVERY);
                match shared.look_in(is_due).await {
                    Err(Failure::Home(error)) => {
                        shared.home_failed(&error);
                        was_down = true;
                    }
                    Err(_) => {}
                    Ok(()) => {
                        shared.home_succeeded(Duty::Answering);
                        if std::mem::take(&mut was_down) {
                            shared.home_is_back();
                        }
                        tidied = if is_due { Some(now) } else { tidied };
                    }
                }
                let is_failing = shared.health.error().is_some();
                if std::mem::replace(&mut was_failing, is_failing) && !is_failing {
                    // A store that fails here is opened anew, which logs the cause.
                    let _ = shared.on_disk(Shared::retry_what_failed_at_home).await;
                }
                let is_held_back = shared.is_held_back();
                if !std::mem::replace(&mut was_held_back, is_held_back) && is_held_back {
                    tracing::warn!("{HELD_BACK}");
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        context.spawn(keep_up.into_actor(self));
    }
}

impl Supervised for Upkeep {}

impl Shared {
    async fn look_in(self: &Arc<Self>, tidies: bool) -> Result<(), Failure> {
        self.on_disk(|shared| shared.store.ensure_writable()).await?;
        self.on_disk(Self::follow_clock).await?;
        self.home.terms().await?;
        if tidies {
            self.refresh_index().await?;
            self.make_up_for_losses().await?;
            self.tidy().await?;
        }
        Ok(())
    }

    pub(super) async fn tidy(self: &Arc<Self>) -> Result<(), Failure> {
        self.home.tidy().await?;
        if let Some(terms) = self.home.known_terms() {
            let retention = Timestamp::from(terms.info.policy.retention_days) * DAY;
            self.on_disk(move |shared| shared.prune(retention)).await?;
        }
        Ok(())
    }

    /// Makes due the articles that only waited for home to work again. Blocks.
    fn retry_what_failed_at_home(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        let hasten = |entry: Entry| {
            Some(if entry.reason() == Reason::HomeFailed { entry.hastened(now) } else { entry })
        };
        for peer in self.peers() {
            for ledger in [&peer.inbound, &peer.outbound] {
                if ledger.totals().counts.contains_key(&Reason::HomeFailed) {
                    ledger.revise(hasten)?;
                }
            }
        }
        Ok(())
    }

    /// If our clock has been set back, makes due what was put off or judged expired by the old time. Blocks.
    pub(super) fn follow_clock(&self) -> Result<(), StoreError> {
        let (before, now) = (self.store.get::<Timestamp>(CLOCK)?, self.clock.now());
        if before.is_some_and(|before| (now - before).abs() < MINUTE) {
            return Ok(());
        }
        if before.is_some_and(|before| before - now > DRIFT) {
            tracing::warn!("the clock has been set back; all that waits is tried again now");
            let overdue = |entry: Entry| Some(entry.after_clock_set_back(now));
            for peer in self.peers() {
                peer.inbound.revise(overdue)?;
                peer.outbound.revise(overdue)?;
            }
        }
        self.store.put(CLOCK, &now)
    }

    /// Once a day, drops the entries for articles past their retention. Differences stay while they last.
    fn prune(&self, retention: Timestamp) -> Result<(), StoreError> {
        let now = self.clock.now();
        let last = self.store.get::<Timestamp>(PRUNED)?;
        if last.is_some_and(|at| (now - at).abs() < DAY) {
            return Ok(());
        }
        // Ages are taken at the time before, so that one wrong reading of the clock drops nothing.
        let then = last.unwrap_or(now).min(now);
        let matters = |entry: &Entry| !entry.is_outdated(then, retention);
        for peer in self.peers() {
            self.mend_ledgers(&peer)?;
            peer.inbound.revise(|entry| Some(entry).filter(matters))?;
            let backlog = peer.outbound.totals().backlog();
            peer.outbound.revise(|entry| Some(entry).filter(matters))?;
            let dropped = backlog.saturating_sub(peer.outbound.totals().backlog());
            if dropped > 0 {
                peer.metrics.dropped.inc_by(dropped);
                tracing::warn!(
                    peer = peer.config.name,
                    dropped,
                    "offers have outlived their retention unsent"
                );
            }
        }
        self.partial.prune(then)?;
        self.arrivals.forget_before(then - ARRIVALS_KEPT)?;
        self.sets.handing_in.forget_before(then - ARRIVALS_KEPT)?;
        self.sets.awaiting.forget_before(then - retention - DAY)?;
        self.sets.fed.forget_before(then - retention - DAY)?;
        self.roster.forget_removed(then)?;
        self.store.put(PRUNED, &now)
    }

    /// A ledger whose counts were wrong may have lost entries, which are then looked for again.
    fn mend_ledgers(&self, peer: &Peer) -> Result<(), StoreError> {
        if peer.inbound.mend()? {
            tracing::error!(
                peer = peer.config.name,
                "its inbound ledger was damaged; asking for everything again"
            );
            peer.record.lock().schedule.start_over();
            peer.save(&self.store)?;
        }
        if peer.outbound.mend()? {
            tracing::error!(peer = peer.config.name, "its backlog was damaged; offering everything again");
            self.store.raise(Flag::OffersLost)?;
        }
        Ok(())
    }
}
