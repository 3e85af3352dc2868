//! A news server as home, reached over NNTP: with the engine's own key, or by address and password.

mod contact;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use lru::LruCache;
use parking_lot::{Mutex, RwLock};

use self::contact::Contact;
use super::{ArticleStore, GroupState, HomeError, Ids, Rounds, RoundsError, Taken, Terms, Unread};
use crate::config::{Config, Keys, ServerConfig};
use crate::memory::{Draw, footprint};
use crate::nntp::{
    Answers, BlobState, Command, Credentials, Endpoint, Link, Lost, Mode, NntpError, Reply, Trusted,
    parse_time,
};
use crate::protocol::{
    Article, BlobId, GroupId, KeyBound, Kind, MAX_ARTICLE, MessageId, Network, Refusal, Timestamp, Wildmat,
};
use crate::reconcile::{Exchange, Index, Key, Limits, Scope, Settled};
use crate::rules::outbound::is_public_manifest;
use crate::rules::{Outcome, Reason};
use crate::runtime::blocking;
use crate::store::{IndexPages, Store};

/// The server answers everybody on one thread, so its index is read in parts that take it milliseconds.
fn small_parts() -> Limits {
    Limits { answer_lines: 256, answer_items: 2048, requests_ahead: 2, ..Limits::default() }
}

const CLOSED_GROUPS_CACHED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A watching server says something at least every 300 s.
const WATCH_SILENCE: std::time::Duration = std::time::Duration::from_secs(330);

pub struct NewsServer {
    endpoint: Endpoint,
    /// The connection for handing in. Reading has its own, so that it does not wait behind this.
    writes: Arc<Link>,
    reads: Link,
    /// The connection for asking the history, where a reader's connection cannot.
    checks: Link,
    contact: Contact,
    index: RwLock<Index>,
    pages: Arc<IndexPages>,
    /// Finding a group's key updates makes home read all its articles, so they are cached.
    key_updates: Mutex<LruCache<GroupId, Vec<(u64, MessageId)>>>,
    /// The mean size of the articles that were read last.
    mean_size: AtomicUsize,
    key_bound: KeyBound,
    store: Store,
}

impl NewsServer {
    /// Loads the saved index. Blocks, but dials nothing.
    pub fn open(
        config: &Config,
        server: &ServerConfig,
        keys: &Keys,
        store: &Store,
    ) -> Result<Self, HomeError> {
        let endpoint = Self::endpoint(config, server, keys);
        let (pages, index) = IndexPages::load(store)?;
        let transit =
            Endpoint { address: server.transit_address.clone(), mode: Mode::Transit, ..endpoint.clone() };
        Ok(Self {
            writes: Arc::new(Link::new(transit.clone())),
            checks: Link::new(transit),
            reads: Link::new(endpoint.clone()),
            endpoint,
            contact: Contact::load(store, server, keys.engine.public())?,
            index: RwLock::new(index),
            pages: Arc::new(pages),
            key_updates: LruCache::new(CLOSED_GROUPS_CACHED).into(),
            mean_size: AtomicUsize::new(0),
            key_bound: config.key_bound_names.clone(),
            store: store.clone(),
        })
    }

    fn endpoint(config: &Config, server: &ServerConfig, keys: &Keys) -> Endpoint {
        let trusted = Trusted::AnyBut(config.peers.iter().filter_map(|peer| peer.key).collect());
        let user = server.user.as_ref().or(config.name.as_ref()).map_or("instep", String::as_str);
        let password = server.password.as_ref().map(|password| (user.into(), password.expose().into()));
        Endpoint {
            credentials: Credentials { key: Some((keys.engine.clone(), trusted)), password },
            largest_article: server.max_size.max(MAX_ARTICLE),
            ..Endpoint::reader(server.address.clone(), None, config.limits.timeout())
        }
    }

    /// Where readers are relayed to, without a login. None where they would gain the rights of our address.
    pub fn for_readers(&self) -> Option<Endpoint> {
        let lends_rights = self.known_terms().is_some_and(|terms| terms.network.trusts_addresses());
        (!lends_rights).then(|| Endpoint { credentials: Credentials::default(), ..self.endpoint.clone() })
    }

