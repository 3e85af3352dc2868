//! The files actor (UN-RFC 0027 §6): home asks the listener for an attachment, and the engine asks the peers.
//!
//! Home asks without logging in, like any stranger. So peers are dialled only for blobs that an article lately
//! accepted by home names, and only so often.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use lru::LruCache;
use tokio::sync::Semaphore;

use super::announce::{Origin, READ_AT_ONCE, Subscriber};
use super::context::Context;
use super::failure::Failure;
use super::peer::Peers;
use super::supervisor::{Actor, Address, Bell, Mailbox, Supervisor};
use crate::nntp::{Link, Mode};
use crate::protocol::{Article, BlobId, GroupId, MINUTE, Timestamp, Wildmat};
use crate::rules::outbound::is_public_manifest;

/// Home keeps asking for ten minutes.
const EXPECTED_FOR: Timestamp = 15 * MINUTE;
const MOST_EXPECTED: usize = 100_000;
/// Home asks every five seconds.
const SEARCH_SPACING: Timestamp = 4;
const SEARCHES_AT_ONCE: usize = 4;
/// Fetched blobs are cached, so that asking again costs the peers nothing. Each is up to 4 MiB.
const CACHED: NonZeroUsize = NonZeroUsize::new(8).unwrap();
/// A blob that has been fetched this often has reached home, or never will.
const FETCHES: u8 = 3;

/// What to tell a client that asks for a blob.
pub(crate) enum BlobAnswer {
    /// Home or the cache has it.
    Found(Bytes),
    /// It has just been fetched for home. That happens only a few times for one blob.
    Fetched(Bytes),
    Later,
    Unknown,
}

#[derive(Clone)]
struct Expected {
    size: usize,
    group: GroupId,
    /// The peer that sent its article, which is asked first.
    source: Option<String>,
    since: Timestamp,
    next_search: Timestamp,
    fetches: u8,
}

struct FilesActor {
    files: Files,
    /// The blobs in the order in which they were last named.
    expected: LruCache<BlobId, Expected>,
    cached: LruCache<BlobId, Bytes>,
    has_recalled: bool,
}

impl Actor for FilesActor {
    async fn wake(&mut self) {
        if !std::mem::replace(&mut self.has_recalled, true) {
            let files = self.files.clone();
            self.files.actor.spawn(async move {
                // The watch task reports it if home is down.
                while files.recall().await.is_err() {
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
            });
        }
    }
}

impl FilesActor {
    fn forget_old(&mut self, now: Timestamp) {
        while let Some((id, oldest)) = self.expected.peek_lru()
            && (now - oldest.since > EXPECTED_FOR || self.expected.len() > MOST_EXPECTED)
        {
            self.cached.pop(id);
            self.expected.pop_lru();
        }
    }

    /// What is known of a blob that may be searched for now, or else the answer.
    fn begin_search(&mut self, id: &BlobId, now: Timestamp) -> Result<Expected, BlobAnswer> {
        self.forget_old(now);
        if let Some(blob) = self.cached.get(id) {
            return Err(BlobAnswer::Found(blob.clone()));
        }
        let expected =
            self.expected.peek_mut(id).filter(|it| it.fetches < FETCHES).ok_or(BlobAnswer::Unknown)?;
        if now < expected.next_search {
            return Err(BlobAnswer::Later);
        }
        expected.next_search = now + Timestamp::from(self.files.context.config.limits.timeout_seconds.get());
        Ok(expected.clone())
    }

