//! The fetch actor. It handles one message at a time, so home gets each article after what that depends on, and the
//! index is never checked in the middle of a batch.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::held_back::AgedManifests;
use super::{awaiting, holding, prerequisites};
use crate::actors::announce::{Announcer, Origin};
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::files::Files;
use crate::actors::health::{Duty, Observation};
use crate::actors::peer::{Batch, Peer, Try};
use crate::actors::supervisor::Actor;
use crate::home::{Home, HomeError, Taken, Terms};
use crate::nntp::NntpError;
use crate::protocol::{Article, GroupId, Kind, MessageId, Refusal};
use crate::rules::inbound::outdated_manifests;
use crate::rules::outbound::needs_known_origin;
use crate::rules::{Outcome, Reason};
use crate::store::Direction;

const UNTRIED: Outcome = Outcome::Declined(Reason::Queued);

/// The actor holds this from giving home a batch until it has announced that.
pub(super) type Delivering = Arc<tokio::sync::Mutex<()>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Pushed,
    Pulled,
    /// Pulled as part of a large fill.
    Filled,
    /// Held until now for their files.
    Held,
}

pub(super) struct Delivery {
    /// The sender, or None for the operator.
    pub peer: Option<Arc<Peer>>,
    pub articles: Vec<Article>,
    pub source: Source,
    /// Whether an article whose prerequisite is missing comes back, so that the caller can fetch that.
    pub may_wait: bool,
}

/// One article after a delivery.
pub(super) struct Judged {
    pub article: Article,
    pub outcome: Outcome,
    /// The groups whose manifests home needs first. If there are any, the article is still queued.
    pub needs: Vec<GroupId>,
}

/// The reply to a [`Delivery`]. It means that home has judged the articles, not that they are on disk.
#[derive(Default)]
pub(super) struct Delivered {
    pub articles: Vec<Judged>,
    /// What ended the delivery early.
    pub failure: Option<NntpError>,
    /// What went wrong with the last article at which home failed.
    pub error: Option<NntpError>,
}

pub(crate) struct FetchActor {
    context: Arc<Context>,
    announcer: Arc<Announcer>,
    files: Files,
    delivering: Delivering,
    aged: AgedManifests,
}

impl Actor for FetchActor {
    async fn wake(&mut self) {
        let handed_in = self.hand_in_held().await;
        self.announcer.health.note_failure(handed_in.as_ref().err()).await;
    }
}

impl FetchActor {
    pub fn new(announcer: &Arc<Announcer>, files: &Files, delivering: &Delivering) -> Self {
        let (context, delivering) = (announcer.context.clone(), delivering.clone());
        Self {
            context,
            announcer: announcer.clone(),
            files: files.clone(),
            delivering,
            aged: AgedManifests::default(),
        }
    }

    /// Checks the index against home. Callers that waited behind one check share the next.
    pub(super) async fn check_index(&mut self, asked_at: Instant) -> Result<(), HomeError> {
        let (health, began) = (&self.announcer.health, Instant::now());
        if health.condition().index_checked < Some(asked_at) {
            match &self.context.home {
                Home::Server(server) => self.aged.note_changes(server.check_index().await?),
                Home::Embedded(embedded) => embedded.expire().await?,
            }
            health.note(Observation::IndexChecked(began)).await;
        }
        Ok(())
    }

    /// Hands in a batch, but holds the articles whose files are not at hand.
    pub(super) async fn deliver(&mut self, delivery: Delivery) -> Result<Delivered, Failure> {
        self.hurry(holding::updated_groups(&delivery.articles), HashSet::new()).await?;
        let delivered = self.deliver_batch(delivery).await?;
        // Home defers a comment until it has the post that the comment answers.
        let deferred =
            delivered.articles.iter().filter(|it| it.outcome == Outcome::Declined(Reason::Deferred));
        self.hurry(HashSet::new(), deferred.flat_map(|it| it.article.references()).collect()).await?;
        Ok(delivered)
    }

    /// Hands in the held articles in these groups or with these IDs now. Their files follow while home asks.
    async fn hurry(&mut self, groups: HashSet<GroupId>, ids: HashSet<MessageId>) -> Result<(), Failure> {
        let carries_files = self.context.home.known_terms().is_some_and(|terms| terms.files.is_some());
        if carries_files && !(groups.is_empty() && ids.is_empty()) && self.files.hurry(groups, ids).await? {
            while self.hand_in_held().await? {}
        }
        Ok(())
    }

