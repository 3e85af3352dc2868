//! Attachments (UN-RFC 0027 §6): home asks the listener for them, and the engine asks the peers.
//!
//! Home asks without logging in, like any stranger. So peers are dialled only for blobs that an article lately
//! accepted by home names, and only so often.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::feed::READ_AT_ONCE;
use super::{Failure, Shared};
use crate::nntp::Link;
use crate::protocol::{Article, BlobId, GroupId, MINUTE, Timestamp, Wildmat};
use crate::store::StoreError;

/// Home keeps asking for ten minutes.
const EXPECTED_FOR: Timestamp = 15 * MINUTE;
const MOST_EXPECTED: usize = 100_000;
/// Home asks every five seconds.
const SEARCH_SPACING: Timestamp = 4;
const SEARCHES_AT_ONCE: usize = 4;
/// Fetched blobs that are kept, so that asking again costs the peers nothing. Each is up to 4 MiB.
const KEPT: usize = 8;
/// A blob that has been fetched this often has reached home, or never will.
const FETCHES: u8 = 3;

/// What to tell a client that asks for a blob.
pub enum BlobAnswer {
    /// Here it is.
    Found(Bytes),
    /// Here it is, just fetched for home. That happens only a few times for one blob.
    Fetched(Bytes),
    /// It may yet come.
    Later,
    /// It will not.
    Unknown,
}

#[derive(Clone)]
struct Expected {
    size: usize,
    group: GroupId,
    source: Option<String>,
    next_search: Timestamp,
    fetches: u8,
}

#[derive(Default)]
struct State {
    expected: HashMap<BlobId, Expected>,
    by_age: VecDeque<(Timestamp, BlobId)>,
    kept: VecDeque<(BlobId, Bytes)>,
}

pub(super) struct Blobs {
    state: Mutex<State>,
    searches: Semaphore,
}

impl Default for Blobs {
    fn default() -> Self {
        Self { state: Mutex::default(), searches: Semaphore::new(SEARCHES_AT_ONCE) }
    }
}

impl State {
    fn forget_old(&mut self, now: Timestamp) {
        while let Some((at, id)) = self.by_age.front()
            && (now - at > EXPECTED_FOR || self.by_age.len() > MOST_EXPECTED)
        {
            self.expected.remove(id);
            self.kept.retain(|(kept, _)| kept != id);
            self.by_age.pop_front();
        }
    }
}

impl Blobs {
    /// Notes the blobs of an article that home has accepted.
    pub fn expect(&self, article: &Article, source: Option<&str>, now: Timestamp) {
        for blob in article.blobs() {
            let mut state = self.state.lock();
            state.forget_old(now);
            let source = source.map(str::to_owned);
            let expected = Expected {
                size: blob.size,
                group: article.group().clone(),
                source,
                next_search: now,
                fetches: 0,
            };
            if state.expected.insert(blob.id.clone(), expected).is_none() {
                state.by_age.push_back((now, blob.id));
            }
        }
    }

    /// What is known of a blob that may be searched for now, or else the answer.
    fn begin_search(&self, id: &BlobId, now: Timestamp, patience: Timestamp) -> Result<Expected, BlobAnswer> {
        let mut state = self.state.lock();
        state.forget_old(now);
        if let Some((_, blob)) = state.kept.iter().find(|(kept, _)| kept == id) {
            return Err(BlobAnswer::Found(blob.clone()));
        }
        let expected = state
            .expected
            .get_mut(id)
            .filter(|expected| expected.fetches < FETCHES)
            .ok_or(BlobAnswer::Unknown)?;
        if now < expected.next_search {
            return Err(BlobAnswer::Later);
        }
        expected.next_search = now + patience;
        Ok(expected.clone())
    }

    fn end_search(&self, id: &BlobId, found: Option<&Bytes>, now: Timestamp) {
        let mut state = self.state.lock();
        if let Some(expected) = state.expected.get_mut(id) {
            expected.next_search = now + SEARCH_SPACING;
            expected.fetches += u8::from(found.is_some());
        }
        state.kept.extend(found.map(|blob| (id.clone(), blob.clone())));
        if state.kept.len() > KEPT {
            state.kept.pop_front();
        }
    }
}

