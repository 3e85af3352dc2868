//! One chunk of a backlog on its way: read from home, screened, offered, sent, recorded.
//!
//! Bodies are read only now, so that an article withdrawn meanwhile is not sent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Offers;
use crate::actors::claims::Holder;
use crate::actors::{Failure, Peer, Shared};
use crate::metrics::Fate;
use crate::nntp::{Greeting, NntpError, Transfer};
use crate::protocol::{Article, GroupId, Kind, MessageId, Refusal};
use crate::store::{Direction, Entry, Reason, StoreError};

pub(super) struct Chunk {
    _holder: Holder<MessageId>,
    entries: Vec<Entry>,
    /// What the peer wants, prerequisites first.
    to_send: Vec<Article>,
    fates: HashMap<MessageId, Fate>,
}

type Manifests = HashMap<GroupId, Article>;

impl Chunk {
    pub fn new(holder: Holder<MessageId>, entries: Vec<Entry>) -> Self {
        Self { _holder: holder, entries, to_send: Vec::new(), fates: HashMap::new() }
    }

    /// Works out what to send.
    pub async fn prepare(mut self, offers: Arc<Offers>, greeting: Arc<Greeting>) -> Result<Self, Failure> {
        let Offers { shared, peer, .. } = &*offers;
        let mut articles = Vec::new();
        let read =
            shared.home.parsed(&self.entries.iter().map(|entry| &entry.id).collect::<Vec<_>>()).await?;
        for (entry, read) in self.entries.iter().zip(read) {
            match read
                .ok_or(Fate::Missing)
                .and_then(|read| read.map_err(|refusal| Fate::Declined(refusal.into())))
            {
                Ok(article) => articles.push(article),
                Err(fate) => self.fates.extend([(entry.id.clone(), fate)]),
            }
        }
        offers.pace.observe(articles.iter().map(|article| article.raw().len()));

        let is_item =
            |article: &Article| shared.home.index().read().get(article.group().into()) == Some(article.id());
        let groups: Vec<_> = articles
            .iter()
            .filter(|article| !is_item(article))
            .map(|article| article.group().clone())
            .collect();
        let manifests = shared.home.manifests_of(groups).await?;
        articles.retain(|article| {
            let current = if is_item(article) { Some(article) } else { manifests.get(article.group()) };
            let withheld = screen(shared, peer, &greeting, article, current).err();
            self.fates.extend(withheld.map(|fate| (article.id().clone(), fate)));
            withheld.is_none()
        });
        self.to_send = with_prerequisites(shared, &greeting, articles, &manifests).await?;
        self.ask(&offers, &greeting).await?;
        Ok(self)
    }

    /// Leaves in `to_send` what the peer asks for.
    async fn ask(&mut self, offers: &Offers, greeting: &Greeting) -> Result<(), NntpError> {
        offers.peer.metrics.offered.inc_by(self.to_send.len() as u64);
        let is_state = |article: &Article| article.kind() == Kind::Manifest;
        let state: Vec<_> =
            self.to_send.iter().filter(|article| is_state(article)).map(Article::id).collect();
        let checked: Vec<_> = self.to_send.iter().filter(|_| greeting.streams).map(Article::id).collect();
        let link = offers.link();
        let (verdicts, stored) = futures::try_join!(link.check(&checked), link.stores(&state))?;
        let (mut verdicts, mut stored) = (verdicts.into_iter(), stored.into_iter());
        self.to_send.retain(|article| {
            let verdict = verdicts.next().flatten().map(|verdict| fate(article, verdict));
            let settled = if is_state(article) && stored.next() == Some(true) {
                Some(Fate::Duplicate)
            } else {
                verdict
            };
            self.fates.extend(settled.map(|fate| (article.id().clone(), fate)));
            settled.is_none()
        });
        Ok(())
    }

