//! The scheduler task, which wakes the actors.
//!
//! Cron jobs skip the times that they miss, so they decide nothing: each actor compares its stored due times
//! with the clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use super::peer::Peers;
use super::supervisor::Bell;

const EVERY_SECOND: &str = "* * * * * *";
/// The job falls silent when the system clock is set back, and is then made anew.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// Wakes the peers' actors every second, and rings `housekeeping` every other second.
pub(super) async fn run(peers: &Peers, housekeeping: &[Bell]) -> Result<(), JobSchedulerError> {
    let cron = JobScheduler::new().await?;
    cron.start().await?;
    let tick = Arc::new(Notify::new());
    loop {
        let ticker = tick.clone();
        let job = cron.add(Job::new(EVERY_SECOND, move |_, _| ticker.notify_one())?).await?;
        for bells in [housekeeping, &[]].into_iter().cycle() {
            bells.iter().for_each(Bell::ring);
            peers.wake();
            if tokio::time::timeout(LONGEST_SILENCE, tick.notified()).await.is_err() {
                break;
            }
        }
        cron.remove(&job).await?;
    }
}