    /// Brings the index up to date. Returns how many items have changed. Nothing may be handed in meanwhile.
    pub async fn check_index(&self) -> Result<usize, HomeError> {
        if !self.terms().await?.reconciles {
            return Ok(0);
        }
        let exchange = Exchange::new(&Scope::all(), Settled::default(), small_parts(), Default::default());
        let (mut rounds, mut changes) = (Rounds::new(&self.writes, &self.index, exchange), 0);
        let failed = |error| match error {
            RoundsError::Link(error) => HomeError::Link(error),
            RoundsError::Exchange(error) => HomeError::Exchange(error),
        };
        while let Some(findings) = rounds.next().await.map_err(failed)? {
            changes += findings.differences.len();
            for difference in findings.differences {
                self.set_item(difference.key, difference.theirs);
            }
        }
        Ok(changes)
    }

    /// Enters in the index a manifest or removal that the server holds as its group's current one.
    pub fn note_current(&self, article: &Article) {
        if self.key_bound.contains(article.group()) {
            if is_public_manifest(article) {
                self.set_item(article.group().into(), Some(article.id().clone()));
            } else if article.kind() == Kind::Removal {
                self.set_item(article.group().into(), None);
            }
        }
    }

    /// A closed group's key updates with their epochs. A cached list is used if it has `epoch`.
    pub async fn key_updates(&self, group: &GroupId, epoch: u64) -> Result<Vec<(u64, MessageId)>, HomeError> {
        let cached = self.key_updates.lock().get(group).cloned();
        if let Some(cached) = cached.filter(|cached| cached.iter().any(|(of, _)| *of == epoch)) {
            return Ok(cached);
        }
        let held = self.reader().await?.key_updates(group).await?;
        self.key_updates.lock().put(group.clone(), held.clone());
        Ok(held)
    }

    /// Each group's articles in the order in which the server took them.
    pub async fn articles_in(&self, groups: &[GroupId]) -> Result<Vec<Vec<MessageId>>, HomeError> {
        Ok(self.reader().await?.articles_in(groups).await?)
    }

    /// Those of these newsgroups that the server carries.
    pub async fn carried(&self, names: BTreeSet<String>) -> Result<BTreeSet<String>, HomeError> {
        Ok(self.reader().await?.carried(names).await?)
    }

    /// The groups that are not key-bound.
    pub async fn groups(&self) -> Result<Vec<GroupId>, HomeError> {
        Ok(self.reader().await?.groups().await?)
    }

    pub async fn blob_states(&self, ids: &[&BlobId]) -> Result<Vec<BlobState>, HomeError> {
        Ok(self.reader().await?.blob_states(ids, self.store.directory()).await?)
    }

    /// Whether the server stores each article now. Unlike [`ArticleStore::knows`], that ends with a cancel.
    pub async fn stores(&self, ids: &[&MessageId]) -> Result<Vec<bool>, HomeError> {
        Ok(self.reader().await?.stat(ids).await.complete()?)
    }

