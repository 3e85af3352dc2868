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
pub use server::NewsServer;

use crate::config::{Config, HomeConfig, Keys, NodeConfig};
use crate::memory::Draw;
use crate::nntp::{Capabilities, NntpError};
use crate::protocol::{
    Article, Blob, DAY, GroupId, MessageId, Network, NodeInfo, PublicKey, Timestamp, Wildmat,
};
use crate::reconcile::{ExchangeError, Index, Key};
use crate::rules::Outcome;
use crate::rules::files::FilePolicy;
use crate::runtime::Clock;
use crate::store::{Store, StoreError};

/// Why home cannot serve now. This never says anything about an article.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HomeError {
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
    #[error("home: {0}")]
    Exchange(#[from] ExchangeError),
    /// The embedded store's policy needs a check that this build lacks.
    #[error(
        "`min_ripe` needs ripening proofs, which this build cannot verify: build with `cargo build \
         --release --features vdf` (it needs cmake, a C++ compiler, GMP and libclang), or set min_ripe = \
         \"-\" under [policy]"
    )]
    NeedsVdf,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Debug)]
pub struct Terms {
    /// The kind of network that it belongs to.
    pub network: Network,
    pub info: NodeInfo,
    /// Grows whenever home turns out to have lost articles, as after a restore from backup.
    pub losses: u64,
    /// Whether it answers `XUN-RECONCILE`.
    pub reconciles: bool,
    /// What it advertises, if it is a server.
    pub capabilities: Capabilities,
    /// The files that it carries, if it carries any.
    pub files: Option<FilePolicy>,
    /// What a node's own configuration said when we connected, if `node_config` names that.
    pub node: Option<NodeConfig>,
}

impl Terms {
    /// The article's files that home carries.
    pub fn carried_files(&self, article: &Article) -> Vec<Blob> {
        self.files.as_ref().map(|policy| policy.carried(article)).unwrap_or_default()
    }

    /// How long it keeps posts, in seconds.
    pub fn retention(&self) -> Timestamp {
        Timestamp::from(self.info.policy.retention_days) * DAY
    }
}

/// What became of a batch handed to home.
pub struct Taken {
    /// Each article's outcome. One that was never tried is declined as `Queued`.
    pub outcomes: Vec<Outcome>,
    /// What ended the batch early.
    pub failure: Option<NntpError>,
    /// What went wrong with the last article that is declined as `HomeFailed`.
    pub error: Option<NntpError>,
}

#[derive(Clone, Debug)]
pub struct Unread {
    pub outcome: Outcome,
    /// What went wrong, if home failed at it.
    pub error: Option<NntpError>,
}

impl From<Outcome> for Unread {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, error: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    /// The count of its articles, and their lowest and highest number.
    Carried([u64; 3]),
    /// Its owner has removed it.
    Removed,
    Unknown,
}

pub type Ids = BoxStream<'static, Result<Vec<MessageId>, HomeError>>;

/// What both kinds of home do. Results that are lists follow the order of the arguments.
#[async_trait]
pub trait ArticleStore: Send + Sync {
    /// Home's key-bound state. Hold the lock briefly, or clone a snapshot.
    fn index(&self) -> &RwLock<Index>;

    /// The terms as last seen, without asking. None before the first contact.
    fn known_terms(&self) -> Option<Arc<Terms>>;

    /// Makes sure that home is there, and gives its terms.
    async fn terms(&self) -> Result<Arc<Terms>, HomeError>;

    async fn date(&self) -> Result<Timestamp, HomeError>;

    /// Whether home has, or has had, each article.
    async fn knows(&self, ids: &[&MessageId]) -> Result<Vec<bool>, HomeError>;

    /// All of the articles, or with a `draw` the first and as many more as it has room for.
    async fn articles(
        &self,
        ids: &[&MessageId],
        draw: Option<&Arc<Draw>>,
    ) -> Result<Vec<Result<Bytes, Unread>>, HomeError>;

    /// The current manifests of distinct groups, with their Message-IDs.
    async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, HomeError>;

    async fn group(&self, group: &GroupId) -> Result<GroupState, HomeError>;

    async fn news(&self, groups: &Wildmat, since: Timestamp) -> Result<Ids, HomeError>;

    /// Hands in checked articles, prerequisites first. They are safe after [`Self::flush`].
    async fn take(&self, articles: Vec<Article>) -> Result<Taken, HomeError>;

