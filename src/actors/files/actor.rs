//! The files actor, which owns the held articles, the wanted files, the spool and a connection to each supplier.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::download::Downloader;
use super::held::Held;
use super::looking::{self, Finding};
use super::suppliers::{Supplier, Suppliers};
use super::wants::{Answer, LOOK_EVERY, Wants};
use crate::actors::context::Context;
use crate::actors::peer::{Peer, Peers};
use crate::actors::supervisor::{Actor, Address, Bell};
use crate::nntp::NntpError;
use crate::protocol::{Article, Blob, BlobId, BlobPolicy, HOUR, MINUTE, MessageId, Timestamp};
use crate::rules::files::DailyUse;
use crate::rules::{Entry, Reason};
use crate::runtime::blocking;
use crate::store::{FileSpool, HeldArticle};

/// Connections are closed once no file has been asked for in this time.
const IDLE: Timestamp = 2 * MINUTE;
/// Downloads rest this long after the spool could not be written.
const PAUSE_AFTER_FULL_DISK: Timestamp = 10;
const LOOKED_AT_ONCE: usize = 2048;

/// What the actor is given, and keeps through a restart.
#[derive(Clone)]
pub(super) struct Wiring {
    pub context: Arc<Context>,
    pub peers: Peers,
    pub actor: Address<FilesActor>,
    /// Wakes the fetch actor, which hands in the articles that are ready.
    pub fetch_bell: Bell,
    /// Changes whenever a search may have ended.
    pub progress: watch::Sender<()>,
}

pub(super) struct FilesActor {
    wiring: Wiring,
    pub wants: Wants,
    pub held: Held,
    has_read_spool: bool,
    has_woken: bool,
    daily_use: DailyUse,
    suppliers: Suppliers,
    /// The connection of each supplier, in the same order.
    downloaders: Vec<Downloader>,
    last_download: Timestamp,
    paused_until: Timestamp,
    is_looking: bool,
    held_looked_at: Timestamp,
    missing_checked: Option<Timestamp>,
}

impl Actor for FilesActor {
    async fn wake(&mut self) {
        self.read_spool().await;
        if !std::mem::replace(&mut self.has_woken, true) {
            self.reopen_lost_articles().await;
        }
        let now = self.now();
        self.wants.search_again(now);
        if (now - self.last_download).abs() >= IDLE {
            for (supplier, downloader) in self.suppliers.0.iter_mut().zip(&mut self.downloaders) {
                if supplier.close_if_idle() {
                    *downloader = Downloader::new(downloader.peer.clone());
                }
            }
            self.last_download = now;
        }
        self.look_at_home(now);
        self.advance().await;
    }
}

impl FilesActor {
    pub fn new(wiring: Wiring) -> Self {
        let (wants, held, daily_use, suppliers, downloaders) = Default::default();
        Self {
            wiring,
            wants,
            held,
            has_read_spool: false,
            has_woken: false,
            daily_use,
            suppliers,
            downloaders,
            last_download: 0,
            paused_until: 0,
            is_looking: false,
            held_looked_at: 0,
            missing_checked: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.wiring.context.clock.now()
    }

    /// Whether downloads rest because the spool could not be written.
    pub fn is_paused(&self) -> bool {
        (1..=PAUSE_AFTER_FULL_DISK).contains(&(self.paused_until - self.now()))
    }

    /// Takes up what is in the spool, before the first message after a start.
    pub async fn read_spool(&mut self) {
        if !std::mem::replace(&mut self.has_read_spool, true) {
            let ((mut articles, files), now) = (self.in_spool(|spool| spool.contents()).await, self.now());
            files.iter().for_each(|file| self.wants.found_in_spool(file));
            articles.sort_by_key(|article| article.sequence);
            articles.into_iter().for_each(|article| self.held.add(article, &mut self.wants, now));
        }
    }

    /// Holds a peer's articles, as far as there is room. Returns the IDs of those that are held.
    pub async fn hold(
        &mut self,
        articles: Vec<(Article, Vec<Blob>)>,
        source: &str,
        was_pushed: bool,
        policy: BlobPolicy,
    ) -> HashSet<MessageId> {
        let mut ids: HashSet<_> = articles.iter().map(|(article, _)| article.id().clone()).collect();
        let (mut to_store, now) = (Vec::new(), self.now());
        for (article, mut files) in articles {
            let (id, size) = (article.id().clone(), article.raw().len());
            if let Some(sequence) = self.held.next_sequence(size).filter(|_| self.held.get(&id).is_none()) {
                if !self.daily_use.charge(&policy, &article, files.iter().map(|file| file.size).sum(), now) {
                    files.clear();
                }
                let (id, group, source) = (id.clone(), article.group().clone(), source.to_owned());
                let held = HeldArticle { id, group, source, files, was_pushed, sequence, since: now, size };
                self.held.add(held.clone(), &mut self.wants, now);
                to_store.push((held, article));
            }
        }
        self.advance().await;
        let store = move |spool: FileSpool<'_>| {
            let unstored = |(held, article): (HeldArticle, _)| {
                Some((spool.put_article(&held, &article).err()?, held.id))
            };
            to_store.into_iter().filter_map(unstored).collect::<Vec<_>>()
        };
        for (error, id) in self.in_spool(store).await {
            tracing::warn!(article = %id, "it goes to home without waiting for its files: {error}");
            self.held.remove(&id, &mut self.wants);
        }
        ids.retain(|id| self.held.get(id).is_some());
        ids
    }

