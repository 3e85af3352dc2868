//! Starting the actors, joining them up, and stopping them.

use std::cell::RefCell;
use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::announce::{Announcer, Subscriber};
use super::claims::Claims;
use super::context::Context;
use super::failure::Failure;
use super::feed::Feed;
use super::fetch::{Awaiting, FetchActor, Intake};
use super::files::Files;
use super::health::Health;
use super::offer::{OfferActor, Queue};
use super::partial::{Kept, Partial};
use super::pass::PassActor;
use super::peer::{Peer, Peers, StoredPeer};
use super::repair::Inventory;
use super::scheduler;
use super::supervisor::{Address, Bell, Mailbox, Supervisor};
use super::upkeep::UpkeepActor;
use crate::config::{Config, Keys, PeerConfig};
use crate::home::HomeError;
use crate::metrics::Metrics;
use crate::runtime::{Clock, blocking};
use crate::store::{Identity, Roster};

/// The ways to the actors. The listener, the reports and the commands each take those that they need.
#[derive(Clone)]
pub struct Handles {
    pub context: Arc<Context>,
    pub peers: Peers,
    pub health: Health,
    pub intake: Arc<Intake>,
    pub(crate) feed: Feed,
    pub(crate) files: Files,
    pub(crate) inventory: Inventory,
    pub(crate) partial: Option<Partial>,
}

/// The actors of one engine. It must live on an actix `System`, and they end with it.
pub struct Engine {
    pub handles: Handles,
    pub(super) upkeep: Address<UpkeepActor>,
    pub(super) teams: RefCell<Vec<Team>>,
    peers: watch::Sender<Vec<Arc<Peer>>>,
    /// The bells of the upkeep and the files actor.
    housekeeping: [Bell; 2],
    supervisor: Supervisor,
}

