//! Putting home's new articles into the backlogs of the peers that should get them.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::context::Context;
use super::failure::Failure;
use super::health::{Duty, Health, Observation};
use super::peer::{Overflow, Peer, Peers};
use crate::home::Unread;
use crate::protocol::{Article, GroupId, Kind, MessageId, Network, Timestamp};
use crate::rules::{Entry, Lane, Outcome, Reason, outbound};
use crate::store::{Arrival, Direction};

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// The engine took them from this peer, perhaps as part of a large fill.
    Peer { peer: &'a Peer, is_filling: bool },
    /// `XUN-WATCH` has just reported them.
    Watched,
    /// Home has listed them, or the operator has handed them in.
    Home { first_seen: Timestamp },
    /// Home's own feed has offered them, after a privacy delay of its own.
    HomesFeed,
}

impl Origin<'_> {
    /// The name of the peer that sent the articles.
    pub fn source(self) -> Option<String> {
        if let Self::Peer { peer, .. } = self { Some(peer.config.name.clone()) } else { None }
    }

    fn is_fill(self) -> bool {
        matches!(self, Self::Peer { is_filling: true, .. })
    }

    /// When a post may go to the peer. None stands for one that could not be read.
    fn release_time(self, peer: &Peer, post: Option<&Article>, now: Timestamp) -> Timestamp {
        let arrival = match self {
            Self::Peer { .. } | Self::Watched => now,
            Self::Home { first_seen } => first_seen,
            // Home does not say when it got the article, and its date is the nearest that we have.
            Self::HomesFeed => post.and_then(Article::date).map_or(now, |date| date.min(now)),
        };
        peer.release_time(post.map(Article::group), arrival, now)
    }
}

/// A part of the engine that hears of every article that home accepts. It must not wait for the fetch actor.
#[async_trait]
pub(crate) trait Subscriber: Send + Sync {
    async fn accepted(&self, articles: &[&Article], origin: Origin<'_>) -> Result<(), Failure>;
}

/// What one peer is to get.
struct Share {
    peer: Arc<Peer>,
    entries: Vec<Entry>,
    /// The manifests that were left out as overflow.
    left_out: usize,
}

/// Queues articles for the peers. It has no state of its own, so the actors that hear of articles share one.
pub(crate) struct Announcer {
    pub context: Arc<Context>,
    pub peers: Peers,
    pub health: Health,
    pub subscribers: Vec<Box<dyn Subscriber>>,
}

impl Announcer {
    /// Queues articles that home has accepted. They are on disk after [`Context::make_durable`].
    pub async fn announce(&self, articles: &[&Article], origin: Origin<'_>) -> Result<(), Failure> {
        let Self { context, health, .. } = self;
        if articles.is_empty() {
            return Ok(());
        }
        if !matches!(origin, Origin::Peer { .. }) {
            context.metrics.feed_articles.inc_by(articles.len() as u64);
        }
        if matches!(origin, Origin::Watched) {
            health.note(Observation::Succeeded(Duty::Storing)).await;
        }
        for subscriber in &self.subscribers {
            subscriber.accepted(articles, origin).await?;
        }
        let (peers, network) = (self.recipients(origin), context.network());
        let posts = articles.iter().filter(|article| !peers.is_empty() && article.kind() != Kind::Manifest);
        let manifests = context.home.manifests_of(posts.map(|post| post.group().clone()).collect()).await?;
        let is_public =
            |article: &&Article| outbound::is_public(network, article, manifest_of(article, &manifests));
        if matches!(origin, Origin::Watched) && articles.iter().any(is_public) {
            health.note(Observation::FeedShouldOffer).await;
        }
        let shares = peers.into_iter().map(|peer| share(peer, articles, &manifests, origin)).collect();
        // Only a server tells us of an article a second time, so a fill of the embedded store needs no record.
        let is_recorded = context.home.server().is_some() || !origin.is_fill();
        let ids = articles.iter().filter(|_| is_recorded).map(|article| article.id().clone()).collect();
        self.write(shares, ids, origin).await
    }

    /// Reads articles that home has listed or reported, and queues them.
    pub async fn announce_ids(&self, ids: Vec<MessageId>, origin: Origin<'_>) -> Result<(), Failure> {
        let mut rest = &ids[..];
        while let Some(part) = self.context.read_part(&mut rest).await? {
            let (ids, read) = (part.ids, &part.articles);
            let articles = read.iter().flatten().filter(|article| !outbound::needs_known_origin(article));
            self.announce(&articles.collect::<Vec<_>>(), origin).await?;
            // nnrpd also denies an article that it cannot read just now.
            let is_plain = self.context.network() == Network::Plain;
            let may_be_there = |unread: &Unread| is_plain || unread.outcome != Outcome::Missing;
            let unread = ids.iter().zip(read).filter(|(_, read)| read.as_ref().is_err_and(may_be_there));
            self.announce_unread(unread.map(|(id, _)| id.clone()).collect(), origin).await?;
        }
        Ok(())
    }

