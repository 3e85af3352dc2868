//! The embedded store: a mirror of key-bound state, with every rule of a server applied.

mod admit;
mod locations;
mod recovery;
mod shelf;
mod tables;
mod upkeep;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use parking_lot::RwLock;

use self::shelf::Shelf;
use super::{ArticleStore, GroupState, HomeError, Ids, Taken, Terms, Unread};
use crate::config::{Config, Keys};
use crate::memory::Draw;
use crate::protocol::{
    Article, GroupId, KeyBound, MessageId, MinRipe, NodeInfo, Policy, Refusal, Timestamp, VERIFIES_RIPENING,
    Wildmat, mirror,
};
use crate::reconcile::Index;
use crate::rules::Outcome;
use crate::runtime::{Clock, blocking};
use crate::store::{Store, StoreError};

/// Reading this many cached articles takes less time than handing the work to another thread.
const READ_IN_PLACE: usize = 8;

pub struct Embedded {
    shelf: Arc<Shelf>,
    terms: Arc<Terms>,
    key_bound: KeyBound,
    clock: Clock,
}

impl Embedded {
    /// Reads the catalog. Blocks.
    pub fn open(
        config: &Config,
        policy: &Policy,
        keys: &Keys,
        store: &Store,
        clock: &Clock,
    ) -> Result<Self, HomeError> {
        Self::check_build(policy)?;
        let info = NodeInfo {
            name: config.name.clone().unwrap_or_else(|| "instep".into()),
            software: concat!("instep ", env!("CARGO_PKG_VERSION")).into(),
            node_key: Some(keys.engine.public()),
            policy: policy.clone(),
            blobs: Default::default(),
            key_bound: config.key_bound.clone(),
        };
        Ok(Self {
            shelf: Arc::new(Shelf::load(store, &config.key_bound_names, clock.now())?),
            terms: Arc::new(Terms {
                network: Default::default(),
                info,
                losses: 0,
                reconciles: true,
                capabilities: Default::default(),
                files: None,
                node: None,
            }),
            key_bound: config.key_bound_names.clone(),
            clock: clock.clone(),
        })
    }

    /// Fails if this build would have to take ripening proofs on trust to follow `policy`.
    pub fn check_build(policy: &Policy) -> Result<(), HomeError> {
        if VERIFIES_RIPENING || policy.min_ripe == MinRipe::Waived {
            Ok(())
        } else {
            Err(HomeError::NeedsVdf)
        }
    }

    /// Takes out the manifests whose time has come.
    pub async fn expire(&self) -> Result<(), HomeError> {
        if self.has_expired() { self.on_shelf(|_, _| Ok(())).await } else { Ok(()) }
    }

    pub fn has_expired(&self) -> bool {
        self.shelf.has_expired(self.clock.now())
    }

    pub fn removal(&self, group: &GroupId) -> Option<MessageId> {
        self.shelf.removal(group.into())
    }

    pub fn removals(&self) -> Vec<MessageId> {
        self.shelf.tables.read().removals.values().copied().map(MessageId::from_packed).collect()
    }

    /// Applies the checks that a server would, as far as they need no state. They may be slow.
    pub fn examine(&self, article: &Article) -> Result<(), Refusal> {
        mirror::examine(article, &self.terms.info.policy, &self.key_bound)
    }

    async fn on_shelf<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shelf, Timestamp) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, HomeError> {
        let (shelf, now) = (self.shelf.clone(), self.clock.now());
        let work = move || {
            shelf.expire(now)?;
            work(&shelf, now)
        };
        Ok(blocking(work).await?)
    }
}

