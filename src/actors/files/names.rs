//! The file names actor, which finds the article behind a file that home asks for and we have not heard of.
//!
//! That happens after a restart, and when a newer node fetches the files of old articles.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::TryStreamExt;
use lru::LruCache;

use crate::actors::context::Context;
use crate::actors::context::READ_AT_ONCE;
use crate::actors::failure::Failure;
use crate::actors::supervisor::Actor;
use crate::protocol::{Article, BlobId, MINUTE, MessageId, Timestamp, Wildmat};

/// A node asks for the files of at most 5,000 old articles, with up to four each. The latest are kept.
const CACHED: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
/// Home asks for ten minutes after it has accepted an article, and longer if it is behind.
const RECENT: Timestamp = 30 * MINUTE;
/// The least time between two listings of the recent articles, and between two of all.
const SPACINGS: [Timestamp; 2] = [MINUTE, 10 * MINUTE];
/// Key-bound groups with these names are many, and hold no posts with files.
const WITHOUT_FILES: &str = "*,!avatar@*,!profile@*,!ripe@*,!state@*";

pub(super) struct NamesActor {
    context: Arc<Context>,
    articles: LruCache<BlobId, MessageId>,
    listed: [Option<Timestamp>; 2],
}

impl Actor for NamesActor {}

impl NamesActor {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, articles: LruCache::sparse(CACHED), listed: [None; 2] }
    }

    /// One of home's articles that names the file.
    pub async fn article_with(&mut self, id: &BlobId) -> Result<Option<Article>, Failure> {
        let (now, retention) = (self.context.clock.now(), self.context.home.terms().await?.retention());
        for (depth, span) in [RECENT, retention].into_iter().enumerate() {
            if self.articles.contains(id)
                || self.listed[depth].is_some_and(|at| (now - at).abs() < SPACINGS[depth])
            {
                break;
            }
            self.list(span).await?;
            self.listed[depth] = Some(now);
        }
        let Some(article) = self.articles.get(id) else { return Ok(None) };
        Ok(self.context.home.parsed(&[article]).await?.pop().and_then(Result::ok))
    }

    async fn list(&mut self, span: Timestamp) -> Result<(), Failure> {
        let home = &self.context.home;
        let Some(server) = home.server() else { return Ok(()) };
        let mut listed = home.news(&Wildmat::lossy(WITHOUT_FILES), home.date().await? - span).await?;
        while let Some(ids) = listed.try_next().await? {
            for ids in ids.chunks(READ_AT_ONCE) {
                let with_files = server.with_files(&ids.iter().collect::<Vec<_>>()).await?;
                for article in home.parsed(&with_files).await?.iter().flatten() {
                    article
                        .blobs()
                        .into_iter()
                        .for_each(|file| _ = self.articles.put(file.id, article.id().clone()));
                }
            }
        }
        Ok(())
    }
}
