//! Putting home's new articles into the backlogs of the peers that should get them.

use std::sync::Arc;

use rand::RngExt;

use crate::actors::{Failure, Peer, Shared, offer};
use crate::protocol::{Article, Kind, Timestamp};
use crate::store::{Arrival, Entry, Lane};

/// A post waits up to this long for each peer, to hide where it entered the network (UN-RFC 0005 §5.5).
pub(in crate::actors) const PRIVACY_DELAY: Timestamp = 60;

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
    fn draw_due_time(self, article: &Article, now: Timestamp) -> Timestamp {
        let arrival = match self {
            Self::Peer { .. } | Self::Watched => now,
            Self::Home { first_seen } => first_seen,
            // Home does not say when it got the article, and the date is the nearest that we have.
            Self::HomesFeed => article.date().min(now),
        };
        now.max(arrival + rand::rng().random_range(0..=PRIVACY_DELAY))
    }
}

/// What one peer is to get.
struct Share {
    peer: Arc<Peer>,
    entries: Vec<Entry>,
    gave_way: bool,
}

impl Shared {
    /// Queues articles that home has accepted. They are on disk after [`Self::make_durable`].
    pub(in crate::actors) async fn announce(
        self: &Arc<Self>,
        articles: &[&Article],
        origin: Origin<'_>,
    ) -> Result<(), Failure> {
        let now = self.clock.now();
        let (source, is_filling) = match origin {
            Origin::Peer { peer, is_filling } => (Some(peer.config.name.clone()), is_filling),
            Origin::Watched | Origin::Home { .. } | Origin::HomesFeed => {
                self.metrics.feed_articles.inc_by(articles.len() as u64);
                self.keep_published(articles).await;
                (None, false)
            }
        };
        self.inventory.note(articles);
        articles.iter().for_each(|article| self.blobs.expect(article, source.as_deref(), now));
        let mut peers = self.peers();
        peers.retain(|peer| source.as_ref() != Some(&peer.config.name) && !peer.config.groups.is_nothing());
        let is_recorded = self.home.has_other_sources() || !is_filling;
        if articles.is_empty() || (peers.is_empty() && !is_recorded) {
            return Ok(());
        }

        let posts = articles.iter().filter(|article| !peers.is_empty() && article.kind() != Kind::Manifest);
        let manifests =
            self.home.manifests_of(posts.map(|post| post.group().clone()).collect::<Vec<_>>()).await?;
        let is_shared = |article: &&Article| {
            article
                .manifest()
                .or_else(|| manifests.get(article.group())?.manifest())
                .is_some_and(|group| !group.local)
        };
        if matches!(origin, Origin::Watched) && articles.iter().any(is_shared) {
            self.feed.lock().expect(now);
        }
        let share = |peer: Arc<Peer>| {
            let is_full = is_filling || peer.outbound.totals().backlog() >= self.config.limits.backlog.get();
            let (may_give_way, mut gave_way, mut entries) =
                (is_full && peer.is_reconciled(), false, Vec::new());
            for &article in
                articles.iter().filter(|article| peer.config.groups.matches(article.group().as_str()))
            {
                let group = article.manifest().or_else(|| manifests.get(article.group())?.manifest());
                let queued = |due| Entry::queued(article.id().clone(), now, due);
                match (article.kind(), group) {
                    (_, Some(group)) if group.local => {}
                    (Kind::Manifest, _)
                        if may_give_way && self.config.key_bound_names.contains(article.group()) =>
                    {
                        gave_way = true;
                        peer.metrics.dropped.inc();
                    }
                    (Kind::Manifest, _) => entries.push(queued(now)),
                    (_, Some(group)) if group.low_latency => {
                        entries.push(Entry { lane: Lane::Urgent, ..queued(now) })
                    }
                    _ => entries.push(queued(origin.draw_due_time(article, now))),
                }
            }
            Share { peer, entries, gave_way }
        };
        let shares: Vec<_> = peers.into_iter().map(share).collect();
        let ids: Vec<_> =
            articles.iter().filter(|_| is_recorded).map(|article| article.id().clone()).collect();
        let write = move |shared: &Self| {
            for Share { peer, entries, gave_way } in shares {
                offer::queue(&peer, entries)?;
                if gave_way {
                    peer.outbound.set_gave_way(true)?;
                }
            }
            // Last, so that a crash before this leaves the articles to be heard of again.
            shared.arrivals.insert(&ids, &Arrival { source, at: now, listed: now })
        };
        Ok(self.on_disk(write).await?)
    }
}
