//! `sync`: one whole pass over the peers, in which every actor is told in turn to do its part.

use futures::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};

use super::engine::{Engine, Handles, Team};
use super::failure::Failure;
use super::pass::Plan;
use super::peer::{Overflow, Peer, Repair, Work};
use crate::metrics::Tally;
use crate::rules::{Reason, Trigger};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyncReport {
    pub ok: bool,
    /// Why home did not.
    pub error: Option<String>,
    pub peers: Vec<PeerReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeerReport {
    pub name: String,
    pub error: Option<String>,
    pub logged_in: bool,
    pub repair: Option<Repair>,
    pub backlog: u64,
    #[serde(flatten)]
    pub tally: Tally,
}

impl PeerReport {
    fn new(peer: &Peer, before: &Tally, result: Result<(), Failure>) -> Self {
        let (tally, record) = (peer.metrics.tally().since(before), &peer.standing().record);
        Self {
            repair: record.repair.filter(|_| tally.repairs > 0),
            name: peer.config.name.clone(),
            error: result.err().map(|error| error.to_string()),
            logged_in: record.logged_in == Some(true),
            backlog: peer.outbound.totals().backlog(),
            tally,
        }
    }
}

impl Engine {
    /// Reconciles with all peers or the one named, pulls, repairs if that is asked for or due, and offers. Then waits
    /// until home has collected the files.
    pub async fn sync(&self, only: Option<&str>, repairs: bool) -> SyncReport {
        let Handles { context, intake, feed, files, .. } = &self.handles;
        let mut teams = self.teams.borrow().clone();
        // A peer that only calls us need not be reachable.
        teams.retain(|Team { peer, .. }| match only {
            Some(name) => peer.config.name == name,
            None => peer.config.is_pulled() || peer.config.is_fed(),
        });
        let before: Vec<_> = teams.iter().map(|team| team.peer.metrics.tally()).collect();
        let mut results = vec![Ok(()); teams.len()];
        let at_home = async {
            intake.check_index().await?;
            // A home that does not list its articles may still take the peers'.
            let caught_up = feed.catch_up().await.and(self.upkeep.recover().await);
            let hasten = |peer: &Peer| peer.hasten(Reason::is_retried_on_request);
            try_join_all(teams.iter().map(|team| team.peer.on_disk(hasten))).await?;
            let plan = Plan { trigger: Some(Trigger::Operator), pulls: true, repairs };
            results = join_all(teams.iter().map(|team| team.passes.pass(plan))).await;
            // One peer may have brought the manifest for which another's articles were waiting.
            results = join_all(teams.iter().zip(results.drain(..)).map(retry)).await;
            let recovered = self.upkeep.recover().await;
            // Only now has everything from every peer been queued for the others.
            results = join_all(teams.iter().zip(results.drain(..)).map(offer_all)).await;
            // Articles without files have not waited for those with files.
            if files.settle().await? {
                results = join_all(teams.iter().zip(results.drain(..)).map(retry)).await;
                results = join_all(teams.iter().zip(results.drain(..)).map(offer_all)).await;
            }
            self.upkeep.tidy().await?;
            self.save_peers().await?;
            context.make_durable().await.and(caught_up).and(recovered)
        };
        let error = at_home.await.err().map(|error: Failure| error.to_string());
        let report = |((team, before), result): ((&Team, _), _)| PeerReport::new(&team.peer, before, result);
        let peers: Vec<_> = teams.iter().zip(&before).zip(results).map(report).collect();
        SyncReport { ok: error.is_none() && peers.iter().all(|peer| peer.error.is_none()), error, peers }
    }
}

/// Takes up the articles that have been reopened since the pass, unless that has failed.
async fn retry((team, passed): (&Team, Result<(), Failure>)) -> Result<(), Failure> {
    passed?;
    team.passes.retry().await
}

/// Offers everything, and reconciles again for as long as the backlog overflows. A peer whose pass has failed may
/// still take offers.
async fn offer_all((team, passed): (&Team, Result<(), Failure>)) -> Result<(), Failure> {
    let (peer, [live, bulk]) = (&team.peer, &team.offers);
    loop {
        // The live actor goes first, since what grows old meanwhile is then the bulk actor's.
        passed.clone().and(live.offer().await.and(bulk.offer().await))?;
        // The actors may have met a failure by themselves, and left nothing for us to try.
        peer.lasting_failure(Work::Pull).or(peer.lasting_failure(Work::Offer)).map_or(Ok(()), Err)?;
        let may_offer = peer.standing().record.logged_in == Some(true);
        if !(may_offer && Overflow(peer).has_room_to_refill(peer.context.clock.now())) {
            return Ok(());
        }
        team.passes.pass(Plan { trigger: Some(Trigger::Overflow), pulls: true, repairs: false }).await?;
    }
}