    fn end_search(&mut self, id: BlobId, found: Option<Bytes>, now: Timestamp) {
        if let Some(expected) = self.expected.peek_mut(&id) {
            expected.next_search = now + SEARCH_SPACING;
            expected.fetches += u8::from(found.is_some());
        }
        if let Some(blob) = found {
            self.cached.put(id, blob);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Files {
    context: Arc<Context>,
    peers: Peers,
    actor: Address<FilesActor>,
    searches: Arc<Semaphore>,
}

#[async_trait]
impl Subscriber for Files {
    async fn accepted(&self, articles: &[&Article], origin: Origin<'_>) -> Result<(), Failure> {
        for article in articles {
            self.expect(article, || origin.source()).await?;
        }
        Ok(())
    }
}

impl Files {
    pub(super) fn start(supervisor: &Supervisor, bell: &Bell, context: Arc<Context>, peers: Peers) -> Self {
        let (mailbox, searches) = (Mailbox::woken_by(bell), Arc::new(Semaphore::new(SEARCHES_AT_ONCE)));
        let files = Self { context, peers, actor: mailbox.address(), searches };
        let own = files.clone();
        supervisor.start("files", mailbox, move || {
            let (expected, cached) = (LruCache::unbounded(), LruCache::new(CACHED));
            FilesActor { files: own.clone(), expected, cached, has_recalled: false }
        });
        files
    }

    /// Whether home may be waiting for this blob.
    pub async fn is_expected(&self, id: BlobId) -> bool {
        self.actor.ask(async move |actor| actor.expected.contains(&id)).await.unwrap_or_default()
    }

    /// Answers `BLOB`: from home, or else from the peers if home is waiting for it.
    pub async fn blob(&self, id: &BlobId) -> Result<BlobAnswer, Failure> {
        let count = |source| self.context.metrics.blobs.with_label_values(&[source]).inc();
        if let Some(server) = self.context.home.server()
            && let Some(blob) = server.blob(id).await?
        {
            count("home");
            return Ok(BlobAnswer::Found(blob));
        }
        let carries_blobs = self.context.home.terms().await?.largest_blob.is_some();
        let answer = if carries_blobs { self.search(id).await? } else { BlobAnswer::Unknown };
        count(if matches!(answer, BlobAnswer::Found(_) | BlobAnswer::Fetched(_)) { "peer" } else { "none" });
        Ok(answer)
    }

    async fn expect(&self, article: &Article, source: impl Fn() -> Option<String>) -> Result<(), Failure> {
        for blob in article.blobs() {
            let (now, group) = (self.context.clock.now(), article.group().clone());
            let expected = Expected {
                size: blob.size,
                group,
                source: source(),
                since: now,
                next_search: now,
                fetches: 0,
            };
            let noted = self.actor.ask(async move |actor| {
                actor.forget_old(now);
                actor.expected.put(blob.id, expected);
            });
            // After a restart, the actor asks home for the recent articles.
            let _ = noted.await;
        }
        Ok(())
    }

    /// Expects again the blobs of the articles that arrived shortly before the actor started. Home is still asking.
    async fn recall(&self) -> Result<(), Failure> {
        let home = &self.context.home;
        if home.terms().await?.largest_blob.is_none() {
            return Ok(());
        }
        let (since, now) = (home.date().await? - EXPECTED_FOR, self.context.clock.now());
        let mut listed = home.news(&Wildmat::everything(), since).await?;
        while let Some(ids) = listed.try_next().await? {
            // Home lists old state too. An article that we have no record of may have come while we were down.
            let keep_recent = move |context: &Context| {
                let mut recent = Vec::new();
                for id in ids {
                    match context.tables.arrivals.get(&id)? {
                        Some(arrival) if now - arrival.at > EXPECTED_FOR => {}
                        arrival => recent.push((id, arrival.and_then(|arrival| arrival.source))),
                    }
                }
                Ok(recent)
            };
            for recent in self.context.on_disk(keep_recent).await?.chunks(READ_AT_ONCE) {
                let articles = home.parsed(&recent.iter().map(|(id, _)| id).collect::<Vec<_>>()).await?;
                for (article, (_, source)) in articles.iter().zip(recent) {
                    if let Ok(article) = article {
                        self.expect(article, || source.clone()).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn search(&self, id: &BlobId) -> Result<BlobAnswer, Failure> {
        let Ok(_search) = self.searches.try_acquire() else { return Ok(BlobAnswer::Later) };
        let (blob, now) = (id.clone(), self.context.clock.now());
        let expected = match self.actor.ask(async move |actor| actor.begin_search(&blob, now)).await? {
            Ok(expected) => expected,
            Err(answer) => return Ok(answer),
        };
        // Asking for a local group's blob would tell the peers of something that must not leave this node.
        if !self
            .context
            .home
            .manifests_of(vec![expected.group.clone()])
            .await?
            .values()
            .any(is_public_manifest)
        {
            return Ok(BlobAnswer::Unknown);
        }
        let mut peers = self.peers.all();
        peers.retain(|peer| peer.config.accept.matches(expected.group.as_str()));
        peers.sort_by_key(|peer| {
            (expected.source.as_ref() != Some(&peer.config.name), peer.standing().record.error.is_some())
        });
        let mut found = None;
        for peer in peers {
            let answer = Link::new(peer.endpoint(Mode::Reader)).blob(id).await;
            found = answer.ok().flatten().filter(|blob| blob.len() == expected.size);
            if found.is_some() {
                break;
            }
        }
        let (id, blob, now) = (id.clone(), found.clone(), self.context.clock.now());
        self.actor.ask(async move |actor| actor.end_search(id, blob, now)).await?;
        Ok(found.map_or(BlobAnswer::Later, BlobAnswer::Fetched))
    }
}
