//! Starting, steering and stopping the actors.

use std::cell::RefCell;
use std::sync::Arc;

use actix::{Addr, AsyncContext, Context};
use futures::future::{join_all, try_join_all};
use tokio_util::sync::CancellationToken;

use super::feed::FeedActor;
use super::fetch::{FetchActor, Intake};
use super::offer::{OfferActor, OfferNow, Share};
use super::partial::Partial;
use super::peer::{PassNow, PeerActor, RetryNow, Work};
use super::repair::Inventory;
use super::report::{PeerReport, SyncReport};
use super::scheduler::Scheduler;
use super::supervisor::Supervisor;
use super::upkeep::Upkeep;
use super::{Failure, Peer, Shared, Trigger};
use crate::config::{Config, Keys, PeerConfig};
use crate::home::{Home, HomeError};
use crate::metrics::Metrics;
use crate::runtime::{Clock, blocking};
use crate::store::{Arrivals, Identity, Roster, Sets, Store, StoreError};

/// The actors of one engine. It must live on an actix `System`, and they end with it.
pub struct Engine {
    shared: Arc<Shared>,
    supervisor: Supervisor,
    teams: RefCell<Vec<Team>>,
}

/// The actors of one peer.
#[derive(Clone)]
struct Team {
    peer: Arc<Peer>,
    passes: Addr<PeerActor>,
    offers: [Addr<OfferActor>; 2],
    stop: CancellationToken,
}

impl Engine {
    /// Opens the store and home. The actors then do only what they are told, until [`Self::keep_in_step`].
    pub async fn open(
        config: Config,
        keys: Keys,
        clock: Clock,
        metrics: Arc<Metrics>,
    ) -> Result<Self, HomeError> {
        let fetch_context = Context::new();
        let intake = Intake::new(fetch_context.address());
        let shared = blocking(move || {
            let store = Store::open(&config.data_dir)?;
            let home = <dyn Home>::open(&config, &keys, &store, &clock)?;
            let arrivals = Arrivals::open(&store)?;
            Ok::<_, HomeError>(Arc::new(Shared {
                inventory: Inventory::open(&store)?,
                sets: Sets::open(&store)?,
                roster: Roster::open(&store)?,
                partial: Partial::open(&store)?,
                stopping: CancellationToken::new(),
                lists_no_state: Default::default(),
                config,
                keys,
                clock,
                store,
                home,
                metrics,
                arrivals,
                intake,
                blobs: Default::default(),
                peers: Default::default(),
                health: Default::default(),
                feed: Default::default(),
                refreshed: Default::default(),
            }))
        });
        let shared = shared.await?;
        let supervisor =
            Supervisor { stop: shared.stopping.clone(), restarts: shared.metrics.actor_restarts.clone() };
        supervisor.start_in(fetch_context, "fetch", FetchActor(shared.clone()));
        let engine = Self { shared, supervisor, teams: RefCell::default() };
        engine.set_peers(engine.shared.config.peers.clone()).await?;
        Ok(engine)
    }

    /// What the actors share.
    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Starts the schedule and the live feed.
    pub fn keep_in_step(&self) {
        self.supervisor.start("upkeep", Upkeep(self.shared.clone()));
        self.supervisor.start("scheduler", Scheduler(self.shared.clone()));
        if self.shared.home.has_other_sources() {
            self.supervisor.start("feed", FeedActor(self.shared.clone()));
        }
    }

    /// Makes these the peers. Those whose settings are unchanged are not disturbed.
    pub async fn set_peers(&self, configs: Vec<PeerConfig>) -> Result<(), HomeError> {
        let open = |shared: &Shared| {
            let identity = |config: &PeerConfig| Identity {
                name: config.name.clone(),
                key: config.key.map(|key| key.to_string()),
                address: config.address.to_string(),
            };
            let slots =
                shared.roster.seat(&configs.iter().map(identity).collect::<Vec<_>>(), shared.clock.now())?;
            let open = |(config, slot): (PeerConfig, _)| match shared.peer(&config.name) {
                Some(peer) if peer.config == config && peer.slot == slot => Ok(peer),
                _ => Peer::open(config, slot, &shared.store, &shared.metrics).map(Arc::new),
            };
            configs.into_iter().zip(slots).map(open).collect()
        };
        let peers: Vec<Arc<Peer>> = self.shared.on_disk(open).await?;
        let mut teams = self.teams.borrow_mut();
        for gone in teams.extract_if(.., |team| !peers.iter().any(|peer| Arc::ptr_eq(peer, &team.peer))) {
            gone.stop.cancel();
        }
        let team = |peer| {
            teams
                .iter()
                .find(|team| Arc::ptr_eq(peer, &team.peer))
                .cloned()
                .unwrap_or_else(|| self.start_team(peer))
        };
        *teams = peers.iter().map(team).collect();
        *self.shared.peers.write() = peers;
        Ok(())
    }