/// Reads the first article, and the others for as long as `draw` has room.
fn read_within<Id, E>(
    ids: &[Id],
    draw: &Option<Arc<Draw>>,
    read: impl Fn(&Id) -> Result<Option<Bytes>, E>,
) -> Result<Vec<Result<Bytes, Unread>>, E> {
    let mut articles = Vec::with_capacity(ids.len());
    for id in ids {
        let raw = read(id)?;
        draw.iter().for_each(|draw| draw.spend(raw.as_ref().map_or(0, Bytes::len)));
        articles.push(raw.ok_or(Outcome::Missing.into()));
        if draw.as_ref().is_some_and(|draw| !draw.has_room()) {
            break;
        }
    }
    Ok(articles)
}

#[async_trait]
impl ArticleStore for Embedded {
    fn index(&self) -> &RwLock<Index> {
        &self.shelf.index
    }

    fn known_terms(&self) -> Option<Arc<Terms>> {
        Some(self.terms.clone())
    }

    async fn terms(&self) -> Result<Arc<Terms>, HomeError> {
        Ok(self.terms.clone())
    }

    async fn date(&self) -> Result<Timestamp, HomeError> {
        Ok(self.clock.now())
    }

    async fn knows(&self, ids: &[&MessageId]) -> Result<Vec<bool>, HomeError> {
        Ok(ids.iter().map(|id| self.shelf.holds(id)).collect())
    }

    async fn articles(
        &self,
        ids: &[&MessageId],
        draw: Option<&Arc<Draw>>,
    ) -> Result<Vec<Result<Bytes, Unread>>, HomeError> {
        let draw = draw.cloned();
        if ids.len() <= READ_IN_PLACE
            && !self.shelf.has_expired(self.clock.now())
            && let Ok(articles) = read_within(ids, &draw, |id| self.shelf.read_cached(id).ok_or(()))
        {
            return Ok(articles);
        }
        let ids: Vec<_> = ids.iter().copied().cloned().collect();
        self.on_shelf(move |shelf, _| read_within(&ids, &draw, |id| shelf.read(id))).await
    }

    async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, HomeError> {
        if groups.len() <= READ_IN_PLACE && !self.shelf.has_expired(self.clock.now()) {
            let cached = |group: &GroupId| {
                let id = self.shelf.index.read().get(group.into()).cloned();
                id.map_or(Some(None), |id| Some(self.shelf.read_cached(&id)?.map(|raw| (id, raw))))
            };
            if let Some(manifests) = groups.iter().map(cached).collect() {
                return Ok(manifests);
            }
        }
        let groups = groups.to_vec();
        self.on_shelf(move |shelf, _| groups.iter().map(|group| shelf.manifest(group)).collect()).await
    }

    async fn group(&self, group: &GroupId) -> Result<GroupState, HomeError> {
        self.expire().await?;
        let is_held = self.shelf.index.read().get(group.into()).is_some();
        Ok(match self.removal(group) {
            Some(_) => GroupState::Removed,
            None if is_held => GroupState::Carried([1; 3]),
            None => GroupState::Unknown,
        })
    }

    async fn news(&self, groups: &Wildmat, since: Timestamp) -> Result<Ids, HomeError> {
        let segments =
            self.on_shelf(move |shelf, _| shelf.flush().map(|()| shelf.segments_since(since))).await?;
        let (shelf, groups) = (self.shelf.clone(), groups.clone());
        let list = move |segment| {
            let (shelf, groups) = (shelf.clone(), groups.clone());
            blocking(move || Ok(shelf.received_since(segment, &groups, since)?))
        };
        Ok(futures::stream::iter(segments).then(list).boxed())
    }

    async fn take(&self, articles: Vec<Article>) -> Result<Taken, HomeError> {
        let terms = self.terms.clone();
        let outcomes =
            self.on_shelf(move |shelf, now| shelf.admit(&articles, &terms.info.policy, now)).await?;
        Ok(Taken { outcomes, failure: None, error: None })
    }

    async fn flush(&self) -> Result<(), HomeError> {
        self.on_shelf(|shelf, _| shelf.flush()).await
    }

    async fn tidy(&self) -> Result<(), HomeError> {
        self.on_shelf(|shelf, _| shelf.flush().and_then(|()| shelf.compact())).await
    }
}