    /// Ends the hold of articles that home has judged, or whose copy is lost.
    pub async fn release(&mut self, ids: Vec<MessageId>) {
        let mut not_found = Vec::new();
        for article in ids.iter().filter_map(|id| self.held.remove(id, &mut self.wants)).collect::<Vec<_>>() {
            // Only the files of an article that home has accepted are still known.
            let is_lost = |file: &&Blob| self.wants.get(&file.id).is_some_and(|file| file.is_not_found());
            let lost: Vec<_> = article.files.iter().filter(is_lost).collect();
            if let Some(peer) = self.wiring.peers.get(&article.source) {
                peer.metrics.files_not_found.inc_by(lost.len() as u64);
            }
            not_found.extend(lost.into_iter().map(|file| (file.id.clone(), Some(article.id.clone()))));
        }
        looking::record_missing(&self.wiring.context, not_found).await;
        self.in_spool(move |spool| spool.remove(&ids, &[])).await;
        self.advance().await;
    }

    /// Starts the dials and downloads for which there is room, and clears out what is no longer needed.
    pub async fn advance(&mut self) {
        let (now, discarded) = (self.now(), std::mem::take(&mut self.wants.discarded));
        if !discarded.is_empty() {
            self.in_spool(move |spool| spool.remove(&[], &discarded)).await;
        }
        self.follow_peers();
        for (supplier, downloader) in self.suppliers.0.iter_mut().zip(&self.downloaders) {
            supplier.window = downloader.window();
        }
        if !self.is_paused() {
            for (blob, at) in self.wants.assign(&mut self.suppliers, now) {
                self.last_download = now;
                self.start_download(self.downloaders[at].clone(), blob);
            }
        }
        for at in 0..self.downloaders.len() {
            if self.suppliers.0[at].take_need() {
                (self.downloaders[at], self.last_download) =
                    (Downloader::new(self.downloaders[at].peer.clone()), now);
                self.start_dial(self.downloaders[at].clone());
            }
        }
        if self.held.len() > 0 {
            self.wiring.fetch_bell.ring();
        }
        self.wiring.progress.send_replace(());
    }

    fn start_dial(&self, downloader: Downloader) {
        let actor = self.wiring.actor.clone();
        self.wiring.actor.spawn(async move {
            let dialled = downloader.dial().await;
            let _ = actor.ask(async move |actor| actor.dialled(&downloader.peer, dialled).await).await;
        });
    }

    fn start_download(&self, downloader: Downloader, blob: Blob) {
        let actor = self.wiring.actor.clone();
        self.wiring.actor.spawn(async move {
            let result = downloader.download(blob.clone()).await;
            let _ =
                actor.ask(async move |actor| actor.downloaded(&downloader.peer, blob, result).await).await;
        });
    }

    /// Home is collecting the file, so the peers are asked unless they have been just now. Returns whether home
    /// should be kept waiting for that, which holds up all its other files.
    pub async fn demand(&mut self, id: &BlobId) -> bool {
        self.wants.demand(id, self.now());
        self.advance().await;
        let terms = self.wiring.context.home.known_terms();
        let node = terms.as_ref().and_then(|terms| terms.node.as_ref());
        let asks_peers_itself =
            node.is_some_and(|node| self.downloaders.iter().any(|it| node.sends(&it.peer.config, None)));
        self.wants
            .get(id)
            .is_some_and(|file| !file.is_not_found() && (file.source.is_some() || !asks_peers_itself))
    }

    /// Keeps the suppliers in line with the configured peers.
    fn follow_peers(&mut self) {
        let peers = self.wiring.peers.all();
        if peers.iter().map(Arc::as_ptr).ne(self.downloaders.iter().map(|it| Arc::as_ptr(&it.peer))) {
            let mut before: Vec<_> = self.suppliers.0.drain(..).zip(self.downloaders.drain(..)).collect();
            let supplier =
                |peer: Arc<Peer>| match before.iter().position(|(_, it)| Arc::ptr_eq(&it.peer, &peer)) {
                    Some(at) => before.swap_remove(at),
                    None => (Supplier::of(&peer.config), Downloader::new(peer)),
                };
            (self.suppliers.0, self.downloaders) = peers.into_iter().map(supplier).unzip();
        }
    }