    fn start_team(&self, peer: &Arc<Peer>) -> Team {
        let supervisor = self.supervisor.child();
        Team {
            passes: supervisor.start("peer", PeerActor { shared: self.shared.clone(), peer: peer.clone() }),
            offers: [Share::Live, Share::Bulk]
                .map(|share| supervisor.start("offer", OfferActor::new(&self.shared, peer, share))),
            peer: peer.clone(),
            stop: supervisor.stop,
        }
    }

    /// One whole pass over all peers, or over the one named: reconciliation, pull, repair if asked
    /// for or due, and offers.
    pub async fn sync(&self, only: Option<&str>, repair: bool) -> SyncReport {
        let mut teams = self.teams.borrow().clone();
        // A peer that only calls us need not be reachable.
        let is_dialled = |peer: &Peer| peer.is_pulled() || !peer.config.groups.is_nothing();
        teams
            .retain(|team| only.map_or_else(|| is_dialled(&team.peer), |name| team.peer.config.name == name));
        let before: Vec<_> = teams.iter().map(|team| team.peer.metrics.tally()).collect();
        let mut results = vec![Ok(()); teams.len()];
        let at_home = async {
            self.shared.refresh_index().await?;
            // A home that does not list its articles may still take the peers'.
            let caught_up =
                async { self.shared.catch_up().await.and(self.shared.make_up_for_losses().await) }.await;
            try_join_all(teams.iter().map(|team| team.hasten(&self.shared))).await?;
            results = join_all(teams.iter().map(|team| team.pass(Trigger::Operator, repair))).await;
            // One peer may have brought the manifest for which another's articles were waiting.
            results =
                join_all(teams.iter().zip(results.drain(..)).map(|(team, result)| team.retry(result))).await;
            let made_up = self.shared.make_up_for_losses().await;
            // Only now has everything from every peer been queued for the others.
            let finish = |(team, result)| Team::finish(team, &self.shared, result);
            results = join_all(teams.iter().zip(results.drain(..)).map(finish)).await;
            self.shared.tidy().await?;
            self.save_peers().await?;
            self.shared.make_durable().await.and(caught_up).and(made_up)
        };
        let home_error = at_home.await.err();
        let peers = teams
            .iter()
            .zip(before)
            .zip(results)
            .map(|((team, before), result)| PeerReport::new(&team.peer, &before, result));
        SyncReport::new(home_error, peers.collect())
    }

    /// Ends the actors and writes out what is in memory. Unfinished work is taken up at the next start.
    pub async fn stop(&self) -> Result<(), Failure> {
        self.supervisor.stop.cancel();
        self.save_peers().await?;
        self.shared.home.tidy().await?;
        self.shared.make_durable().await
    }

    async fn save_peers(&self) -> Result<(), StoreError> {
        self.shared
            .on_disk(|shared| shared.peers().iter().try_for_each(|peer| peer.save(&shared.store)))
            .await
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.supervisor.stop.cancel();
    }
}

impl Team {
    async fn pass(&self, trigger: Trigger, repair: bool) -> Result<(), Failure> {
        self.passes.send(PassNow { trigger, repair }).await?
    }

    /// Takes up the articles that have been reopened since the pass, unless that has failed.
    async fn retry(&self, passed: Result<(), Failure>) -> Result<(), Failure> {
        passed?;
        self.passes.send(RetryNow).await?
    }

    /// Makes due what nobody has said no to.
    async fn hasten(&self, shared: &Arc<Shared>) -> Result<(), StoreError> {
        let now = shared.clock.now();
        for ledger in [self.peer.inbound.clone(), self.peer.outbound.clone()] {
            if ledger.totals().counts.keys().any(|reason| reason.is_retried_on_request()) {
                shared.on_disk(move |_| ledger.revise(|entry| Some(entry.hastened(now)))).await?;
            }
        }
        Ok(())
    }

    /// Offers everything, reconciling again for as long as manifests were left out of the backlog.
    ///
    /// A peer whose pass has failed may still take offers.
    async fn finish(&self, shared: &Arc<Shared>, passed: Result<(), Failure>) -> Result<(), Failure> {
        let peer = &self.peer;
        loop {
            // Live first: what grows old meanwhile is then the bulk actor's.
            let mut offered = Ok(());
            for offers in &self.offers {
                offered = offered.and(offers.send(OfferNow).await?);
            }
            passed.clone().and(offered)?;
            // The actors may have met this by themselves, and left nothing for us to try.
            [Work::Pull, Work::Offer]
                .into_iter()
                .find_map(|work| peer.lasting_failure(work))
                .map_or(Ok(()), Err)?;
            let may_offer = peer.record.lock().logged_in == Some(true);
            let backlog = peer.outbound.totals();
            if !(backlog.overflowed
                && may_offer
                && peer.is_reconciled(shared.clock.now())
                && backlog.backlog() <= shared.config.limits.backlog.get() / 2)
            {
                return Ok(());
            }
            self.pass(Trigger::Overflow, false).await?;
        }
    }
}