    /// Hands in the next held articles that are ready. Returns whether there were any.
    async fn hand_in_held(&mut self) -> Result<bool, Failure> {
        let ready = self.files.ready().await?;
        for of_one_peer in ready.chunk_by(|one, next| one.0 == next.0) {
            // The sender may have been removed or renamed. Home alone would have had its article by then.
            let peer = self.announcer.peers.get(&of_one_peer[0].0);
            let articles = of_one_peer.iter().filter_map(|(.., copy)| copy.clone()).collect();
            let delivery = Delivery { peer: peer.clone(), articles, source: Source::Held, may_wait: false };
            let delivered = self.deliver_batch(delivery).await?;
            self.record_held(peer, delivered).await?;
            let ids: Vec<_> = of_one_peer.iter().map(|(_, id, _)| id.clone()).collect();
            let (peers, released) = (self.announcer.peers.clone(), ids.clone());
            self.context.on_disk(move |_| holding::reopen_entries(&peers, &released)).await?;
            self.files.release(ids).await?;
        }
        Ok(!ready.is_empty())
    }

    /// Writes what became of held articles to the ledgers. If home has failed, they stay held.
    async fn record_held(&self, peer: Option<Arc<Peer>>, delivered: Delivered) -> Result<(), Failure> {
        if let Some(failure) = delivered.failure {
            return Err(HomeError::Link(failure).into());
        }
        let tried = |it: Judged| Try { id: it.article.id().clone(), difference: None, outcome: it.outcome };
        let tries: Vec<_> = delivered.articles.into_iter().map(tried).collect();
        let (peers, last_stored) =
            (self.announcer.peers.clone(), self.announcer.health.condition().last_stored);
        let record = move |_: &Context| {
            let at_home =
                tries.iter().filter(|it| matches!(it.outcome, Outcome::Accepted | Outcome::Duplicate));
            holding::settle_entries(&peers, &at_home.map(|it| it.id.clone()).collect::<Vec<_>>())?;
            peer.map(|peer| peer.record_tries(Direction::In, tries, Batch::Whole, last_stored)).transpose()
        };
        let failures = self.context.on_disk(record).await?.unwrap_or_default();
        if let Some(error) = delivered.error.filter(|_| failures.home > 0) {
            self.announcer.health.note(Observation::Failed(HomeError::Storing(error))).await;
        }
        Ok(())
    }

    async fn deliver_batch(&mut self, delivery: Delivery) -> Result<Delivered, Failure> {
        let Delivery { peer, articles, source, may_wait } = delivery;
        let terms = self.context.home.terms().await?;
        let mut order: Vec<_> = (0..articles.len()).collect();
        order.sort_by_key(|&at| articles[at].delivery_rank());
        let mut results = vec![(UNTRIED, Vec::new()); articles.len()];
        if may_wait {
            for (at, groups) in prerequisites::known_missing(&self.context, &terms, &articles, &mut order) {
                results[at].1 = groups;
            }
        }
        let in_order = |order: &[usize]| order.iter().map(|&at| &articles[at]).collect::<Vec<_>>();
        let may_be_held = |at: &mut usize| {
            peer.is_some()
                && source != Source::Held
                && holding::may_be_held(&self.context, &terms, &articles[*at], &articles)
        };
        let mut with_files: Vec<_> = order.extract_if(.., may_be_held).collect();
        let mut taken = self.hand_in(&terms, peer.as_deref(), &in_order(&order), source).await?;
        // Articles with files come second, since the others may be what they depend on.
        if let Some(peer) = peer.as_ref().filter(|_| !with_files.is_empty() && taken.failure.is_none()) {
            let was_pushed = source == Source::Pushed;
            let held = holding::hold(&self.files, &terms, peer, in_order(&with_files), was_pushed).await?;
            for at in with_files.extract_if(.., |at| held.contains(articles[*at].id())) {
                results[at].0 = Outcome::Declined(Reason::AwaitsFiles);
            }
            let Taken { outcomes, failure, error } =
                self.hand_in(&terms, Some(peer), &in_order(&with_files), source).await?;
            taken = Taken {
                outcomes: [taken.outcomes, outcomes].concat(),
                failure,
                error: error.or(taken.error),
            };
            order.extend(with_files);
        }
        let Taken { outcomes, failure, error } = taken;

        let judged = in_order(&order).into_iter().zip(outcomes.iter().copied()).collect();
        let mut causes = match failure {
            None => prerequisites::diagnose(&self.context, &terms, judged).await?.into_iter(),
            Some(_) => Default::default(),
        };
        let mut awaited = Vec::new();
        for (at, outcome) in order.into_iter().zip(outcomes) {
            let groups = causes.next().unwrap_or_default();
            if may_wait && !groups.is_empty() {
                results[at].1 = groups;
            } else {
                results[at].0 = outcome;
                awaited.extend(groups.into_iter().map(|group| (group, articles[at].id().clone())));
            }
        }
        if let Some(peer) = peer.filter(|_| !awaited.is_empty()) {
            peer.on_disk(|peer| awaiting::record(peer, awaited)).await?;
        }
        let judged = |(article, (outcome, needs))| Judged { article, outcome, needs };
        Ok(Delivered { articles: articles.into_iter().zip(results).map(judged).collect(), failure, error })
    }

