//! The peer actor, which runs one pass at a time: reconcile if due, pull, try deferred articles again, and
//! repair if due.

mod delivery;
mod download;
mod listed;
mod named;
mod pass;
mod reconciliation;
mod state;
mod tries;

use std::sync::Arc;

use actix::{Actor, AsyncContext, AtomicResponse, Context, Handler, Message, Supervised, WrapFuture};
use futures::future::OptionFuture;

pub(super) use self::download::Pull;
use self::pass::Pass;
pub use self::state::Peer;
pub(super) use self::state::{Activity, Work};
pub(super) use self::tries::{Batch, ServerFailures, Try};
use super::supervisor::Wake;
use super::{Failure, Shared, Trigger};

pub(super) struct PeerActor {
    pub shared: Arc<Shared>,
    pub peer: Arc<Peer>,
}

/// Runs a whole pass now, after the one under way. The reply means that its results are on disk.
pub(super) struct PassNow {
    pub trigger: Trigger,
    /// Whether to repair even if that is not due.
    pub repair: bool,
}

impl Message for PassNow {
    type Result = Result<(), Failure>;
}

/// Takes up the articles that have been reopened, if there are any.
pub(super) struct RetryNow;

impl Message for RetryNow {
    type Result = Result<(), Failure>;
}

impl Actor for PeerActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.peer.set_activity(Activity::Idle);
        self.peer.pass_bell.attach(context);
    }
}

impl Supervised for PeerActor {}

impl Handler<Wake> for PeerActor {
    type Result = ();

    fn handle(&mut self, _: Wake, context: &mut Context<Self>) {
        let now = self.shared.clock.now();
        if self.peer.waits_until(Work::Pull, now).is_none()
            && let Some(pass) = Pass::due(&self.shared, &self.peer, now)
        {
            // The pass has logged and counted its own failure.
            context.wait(async move { drop(pass.run().await) }.into_actor(self));
        }
    }
}

impl Handler<PassNow> for PeerActor {
    type Result = AtomicResponse<Self, Result<(), Failure>>;

    fn handle(&mut self, order: PassNow, _: &mut Context<Self>) -> Self::Result {
        AtomicResponse::new(Box::pin(Pass::ordered(&self.shared, &self.peer, order).run().into_actor(self)))
    }
}

impl Handler<RetryNow> for PeerActor {
    type Result = AtomicResponse<Self, Result<(), Failure>>;

    fn handle(&mut self, _: RetryNow, _: &mut Context<Self>) -> Self::Result {
        let pass = Pass::of_retries(&self.shared, &self.peer);
        let run = async move { OptionFuture::from(pass.map(Pass::run)).await.unwrap_or(Ok(())) };
        AtomicResponse::new(Box::pin(run.into_actor(self)))
    }
}
