//! The last look at a chunk's articles before they are offered, and the articles that must go ahead of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use bytes::Bytes;

use crate::actors::{Peer, Shared};
use crate::home::HomeError;
use crate::metrics::Fate;
use crate::nntp::Greeting;
use crate::protocol::{Article, GroupId, Kind, MessageId, Network, Refusal};
use crate::rules::Reason;
use crate::runtime::blocking;

/// What home says of the groups of some articles, and what the peer says of itself.
pub(super) struct Screen<'a> {
    shared: &'a Shared,
    peer: &'a Peer,
    greeting: &'a Greeting,
    /// The current manifest of each group.
    manifests: HashMap<GroupId, Article>,
    /// Those of the newsgroups in doubt that home carries.
    carried: BTreeSet<String>,
}

impl<'a> Screen<'a> {
    pub async fn new(
        shared: &'a Shared,
        peer: &'a Peer,
        greeting: &'a Greeting,
        articles: &[Article],
    ) -> Result<Self, HomeError> {
        let is_item =
            |article: &&Article| shared.home.index().read().get(article.group().into()) == Some(article.id());
        let (items, others): (Vec<_>, Vec<_>) = articles.iter().partition(is_item);
        let groups: Vec<_> = others.iter().map(|article| article.group().clone()).collect();
        let mut manifests = shared.home.manifests_of(groups).await?;
        // The index may lag behind home, so what home has just said counts for more.
        for item in items {
            manifests.entry(item.group().clone()).or_insert_with(|| item.clone());
        }
        let carried = shared.carried_groups(peer, articles).await?;
        Ok(Self { shared, peer, greeting, manifests, carried })
    }

    /// The current manifest of the article's group.
    pub fn manifest_of(&self, article: &Article) -> Option<&Article> {
        self.manifests.get(article.group())
    }

    /// Whether the article may go to the peer, and is worth offering to it. An old manifest is only if `is_needed`.
    pub fn judge(&self, article: &Article, is_needed: bool) -> Result<(), Fate> {
        let Self { shared, peer, greeting, .. } = self;
        let (key_bound, current) = (&shared.config.key_bound_names, self.manifests.get(article.group()));
        if key_bound.contains(article.group())
            && !greeting.scope.contains(article.group().into())
            && article.kind() != Kind::Removal
        {
            return Err(Fate::Declined(Refusal::OutOfRange.into()));
        }
        match peer.recipient(greeting.network).may_get(article, current, &|name| self.carried.contains(name))
        {
            Err(Reason::Refused(Refusal::Stale)) if is_needed => return Ok(()),
            Err(Reason::Refused(Refusal::Stale)) => return Err(Fate::Missing),
            verdict => verdict.map_err(Fate::Declined)?,
        }
        let would_take =
            |manifest| greeting.network.would_take(&greeting.info.policy, article, manifest, key_bound);
        let may_have_raised_its_price = current.is_some_and(Article::is_later_manifest);
        match would_take(current) {
            // The peer may still hold the manifest under which home took the article.
            Err(Refusal::Postage | Refusal::Ripening) if may_have_raised_its_price => would_take(None),
            verdict => verdict,
        }
        .map_err(|refusal| Fate::Declined(refusal.into()))
    }

    /// Adds each post's group manifest and key update, and every author's `ripe@`. Puts all in delivery order.
    pub async fn with_prerequisites(&self, mut articles: Vec<Article>) -> Result<Vec<Article>, HomeError> {
        let Self { shared, greeting, .. } = self;
        let mut present: HashSet<_> = articles.iter().map(|article| article.id().clone()).collect();
        let mut is_added = |article: &Article| {
            let manifest =
                article.manifest().map(|_| article).or_else(|| self.manifests.get(article.group()));
            greeting.info.policy.would_take(article, manifest, &shared.config.key_bound_names).is_ok()
                && present.insert(article.id().clone())
        };
        let posts = articles.iter().filter(|article| matches!(article.kind(), Kind::KeyUpdate | Kind::Other));
        let mut needed: Vec<_> = posts
            .filter_map(|post| self.manifests.get(post.group()))
            .filter(|manifest| is_added(manifest))
            .cloned()
            .collect();
        needed.extend(self.key_updates(&articles).await?.into_iter().filter(&mut is_added));
        articles.extend(needed);
        let of_authors = shared
            .home
            .manifests_of(articles.iter().filter_map(Article::ripe_group).collect::<Vec<_>>())
            .await?;
        articles.extend(of_authors.into_values().filter(is_added));
        articles.sort_by_key(Article::delivery_rank);
        Ok(articles)
    }

    /// A server rejects a closed group's post for good if it lacks the key update of that post's epoch.
    pub async fn key_updates(&self, articles: &[Article]) -> Result<Vec<Article>, HomeError> {
        let posts = articles.iter().filter(|article| article.kind() == Kind::Other);
        let epochs: BTreeSet<_> = posts.filter_map(|post| Some((post.group(), post.epoch()?))).collect();
        let mut ids = Vec::new();
        for (group, epoch) in epochs {
            let held = self.shared.home.key_updates(group, epoch).await?;
            ids.extend(held.into_iter().filter(|(of, _)| *of == epoch).map(|(_, id)| id));
        }
        Ok(self.shared.home.parsed(&ids.iter().collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }
}

impl Shared {
    /// Those of home's articles that a peer's `groups` keeps it from reading. A plain server's feeder has no right
    /// to read, whereas a node shows all but local groups to anybody.
    pub async fn unsubscribed(
        &self,
        peer: &Peer,
        copies: impl Iterator<Item = (&MessageId, &Bytes)>,
    ) -> Result<HashSet<MessageId>, HomeError> {
        let (network, pattern) = (self.network(), &peer.config.groups);
        if network != Network::Plain || pattern.is_nothing() || pattern.is_everything() {
            return Ok(HashSet::new());
        }
        let copies: Vec<_> = copies.map(|(id, raw)| (id.clone(), raw.clone())).collect();
        let mut unsubscribed: HashSet<_> = copies.iter().map(|(id, _)| id.clone()).collect();
        let parse = move |(id, raw)| network.parse(&id, raw).ok();
        let articles: Vec<_> = blocking(move || copies.into_iter().filter_map(parse).collect()).await;
        let carried = self.carried_groups(peer, &articles).await?;
        for article in
            articles.iter().filter(|it| network.is_subscribed(it, pattern, &|name| carried.contains(name)))
        {
            unsubscribed.remove(article.id());
        }
        Ok(unsubscribed)
    }

    /// Those of the articles' newsgroups that home carries, where `groups` needs that and `Xref` does not show it.
    pub(in crate::actors) async fn carried_groups(
        &self,
        peer: &Peer,
        articles: &[Article],
    ) -> Result<BTreeSet<String>, HomeError> {
        let (network, pattern) = (self.network(), &peer.config.groups);
        let depends_on_it = |article: &&Article| !network.is_subscribed(article, pattern, &|_| false);
        let names = articles.iter().filter(depends_on_it).flat_map(|article| network.unfiled_groups(article));
        let names: BTreeSet<_> = names.filter(|&name| pattern.covers([name])).map(str::to_owned).collect();
        if names.is_empty() { Ok(names) } else { self.home.carried(names).await }
    }
}