    /// Returns once all that was taken would survive a power cut.
    async fn flush(&self) -> Result<(), HomeError>;

    /// Does the housekeeping. Call it every minute or so, and before stopping.
    async fn tidy(&self) -> Result<(), HomeError>;
}

/// The operator's news server, or the embedded store.
pub enum Home {
    /// A server, which articles also reach by other ways than through the engine.
    Server(Box<NewsServer>),
    /// The embedded store, which holds only key-bound manifests and their removals.
    Embedded(Embedded),
}

impl std::ops::Deref for Home {
    type Target = dyn ArticleStore;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Server(server) => &**server,
            Self::Embedded(embedded) => embedded,
        }
    }
}

impl Home {
    /// Opens the home that `config` names. Blocks, but dials nothing.
    pub fn open(config: &Config, keys: &Keys, store: &Store, clock: &Clock) -> Result<Self, HomeError> {
        Ok(match &config.home {
            HomeConfig::Server(server) => Self::Server(NewsServer::open(config, server, keys, store)?.into()),
            HomeConfig::Embedded(policy) => {
                Self::Embedded(Embedded::open(config, policy, keys, store, clock)?)
            }
        })
    }

    pub fn server(&self) -> Option<&NewsServer> {
        if let Self::Server(server) = self { Some(server) } else { None }
    }

    pub fn embedded(&self) -> Option<&Embedded> {
        if let Self::Embedded(embedded) = self { Some(embedded) } else { None }
    }

    /// The Message-ID of a key-bound group's manifest, according to the index.
    pub fn item(&self, key: impl Into<Key>) -> Option<MessageId> {
        self.index().read().get(key.into()).cloned()
    }

    /// Whether a check of the index could change it.
    pub fn index_may_lag(&self) -> bool {
        match self {
            Self::Server(server) => server.known_terms().is_none_or(|terms| terms.reconciles),
            Self::Embedded(embedded) => embedded.has_expired(),
        }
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

    /// Those of `ids` that home does not know.
    pub async fn unknown(&self, ids: Vec<MessageId>) -> Result<Vec<MessageId>, HomeError> {
        let known = self.knows(&ids.iter().collect::<Vec<_>>()).await?;
        Ok(ids.into_iter().zip(known).filter(|(_, known)| !known).map(|(id, _)| id).collect())
    }

    /// The current manifests of those of `groups` that have one.
    pub async fn manifests_of(
        &self,
        mut groups: Vec<GroupId>,
    ) -> Result<HashMap<GroupId, Article>, HomeError> {
        groups.sort_unstable();
        groups.dedup();
        let found = self.manifests(&groups).await?;
        let found = found.into_iter().map(|found| found.ok_or(Outcome::Missing.into())).collect();
        let manifests = parse_all(Network::Unseenet, found).await;
        Ok(groups
            .into_iter()
            .zip(manifests)
            .filter_map(|(group, manifest)| Some((group, manifest.ok()?)))
            .collect())
    }

    /// Articles by Message-ID, parsed. They must be few or small, as they are read outside the memory budget.
    pub async fn parsed(&self, ids: &[&MessageId]) -> Result<Vec<Result<Article, Unread>>, HomeError> {
        self.parsed_within(ids, None).await
    }

    /// Like [`ArticleStore::articles`], but parsed.
    pub async fn parsed_within(
        &self,
        ids: &[&MessageId],
        draw: Option<&Arc<Draw>>,
    ) -> Result<Vec<Result<Article, Unread>>, HomeError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let read = ids
            .iter()
            .zip(self.articles(ids, draw).await?)
            .map(|(&id, raw)| Ok((id.clone(), raw?)))
            .collect();
        Ok(parse_all(self.network().await?, read).await)
    }
}

async fn parse_all(
    network: Network,
    articles: Vec<Result<(MessageId, Bytes), Unread>>,
) -> Vec<Result<Article, Unread>> {
    let is_work = articles.iter().any(Result::is_ok);
    let parse = move |(id, raw)| network.parse(&id, raw).map_err(|refusal| Outcome::from(refusal).into());
    let parse_all = move || articles.into_iter().map(|read| read.and_then(parse)).collect();
    if is_work { crate::runtime::blocking(parse_all).await } else { parse_all() }
}