    /// Sends, and records every outcome that came. The rest stays due.
    pub async fn send(mut self, offers: Arc<Offers>, streams: bool) -> Result<(), Failure> {
        let articles: Vec<_> = self.to_send.iter().collect();
        let link = offers.link();
        let answers = if streams { link.stream(&articles).await } else { link.transfer(&articles).await };
        for (article, outcome) in articles.into_iter().zip(answers.outcomes) {
            let fate = outcome
                .map_or_else(|lost| Fate::Declined((&lost).into()), |transfer| fate(article, transfer));
            if fate == Fate::Declined(Reason::SetAside) {
                tracing::warn!(peer = offers.peer.config.name, article = %article.id(), "not sent: {}", Reason::SetAside);
            }
            self.fates.insert(article.id().clone(), fate);
        }
        // Such a manifest has mostly just reached the peer by another way, and is then no lasting difference.
        let unwanted = self
            .to_send
            .iter()
            .map(Article::id)
            .filter(|id| self.fates.get(id) == Some(&Fate::Declined(Reason::Unwanted)));
        let unwanted: Vec<_> = unwanted.filter(|_| answers.failure.is_none()).collect();
        let stored = link.stores(&unwanted).await.unwrap_or_default();
        self.fates.extend(
            unwanted
                .into_iter()
                .zip(stored)
                .filter(|(_, stored)| *stored)
                .map(|(id, _)| (id.clone(), Fate::Duplicate)),
        );
        let peer = offers.peer.clone();
        offers.shared.on_disk(move |shared| self.record(shared, &peer)).await?;
        answers.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    fn record(self, shared: &Shared, peer: &Peer) -> Result<(), StoreError> {
        let now = shared.clock.now();
        let (queued, mut closed): (HashSet<_>, _) =
            (self.entries.iter().map(|entry| &entry.id).collect(), Vec::new());
        // Of a prerequisite that came along, only its acceptance is news.
        let fates =
            self.fates.into_iter().filter(|(id, fate)| queued.contains(id) || *fate == Fate::Accepted);
        peer.outbound.update(fates, |entry, _, fate| {
            peer.metrics.count(Direction::Out, fate);
            match fate {
                // What a partial peer does not carry is not counted against it.
                Fate::Declined(Reason::Refused(Refusal::OutOfRange)) => {}
                Fate::Declined(reason) => return Some(entry?.failed(reason, now)),
                Fate::Accepted => closed.extend(entry?.difference?.theirs),
                Fate::Duplicate | Fate::Missing => {}
            }
            None
        })?;
        // The peer's older manifest stays refused, but is no longer its item.
        peer.inbound.update(closed.into_iter().map(|id| (id, ())), |entry, _, ()| {
            Some(Entry { difference: None, ..entry? })
        })
    }
}

fn fate(article: &Article, transfer: Transfer) -> Fate {
    match transfer {
        Transfer::Accepted => Fate::Accepted,
        Transfer::Refused if article.kind() != Kind::Manifest => Fate::Duplicate,
        other => Fate::Declined(other.into()),
    }
}

/// Whether `article` may go to the peer. `current` is its group's manifest at home.
fn screen(
    shared: &Shared,
    peer: &Peer,
    greeting: &Greeting,
    article: &Article,
    current: Option<&Article>,
) -> Result<(), Fate> {
    let network = greeting.network;
    match (article.kind(), network.may_leave(article, current)) {
        // Removals of local groups are never queued.
        (Kind::Removal, _) => {}
        (Kind::Manifest, _) if current.is_none_or(|current| current.id() != article.id()) => {
            return Err(Fate::Missing);
        }
        // Only the manifest tells whether a group is local.
        (_, None) => return Err(Fate::Declined(Reason::Deferred)),
        (_, Some(false)) => return Err(Fate::Declined(Refusal::Local.into())),
        _ if network.has_been_at(article, &peer.config.path_identity) => return Err(Fate::Duplicate),
        _ => {}
    }
    if shared.config.key_bound_names.contains(article.group())
        && !greeting.scope.contains(article.group().into())
        && article.kind() != Kind::Removal
    {
        return Err(Fate::Declined(Refusal::OutOfRange.into()));
    }
    if !article.is_in(&peer.config.groups) {
        return Err(Fate::Declined(Reason::NotSent));
    }
    let taken = network.would_take(&greeting.info.policy, article, current, &shared.config.key_bound_names);
    taken.map_err(|refusal| Fate::Declined(refusal.into()))
}

fn is_local(manifest: &Article) -> bool {
    manifest.manifest().is_some_and(|manifest| manifest.local)
}

/// Adds each article's group manifest and the `ripe@` of every author, and puts all in delivery order.
async fn with_prerequisites(
    shared: &Shared,
    greeting: &Greeting,
    mut articles: Vec<Article>,
    manifests: &Manifests,
) -> Result<Vec<Article>, Failure> {
    let mut present: HashSet<_> = articles.iter().map(|article| article.id().clone()).collect();
    let mut is_added = |manifest: &Article| {
        !is_local(manifest)
            && greeting
                .info
                .policy
                .would_take(manifest, Some(manifest), &shared.config.key_bound_names)
                .is_ok()
            && present.insert(manifest.id().clone())
    };
    let posts = articles.iter().filter(|article| matches!(article.kind(), Kind::KeyUpdate | Kind::Other));
    let of_groups: Vec<_> = posts
        .filter_map(|post| manifests.get(post.group()))
        .filter(|manifest| is_added(manifest))
        .cloned()
        .collect();
    articles.extend(of_groups);
    let of_authors =
        shared.home.manifests_of(articles.iter().filter_map(Article::ripe_group).collect::<Vec<_>>()).await?;
    articles.extend(of_authors.into_values().filter(is_added));
    articles.sort_by_key(Article::delivery_rank);
    Ok(articles)
}