    /// Has the articles fetched again whose ledger entry a crash or a deleted spool has left without a copy.
    async fn reopen_lost_articles(&self) {
        let (peers, held, now) = (self.wiring.peers.all(), self.held.ids(), self.now());
        let reopen = move |_: &Context| {
            let is_lost = |entry: &Entry| entry.reason() == Reason::AwaitsFiles && !held.contains(&entry.id);
            let mut ledgers = peers
                .iter()
                .map(|peer| &peer.inbound)
                .filter(|it| it.totals().counts.contains_key(&Reason::AwaitsFiles));
            ledgers.try_for_each(|it| {
                it.revise(|entry| Some(if is_lost(&entry) { entry.reopened(now) } else { entry }))
            })
        };
        // A store that fails here is opened anew, which logs the cause.
        let _ = self.wiring.context.on_disk(reopen).await;
    }

    fn supplier(&mut self, peer: &Arc<Peer>) -> Option<&mut Supplier> {
        self.suppliers.0.get_mut(self.downloaders.iter().position(|it| Arc::ptr_eq(&it.peer, peer))?)
    }

    async fn dialled(&mut self, peer: &Arc<Peer>, result: Result<(), NntpError>) {
        match result {
            Ok(()) => self.supplier(peer).into_iter().for_each(Supplier::connected),
            Err(error) => self.note_failure(peer, &error),
        }
        self.advance().await;
    }

    fn note_failure(&mut self, peer: &Arc<Peer>, error: &NntpError) {
        let now = self.now();
        if self.supplier(peer).is_some_and(|supplier| supplier.failed(now)) {
            peer.metrics.errors[error.kind()].inc();
            tracing::warn!(peer = peer.config.name, "no files can be fetched from it: {error}");
        }
    }

    async fn downloaded(&mut self, peer: &Arc<Peer>, blob: Blob, result: Result<Answer, NntpError>) {
        let answer = result.unwrap_or_else(|error| {
            self.note_failure(peer, &error);
            Answer::Failed
        });
        let has_served = matches!(answer, Answer::Fetched(_));
        self.supplier(peer).into_iter().for_each(|supplier| supplier.finished(blob.size, has_served));
        peer.metrics.files.inc_by(has_served.into());
        if answer == Answer::NotStored {
            self.paused_until = self.now() + PAUSE_AFTER_FULL_DISK;
        }
        self.wants.answered(&blob.id, &peer.config.name, answer, self.now());
        self.advance().await;
    }

    /// Asks home about the files that it may be collecting, and hourly about those that are missing.
    fn look_at_home(&mut self, now: Timestamp) {
        if self.is_looking {
            return;
        }
        let mut files = self.wants.take_looks(now, LOOKED_AT_ONCE);
        // The operator may refuse a file while its article is held.
        if (now - self.held_looked_at).abs() >= LOOK_EVERY {
            files.extend(self.wants.at_hand_for_held().take(LOOKED_AT_ONCE));
            self.held_looked_at = now;
        }
        let checks_missing = self.missing_checked.is_none_or(|at| (now - at).abs() >= HOUR);
        if files.is_empty() && !checks_missing {
            return;
        }
        self.is_looking = true;
        let (context, actor) = (self.wiring.context.clone(), self.wiring.actor.clone());
        self.wiring.actor.spawn(async move {
            // If home fails here, the upkeep actor reports that, and the files are looked at again.
            let findings = looking::look_and_record(&context, files).await.unwrap_or_default();
            let has_checked = checks_missing && looking::check_missing(&context).await.is_ok();
            let _ =
                actor.ask(async move |actor| actor.looked(findings, has_checked.then_some(now)).await).await;
        });
    }

    async fn looked(&mut self, findings: Vec<(BlobId, Finding)>, missing_checked: Option<Timestamp>) {
        (self.is_looking, self.missing_checked) = (false, missing_checked.or(self.missing_checked));
        for (id, finding) in findings {
            match finding {
                Finding::Collecting => self.wants.prefetch(&id),
                // Home goes on asking for such a file, so it stays on record to be denied.
                Finding::Withdrawn => self.wants.discard(&id),
                Finding::Refused => self.wants.refuse(&id),
                Finding::Collected | Finding::Unwanted | Finding::Missing => self.wants.unwatch(&id),
            }
        }
        self.advance().await;
    }

    async fn in_spool<T: Send + 'static>(&self, work: impl FnOnce(FileSpool<'_>) -> T + Send + 'static) -> T {
        let context = self.wiring.context.clone();
        blocking(move || work(FileSpool(&context.store))).await
    }
}
