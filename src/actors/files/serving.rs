//! Answering `BLOB`. Home asks without logging in, so it is home's own answer that shows what a caller may have.

use std::time::Duration;

use bytes::Bytes;

use super::handle::Files;
use super::looking::{Finding, look};
use super::wants::Stage;
use crate::actors::failure::Failure;
use crate::memory::Account;
use crate::nntp::BlobState;
use crate::protocol::{BlobId, MessageId};
use crate::rules::outbound::is_public_manifest;
use crate::runtime::blocking;
use crate::store::FileSpool;

/// Home waits 120 s for an answer. Once it is ten minutes behind, it asks only once for each file.
const LONGEST_HOLD: Duration = Duration::from_secs(110);
/// A file from the spool is served this often outside the strangers' rate limit.
const FREE_SERVINGS: u8 = 3;

/// What to tell a client that asks for a blob.
pub(crate) enum BlobAnswer {
    /// `is_free` exempts it from the strangers' rate limit, since it is most likely home that asks.
    Content {
        content: Bytes,
        is_free: bool,
    },
    /// Home has it, and is to be asked on the client's behalf.
    AtHome,
    Later,
    Unknown,
}

impl Files {
    /// Answers with a file that home is collecting. With `may_fetch`, the peers are asked for that.
    ///
    /// The content draws on `account`, but never waits for it, since home itself may be asking.
    pub async fn blob(&self, id: &BlobId, may_fetch: bool, account: &Account) -> Result<BlobAnswer, Failure> {
        let (answer, source) = match self.state_at_home(id).await? {
            BlobState::Held => (BlobAnswer::AtHome, "home"),
            BlobState::Refused | BlobState::Lacking => (BlobAnswer::Unknown, "none"),
            BlobState::Collecting => match tokio::time::timeout(LONGEST_HOLD, self.supply(id, may_fetch))
                .await
            {
                Ok(Ok(BlobAnswer::Content { is_free: false, .. })) if account.spare() == 0 => {
                    (BlobAnswer::Later, "none")
                }
                Ok(Ok(BlobAnswer::Content { content, is_free })) => {
                    (BlobAnswer::Content { content: account.draw_at_once(0).hold(content), is_free }, "peer")
                }
                answer => (answer.unwrap_or(Ok(BlobAnswer::Later))?, "none"),
            },
        };
        self.context.metrics.blobs.with_label_values(&[source]).inc();
        Ok(answer)
    }

    async fn supply(&self, id: &BlobId, may_fetch: bool) -> Result<BlobAnswer, Failure> {
        let mut articles = self.articles_with(id).await?;
        if articles.is_empty() {
            self.find_article(id).await?;
            articles = self.articles_with(id).await?;
        }
        let file = [(id.clone(), articles)];
        let mut may_fetch = may_fetch;
        loop {
            // Home goes on asking for a file after a refusal or a cancel, which may also come while we fetch it.
            match look(&self.context, &file).await?[..] {
                [Finding::Collecting] if !file[0].1.is_empty() => {}
                [Finding::Collecting | Finding::Collected] => return Ok(BlobAnswer::Later),
                _ => return Ok(BlobAnswer::Unknown),
            }
            if let Some(answer) = self.read(id).await? {
                return Ok(answer);
            }
            if !std::mem::take(&mut may_fetch) || !self.is_public(&file[0].1).await? {
                return Ok(BlobAnswer::Later);
            }
            self.fetch(id).await?;
        }
    }

    async fn articles_with(&self, id: &BlobId) -> Result<Vec<MessageId>, Failure> {
        let id = id.clone();
        self.ask(async move |actor| actor.wants.get(&id).map(|it| it.articles.clone()).unwrap_or_default())
            .await
    }

    async fn state_at_home(&self, id: &BlobId) -> Result<BlobState, Failure> {
        let Some(server) = self.context.home.server() else { return Ok(BlobState::Lacking) };
        Ok(server.blob_states(&[id]).await?.pop().unwrap_or(BlobState::Lacking))
    }

    async fn find_article(&self, id: &BlobId) -> Result<(), Failure> {
        let id = id.clone();
        let article = self.names.ask(async move |actor| actor.article_with(&id).await).await??;
        self.watch(&Vec::from_iter(&article), None).await
    }

    /// Asking for a local group's file would tell the peers of something that must not leave this node.
    async fn is_public(&self, articles: &[MessageId]) -> Result<bool, Failure> {
        let home = &self.context.home;
        let articles = home.parsed(&articles.iter().collect::<Vec<_>>()).await?;
        let groups = articles.iter().flatten().map(|article| article.group().clone()).collect();
        Ok(home.manifests_of(groups).await?.values().any(is_public_manifest))
    }

    /// The file, if it is at hand. A damaged copy is discarded.
    async fn read(&self, id: &BlobId) -> Result<Option<BlobAnswer>, Failure> {
        let (context, id) = (self.context.clone(), id.clone());
        self.ask(async move |actor| {
            actor.wants.get(&id).filter(|file| file.stage == Stage::AtHand)?;
            let name = id.clone();
            let Some(content) = blocking(move || FileSpool(&context.store).file(&name)).await else {
                actor.wants.discard(&id);
                return None;
            };
            Some(BlobAnswer::Content { content, is_free: actor.wants.count_serving(&id) < FREE_SERVINGS })
        })
        .await
    }

    /// Has the peers asked for the file. Returns once that search has ended, if it is worth waiting for.
    async fn fetch(&self, id: &BlobId) -> Result<(), Failure> {
        let (mut progress, wanted) = (self.progress.clone(), id.clone());
        if !self.ask(async move |actor| actor.demand(&wanted).await).await? {
            return Ok(());
        }
        loop {
            let id = id.clone();
            progress.mark_unchanged();
            let stage = self
                .ask(async move |actor| {
                    actor.wants.get(&id).map(|file| file.stage).filter(|_| !actor.is_paused())
                })
                .await?;
            if !matches!(stage, Some(Stage::Queued | Stage::Downloading)) || progress.changed().await.is_err()
            {
                return Ok(());
            }
        }
    }
}
