//! The fetch actor. It handles one message at a time, so home gets each article after what that depends on, and the
//! index is never checked in the middle of a batch.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::held_back::AgedManifests;
use super::{awaiting, prerequisites};
use crate::actors::announce::{Announcer, Origin};
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::health::{Duty, Observation};
use crate::actors::peer::Peer;
use crate::actors::supervisor::Actor;
use crate::home::{Home, HomeError, Taken, Terms};
use crate::nntp::NntpError;
use crate::protocol::{Article, GroupId, Kind, Refusal};
use crate::rules::inbound::outdated_manifests;
use crate::rules::outbound::needs_known_origin;
use crate::rules::{Outcome, Reason};

const UNTRIED: Outcome = Outcome::Declined(Reason::Queued);

/// The actor holds this from giving home a batch until it has announced that.
pub(super) type Delivering = Arc<tokio::sync::Mutex<()>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Pushed,
    Pulled,
    /// Pulled as part of a large fill.
    Filled,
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
    delivering: Delivering,
    aged: AgedManifests,
}

impl Actor for FetchActor {}

impl FetchActor {
    pub fn new(announcer: &Arc<Announcer>, delivering: &Delivering) -> Self {
        let (context, delivering) = (announcer.context.clone(), delivering.clone());
        Self { context, announcer: announcer.clone(), delivering, aged: AgedManifests::default() }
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

    pub(super) async fn deliver(&mut self, delivery: Delivery) -> Result<Delivered, Failure> {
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
        let ordered: Vec<_> = order.iter().map(|&at| &articles[at]).collect();
        let Taken { outcomes, failure, error } =
            self.hand_in(&terms, peer.as_deref(), &ordered, source).await?;

        let judged = ordered.into_iter().zip(outcomes.iter().copied()).collect();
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
