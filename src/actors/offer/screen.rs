//! The last look at a chunk's articles before they are offered, and the articles that must go ahead of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::actors::context::Context;
use crate::actors::peer::Peer;
use crate::actors::sharing::carried_groups;
use crate::home::HomeError;
use crate::nntp::Greeting;
use crate::protocol::{Article, GroupId, Kind};
use crate::rules::Outcome;

/// What home says of the groups of some articles, and what the peer says of itself.
pub(super) struct Screen<'a> {
    peer: &'a Peer,
    greeting: &'a Greeting,
    /// The current manifest of each group.
    manifests: HashMap<GroupId, Article>,
    /// Those of the newsgroups in doubt that home carries.
    carried: BTreeSet<String>,
}

impl<'a> Screen<'a> {
    pub async fn new(
        peer: &'a Peer,
        greeting: &'a Greeting,
        articles: &[Article],
    ) -> Result<Self, HomeError> {
        let home = &peer.context.home;
        let is_item = |article: &&Article| home.item(article.group()).as_ref() == Some(article.id());
        let (items, others): (Vec<_>, Vec<_>) = articles.iter().partition(is_item);
        let groups: Vec<_> = others.iter().map(|article| article.group().clone()).collect();
        let mut manifests = home.manifests_of(groups).await?;
        // The index may lag behind home, so what home has just said counts for more.
        for item in items {
            manifests.entry(item.group().clone()).or_insert_with(|| item.clone());
        }
        let carried = carried_groups(peer, articles).await?;
        Ok(Self { peer, greeting, manifests, carried })
    }

    pub fn manifest_of(&self, article: &Article) -> Option<&Article> {
        self.manifests.get(article.group())
    }

    /// Whether the article may go to the peer, and is worth offering to it.
    pub fn judge(&self, article: &Article, is_needed: bool) -> Result<(), Outcome> {
        let Greeting { network, info, scope, .. } = self.greeting;
        let (stated, is_carried) = ((&info.policy, scope), |name: &str| self.carried.contains(name));
        self.peer.recipient(*network).is_worth_offering(
            stated,
            article,
            self.manifest_of(article),
            is_needed,
            &is_carried,
        )
    }

    /// Adds each post's group manifest and key update, and every author's `ripe@`. Puts all in delivery order.
    pub async fn with_prerequisites(&self, mut articles: Vec<Article>) -> Result<Vec<Article>, HomeError> {
        let (Context { home, config, .. }, greeting) = (&*self.peer.context, self.greeting);
        let mut present: HashSet<_> = articles.iter().map(|article| article.id().clone()).collect();
        let mut is_added = |article: &Article| {
            let manifest =
                article.manifest().map(|_| article).or_else(|| self.manifests.get(article.group()));
            greeting.info.policy.would_take(article, manifest, &config.key_bound_names).is_ok()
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
        let of_authors = home.manifests_of(articles.iter().filter_map(Article::ripe_group).collect()).await?;
        articles.extend(of_authors.into_values().filter(is_added));
        articles.sort_by_key(Article::delivery_rank);
        Ok(articles)
    }

    /// The key updates of the posts' epochs. A server that lacks one rejects the post for good.
    pub async fn key_updates(&self, articles: &[Article]) -> Result<Vec<Article>, HomeError> {
        let home = &self.peer.context.home;
        let Some(server) = home.server() else { return Ok(Vec::new()) };
        let posts = articles.iter().filter(|article| article.kind() == Kind::Other);
        let epochs: BTreeSet<_> = posts.filter_map(|post| Some((post.group(), post.epoch()?))).collect();
        let mut ids = Vec::new();
        for (group, epoch) in epochs {
            let held = server.key_updates(group, epoch).await?;
            ids.extend(held.into_iter().filter(|(of, _)| *of == epoch).map(|(_, id)| id));
        }
        Ok(home.parsed(&ids.iter().collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }
}