#[derive(Clone)]
pub(super) struct Team {
    pub peer: Arc<Peer>,
    pub passes: Address<PassActor>,
    pub offers: [Address<OfferActor>; 2],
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
        let supervisor =
            Supervisor { stop: CancellationToken::new(), restarts: metrics.actor_restarts.clone() };
        let open = move || {
            let context = Arc::new(Context::open(config, keys, clock, metrics)?);
            Ok::<_, HomeError>((Kept::open(&context)?, context))
        };
        let (kept, context) = blocking(open).await?;
        let engine = Self::start(supervisor, context, kept);
        engine.set_peers(engine.handles.context.config.peers.clone()).await?;
        Ok(engine)
    }

    fn start(supervisor: Supervisor, context: Arc<Context>, kept: Option<Kept>) -> Self {
        let (publisher, housekeeping) = (watch::Sender::default(), <[Bell; 2]>::default());
        let (peers, fetch_bell) = (Peers(publisher.subscribe()), Bell::default());
        let fetch = Mailbox::woken_by(&fetch_bell);
        let health = Health::start(&supervisor, context.clock.clone(), peers.clone());
        let kept_groups = kept.as_ref().map(|kept| kept.groups.clone()).unwrap_or_default().subscribe();
        let intake = Arc::new(Intake::new(context.clone(), health.clone(), fetch.address(), kept_groups));
        let files =
            Files::start(&supervisor, context.clone(), peers.clone(), [housekeeping[1].clone(), fetch_bell]);
        let inventory = Inventory::start(&supervisor, context.clone());
        let partial = kept.map(|kept| Partial::start(&supervisor, kept, intake.clone(), peers.clone()));

        let awaiting = Awaiting(context.clone(), peers.clone());
        let mut subscribers: Vec<Box<dyn Subscriber>> =
            vec![Box::new(inventory.clone()), Box::new(files.clone()), Box::new(awaiting)];
        subscribers.extend(partial.clone().map(|partial| Box::new(partial) as _));
        let announcer =
            Announcer { context: context.clone(), peers: peers.clone(), health: health.clone(), subscribers };
        let announcer = Arc::new(announcer);

        let feed = Feed::start(&supervisor, announcer.clone(), intake.clone());
        let upkeep = supervisor.start("upkeep", Mailbox::woken_by(&housekeeping[0]), {
            let (announcer, intake, partial) = (announcer.clone(), intake.clone(), partial.clone());
            move || UpkeepActor::new(announcer.clone(), intake.clone(), partial.clone())
        });
        supervisor.start("fetch", fetch, {
            let (files, delivering) = (files.clone(), intake.delivering.clone());
            move || FetchActor::new(&announcer, &files, &delivering)
        });
        let handles = Handles { context, peers, health, intake, feed, files, inventory, partial };
        Self { handles, upkeep, teams: RefCell::default(), peers: publisher, housekeeping, supervisor }
    }

    /// Starts the schedule and the live feed.
    pub fn keep_in_step(&self) {
        let (Handles { context, peers, feed, .. }, bells) = (self.handles.clone(), self.housekeeping.clone());
        self.supervisor.keep_running("scheduler", async move || {
            scheduler::run(&peers, &bells)
                .await
                .unwrap_or_else(|error| tracing::error!(%error, "the scheduler failed"))
        });
        if context.home.server().is_some() {
            self.supervisor.keep_running("feed", async move || feed.watch().await);
        }
    }

    /// Makes these the peers. Those whose settings are unchanged are not disturbed.
    pub async fn set_peers(&self, configs: Vec<PeerConfig>) -> Result<(), HomeError> {
        let open = |Context { store, clock, .. }: &Context| {
            let identity = |config: &PeerConfig| Identity {
                name: config.name.clone(),
                key: config.key.map(|key| key.to_string()),
                address: config.address.to_string(),
            };
            let slots = Roster::open(store)?
                .assign_slots(&configs.iter().map(identity).collect::<Vec<_>>(), clock.now())?;
            configs
                .into_iter()
                .zip(slots)
                .map(|(config, slot)| StoredPeer::open(store, slot, &config).map(|stored| (config, stored)))
                .collect()
        };
        let stored: Vec<(_, StoredPeer)> = self.handles.context.on_disk(open).await?;
        let mut before = self.teams.take();
        let team = |(config, stored): (PeerConfig, StoredPeer)| {
            let unchanged =
                before.iter().position(|team| team.peer.config == config && team.peer.slot == stored.slot);
            unchanged.map_or_else(|| self.start_team(config, stored), |at| before.swap_remove(at))
        };
        let teams: Vec<_> = stored.into_iter().map(team).collect();
        before.iter().for_each(|gone| gone.stop.cancel());
        self.peers.send_replace(teams.iter().map(|team| team.peer.clone()).collect());
        self.teams.replace(teams);
        Ok(())
    }

    fn start_team(&self, config: PeerConfig, stored: StoredPeer) -> Team {
        let Handles { context, peers, health, intake, inventory, .. } = self.handles.clone();
        let (supervisor, sending) = (self.supervisor.child(), Claims::new());
        let peer = Arc::new(Peer::start(&supervisor, context, config, stored));
        let passes = supervisor.start("peer", Mailbox::woken_by(&peer.pass_bell), {
            let peer = peer.clone();
            move || PassActor::new(peer.clone(), peers.clone(), intake.clone(), inventory.clone())
        });
        let offers = [Queue::Live, Queue::Bulk].map(|queue| {
            let mailbox = Mailbox::woken_by(&peer.offer_bells[queue as usize]);
            let (peer, health, sending) = (peer.clone(), health.clone(), sending.clone());
            supervisor.start("offer", mailbox, move || OfferActor::new(&peer, &health, &sending, queue))
        });
        Team { peer, passes, offers, stop: supervisor.stop }
    }

    /// Writes out what is in memory, and ends the actors. Unfinished work is taken up at the next start.
    pub async fn stop(&self) -> Result<(), Failure> {
        let saved = self.save_peers().await;
        self.supervisor.stop.cancel();
        self.handles.context.home.tidy().await?;
        self.handles.context.make_durable().await.and(saved)
    }

    pub(super) async fn save_peers(&self) -> Result<(), Failure> {
        for peer in self.handles.peers.all() {
            peer.save().await?;
        }
        Ok(())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.supervisor.stop.cancel();
    }
}
