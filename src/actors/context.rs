//! What all actors share. None of it changes while the engine runs.

use std::sync::Arc;

use super::failure::Failure;
use crate::config::{Config, Keys};
use crate::home::{Home, HomeError, Unread};
use crate::memory::{Budget, Draw, footprint};
use crate::metrics::Metrics;
use crate::protocol::{Article, MAX_ARTICLE, MessageId, Network};
use crate::runtime::{Clock, blocking};
use crate::store::{Store, StoreError, Tables};

/// Articles read from home at a time.
pub(super) const READ_AT_ONCE: usize = 128;

/// The first of a list of home's articles.
pub(super) struct Part<'a> {
    pub ids: &'a [MessageId],
    pub articles: Vec<Result<Article, Unread>>,
    _draw: Arc<Draw>,
}

/// The settings and services of one running engine.
pub struct Context {
    /// The configuration at the start. A reload changes only [`Peers`](crate::actors::Peers).
    pub config: Config,
    pub store: Store,
    pub home: Home,
    pub metrics: Arc<Metrics>,
    pub(crate) memory: Budget,
    pub(crate) keys: Keys,
    pub(crate) clock: Clock,
    pub(crate) tables: Tables,
}

impl Context {
    pub(super) fn open(
        config: Config,
        keys: Keys,
        clock: Clock,
        metrics: Arc<Metrics>,
    ) -> Result<Self, HomeError> {
        let store = Store::open(&config.data_dir)?;
        let home = Home::open(&config, &keys, &store, &clock)?;
        let tables = Tables::open(&store)?;
        let memory = Budget::new(config.limits.memory.bytes());
        Ok(Self { config, store, home, metrics, memory, keys, clock, tables })
    }

    /// Runs work on the store off the network thread.
    pub(crate) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let context = self.clone();
        blocking(move || work(&context)).await
    }

    /// Reads as many of `rest` as the memory allows, and takes them off it. The actors that call this do not wait for
    /// memory, since transfers wait for them.
    pub(super) async fn read_part<'a>(
        &self,
        rest: &mut &'a [MessageId],
    ) -> Result<Option<Part<'a>>, HomeError> {
        let asked: Vec<_> = rest.iter().take(READ_AT_ONCE).collect();
        let draw = self.memory.transfers.account().draw_at_once(footprint(asked.len(), MAX_ARTICLE));
        let articles = self.home.parsed_within(&asked, Some(&draw)).await?;
        let ids = rest.split_off(..articles.len()).filter(|_| !asked.is_empty());
        Ok(ids.map(|ids| Part { ids, articles, _draw: draw }))
    }

    /// Returns once all that was taken and recorded would survive a power cut.
    pub(super) async fn make_durable(self: &Arc<Self>) -> Result<(), Failure> {
        self.home.flush().await?;
        Ok(self.on_disk(|context| context.store.sync()).await?)
    }

    /// Home's kind of network as last seen. It is the default until home has been reached.
    pub(crate) fn network(&self) -> Network {
        self.home.known_terms().map(|terms| terms.network).unwrap_or_default()
    }

    /// Whether only what home's own feed offers may leave. Beside INN, `newsfeeds` has rules that we cannot see.
    pub(crate) fn feed_decides(&self) -> bool {
        let has_feed = self.config.server().is_some_and(|server| server.feed_password.is_some());
        has_feed && self.config.listen.is_some() && self.network() == Network::Plain
    }

    /// The most bytes that any article of home's network may have.
    pub(crate) fn largest_article(&self) -> usize {
        self.home.known_terms().map_or(0, |terms| terms.info.policy.max_size).max(MAX_ARTICLE)
    }
}
