//! The way to the files actor, for the fetch actor, `sync` and the reports.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::actor::{FilesActor, Wiring};
use super::names::NamesActor;
use super::wants::{File, Naming, Stage};
use crate::actors::announce::{Origin, Subscriber};
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::peer::{Peer, Peers};
use crate::actors::supervisor::{Address, Bell, Mailbox, Supervisor};
use crate::protocol::{Article, Blob, BlobPolicy, GroupId, MessageId};
use crate::store::FileSpool;

/// `sync` stops waiting once nothing has moved for this long. Home allows a peer 120 s, and then rests for 5.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(130);
const SYNC_LOOKS_EVERY: Duration = Duration::from_millis(200);

/// The files that home carries and does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileCounts {
    /// Articles that wait for their files.
    pub articles_waiting: usize,
    /// Files that are being fetched, or looked for again.
    pub wanted: usize,
    /// Files in the spool, which home has yet to collect.
    pub at_hand: usize,
    pub bytes_at_hand: usize,
    /// Files that home's articles of the last week lack.
    pub missing: usize,
}

#[derive(Clone)]
pub(crate) struct Files {
    pub(super) context: Arc<Context>,
    pub(super) names: Address<NamesActor>,
    pub(super) progress: watch::Receiver<()>,
    actor: Address<FilesActor>,
    bell: Bell,
}

#[async_trait]
impl Subscriber for Files {
    async fn accepted(&self, articles: &[&Article], origin: Origin<'_>) -> Result<(), Failure> {
        // What is lost here in a restart is looked up when home asks for it.
        let _ = self.watch(articles, origin.source()).await;
        Ok(())
    }
}

impl Files {
    pub fn start(
        supervisor: &Supervisor,
        context: Arc<Context>,
        peers: Peers,
        [bell, fetch_bell]: [Bell; 2],
    ) -> Self {
        let (mailbox, (publisher, progress)) = (Mailbox::woken_by(&bell), watch::channel(()));
        let wiring = Wiring {
            context: context.clone(),
            peers,
            actor: mailbox.address(),
            fetch_bell,
            progress: publisher,
        };
        let actor = supervisor.start("files", mailbox, move || FilesActor::new(wiring.clone()));
        let own = context.clone();
        let names = supervisor.start("file_names", Mailbox::new(), move || NamesActor::new(own.clone()));
        Self { context, names, progress, actor, bell }
    }

