//! Deciding when to offer, and cutting the due entries into chunks.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::chunk::{Chunk, Finding, OfferRun};
use crate::actors::claims::{Claims, Holder};
use crate::actors::failure::Failure;
use crate::actors::health::Health;
use crate::actors::peer::{Peer, Work};
use crate::actors::supervisor::{Actor, Address};
use crate::actors::window::Window;
use crate::nntp::{Link, Mode, NntpError};
use crate::protocol::{MessageId, Timestamp};
use crate::rules::{Entry, Lane};
use crate::runtime::spawned;
use crate::store::StoreError;

/// An offer that has been due for longer than this is the bulk actor's.
const LIVE_SECONDS: Timestamp = 20;
/// After this long, a run ends as soon as nothing is due. A steady trickle would otherwise keep it from reporting.
const LONGEST_RUN: Duration = Duration::from_secs(20);

/// The part of the backlog that one actor works off.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Queue {
    Live,
    Bulk,
}

impl Queue {
    fn due_times(self, now: Timestamp) -> RangeInclusive<Timestamp> {
        match self {
            Self::Live => now - LIVE_SECONDS..=now,
            Self::Bulk => 0..=now - LIVE_SECONDS - 1,
        }
    }
}

/// Which of the due entries a run takes.
#[derive(Clone, Copy, PartialEq)]
enum Selection {
    All,
    /// While failed transfers are backing off, a new article is the quickest way to learn whose fault they are.
    Untried,
}

pub(crate) struct OfferActor {
    peer: Arc<Peer>,
    health: Health,
    queue: Queue,
    /// The articles that this actor or the peer's other one is sending.
    sending: Arc<Claims<MessageId>>,
    window: Arc<Window>,
    /// The connection is kept between runs, since a new one over Tor takes longer than the article.
    link: Option<Arc<Link>>,
}

impl Address<OfferActor> {
    /// Offers all that is due, now. The reply means that the outcomes are recorded.
    pub async fn offer(&self) -> Result<(), Failure> {
        self.ask(async |actor| actor.run(Selection::All).await).await?
    }
}

impl Actor for OfferActor {
    async fn wake(&mut self) {
        if let Some(selection) = self.due() {
            // The run has logged and counted its own failure.
            let _ = self.run(selection).await;
        }
    }
}

impl OfferActor {
    pub fn new(peer: &Arc<Peer>, health: &Health, sending: &Arc<Claims<MessageId>>, queue: Queue) -> Self {
        let (peer, health, sending) = (peer.clone(), health.clone(), sending.clone());
        Self { window: Window::new(&peer.context.memory), peer, health, queue, sending, link: None }
    }

    fn due(&self) -> Option<Selection> {
        let (peer, now) = (&self.peer, self.peer.context.clock.now());
        peer.outbound.next_due().filter(|due| due <= self.queue.due_times(now).end())?;
        let standing = peer.standing();
        // After a long absence much of the backlog is outdated, so a pass gets its chance first.
        let is_long_absent = peer.config.is_pulled() && standing.record.schedule.is_long_absent(now);
        let fails_only_at_articles = standing.failure_at_articles(Work::Offer).is_some();
        match standing.waits_until(Work::Offer, now) {
            _ if is_long_absent && !standing.failed_after_connecting => None,
            None => Some(Selection::All),
            Some(_) => (self.queue == Queue::Live && fails_only_at_articles).then_some(Selection::Untried),
        }
    }

    async fn run(&mut self, selection: Selection) -> Result<(), Failure> {
        let may_be_let_in =
            self.peer.config.has_credentials() || self.peer.context.network().trusts_addresses();
        if !may_be_let_in || self.claim_due(selection, 1).await?.1.is_empty() {
            return Ok(());
        }
        let result = self.send_all(selection).await;
        if let (Ok(false) | Err(Failure::Link(NntpError::LoginLost) | Failure::Transfers(_)), Some(link)) =
            (&result, &self.link)
        {
            link.hang_up().await;
        }
        if !matches!(result, Ok(false)) {
            self.health.note_failure(result.as_ref().err()).await;
            self.peer.finished(Work::Offer, result.as_ref().err()).await;
        }
        result.map(drop)
    }

    /// Returns whether the peer let us offer.
    async fn send_all(&mut self, selection: Selection) -> Result<bool, Failure> {
        let (peer, health) = (self.peer.clone(), self.health.clone());
        peer.context.on_disk(|context| context.store.ensure_writable()).await?;
        peer.context.home.terms().await?;
        let link = self.link.get_or_insert_with(|| Arc::new(Link::new(peer.endpoint(Mode::Transit)))).clone();
        let greeting = link.greeting().await?;
        peer.meet(&greeting).await?;
        // To a reader, a server says no in the same words as to a bad article.
        if !greeting.logged_in {
            return Ok(false);
        }
        self.window.set_round_trip(greeting.round_trip);
        let (run, began) = (Arc::new(OfferRun { peer, health, link, greeting }), Instant::now());
        let chunks = futures::stream::try_unfold((), |()| async {
            Ok::<_, Failure>(self.next_chunk(selection, began).await?.map(|chunk| (chunk, ())))
        });
        let prepared = chunks.map_ok(|chunk| spawned(chunk.prepare(run.clone()))).try_buffered(usize::MAX);
        let suspicion = Mutex::new(None);
        let send = |chunk: Chunk| {
            let (sent, suspicion) = (spawned(chunk.send(run.clone())), &suspicion);
            async move {
                match sent.await? {
                    Finding::Works => *suspicion.lock() = None,
                    Finding::Suspect(failure) => *suspicion.lock() = Some(failure),
                    Finding::Nothing => {}
                }
                Ok(())
            }
        };
        prepared.try_for_each_concurrent(None, send).await?;
        suspicion.into_inner().map_or(Ok(true), Err)
    }

    /// Waits for room in the window. If nothing is due, it waits for more for as long as chunks are under way.
    async fn next_chunk(&self, selection: Selection, began: Instant) -> Result<Option<Chunk>, StoreError> {
        loop {
            let slot = self.window.slot(usize::MAX).await;
            let was_last = self.window.batches() == 1;
            let (holder, entries) = self.claim_due(selection, slot.articles).await?;
            if !entries.is_empty() {
                return Ok(Some(Chunk::new(holder, slot, entries)));
            }
            if was_last || began.elapsed() > LONGEST_RUN {
                return Ok(None);
            }
            drop(slot);
            tokio::select! {
                () = self.peer.offer_bells[self.queue as usize].rung() => {}
                () = self.window.emptied() => {}
            }
        }
    }

    /// The earliest due entries that are not on their way already, `size` at most.
    async fn claim_due(
        &self,
        selection: Selection,
        size: usize,
    ) -> Result<(Holder<MessageId>, Vec<Entry>), StoreError> {
        let times = self.queue.due_times(self.peer.context.clock.now());
        let (mut holder, mut entries) = (self.sending.holder(), Vec::new());
        let take = move |Peer { outbound, .. }: &Peer| {
            let is_selected = |entry: &Entry| {
                entry.due().is_some_and(|due| times.contains(&due))
                    && (selection == Selection::All || entry.tried().is_none())
            };
            for id in
                [Lane::Urgent, Lane::Normal].into_iter().flat_map(|lane| outbound.due(lane, times.clone()))
            {
                let id = id?;
                if holder.claim([id.clone()]) {
                    entries.extend(outbound.get(&id)?.filter(is_selected));
                }
                if entries.len() == size {
                    break;
                }
            }
            Ok((holder, entries))
        };
        self.peer.on_disk(take).await
    }
}
