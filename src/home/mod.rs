//! Home: the store that the engine keeps in step, which has the last word on every article.

mod embedded;
mod rounds;
mod server;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
pub use embedded::Embedded;
use futures::stream::BoxStream;
use parking_lot::RwLock;
pub use rounds::{Rounds, RoundsError};
pub use server::Server;

use crate::config::{Config, HomeConfig, Keys};
use crate::nntp::{Capabilities, Endpoint, NntpError};
use crate::protocol::{
    Article, BlobId, GroupId, MessageId, Network, NodeInfo, PublicKey, Refusal, Timestamp, Wildmat,
};
use crate::reconcile::{ExchangeError, Index};
use crate::runtime::Clock;
use crate::store::{Reason, Store, StoreError};

/// Why home cannot serve now. This never says anything about an article.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HomeError {
    /// The server is down or misbehaves.
    #[error("home: {0}")]
    Link(#[from] NntpError),
    /// The server does not list the engine.
    #[error(
        "home does not take the engine for a peer: add a [[peer]] with key = \"{0}\" to its node.toml and \
         restart it"
    )]
    NotAPeer(PublicKey),
    /// A plain server lets the engine read at most.
    #[error(
        "home does not let the engine stream articles to it: list the engine's address in incoming.conf, \
         and check `password` and `transit_address` under [home]"
    )]
    NotAFeeder,
    /// The server's index cannot be read.
    #[error("home: {0}")]
    Exchange(#[from] ExchangeError),
    /// The embedded store's policy needs a check that this build lacks.
    #[error(
        "`min_ripe` needs ripening proofs, which this build cannot verify: build with `cargo build \
         --release --features vdf` (it needs cmake, a C++ compiler, GMP and libclang), or set min_ripe = \
         \"-\" under [policy]"
    )]
    NeedsVdf,
    /// Our own disk.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What home is and takes.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The kind of network that it belongs to.
    pub network: Network,
    /// Its name, key and policy.
    pub info: NodeInfo,
    /// Grows whenever home turns out to have lost articles, as after a restore from backup.
    pub losses: u64,
    /// Whether it answers `XUN-RECONCILE`.
    pub reconciles: bool,
    /// What it advertises, if it is a server.
    pub capabilities: Capabilities,
    /// The largest blob that it carries, if it carries any.
    pub largest_blob: Option<usize>,
}

/// What became of an article handed to home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Home has it now.
    Accepted,
    /// Home had it already.
    Duplicate,
    /// Home does not have it.
    Declined(Reason),
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Self::Declined(refusal.into())
    }
}

/// What `GROUP` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    /// The count of its articles, and their lowest and highest number.
    Carried([u64; 3]),
    /// Its owner has removed it.
    Removed,
    /// Not here.
    Unknown,
}

/// Message-IDs in chunks.
pub type Ids = BoxStream<'static, Result<Vec<MessageId>, HomeError>>;

/// A news server or the embedded store. Results that are lists follow the order of the arguments.
#[async_trait]
pub trait Home: Send + Sync {
    /// Home's key-bound state. Hold the lock briefly, or clone a snapshot.
    fn index(&self) -> &RwLock<Index>;

    /// Whether articles reach home by other ways than through the engine.
    fn has_other_sources(&self) -> bool;

    /// Where readers are sent on to, if home can serve them itself. They get no login there.
    fn for_readers(&self) -> Option<Endpoint>;

    /// The terms as last seen, without asking. None before the first contact.
    fn known_terms(&self) -> Option<Arc<Terms>>;

    /// Makes sure that home is there, and gives its terms.
    async fn terms(&self) -> Result<Arc<Terms>, HomeError>;

    /// Brings the index up to date.
    async fn refresh(&self) -> Result<(), HomeError>;

    /// Home's clock.
    async fn date(&self) -> Result<Timestamp, HomeError>;

    /// Whether home has, or has had, each article.
    async fn knows(&self, ids: &[&MessageId]) -> Result<Vec<bool>, HomeError>;