impl Shared {
    /// Whether home may be waiting for this blob.
    pub fn expects_blob(&self, id: &BlobId) -> bool {
        self.blobs.state.lock().expected.contains_key(id)
    }

    /// Answers `BLOB`: from home, or else from the peers if home is waiting for it.
    pub async fn blob(self: &Arc<Self>, id: &BlobId) -> Result<BlobAnswer, Failure> {
        let count = |source| self.metrics.blobs.with_label_values(&[source]).inc();
        if let Some(blob) = self.home.blob(id).await? {
            count("home");
            return Ok(BlobAnswer::Found(blob));
        }
        let answer = if self.home.terms().await?.largest_blob.is_some() {
            self.search(id).await?
        } else {
            BlobAnswer::Unknown
        };
        count(if matches!(answer, BlobAnswer::Found(_) | BlobAnswer::Fetched(_)) { "peer" } else { "none" });
        Ok(answer)
    }

    /// Expects again the blobs of the articles that arrived shortly before this start. Home is still asking.
    pub(super) async fn recall_blobs(self: &Arc<Self>) -> Result<(), Failure> {
        if self.home.terms().await?.largest_blob.is_none() {
            return Ok(());
        }
        let (since, now) = (self.home.date().await? - EXPECTED_FOR, self.clock.now());
        let mut listed = self.home.news(&Wildmat::everything(), since).await?;
        while let Some(ids) = listed.try_next().await? {
            // Home lists old state too. An article that we have no record of may have come while we were down.
            let keep_recent = move |shared: &Self| {
                let mut recent = Vec::new();
                for id in ids {
                    match shared.arrivals.get(&id)? {
                        Some(arrival) if now - arrival.at > EXPECTED_FOR => {}
                        arrival => recent.push((id, arrival.and_then(|arrival| arrival.source))),
                    }
                }
                Ok::<_, StoreError>(recent)
            };
            for recent in self.on_disk(keep_recent).await?.chunks(READ_AT_ONCE) {
                let articles = self.home.parsed(&recent.iter().map(|(id, _)| id).collect::<Vec<_>>()).await?;
                for (article, (_, source)) in articles.iter().zip(recent) {
                    if let Ok(article) = article {
                        self.blobs.expect(article, source.as_deref(), now);
                    }
                }
            }
        }
        Ok(())
    }

    async fn search(&self, id: &BlobId) -> Result<BlobAnswer, Failure> {
        let Ok(_search) = self.blobs.searches.try_acquire() else { return Ok(BlobAnswer::Later) };
        let expected = match self.blobs.begin_search(
            id,
            self.clock.now(),
            self.config.limits.timeout_seconds.get().into(),
        ) {
            Ok(expected) => expected,
            Err(answer) => return Ok(answer),
        };
        // Asking would tell the peers of something that must not leave this node.
        let manifest = self.home.manifests_of([expected.group.clone()]).await?.into_values().next();
        if manifest.as_ref().and_then(Article::manifest).is_none_or(|group| group.local) {
            return Ok(BlobAnswer::Unknown);
        }
        let mut peers = self.peers();
        peers.retain(|peer| peer.config.accept.matches(expected.group.as_str()));
        peers.sort_by_key(|peer| {
            (expected.source.as_ref() != Some(&peer.config.name), peer.record.lock().error.is_some())
        });
        let mut found = None;
        for peer in peers {
            found = Link::new(self.endpoint(&peer))
                .blob(id)
                .await
                .ok()
                .flatten()
                .filter(|blob| blob.len() == expected.size);
            if found.is_some() {
                break;
            }
        }
        self.blobs.end_search(id, found.as_ref(), self.clock.now());
        Ok(found.map_or(BlobAnswer::Later, BlobAnswer::Fetched))
    }
}
