//! Putting home's new articles into the backlogs of the peers that should get them.

use std::sync::Arc;

use rand::RngExt;

use crate::actors::{Failure, Peer, Shared, offer};
use crate::protocol::{Article, Kind, Network, Timestamp};
use crate::store::{Arrival, Entry, Lane};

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
    fn draw_due_time(self, network: Network, article: &Article, now: Timestamp) -> Timestamp {
        let arrival = match self {
            Self::Peer { .. } | Self::Watched => now,
            Self::Home { first_seen } => first_seen,
            // Home does not say when it got the article, and the date is the nearest that we have.
            Self::HomesFeed => article.date().min(now),
        };
        now.max(arrival + rand::rng().random_range(0..=network.privacy_delay()))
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
        let network = self.network();
        let may_leave = |article: &Article| {
            let manifest = article.manifest().map(|_| article).or_else(|| manifests.get(article.group()));
            network.may_leave(article, manifest)
        };
        if matches!(origin, Origin::Watched)
            && articles.iter().any(|article| may_leave(article) == Some(true))
        {
            self.feed.lock().expect(now);
        }
        let share = |peer: Arc<Peer>| {
            let is_full = is_filling || peer.outbound.totals().backlog() >= self.config.limits.backlog.get();
            let (may_give_way, mut gave_way, mut entries) =
                (is_full && peer.is_reconciled(), false, Vec::new());
            for &article in articles.iter().filter(|article| article.is_in(&peer.config.groups)) {
                let group = article.manifest().or_else(|| manifests.get(article.group())?.manifest());
                let queued = |due| Entry::queued(article.id().clone(), now, due);
                match (article.kind(), group) {
                    _ if may_leave(article) == Some(false) => {}
                    _ if network.has_been_at(article, &peer.config.path_identity) => {}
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
                    _ => entries.push(queued(origin.draw_due_time(network, article, now))),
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