    /// Gives home the articles, and queues those that it takes for the other peers.
    async fn hand_in(
        &mut self,
        terms: &Terms,
        peer: Option<&Peer>,
        articles: &[&Article],
        source: Source,
    ) -> Result<Taken, Failure> {
        let origin = match peer {
            Some(peer) => Origin::Peer { peer, is_filling: source == Source::Filled },
            None => Origin::Home { first_seen: self.context.clock.now() },
        };
        // If we crashed after home had taken a removal, only this record would show that it may be passed on.
        let record = |removal: &Article| (removal.id().clone(), origin.source());
        let removals: Vec<_> =
            articles.iter().copied().filter(|it| needs_known_origin(it)).map(record).collect();
        if !removals.is_empty() {
            let write = move |context: &Context| {
                context.tables.handing_in.insert(&removals, &context.clock.now())?;
                context.store.sync()
            };
            self.context.on_disk(write).await?;
        }
        let _delivering = self.delivering.clone().lock_owned().await;
        let taken = self.take(terms, articles.iter().copied().cloned().collect()).await?;
        if taken.outcomes.contains(&Outcome::Accepted) {
            self.announcer.health.note(Observation::Succeeded(Duty::Storing)).await;
        }

        let (mut to_announce, mut answered) = (Vec::new(), Vec::new());
        for (&article, &outcome) in articles.iter().zip(&taken.outcomes) {
            let is_removal = needs_known_origin(article);
            // A removal that was sent again after a broken connection looks like a duplicate.
            if outcome == Outcome::Accepted || (outcome == Outcome::Duplicate && is_removal) {
                to_announce.push(article);
            }
            if is_removal && !matches!(outcome, Outcome::Declined(reason) if reason.is_undecided()) {
                answered.push(record(article));
            }
        }
        self.announcer.announce(&to_announce, origin).await?;
        if !answered.is_empty() {
            self.context.on_disk(move |context| context.tables.handing_in.remove(&answered)).await?;
        }
        Ok(taken)
    }

    /// Gives home the articles. A server does not get the manifests that are outdated or held back.
    async fn take(&mut self, terms: &Terms, articles: Vec<Article>) -> Result<Taken, HomeError> {
        let home = &self.context.home;
        let Some(server) = home.server() else { return home.take(articles).await };
        // The index may lag behind home, so the serials are asked for.
        let manifests = articles.iter().filter(|article| article.kind() == Kind::Manifest);
        let held = home.manifests_of(manifests.map(|manifest| manifest.group().clone()).collect()).await?;
        held.values().for_each(|manifest| server.note_current(manifest));
        let mut outcomes = outdated_manifests(&articles, &held);
        let aged = self.aged.hold_back(&self.context, terms, &articles, &held, &mut outcomes).await?;

        let places: Vec<_> = (0..articles.len()).filter(|&at| outcomes[at].is_none()).collect();
        let taken = home.take(places.iter().map(|&at| articles[at].clone()).collect()).await?;
        let mut renewed = HashSet::new();
        for (at, &outcome) in places.into_iter().zip(&taken.outcomes) {
            outcomes[at] = Some(outcome).filter(|&outcome| outcome != UNTRIED);
            if outcome == Outcome::Accepted && articles[at].kind() == Kind::Manifest {
                self.aged.note_added(aged[at].into());
                renewed.insert(articles[at].group());
            }
        }
        // A manifest that lost only to another of this batch is stale once home has taken that one.
        let settle = |(article, outcome): (&Article, Option<Outcome>)| match outcome {
            Some(UNTRIED) if renewed.contains(article.group()) => Refusal::Stale.into(),
            Some(UNTRIED) if taken.failure.is_none() => Outcome::Declined(Reason::Deferred),
            outcome => outcome.unwrap_or(UNTRIED),
        };
        Ok(Taken { outcomes: articles.iter().zip(outcomes).map(settle).collect(), ..taken })
    }
}