    /// Those of the server's articles that name files.
    pub async fn with_files<'a>(&self, ids: &[&'a MessageId]) -> Result<Vec<&'a MessageId>, HomeError> {
        let headers = self.reader().await?.headers("HDR Blobs", ids).await?;
        let names_files = |header: &Option<String>| header.as_ref().is_some_and(|it| !it.is_empty());
        Ok(ids.iter().zip(headers).filter(|(_, header)| names_files(header)).map(|(&id, _)| id).collect())
    }

    /// Articles as the server accepts them. It may leave some out after a thousand in a row.
    pub async fn watch(&self) -> Result<Ids, HomeError> {
        let (mut connection, greeting) = self.endpoint.open().await?;
        if !greeting.capabilities.has("UNSEENET-WATCH") {
            return Ok(futures::stream::pending().boxed());
        }
        connection.ask(Command::new("XUN-WATCH", "*")).await?.expect(290)?;
        connection.reader.timeout = WATCH_SILENCE;
        self.terms().await?;
        let witness = self.contact.witness();
        let events = futures::stream::try_unfold(connection, |mut connection| async {
            let mut ids = Vec::new();
            while ids.is_empty() || (connection.reader.unread().contains(&b'\n') && ids.len() < 256) {
                let event = Reply::read(&mut connection.reader, "XUN-WATCH").await?;
                ids.extend(MessageId::parse(event.word(2).as_bytes()).filter(|_| event.code == 291));
            }
            Ok(Some((ids, connection)))
        });
        Ok(events.inspect_ok(move |ids| witness.saw(ids.last())).boxed())
    }

    /// The connection for reading, once the server has been seen to accept the engine.
    async fn reader(&self) -> Result<&Link, HomeError> {
        self.terms().await?;
        Ok(&self.reads)
    }

    /// Whether nnrpd denies an article that innd stores. After `expire`, a running nnrpd reads the old history.
    async fn is_reader_behind(
        &self,
        ids: &[&MessageId],
        answers: &Answers<Option<Bytes>>,
    ) -> Result<bool, HomeError> {
        let denied = ids.iter().zip(&answers.outcomes).filter(|(_, outcome)| matches!(outcome, Ok(None)));
        let denied: Vec<_> = denied.map(|(&id, _)| id).collect();
        let is_plain = self.known_terms().is_some_and(|terms| terms.network == Network::Plain);
        Ok(is_plain && self.checks.stores(&denied).await?.contains(&true))
    }

    fn set_item(&self, key: Key, id: Option<MessageId>) {
        self.index.write().set(key, id);
        self.pages.touch(key);
    }

    /// Drops the connections if the server no longer knows us on them.
    async fn note_failure(&self, failure: &NntpError) {
        if matches!(failure, NntpError::LoginLost) {
            self.reads.hang_up().await;
            self.writes.hang_up().await;
            self.checks.hang_up().await;
        }
    }
}

fn found(id: &MessageId, answer: Result<Option<Bytes>, Lost>) -> Result<Bytes, Unread> {
    match answer {
        Ok(raw) => raw.ok_or(Outcome::Missing.into()),
        Err(Lost::TooLarge(_)) => {
            tracing::warn!(article = %id, "not read from home: it is larger than `max_size` under [home]");
            Err(Outcome::from(Refusal::Size).into())
        }
        Err(lost) => Err(failed(lost.reason(Reason::HomeFailed), lost.into())),
    }
}

fn failed(reason: Reason, error: NntpError) -> Unread {
    Unread { outcome: Outcome::Declined(reason), error: Some(error) }
}

#[async_trait]
impl ArticleStore for NewsServer {
    fn index(&self) -> &RwLock<Index> {
        &self.index
    }

    fn known_terms(&self) -> Option<Arc<Terms>> {
        self.contact.terms()
    }

    async fn terms(&self) -> Result<Arc<Terms>, HomeError> {
        let reading = self.reads.greeting().await?;
        let history = if reading.is_for_transit { &self.reads } else { &self.checks };
        self.contact.confirm(reading, history).await
    }

    async fn date(&self) -> Result<Timestamp, HomeError> {
        let reply = self.reader().await?.one(Command::new("DATE", "")).await?.expect(111)?;
        Ok(parse_time(reply.word(0)).ok_or_else(|| reply.unexpected())?)
    }

    async fn knows(&self, ids: &[&MessageId]) -> Result<Vec<bool>, HomeError> {
        // A plain server's history covers all that it stores, so one question is enough.
        let known = match self.terms().await?.network {
            Network::Unseenet => self.reads.knows(ids).await,
            Network::Plain => self.checks.has_seen(ids).await,
        };
        if let Err(failure) = &known {
            self.note_failure(failure).await;
        }
        let known = known?;
        if let Some(last) = known.iter().rposition(|&known| known) {
            self.contact.witness().vouched_for(ids[last]);
        }
        Ok(known)
    }

