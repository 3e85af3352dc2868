//! What all actors share. None of it changes while the engine runs.

use std::sync::Arc;

use super::failure::Failure;
use crate::config::{Config, Keys};
use crate::home::{Home, HomeError};
use crate::metrics::Metrics;
use crate::protocol::{MAX_ARTICLE, Network};
use crate::runtime::{Clock, blocking};
use crate::store::{Store, StoreError, Tables};

/// The settings and services of one running engine.
pub struct Context {
    /// The configuration at the start. A reload changes only [`Peers`](crate::actors::Peers).
    pub config: Config,
    pub store: Store,
    pub home: Home,
    pub metrics: Arc<Metrics>,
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
        Ok(Self { config, store, home, metrics, keys, clock, tables })
    }

    /// Runs work on the store off the network thread.
    pub(crate) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let context = self.clone();
        blocking(move || work(&context)).await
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
