//! What all actors and the listener have in common.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

use super::blobs::Blobs;
use super::fetch::Intake;
use super::home_health::{Duty, HomeHealth};
use super::partial::Partial;
use super::repair::Inventory;
use super::{Failure, Peer};
use crate::config::{Config, Keys};
use crate::home::{Home, HomeError, Terms};
use crate::metrics::Metrics;
use crate::nntp::{Credentials, Endpoint, Mode, Trusted};
use crate::protocol::{MAX_ARTICLE, MINUTE, Network, Timestamp};
use crate::reconcile::Index;
use crate::runtime::{Clock, blocking};
use crate::store::{Arrivals, Roster, Sets, Store, StoreError};

/// One running engine.
pub struct Shared {
    /// The configuration at the start. For the peers as they are now, see [`Self::peers`].
    pub config: Config,
    /// Our keys.
    pub keys: Keys,
    /// The time.
    pub clock: Clock,
    /// The store.
    pub store: Store,
    /// Home.
    pub home: Arc<dyn Home>,
    /// The metrics.
    pub metrics: Arc<Metrics>,
    pub(super) arrivals: Arrivals,
    pub(super) sets: Sets,
    pub(super) roster: Roster,
    pub(super) intake: Intake,
    pub(super) blobs: Blobs,
    pub(super) partial: Partial,
    pub(super) inventory: Inventory,
    /// Fires when the engine stops, for work that belongs to no actor.
    pub(super) stopping: CancellationToken,
    /// The terms of a home that was seen to list no key-bound state.
    pub(super) lists_no_state: Mutex<Option<Arc<Terms>>>,
    pub(super) peers: RwLock<Vec<Arc<Peer>>>,
    pub(super) health: HomeHealth,
    pub(super) feed: Mutex<FeedEvidence>,
    /// When the last check of the index against home began.
    pub(super) refreshed: Mutex<Option<Instant>>,
}

/// What has been seen of home's own feed to the listener.
#[derive(Clone, Copy, Default)]
pub struct FeedEvidence {
    /// When it last offered anything.
    pub last_offer: Option<Timestamp>,
    /// When home accepted the first article that it has yet to offer.
    pub owed_since: Option<Timestamp>,
}

impl FeedEvidence {
    /// Notes that home has accepted an article that its feed should bring, unless that has just been here.
    pub(super) fn expect(&mut self, now: Timestamp) {
        if self.last_offer.is_none_or(|at| now - at > MINUTE) {
            self.owed_since.get_or_insert(now);
        }
    }
}

impl Shared {
    /// What has been seen of home's own feed.
    pub fn feed_evidence(&self) -> FeedEvidence {
        *self.feed.lock()
    }

    /// The configured peers.
    pub fn peers(&self) -> Vec<Arc<Peer>> {
        self.peers.read().clone()
    }

    /// The peer of this name.
    pub fn peer(&self, name: &str) -> Option<Arc<Peer>> {
        self.peers.read().iter().find(|peer| peer.config.name == name).cloned()
    }

    /// Has every peer's actors look whether something is due.
    pub fn wake(&self) {
        self.peers.read().iter().for_each(|peer| peer.wake());
    }

    /// Returns once all that was taken and recorded would survive a power cut.
    pub async fn make_durable(&self) -> Result<(), Failure> {
        self.home.flush().await?;
        let store = self.store.clone();
        Ok(blocking(move || store.sync()).await?)
    }

    /// Whether the index has been checked against home, and home is serving.
    pub fn is_ready(&self) -> bool {
        self.refreshed.lock().is_some() && self.health.error().is_none()
    }

    /// A snapshot of the index that is at most a second behind home.
    pub async fn current_index(&self) -> Result<Index, HomeError> {
        let is_fresh = self.refreshed.lock().is_some_and(|at| at.elapsed() < Duration::from_secs(1));
        if !is_fresh {
            self.refresh_index().await?;
        }
        Ok(self.home.index().read().clone())
    }

    pub(super) async fn refresh_index(&self) -> Result<(), HomeError> {
        let began = Instant::now();
        self.home.refresh().await?;
        *self.refreshed.lock() = Some(began);
        Ok(())
    }

    /// Notes a failure of home, or of our disk.
    pub(super) fn home_failed(&self, error: &HomeError) {
        let duty = match error {
            HomeError::Storing(_) => Duty::Storing,
            HomeError::Showing(_) => Duty::Showing,
            _ => Duty::Answering,
        };
        self.health.failed(duty, error);
    }

    /// Notes that home has done a duty. If it had been failing at that, the work that waited goes on at once.
    pub(super) fn home_succeeded(&self, duty: Duty) {
        if self.health.succeeded(duty, self.clock.now()) && !matches!(duty, Duty::Answering) {
            self.home_is_back();
        }
    }

    pub(super) fn home_is_back(&self) {
        self.peers.read().iter().for_each(|peer| peer.home_is_back());
    }

    /// Whether only what home's own feed offers may leave. Beside INN, `newsfeeds` has rules that we cannot see.
    pub fn feed_decides(&self) -> bool {
        let has_feed = self.config.server().is_some_and(|server| server.feed_password.is_some());
        has_feed && self.config.listen.is_some() && self.network() == Network::Plain
    }

    pub(super) fn sends_to_anybody(&self) -> bool {
        self.peers.read().iter().any(|peer| !peer.config.groups.is_nothing())
    }

    /// Runs work on the store off the network thread.
    pub(super) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let shared = self.clone();
        blocking(move || work(&shared)).await
    }

    /// Home's kind of network, for work that has already reached home or can do without.
    pub fn network(&self) -> Network {
        self.home.known_terms().map(|terms| terms.network).unwrap_or_default()
    }

    /// The most bytes that any article of home's network may have.
    pub fn largest_article(&self) -> usize {
        self.home.known_terms().map_or(0, |terms| terms.info.policy.max_size).max(MAX_ARTICLE)
    }

    /// How a peer is reached and logged in to, for reading.
    pub fn endpoint(&self, peer: &Peer) -> Endpoint {
        self.endpoint_for(peer, Mode::Reader)
    }

    /// The same for either mode.
    pub fn endpoint_for(&self, peer: &Peer, mode: Mode) -> Endpoint {
        let terms = self.home.known_terms();
        let node_name = terms
            .as_ref()
            .map(|terms| terms.info.name.clone())
            .filter(|name| !name.is_empty() && !name.contains(char::is_control));
        let user = peer
            .config
            .user
            .clone()
            .or(self.config.name.clone())
            .or(node_name)
            .unwrap_or_else(|| "instep".into());
        Endpoint {
            address: match mode {
                Mode::Reader => peer.config.address.clone(),
                Mode::Transit => peer.config.transit_address.clone(),
            },
            mode,
            network: terms.map(|terms| terms.network),
            largest_article: self.largest_article(),
            proxy: peer.config.proxy.clone(),
            credentials: Credentials {
                key: peer.config.key.map(|key| (self.keys.identity.clone(), Trusted::Only(key))),
                password: peer.config.password.as_ref().map(|password| (user, password.expose().to_owned())),
            },
            patience: self.config.limits.patience(),
            traffic: Some(peer.metrics.traffic.clone()),
        }
    }
}