    async fn articles(
        &self,
        ids: &[&MessageId],
        draw: Option<&Arc<Draw>>,
    ) -> Result<Vec<Result<Bytes, Unread>>, HomeError> {
        // An overdrawn batch costs the connection, so no more is asked for than is likely to fit.
        let fitting = |draw: &Arc<Draw>| draw.most() / 2 / footprint(1, self.mean_size.load(Relaxed)) + 1;
        let ids = &ids[..draw.map_or(usize::MAX, fitting).min(ids.len())];
        let mut answers = self.reader().await?.articles(ids, draw).await;
        // Another caller's batch can end the connection before the first of these.
        if answers.outcomes.is_empty() && answers.failure.is_none() && !ids.is_empty() {
            answers = self.reader().await?.articles(&ids[..1], None).await;
        }
        if self.is_reader_behind(ids, &answers).await? {
            self.reads.hang_up().await;
            answers = self.reader().await?.articles(&ids[..answers.outcomes.len()], None).await;
        }
        let sizes: Vec<_> = answers.outcomes.iter().flatten().flatten().map(Bytes::len).collect();
        if let Some(mean) = sizes.iter().sum::<usize>().checked_div(sizes.len()) {
            self.mean_size.store(mean, Relaxed);
        }
        // nnrpd may want a new login, which only a new connection brings.
        if answers.servers_error().is_some() {
            self.reads.hang_up().await;
        }
        let untried = match (answers.failure.clone(), answers.servers_error()) {
            (Some(failure), None) => return Err(failure.into()),
            (failure, _) => failure.map(|failure| Err(failed(Reason::Queued, failure))),
        };
        let found = ids.iter().zip(answers.outcomes).map(|(id, outcome)| found(id, outcome));
        Ok(found.chain(untried.into_iter().cycle()).take(ids.len()).collect())
    }

    async fn manifests(&self, groups: &[GroupId]) -> Result<Vec<Option<(MessageId, Bytes)>>, HomeError> {
        Ok(self.reader().await?.manifests(groups).await?)
    }

    async fn group(&self, group: &GroupId) -> Result<GroupState, HomeError> {
        let reply = self.reader().await?.one(Command::new("GROUP", group)).await?;
        match reply.code {
            211 => {
                Ok(GroupState::Carried(std::array::from_fn(|at| reply.word(at).parse().unwrap_or_default())))
            }
            411 if reply.text().contains("removed by its owner") => Ok(GroupState::Removed),
            411 => Ok(GroupState::Unknown),
            _ => Err(reply.unexpected().into()),
        }
    }

    async fn news(&self, groups: &Wildmat, since: Timestamp) -> Result<Ids, HomeError> {
        let listing = Link::new(self.endpoint.clone()).news(groups, since, self.store.directory()).await?;
        Ok(listing.chunks().map_ok(|ids| ids.into_iter().flatten().collect()).err_into().boxed())
    }

    async fn take(&self, articles: Vec<Article>) -> Result<Taken, HomeError> {
        let answers = self.writes.stream(&articles.iter().collect::<Vec<_>>()).await;
        let (failure, error) = (answers.failure.clone(), answers.servers_error());
        let outcome = |sent: Result<_, Lost>| {
            sent.unwrap_or_else(|lost| Outcome::Declined(lost.reason(Reason::HomeFailed)))
        };
        let mut outcomes: Vec<_> = answers.outcomes.into_iter().map(outcome).collect();
        outcomes.resize(articles.len(), Outcome::Declined(Reason::Queued));
        for (article, _) in
            articles.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Accepted)
        {
            self.contact.witness().saw(Some(article.id()));
            self.note_current(article);
        }
        if let Some(failure) = &failure {
            self.note_failure(failure).await;
        }
        Ok(Taken { outcomes, failure, error })
    }

    async fn flush(&self) -> Result<(), HomeError> {
        self.contact.save().await
    }

    async fn tidy(&self) -> Result<(), HomeError> {
        let (pages, changed) = (self.pages.clone(), self.pages.take_changed());
        let index = self.index.read().clone();
        blocking(move || pages.save(changed, &index)).await?;
        self.flush().await
    }
}
