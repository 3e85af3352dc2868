//! Putting home's new articles into the backlogs of the peers that should get them.

use std::collections::HashMap;
use std::sync::Arc;

use rand::RngExt;

use crate::actors::home_health::Duty;
use crate::actors::{Failure, Peer, Shared, offer};
use crate::metrics::Fate;
use crate::protocol::{Article, GroupId, Kind, MessageId, Network, Timestamp};
use crate::rules::{Entry, Lane, Reason};
use crate::store::{Arrival, Direction, StoreError};

/// Where new articles came from.
#[derive(Clone, Copy)]
pub(in crate::actors) enum Origin<'a> {
    /// Through the engine. Manifests of a large fill are left to the other peers' reconciliations.
    Peer { peer: &'a Peer, is_filling: bool },
    /// By another way, just now.
    Watched,
    /// By another way, or from the operator.
    Home { first_seen: Timestamp },
    /// By another way, and we learn of them only from home's feed, which has delayed them already.
    HomesFeed,
}

impl Origin<'_> {
    /// The delay counts from the article's arrival, so that no time already spent is waited again.
    fn draw_due_time(self, network: Network, date: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let arrival = match self {
            Self::Peer { .. } | Self::Watched => now,
            Self::Home { first_seen } => first_seen,
            // Home does not say when it got the article, and the date is the nearest that we have.
            Self::HomesFeed => date.map_or(now, |date| date.min(now)),
        };
        now.max(arrival + rand::rng().random_range(0..=network.privacy_delay()))
    }
}

/// What one peer is to get.
struct Share {
    peer: Arc<Peer>,
    entries: Vec<Entry>,
    overflowed: bool,
}

impl Shared {
    /// Queues articles that home has accepted. They are on disk after [`Self::make_durable`].
    pub(in crate::actors) async fn announce(
        self: &Arc<Self>,
        articles: &[&Article],
        origin: Origin<'_>,
    ) -> Result<(), Failure> {
        if articles.is_empty() {
            return Ok(());
        }
        let now = self.clock.now();
        let (source, is_filling) = match origin {
            Origin::Peer { peer, is_filling } => (Some(peer.config.name.clone()), is_filling),
            Origin::Watched | Origin::Home { .. } | Origin::HomesFeed => {
                self.metrics.feed_articles.inc_by(articles.len() as u64);
                self.keep_published(articles).await;
                (None, false)
            }
        };
        if matches!(origin, Origin::Watched) {
            self.home_succeeded(Duty::Storing);
        }
        self.inventory.note(articles);
        articles.iter().for_each(|article| self.blobs.expect(article, source.as_deref(), now));
        self.reopen_awaiting(articles).await?;

        let peers = self.recipients(origin);
        let posts = articles.iter().filter(|article| !peers.is_empty() && article.kind() != Kind::Manifest);
        let manifests =
            self.home.manifests_of(posts.map(|post| post.group().clone()).collect::<Vec<_>>()).await?;
        let may_leave = |article: &&Article| {
            self.network().may_leave(article, manifest_of(article, &manifests)) == Some(true)
        };
        if matches!(origin, Origin::Watched) && articles.iter().any(may_leave) {
            self.feed.lock().expect(now);
        }
        let shares = peers.into_iter().map(|peer| self.share(peer, articles, &manifests, origin)).collect();
        let is_recorded = self.home.has_other_sources() || !is_filling;
        let ids = articles.iter().filter(|_| is_recorded).map(|article| article.id().clone()).collect();
        let is_fed = matches!(origin, Origin::HomesFeed);
        Ok(self.on_disk(move |shared| shared.write_shares(shares, ids, source, is_fed)).await?)
    }

    /// Queues for every peer the articles that home has and that we could not read. Each is screened, or leaves
    /// the reason why it cannot be, when its turn comes.
    pub(super) async fn announce_unread(
        self: &Arc<Self>,
        ids: Vec<MessageId>,
        origin: Origin<'_>,
    ) -> Result<(), Failure> {
        if ids.is_empty() {
            return Ok(());
        }
        let now = self.clock.now();
        let entry =
            |id: &MessageId| Entry::unread(id.clone(), now, origin.draw_due_time(self.network(), None, now));
        let share = |peer| Share { peer, entries: ids.iter().map(entry).collect(), overflowed: false };
        let shares = self.recipients(origin).into_iter().map(share).collect();
        // Those of a listing are not recorded, so that home's feed can still bring them.
        let is_fed = matches!(origin, Origin::HomesFeed);
        let ids = if is_fed { ids } else { Vec::new() };
        Ok(self.on_disk(move |shared| shared.write_shares(shares, ids, None, is_fed)).await?)
    }

