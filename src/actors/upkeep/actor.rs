//! What the upkeep actor does, and when.

use std::sync::Arc;

use super::{ageing, recovery};
use crate::actors::announce::Announcer;
use crate::actors::failure::Failure;
use crate::actors::fetch::{HELD_BACK, Intake, is_held_back};
use crate::actors::health::{Duty, Observation};
use crate::actors::partial::Partial;
use crate::actors::supervisor::{Actor, Address};
use crate::protocol::{MINUTE, Timestamp};
use crate::rules::Reason;

const TIDY_EVERY: Timestamp = MINUTE;

pub(crate) struct UpkeepActor {
    announcer: Arc<Announcer>,
    intake: Arc<Intake>,
    partial: Option<Partial>,
    last: LastLook,
}

/// What the actor found when it was last woken.
#[derive(Default)]
struct LastLook {
    tidied: Option<Timestamp>,
    /// Whether home failed at this actor's own requests.
    was_down: bool,
    /// Whether home was failing at anybody's.
    was_failing: bool,
    was_held_back: bool,
}

impl Address<UpkeepActor> {
    /// Queues what a crash or damage has kept out of the backlogs.
    pub async fn recover(&self) -> Result<(), Failure> {
        self.ask(async |actor| recovery::run(&actor.announcer).await).await?
    }

    /// Has home tidy up, and prunes the store if that is due.
    pub async fn tidy(&self) -> Result<(), Failure> {
        self.ask(async |actor| actor.tidy().await).await?
    }
}

impl Actor for UpkeepActor {
    async fn wake(&mut self) {
        let looked = self.look_in().await;
        let (Announcer { context, peers, health, .. }, last) = (&*self.announcer, &mut self.last);
        health.note_failure(looked.as_ref().err()).await;
        last.was_down |= matches!(looked, Err(Failure::Home(_)));
        if looked.is_ok() {
            health.note(Observation::Succeeded(Duty::Answering)).await;
            if std::mem::take(&mut last.was_down) {
                peers.home_is_back();
            }
        }
        let is_failing = health.condition().error().is_some();
        if std::mem::replace(&mut last.was_failing, is_failing) && !is_failing {
            let peers = peers.all();
            let hasten =
                move |_: &_| peers.iter().try_for_each(|peer| peer.hasten(|why| why == Reason::HomeFailed));
            // A store that fails here is opened anew, which logs the cause.
            let _ = context.on_disk(hasten).await;
        }
        if !std::mem::replace(&mut last.was_held_back, is_held_back(peers)) && last.was_held_back {
            tracing::warn!("{HELD_BACK}");
        }
    }
}

impl UpkeepActor {
    pub fn new(announcer: Arc<Announcer>, intake: Arc<Intake>, partial: Option<Partial>) -> Self {
        Self { announcer, intake, partial, last: LastLook::default() }
    }

    async fn look_in(&mut self) -> Result<(), Failure> {
        let Announcer { context, peers, .. } = &*self.announcer;
        let now = context.clock.now();
        context.on_disk(|context| context.store.ensure_writable()).await?;
        ageing::follow_clock(context, peers).await?;
        context.home.terms().await?;
        if self.last.tidied.is_none_or(|at| (now - at).abs() >= TIDY_EVERY) {
            self.intake.check_index().await?;
            recovery::run(&self.announcer).await?;
            self.tidy().await?;
            self.last.tidied = Some(now);
        }
        Ok(())
    }

    async fn tidy(&self) -> Result<(), Failure> {
        let Announcer { context, peers, .. } = &*self.announcer;
        context.home.tidy().await?;
        ageing::prune(context, peers, self.partial.as_ref()).await
    }
}