    /// Articles by Message-ID.
    async fn articles(&self, ids: &[&MessageId]) -> Result<Vec<Option<Bytes>>, HomeError>;

    /// The current manifests of distinct groups, with their Message-IDs.
    async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, HomeError>;

    /// The ordinary groups.
    async fn groups(&self) -> Result<Vec<GroupId>, HomeError>;

    /// One group's standing.
    async fn group(&self, group: &GroupId) -> Result<GroupState, HomeError>;

    /// The answer to `NEWNEWS`.
    async fn news(&self, groups: &Wildmat, since: Timestamp) -> Result<Ids, HomeError>;

    /// Articles as home accepts them. Some may be left out after a thousand in a row.
    async fn watch(&self) -> Result<Ids, HomeError>;

    /// A blob that home has.
    async fn blob(&self, id: &BlobId) -> Result<Option<Bytes>, HomeError>;

    /// The article that removed a group, where home can tell.
    fn removal(&self, group: &GroupId) -> Option<MessageId>;

    /// All such articles, likewise.
    fn removals(&self) -> Option<Vec<MessageId>>;

    /// Home's own checks that need no state. They may be slow, and run off the network thread.
    fn examine(&self, article: &Article) -> Result<(), Refusal>;

    /// Hands in checked and examined articles, prerequisites first. They are safe after [`Self::flush`].
    async fn take(&self, articles: Vec<Article>) -> Result<Vec<Outcome>, HomeError>;

    /// Returns once all that was taken would survive a power cut.
    async fn flush(&self) -> Result<(), HomeError>;

    /// Housekeeping, for every minute or so and before stopping.
    async fn tidy(&self) -> Result<(), HomeError>;
}

impl dyn Home {
    /// Opens the home that `config` names. Blocks, but dials nothing.
    pub fn open(config: &Config, keys: &Keys, store: &Store, clock: &Clock) -> Result<Arc<Self>, HomeError> {
        Ok(match &config.home {
            HomeConfig::Server(server) => Arc::new(Server::open(config, server, keys, store, clock)?),
            HomeConfig::Embedded(policy) => Arc::new(Embedded::open(config, policy, keys, store, clock)?),
        })
    }

    /// The kind of network that home belongs to. Only the first call needs home to be there.
    pub async fn network(&self) -> Result<Network, HomeError> {
        if let Some(terms) = self.known_terms() {
            return Ok(terms.network);
        }
        match self.terms().await {
            Err(HomeError::NotAPeer(_)) => Ok(Network::Unseenet),
            terms => Ok(terms?.network),
        }
    }

    /// The current manifests of those of `groups` that have one.
    pub async fn manifests_of(
        &self,
        groups: impl IntoIterator<Item = GroupId>,
    ) -> Result<HashMap<GroupId, Article>, HomeError> {
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable();
        groups.dedup();
        let manifests = parse_all(
            Network::Unseenet,
            self.manifests(&groups).await?.into_iter().map(|found| Some(found?.1)),
        )
        .await;
        Ok(groups
            .into_iter()
            .zip(manifests)
            .filter_map(|(group, manifest)| Some((group, manifest?.ok()?)))
            .collect())
    }

    /// Articles by Message-ID, parsed. One that our screen refuses gives the reason.
    pub async fn parsed(
        &self,
        ids: &[&MessageId],
    ) -> Result<Vec<Option<Result<Article, Refusal>>>, HomeError> {
        Ok(parse_all(self.network().await?, self.articles(ids).await?).await)
    }
}

async fn parse_all(
    network: Network,
    articles: impl IntoIterator<Item = Option<Bytes>>,
) -> Vec<Option<Result<Article, Refusal>>> {
    let articles: Vec<_> = articles.into_iter().collect();
    if articles.iter().all(Option::is_none) {
        return vec![None; articles.len()];
    }
    crate::runtime::blocking(move || {
        articles.into_iter().map(|raw| raw.map(|raw| network.parse(raw))).collect()
    })
    .await
}
