//! The offer actors, which work off a peer's backlog.
//!
//! Each peer has two, with a connection each: one for what has just fallen due, and one for the rest. So a live
//! article never waits behind a bulk backlog, however that came about.

mod chunk;
mod history;
mod queue;
mod screen;

use std::ops::RangeInclusive;
use std::sync::Arc;

use actix::{Actor, AsyncContext, AtomicResponse, Context, Handler, Message, Supervised, WrapFuture};
use futures::TryStreamExt;
use parking_lot::Mutex;

use self::chunk::{Chunk, Finding};
pub(super) use self::queue::{queue, queue_differences};
use super::pace::Pace;
use super::peer::Work;
use super::supervisor::Wake;
use super::{Failure, Peer, Shared};
use crate::nntp::{Link, Mode, NntpError};
use crate::protocol::Timestamp;
use crate::rules::{Entry, Lane};
use crate::runtime::spawned;
use crate::store::StoreError;

/// An offer that has been due for longer is backlog.
const LIVE_SECONDS: Timestamp = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    Live,
    Bulk,
}

impl Share {
    fn due_times(self, now: Timestamp) -> RangeInclusive<Timestamp> {
        match self {
            Self::Live => now - LIVE_SECONDS..=now,
            Self::Bulk => 0..=now - LIVE_SECONDS - 1,
        }
    }

    /// Chunks at each of the two steps. The live ones are few, since an urgent article waits for them.
    fn chunks_ahead(self) -> usize {
        match self {
            Self::Live => 1,
            Self::Bulk => 8,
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

pub(super) struct OfferActor(Arc<Offers>);

/// Offers all that is due, now. The reply means that the outcomes are recorded.
pub(super) struct OfferNow;

impl Message for OfferNow {
    type Result = Result<(), Failure>;
}

struct Offers {
    shared: Arc<Shared>,
    peer: Arc<Peer>,
    share: Share,
    /// Kept between runs: a new connection over Tor takes longer than the article.
    link: std::sync::OnceLock<Link>,
    pace: Pace,
}

impl OfferActor {
    pub fn new(shared: &Arc<Shared>, peer: &Arc<Peer>, share: Share) -> Self {
        Self(Arc::new(Offers {
            shared: shared.clone(),
            peer: peer.clone(),
            share,
            link: Default::default(),
            pace: Pace::default(),
        }))
    }
}

impl Actor for OfferActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.0.peer.offer_bells[self.0.share as usize].attach(context);
    }
}

impl Supervised for OfferActor {}

impl Handler<Wake> for OfferActor {
    type Result = ();

    fn handle(&mut self, _: Wake, context: &mut Context<Self>) {
        let Offers { shared, peer, share, .. } = &*self.0;
        let now = shared.clock.now();
        let selection = match peer.waits_until(Work::Offer, now) {
            _ if peer.offers_wait_for_pass(now) => return,
            None => Selection::All,
            Some(_) if *share == Share::Live && peer.fails_only_at_transfers() => Selection::Untried,
            Some(_) => return,
        };
        if peer.outbound.next_due().is_some_and(|due| due <= *share.due_times(now).end()) {
            let offers = self.0.clone();
            // The run has logged and counted its own failure.
            context.wait(async move { drop(offers.run(selection).await) }.into_actor(self));
        }
    }
}

impl Handler<OfferNow> for OfferActor {
    type Result = AtomicResponse<Self, Result<(), Failure>>;

    fn handle(&mut self, _: OfferNow, _: &mut Context<Self>) -> Self::Result {
        AtomicResponse::new(Box::pin(self.0.clone().run(Selection::All).into_actor(self)))
    }
}

impl Offers {
    fn link(&self) -> &Link {
        self.link.get_or_init(|| Link::new(self.shared.endpoint_for(&self.peer, Mode::Transit)))
    }

    async fn run(self: Arc<Self>, selection: Selection) -> Result<(), Failure> {
        let may_be_let_in = self.peer.has_credentials() || self.shared.network().trusts_addresses();
        if !may_be_let_in || self.next_chunk(selection).await?.is_none() {
            return Ok(());
        }
        let result = self.send_all(selection).await;
        if matches!(result, Ok(false) | Err(Failure::Link(NntpError::LoginLost) | Failure::Transfers(_))) {
            self.link().hang_up().await;
        }
        if !matches!(result, Ok(false)) {
            self.peer.finished(&self.shared, Work::Offer, result.as_ref().err());
        }
        result.map(drop)
    }

    /// Returns whether the peer let us offer.
    async fn send_all(self: &Arc<Self>, selection: Selection) -> Result<bool, Failure> {
        self.shared.on_disk(|shared| shared.store.ensure_writable()).await?;
        self.shared.home.terms().await?;
        let greeting = self.link().greeting().await?;
        self.peer.meet(&self.shared, &greeting).await?;
        // To a reader, a server says no in the same words as to a bad article.
        if !greeting.logged_in {
            return Ok(false);
        }
        let chunks = futures::stream::try_unfold((), |()| async {
            Ok::<_, Failure>(self.next_chunk(selection).await?.map(|chunk| (chunk, ())))
        });
        let ahead = self.share.chunks_ahead();
        let checked =
            chunks.map_ok(|chunk| spawned(chunk.prepare(self.clone(), greeting.clone()))).try_buffered(ahead);
        let suspicion = Mutex::new(None);
        let send = |chunk: Chunk| {
            let (sent, suspicion) = (spawned(chunk.send(self.clone(), greeting.streams)), &suspicion);
            async move {
                match sent.await? {
                    Finding::Works => *suspicion.lock() = None,
                    Finding::Suspect(failure) => *suspicion.lock() = Some(failure),
                    Finding::Nothing => {}
                }
                Ok(())
            }
        };
        checked.try_for_each_concurrent(ahead, send).await?;
        suspicion.into_inner().map_or(Ok(true), Err)
    }

    /// The earliest due entries that are not on their way already.
    async fn next_chunk(&self, selection: Selection) -> Result<Option<Chunk>, StoreError> {
        let (peer, times, size) =
            (self.peer.clone(), self.share.due_times(self.shared.clock.now()), self.pace.batch_size());
        let take = move |_: &Shared| {
            let (mut holder, mut entries) = (peer.sending.holder(), Vec::new());
            let is_selected = |entry: &Entry| {
                entry.due().is_some_and(|due| times.contains(&due))
                    && (selection == Selection::All || entry.tried().is_none())
            };
            for id in [Lane::Urgent, Lane::Normal]
                .into_iter()
                .flat_map(|lane| peer.outbound.due(lane, times.clone()))
            {
                let id = id?;
                if holder.claim([id.clone()].into_iter()) {
                    entries.extend(peer.outbound.get(&id)?.filter(is_selected));
                }
                if entries.len() == size {
                    break;
                }
            }
            Ok((!entries.is_empty()).then(|| Chunk::new(holder, entries)))
        };
        self.shared.on_disk(take).await
    }
}
