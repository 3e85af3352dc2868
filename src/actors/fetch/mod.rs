//! The fetch actor: the only way into home, for pulled and pushed articles alike.
//!
//! It takes one batch at a time, so that home gets each article after what it depends on.

mod checks;
mod prerequisites;
mod published;
mod pushed;

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use actix::{Actor, Addr, AtomicResponse, Context, Handler, Message, Supervised, WrapFuture};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::pushed::Promised;
use super::claims::Claims;
use super::feed::Origin;
use super::home_health::Duty;
use super::supervisor::Wake;
use super::{Failure, Peer, Shared};
use crate::home::{Outcome, Taken};
use crate::nntp::NntpError;
use crate::protocol::{Article, GroupId, Kind, MessageId};
use crate::reconcile::{Division, Key};

/// Pulled batches that may be with the actor: one at work and one ready. A pushed one never waits for more.
const PULLED_AHEAD: usize = 2;

/// What one peer at a time is asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    Article(MessageId),
    Group(Key),
}

/// How a batch came.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Pushed,
    Pulled,
    /// Pulled as part of a large fill.
    Filled,
}

/// Checked articles for home. The reply means that home has judged them, not that they are on disk.
pub(super) struct Delivery {
    /// None for the operator.
    pub peer: Option<Arc<Peer>>,
    pub articles: Vec<Article>,
    pub source: Source,
    /// Whether an article may come back for lack of a manifest, rather than take its chance.
    pub may_wait: bool,
}

/// What became of one article of a [`Delivery`].
pub(super) enum Verdict {
    Final(Outcome),
    /// Home needs these groups' manifests first.
    Needs(Vec<GroupId>),
}

/// What became of a [`Delivery`].
pub(super) struct Delivered {
    pub verdicts: Vec<(Article, Verdict)>,
    /// What ended it early.
    pub failure: Option<NntpError>,
    /// What went wrong with the last article at which home failed.
    pub error: Option<NntpError>,
}

type Verdicts = Result<Delivered, Failure>;

impl Message for Delivery {
    type Result = Verdicts;
}

/// The way to the fetch actor.
pub(super) struct Intake {
    actor: Addr<FetchActor>,
    pub claims: Arc<Claims<Claim>>,
    pub division: Division,
    filled: Mutex<Weak<AtomicUsize>>,
    pulled_ahead: Semaphore,
    /// One permit for each batch being checked.
    processors: Semaphore,
}

impl Intake {
    pub fn new(actor: Addr<FetchActor>) -> Self {
        let processors = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from));
        Self {
            actor,
            claims: Claims::new(),
            division: Division::default(),
            filled: Mutex::default(),
            pulled_ahead: Semaphore::new(PULLED_AHEAD),
            processors,
        }
    }

    /// The count of manifests that passes hand in. Passes that overlap share one, as they are one fill.
    pub fn fill_count(&self) -> Arc<AtomicUsize> {
        let mut filled = self.filled.lock();
        let count = filled.upgrade().unwrap_or_default();
        *filled = Arc::downgrade(&count);
        count
    }

    pub async fn deliver(&self, delivery: Delivery) -> Verdicts {
        let _turn =
            if delivery.source == Source::Pushed { None } else { self.pulled_ahead.acquire().await.ok() };
        let Delivery { peer, articles, source, may_wait } = delivery;
        let mut all = Delivered { verdicts: Vec::new(), failure: None, error: None };
        for articles in split_at_updates(articles) {
            let part = self.actor.send(Delivery { peer: peer.clone(), articles, source, may_wait }).await??;
            all.verdicts.extend(part.verdicts);
            (all.failure, all.error) = (all.failure.or(part.failure), part.error.or(all.error));
        }
        Ok(all)
    }

    /// Returns once the batches that have been begun are through.
    pub async fn caught_up(&self) -> Result<(), Failure> {
        Ok(self.actor.send(Wake).await?)
    }
}

/// Within a batch, manifests go first. One that may forbid the posts that came before it begins a new batch.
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

pub(super) struct FetchActor(pub Arc<Shared>);

impl Actor for FetchActor {
    type Context = Context<Self>;
}

impl Supervised for FetchActor {}

impl Handler<Wake> for FetchActor {
    type Result = ();

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) {}
}

