//! The way to the fetch actor, with the claims and checks that come before it.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::actor::{Delivered, Delivering, Delivery, FetchActor, Source};
use crate::actors::claims::Claims;
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::health::Health;
use crate::actors::peer::Peer;
use crate::actors::supervisor::Address;
use crate::home::Terms;
use crate::protocol::{Article, GroupId, Kind, MessageId, Timestamp};
use crate::reconcile::{Division, Index, Key};
use crate::rules::Reason;
use crate::rules::inbound::{Holdings, Inbound, Route};
use crate::runtime::blocking;
use crate::store::Interest;

/// The actor has at most this many pulled batches, so that a pushed batch is never far behind in its mailbox.
const PULLED_AHEAD: usize = 2;

/// The groups that a partial node keeps outside its ranges. A full node has none.
pub(crate) type KeptGroups = HashMap<GroupId, Interest>;

/// What only one peer at a time is asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    Article(MessageId),
    Group(Key),
}

pub struct Intake {
    pub(crate) context: Arc<Context>,
    pub(crate) health: Health,
    /// How the reconciliations under way share a fill.
    pub(crate) division: Division,
    pub(super) claims: Arc<Claims<Claim>>,
    pub(crate) delivering: Delivering,
    actor: Address<FetchActor>,
    kept: watch::Receiver<KeptGroups>,
    filled: Mutex<Weak<AtomicUsize>>,
    pulled_ahead: Semaphore,
    /// One permit for each batch being checked.
    processors: Semaphore,
}

impl Holdings for Intake {
    fn keeps(&self, group: &GroupId) -> bool {
        self.kept.borrow().contains_key(group)
    }

    fn holds(&self, group: &GroupId) -> bool {
        self.context.home.item(group).is_some()
    }
}

impl Intake {
    pub(crate) fn new(
        context: Arc<Context>,
        health: Health,
        actor: Address<FetchActor>,
        kept: watch::Receiver<KeptGroups>,
    ) -> Self {
        let processors = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from));
        let (division, filled, pulled_ahead) =
            (Division::default(), Mutex::default(), Semaphore::new(PULLED_AHEAD));
        Self {
            context,
            health,
            division,
            claims: Claims::new(),
            delivering: Arc::default(),
            actor,
            kept,
            filled,
            pulled_ahead,
            processors,
        }
    }

    /// Brings the index up to date with home.
    pub(crate) async fn check_index(&self) -> Result<(), Failure> {
        let asked_at = Instant::now();
        Ok(self.actor.ask(async move |actor| actor.check_index(asked_at).await).await??)
    }

    /// A snapshot of the index that is at most a second behind home.
    pub(crate) async fn current_index(&self) -> Result<Index, Failure> {
        let checked = self.health.condition().index_checked;
        if checked
            .is_none_or(|at| at.elapsed() >= Duration::from_secs(1) && self.context.home.index_may_lag())
        {
            self.check_index().await?;
        }
        Ok(self.context.home.index().read().clone())
    }

    /// Returns once the batch that home is being given has been announced.
    pub(crate) async fn wait_for_delivery(&self) {
        drop(self.delivering.lock().await);
    }

    pub(super) async fn deliver(&self, delivery: Delivery) -> Result<Delivered, Failure> {
        let Delivery { peer, articles, source, may_wait } = delivery;
        let _turn = if source == Source::Pushed { None } else { self.pulled_ahead.acquire().await.ok() };
        let mut all = Delivered::default();
        for articles in split_at_updates(articles) {
            let delivery = Delivery { peer: peer.clone(), articles, source, may_wait };
            let part = self.actor.ask(async |actor| actor.deliver(delivery).await).await??;
            all.articles.extend(part.articles);
            (all.failure, all.error) = (all.failure.or(part.failure), part.error.or(all.error));
        }
        Ok(all)
    }

    pub(crate) fn kept_groups(&self) -> Vec<GroupId> {
        self.kept.borrow().keys().cloned().collect()
    }

    /// The count of manifests that passes hand in. Passes that overlap share one, as they are one fill.
    pub(super) fn fill_count(&self) -> Arc<AtomicUsize> {
        let mut filled = self.filled.lock();
        let count = filled.upgrade().unwrap_or_default();
        *filled = Arc::downgrade(&count);
        count
    }

    pub(super) fn rules<'a>(&'a self, terms: &'a Terms) -> Inbound<'a> {
        let (network, policy, config) = (terms.network, &terms.info.policy, &self.context.config);
        Inbound { network, policy, key_bound: &config.key_bound_names, scope: &config.scope, holdings: self }
    }

    /// Checks the copies that `peer` sent under these Message-IDs.
    pub(super) async fn check(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        terms: &Arc<Terms>,
        copies: Vec<(MessageId, Route, Bytes)>,
    ) -> Vec<Result<Article, Reason>> {
        peer.metrics.fetched.inc_by(copies.len() as u64);
        let (intake, peer, terms) = (self.clone(), peer.clone(), terms.clone());
        let check =
            move |(id, route, raw), now| intake.rules(&terms).check(peer.sender(), &route, (&id, raw), now);
        self.check_with(copies, check).await
    }

    /// Applies `check`, and then the embedded store's slower checks, off the network thread.
    pub(super) async fn check_with<T: Send + 'static>(
        &self,
        copies: Vec<T>,
        check: impl Fn(T, Timestamp) -> Result<Article, Reason> + Send + Sync + 'static,
    ) -> Vec<Result<Article, Reason>> {
        let (context, now) = (self.context.clone(), self.context.clock.now());
        let check = Arc::new(move |copy| {
            let article = check(copy, now)?;
            context.home.embedded().map_or(Ok(()), |embedded| embedded.examine(&article))?;
            Ok(article)
        });
        // A batch is shared among the idle processors, since a peer that pushes has only one at a time here.
        let size = copies.len().div_ceil(self.processors.available_permits().max(1));
        let mut copies = copies.into_iter();
        let parts = std::iter::from_fn(|| (copies.len() > 0).then(|| copies.by_ref().take(size).collect()));
        let check_part = |part: Vec<T>| {
            let check = check.clone();
            async move {
                let _processor = self.processors.acquire().await;
                blocking(move || part.into_iter().map(&*check).collect::<Vec<_>>()).await
            }
        };
        join_all(parts.map(check_part)).await.into_iter().flatten().collect()
    }
}

/// Within a batch, manifests go first. So one that may forbid the posts that came before it begins a new batch.
fn split_at_updates(articles: Vec<Article>) -> Vec<Vec<Article>> {
    let (mut batches, mut batch, mut with_posts) = (Vec::new(), Vec::new(), HashSet::new());
    for article in articles {
        if article.is_later_manifest() && with_posts.contains(article.group()) {
            batches.push(std::mem::take(&mut batch));
            with_posts.clear();
        } else if article.kind() == Kind::Other {
            with_posts.insert(article.group().clone());
        }
        batch.push(article);
    }
    batches.push(batch);
    batches
}