    /// Queues for every peer the articles that home has and we could not read. Each is screened in its turn.
    pub async fn announce_unread(&self, ids: Vec<MessageId>, origin: Origin<'_>) -> Result<(), Failure> {
        if ids.is_empty() {
            return Ok(());
        }
        let now = self.context.clock.now();
        let share = |peer: Arc<Peer>| {
            let entry =
                |id: &MessageId| Entry::unread(id.clone(), now, origin.release_time(&peer, None, now));
            Share { entries: ids.iter().map(entry).collect(), peer, left_out: 0 }
        };
        let shares = self.recipients(origin).into_iter().map(share).collect();
        // IDs from a listing are not recorded, so that home's feed can still bring their articles.
        self.write(shares, if matches!(origin, Origin::HomesFeed) { ids } else { Vec::new() }, origin).await
    }

    /// The peers to which articles of this origin may go.
    fn recipients(&self, origin: Origin<'_>) -> Vec<Arc<Peer>> {
        let waits_for_feed = self.context.feed_decides() && !matches!(origin, Origin::HomesFeed);
        let is_source = |to: &Peer| matches!(origin, Origin::Peer { peer, .. } if peer.slot == to.slot);
        let mut peers = self.peers.all();
        peers.retain(|peer| peer.config.is_fed() && !waits_for_feed && !is_source(peer));
        peers
    }

    /// Queues the shares, and then records `ids` as heard of. After a crash in between, they are news again.
    async fn write(
        &self,
        shares: Vec<Share>,
        mut ids: Vec<MessageId>,
        origin: Origin<'_>,
    ) -> Result<(), Failure> {
        let (source, is_fed) = (origin.source(), matches!(origin, Origin::HomesFeed));
        let write = move |context: &Context| {
            let now = context.clock.now();
            // A feed that decides also brings what the engine itself has handed in, whose source is on record.
            let fed = if is_fed && context.feed_decides() { ids.clone() } else { Vec::new() };
            let mut sources = HashMap::new();
            for id in &fed {
                sources
                    .extend(context.tables.arrivals.get(id)?.and_then(|arrival| Some((id, arrival.source?))));
            }
            for Share { peer, mut entries, left_out } in shares {
                entries.retain(|entry| sources.get(&entry.id) != Some(&peer.config.name));
                peer.queue(entries)?;
                Overflow(&peer).note(left_out)?;
            }
            ids.retain(|id| !sources.contains_key(id));
            context.tables.arrivals.insert(&ids, &Arrival { source, at: now, listed: now })?;
            context.tables.fed.insert(&fed, &now)
        };
        Ok(self.context.on_disk(write).await?)
    }
}

fn share(
    peer: Arc<Peer>,
    articles: &[&Article],
    manifests: &HashMap<GroupId, Article>,
    origin: Origin<'_>,
) -> Share {
    let (network, now) = (peer.context.network(), peer.context.clock.now());
    let overflows = Overflow(&peer).leaves_out_manifests(origin.is_fill(), now);
    let (recipient, mut entries, mut left_out) = (peer.recipient(network), Vec::new(), 0);
    for &article in articles {
        let manifest = manifest_of(article, manifests);
        let queued = |due| Entry::queued(article.id().clone(), now, due);
        // Whatever is in doubt here is settled when the article is offered.
        match (recipient.may_get(article, manifest, &|_| true), article.kind()) {
            (Err(reason), _) if reason != Reason::Deferred => {
                peer.metrics.count(Direction::Out, Outcome::Declined(reason))
            }
            (_, Kind::Manifest) if overflows && recipient.key_bound.contains(article.group()) => {
                left_out += 1
            }
            (_, Kind::Manifest) => entries.push(queued(now)),
            _ if manifest.and_then(Article::manifest).is_some_and(|group| group.low_latency) => {
                entries.push(queued(now).in_lane(Lane::Urgent));
            }
            _ => entries.push(queued(origin.release_time(&peer, Some(article), now))),
        }
    }
    Share { peer, entries, left_out }
}

/// The manifest that tells whether an article's group is local. For a manifest, that is the article itself.
fn manifest_of<'a>(article: &'a Article, manifests: &'a HashMap<GroupId, Article>) -> Option<&'a Article> {
    article.manifest().map(|_| article).or_else(|| manifests.get(article.group()))
}
