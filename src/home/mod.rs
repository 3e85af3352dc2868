//! Home: the store that the engine keeps in step, which has the last word on every article.

mod embedded;
mod rounds;
mod server;

use std::collections::{BTreeSet, HashMap};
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
use crate::rules::Reason;
use crate::runtime::Clock;
use crate::store::{Store, StoreError};

/// Why home cannot serve now. This never says anything about an article.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HomeError {
    /// The server is down or misbehaves.
    #[error("home: {0}")]
    Link(#[from] NntpError),
    /// The server answers, but fails at every article that it is given.
    #[error("home cannot store articles (look for a full disk or a locked database in its log): {0}")]
    Storing(NntpError),
    /// The server answers, but not with the articles that it has listed.
    #[error("home does not show its articles to the engine: {0}")]
    Showing(NntpError),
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

/// What became of a batch handed to home.
pub struct Taken {
    /// Each article's outcome. One that was never tried is declined as [`Reason::Queued`].
    pub outcomes: Vec<Outcome>,
    /// What ended the batch early.
    pub failure: Option<NntpError>,
    /// What went wrong with the last article that is declined as [`Reason::HomeFailed`].
    pub error: Option<NntpError>,
}

/// Why home did not give an article.
#[derive(Clone, Debug)]
pub enum NotRead {
    /// It does not have it.
    Gone,
    /// It is too large, or does not pass our screen.
    Refused(Refusal),
    /// Home failed at it. The reason tells whose fault that is.
    Failed(Reason, NntpError),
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
    async fn articles(&self, ids: &[&MessageId]) -> Result<Vec<Result<Bytes, NotRead>>, HomeError>;

    /// The current manifests of distinct groups, with their Message-IDs.
    async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, HomeError>;

    /// A closed group's key updates with their epochs. The list is up to date unless it has `epoch`.
    async fn key_updates(&self, _group: &GroupId, _epoch: u64) -> Result<Vec<(u64, MessageId)>, HomeError> {
        Ok(Vec::new())
    }

    /// Each group's articles in the order in which home took them, where home keeps posts.
    async fn histories(&self, _groups: &[GroupId]) -> Result<Vec<Vec<MessageId>>, HomeError> {
        Ok(Vec::new())
    }

    /// Those of these newsgroups that home carries.
    async fn carried(&self, _names: BTreeSet<String>) -> Result<BTreeSet<String>, HomeError> {
        Ok(BTreeSet::new())
    }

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
    async fn take(&self, articles: Vec<Article>) -> Result<Taken, HomeError>;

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
        let found = self.manifests(&groups).await?;
        let found = found.into_iter().map(|found| found.ok_or(NotRead::Gone)).collect();
        let manifests = parse_all(Network::Unseenet, found).await;
        Ok(groups
            .into_iter()
            .zip(manifests)
            .filter_map(|(group, manifest)| Some((group, manifest.ok()?)))
            .collect())
    }

    /// Articles by Message-ID, parsed.
    pub async fn parsed(&self, ids: &[&MessageId]) -> Result<Vec<Result<Article, NotRead>>, HomeError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let read =
            ids.iter().zip(self.articles(ids).await?).map(|(&id, raw)| Ok((id.clone(), raw?))).collect();
        Ok(parse_all(self.network().await?, read).await)
    }
}

async fn parse_all(
    network: Network,
    articles: Vec<Result<(MessageId, Bytes), NotRead>>,
) -> Vec<Result<Article, NotRead>> {
    let is_work = articles.iter().any(Result::is_ok);
    let parse = move |(id, raw)| network.parse(&id, raw).map_err(NotRead::Refused);
    let parse_all = move || articles.into_iter().map(|read| read.and_then(parse)).collect();
    if is_work { crate::runtime::blocking(parse_all).await } else { parse_all() }
}