    /// The peers to which articles of this origin may go.
    fn recipients(&self, origin: Origin<'_>) -> Vec<Arc<Peer>> {
        let waits_for_feed = self.feed_decides() && !matches!(origin, Origin::HomesFeed);
        let is_source = |to: &Peer| matches!(origin, Origin::Peer { peer, .. } if peer.slot == to.slot);
        let mut peers = self.peers();
        peers.retain(|peer| !(waits_for_feed || is_source(peer) || peer.config.groups.is_nothing()));
        peers
    }

    fn share(
        &self,
        peer: Arc<Peer>,
        articles: &[&Article],
        manifests: &HashMap<GroupId, Article>,
        origin: Origin<'_>,
    ) -> Share {
        let (network, now) = (self.network(), self.clock.now());
        let is_full = matches!(origin, Origin::Peer { is_filling: true, .. })
            || peer.outbound.totals().backlog() >= self.config.limits.backlog.get();
        let (may_give_way, mut overflowed, mut entries) =
            (is_full && peer.is_reconciled(now), false, Vec::new());
        for &article in articles {
            let manifest = manifest_of(article, manifests);
            let queued = |due| Entry::queued(article.id().clone(), now, due);
            // Whatever is in doubt here is settled when the article is offered.
            match (peer.recipient(network).may_get(article, manifest, &|_| true), article.kind()) {
                (Err(reason), _) if reason != Reason::Deferred => {
                    peer.metrics.count(Direction::Out, Fate::Declined(reason));
                }
                (_, Kind::Manifest)
                    if may_give_way && self.config.key_bound_names.contains(article.group()) =>
                {
                    overflowed = true;
                    peer.metrics.dropped.inc();
                }
                (_, Kind::Manifest) => entries.push(queued(now)),
                _ if manifest.and_then(Article::manifest).is_some_and(|group| group.low_latency) => {
                    entries.push(queued(now).in_lane(Lane::Urgent));
                }
                _ => entries.push(queued(origin.draw_due_time(network, article.date(), now))),
            }
        }
        Share { peer, entries, overflowed }
    }

    /// Queues the shares, and then records `ids` as heard of. A crash in between lets them be heard of again.
    fn write_shares(
        &self,
        shares: Vec<Share>,
        mut ids: Vec<MessageId>,
        source: Option<String>,
        is_fed: bool,
    ) -> Result<(), StoreError> {
        let now = self.clock.now();
        // A feed that decides also brings what the engine itself has handed in, whose source is on record.
        let fed = if is_fed && self.feed_decides() { ids.clone() } else { Vec::new() };
        let mut sources = HashMap::new();
        for id in &fed {
            sources.extend(self.arrivals.get(id)?.and_then(|arrival| Some((id, arrival.source?))));
        }
        for Share { peer, mut entries, overflowed } in shares {
            entries.retain(|entry| sources.get(&entry.id) != Some(&peer.config.name));
            offer::queue(&peer, entries)?;
            if overflowed {
                peer.outbound.set_overflowed(true)?;
            }
        }
        ids.retain(|id| !sources.contains_key(id));
        if !ids.is_empty() {
            self.arrivals.insert(&ids, &Arrival { source, at: now, listed: now })?;
        }
        self.sets.fed.insert(&fed, now)
    }

    /// Makes due the peers' articles that home turned down for lack of one of these.
    async fn reopen_awaiting(self: &Arc<Self>, articles: &[&Article]) -> Result<(), StoreError> {
        let state =
            articles.iter().filter(|article| matches!(article.kind(), Kind::Manifest | Kind::KeyUpdate));
        let groups: Vec<_> = state.map(|article| article.group().clone()).collect();
        if groups.is_empty() {
            return Ok(());
        }
        self.on_disk(move |shared| {
            let (awaiting, now) = (&shared.sets.awaiting, shared.clock.now());
            for group in groups.iter().take_while(|_| !awaiting.is_empty()) {
                let waiting = awaiting.beginning_with(group)?;
                for peer in shared.peers().iter().filter(|_| !waiting.is_empty()) {
                    let ids = waiting
                        .iter()
                        .filter(|(_, slot, _)| *slot == peer.slot)
                        .map(|(.., id)| (id.clone(), ()));
                    peer.inbound.update(ids, |entry, _, ()| Some(entry?.reopened(now)))?;
                    peer.pass_bell.ring();
                }
                awaiting.remove(&waiting)?;
            }
            Ok(())
        })
        .await
    }
}

/// The manifest that speaks for an article's group. A manifest speaks for itself.
fn manifest_of<'a>(article: &'a Article, manifests: &'a HashMap<GroupId, Article>) -> Option<&'a Article> {
    article.manifest().map(|_| article).or_else(|| manifests.get(article.group()))
}