impl Handler<Delivery> for FetchActor {
    type Result = AtomicResponse<Self, Verdicts>;

    fn handle(&mut self, delivery: Delivery, _: &mut Context<Self>) -> Self::Result {
        AtomicResponse::new(Box::pin(take(self.0.clone(), delivery).into_actor(self)))
    }
}

async fn take(shared: Arc<Shared>, Delivery { peer, articles, source, may_wait }: Delivery) -> Verdicts {
    let mut order: Vec<_> = (0..articles.len()).collect();
    order.sort_by_key(|&at| articles[at].delivery_rank());
    let mut verdicts: Vec<_> = articles.iter().map(|_| Verdict::Needs(Vec::new())).collect();
    let terms = shared.home.terms().await?;
    if may_wait {
        for (at, groups) in prerequisites::known_missing(&shared, &terms, &articles, &mut order) {
            verdicts[at] = Verdict::Needs(groups);
        }
    }
    let ordered: Vec<_> = order.iter().map(|&at| &articles[at]).collect();
    let Taken { outcomes, failure, error } = hand_in(&shared, peer.as_deref(), &ordered, source).await?;

    let judged = ordered.iter().copied().zip(outcomes.iter().copied()).collect();
    let mut causes = match failure {
        None => prerequisites::diagnose(&shared, &terms, judged).await?.into_iter(),
        Some(_) => Default::default(),
    };
    let mut awaiting = Vec::new();
    for (&at, &outcome) in order.iter().zip(&outcomes) {
        verdicts[at] = match (causes.next().unwrap_or_default(), &peer) {
            (groups, _) if may_wait && !groups.is_empty() => Verdict::Needs(groups),
            (groups, Some(peer)) => {
                awaiting.extend(
                    groups.into_iter().map(|group| (group, peer.slot.clone(), articles[at].id().clone())),
                );
                Verdict::Final(outcome)
            }
            (_, None) => Verdict::Final(outcome),
        };
    }
    if !awaiting.is_empty() {
        shared.on_disk(move |shared| shared.sets.awaiting.insert(&awaiting, shared.clock.now())).await?;
    }
    Ok(Delivered { verdicts: articles.into_iter().zip(verdicts).collect(), failure, error })
}

/// Gives home the articles, and queues those that it takes for the other peers.
async fn hand_in(
    shared: &Arc<Shared>,
    peer: Option<&Peer>,
    articles: &[&Article],
    source: Source,
) -> Result<Taken, Failure> {
    let is_removal = |article: &Article| article.kind() == Kind::Removal;
    let record = |removal: &Article| (removal.id().clone(), peer.map(|peer| peer.config.name.clone()));
    // If we stopped after home had taken a removal, nothing else would show that it may be passed on.
    let removals: Vec<_> =
        articles.iter().filter(|article| is_removal(article)).map(|article| record(article)).collect();
    if !removals.is_empty() {
        let write = move |shared: &Shared| {
            shared.sets.handing_in.insert(&removals, shared.clock.now())?;
            shared.store.sync()
        };
        shared.on_disk(write).await?;
    }
    let taken = shared.home.take(articles.iter().copied().cloned().collect()).await?;
    if taken.outcomes.contains(&Outcome::Accepted) {
        shared.home_succeeded(Duty::Storing);
    }

    let (mut to_announce, mut answered) = (Vec::new(), Vec::new());
    for (&article, &outcome) in articles.iter().zip(&taken.outcomes) {
        // A removal that was sent again after a broken connection looks like a duplicate.
        if outcome == Outcome::Accepted || (outcome == Outcome::Duplicate && is_removal(article)) {
            to_announce.push(article);
        }
        if is_removal(article) && !matches!(outcome, Outcome::Declined(reason) if reason.is_undecided()) {
            answered.push(record(article));
        }
    }
    let origin = match peer {
        Some(peer) => Origin::Peer { peer, is_filling: source == Source::Filled },
        None => Origin::Home { first_seen: shared.clock.now() },
    };
    shared.announce(&to_announce, origin).await?;
    if !answered.is_empty() {
        shared.on_disk(move |shared| shared.sets.handing_in.remove(&answered)).await?;
    }
    Ok(taken)
}
