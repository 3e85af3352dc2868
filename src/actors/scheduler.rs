//! Wakes the peer and offer actors every second.
//!
//! Cron jobs skip the times that they miss, so they decide nothing: each actor compares its stored due times
//! with the clock.

use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Supervised, WrapFuture};
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use super::Shared;

const EVERY_SECOND: &str = "* * * * * *";
/// The job falls silent when the system clock is set back, and is then made anew.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

pub(super) struct Scheduler(pub Arc<Shared>);

impl Actor for Scheduler {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(run(self.0.clone()).into_actor(self).map(|result, _, context| {
            result.unwrap_or_else(|error| tracing::error!(%error, "the scheduler failed"));
            context.stop();
        }));
    }
}

impl Supervised for Scheduler {}

async fn run(shared: Arc<Shared>) -> Result<(), JobSchedulerError> {
    let cron = JobScheduler::new().await?;
    cron.start().await?;
    let tick = Arc::new(Notify::new());
    loop {
        let ticker = tick.clone();
        let job = cron.add(Job::new(EVERY_SECOND, move |_, _| ticker.notify_one())?).await?;
        loop {
            shared.wake();
            if tokio::time::timeout(LONGEST_SILENCE, tick.notified()).await.is_err() {
                break;
            }
        }
        cron.remove(&job).await?;
    }
}