    pub(super) async fn ask<R: Send + 'static>(
        &self,
        handler: impl AsyncFnOnce(&mut FilesActor) -> R + Send + 'static,
    ) -> Result<R, Failure> {
        let asked = self.actor.ask(async move |actor| {
            actor.read_spool().await;
            handler(actor).await
        });
        Ok(asked.await?)
    }

    /// Notes the files of articles that home has, and the articles that those withdraw.
    pub(super) async fn watch(&self, articles: &[&Article], source: Option<String>) -> Result<(), Failure> {
        let Some(terms) = self.context.home.known_terms().filter(|terms| terms.files.is_some()) else {
            return Ok(());
        };
        let withdrawn: HashSet<_> = articles.iter().flat_map(|article| article.withdraws()).collect();
        let named = |it: &&Article| (it.id().clone(), it.group().clone(), terms.carried_files(it));
        let named: Vec<_> = articles.iter().map(named).filter(|(.., files)| !files.is_empty()).collect();
        if named.is_empty() && withdrawn.is_empty() {
            return Ok(());
        }
        let watch = async move |actor: &mut FilesActor| {
            // Only home can tell whether a cancel is valid, so a held article is put to it at once.
            let mut hurried = withdrawn.clone();
            for (article, group, files) in &named {
                let naming = Naming { article, group, source: source.as_deref() };
                files.iter().for_each(|file| actor.wants.watch(file, naming));
                if source.is_none() && actor.held.get(article).is_some() {
                    files.iter().for_each(|file| actor.wants.leave_to_home(&file.id));
                    hurried.insert(article.clone());
                }
            }
            if !hurried.is_empty() {
                actor.held.hurry(&HashSet::new(), &hurried);
                actor.wants.look_soon(&withdrawn);
                actor.advance().await;
            }
        };
        self.ask(watch).await
    }

    /// Holds a peer's articles until these files are at hand. Returns the IDs of those that are held.
    pub async fn hold(
        &self,
        articles: Vec<(Article, Vec<Blob>)>,
        peer: &Peer,
        was_pushed: bool,
        policy: BlobPolicy,
    ) -> Result<HashSet<MessageId>, Failure> {
        let source = peer.config.name.clone();
        self.ask(async move |actor| actor.hold(articles, &source, was_pushed, policy).await).await
    }

    /// Makes the held articles in these groups or with these IDs ready. Returns whether any is.
    pub async fn hurry(&self, groups: HashSet<GroupId>, ids: HashSet<MessageId>) -> Result<bool, Failure> {
        self.ask(async move |actor| actor.held.hurry(&groups, &ids)).await
    }

    /// The next held articles that may go to home: the sender's name, the ID, and the copy unless that is lost.
    pub async fn ready(&self) -> Result<Vec<(String, MessageId, Option<Article>)>, Failure> {
        let list = async |FilesActor { held, wants, .. }: &mut FilesActor| {
            held.ready(wants).iter().map(|it| (it.source.clone(), it.id.clone())).collect::<Vec<_>>()
        };
        let ready = self.ask(list).await?;
        let read = move |context: &Context| {
            let read =
                |(source, id): (_, MessageId)| (source, id.clone(), FileSpool(&context.store).article(&id));
            Ok(ready.into_iter().map(read).collect())
        };
        Ok(self.context.on_disk(read).await?)
    }

    /// Ends the hold of these articles.
    pub async fn release(&self, ids: Vec<MessageId>) -> Result<(), Failure> {
        self.ask(async |actor| actor.release(ids).await).await
    }

    /// The files for which this article is held, each with whether it is at hand.
    pub async fn held_for(&self, id: MessageId) -> Result<Vec<(Blob, bool)>, Failure> {
        let list = async move |FilesActor { held, wants, .. }: &mut FilesActor| {
            let is_at_hand = |file: &Blob| wants.get(&file.id).is_some_and(|it| it.stage == Stage::AtHand);
            held.get(&id)
                .iter()
                .flat_map(|it| &it.files)
                .map(|file| (file.clone(), is_at_hand(file)))
                .collect()
        };
        self.ask(list).await
    }

    pub async fn counts(&self) -> Result<FileCounts, Failure> {
        let missing = self.context.on_disk(|context| Ok(context.tables.missing_files.all().count())).await?;
        Ok(FileCounts { missing, ..self.ask(async |actor| count(actor)).await? })
    }

    /// Returns once each file is at home or was looked for in vain, or home has stopped collecting. Returns whether
    /// there was anything to wait for.
    pub async fn settle(&self) -> Result<bool, Failure> {
        let (mut has_waited, mut before, mut last_change) = (false, FileCounts::default(), Instant::now());
        loop {
            self.bell.ring();
            let look = async |actor: &mut FilesActor| {
                (
                    count(actor),
                    !actor.is_paused() && actor.wants.all().any(File::is_in_first_search),
                    waits_for_home(actor),
                )
            };
            let (counts, is_fetching, waits_for_home) = self.ask(look).await?;
            // A download ends by itself, unless it waits for room that only home can make.
            if std::mem::replace(&mut before, counts) != counts || (is_fetching && !waits_for_home) {
                last_change = Instant::now();
            }
            if !(is_fetching || waits_for_home) || last_change.elapsed() > LONGEST_STANDSTILL {
                return Ok(has_waited);
            }
            has_waited = true;
            sleep(SYNC_LOOKS_EVERY).await;
        }
    }
}

/// The counts but for `missing`, which is in the store.
fn count(FilesActor { held, wants, .. }: &FilesActor) -> FileCounts {
    let at_hand = || wants.all().filter(|file| file.stage == Stage::AtHand);
    FileCounts {
        articles_waiting: held.len(),
        wanted: wants.all().filter(|file| file.is_sought()).count(),
        at_hand: at_hand().count(),
        bytes_at_hand: at_hand().map(|file| file.size).sum(),
        missing: 0,
    }
}

fn waits_for_home(FilesActor { held, wants, .. }: &FilesActor) -> bool {
    wants.uncollected().next().is_some()
        || wants.all().any(File::awaits_first_look)
        || !held.ready(wants).is_empty()
}
