//! Downloading wanted articles from a peer, several batches ahead of their delivery.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{BoxStream, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::delivery::Download;
use super::prefilter;
use super::pull::{LONGEST_WAIT, Pull, Wanted};
use crate::actors::failure::Failure;
use crate::actors::peer::Event;
use crate::actors::window::Slot;
use crate::nntp::{Answers, Lost, NntpError};
use crate::rules::{Outcome, Reason};
use crate::runtime::spawned;

/// Once this many articles have been left to other peers, we look whether they have arrived.
const CONTENDED: usize = 1024;

type Batches<'a> = BoxStream<'a, Result<Vec<Wanted>, Failure>>;

/// Whether batches must reach home in the order of their listing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Any,
    AsListed,
}

/// The articles that have yet to be asked for.
struct Waiting<'a> {
    front: VecDeque<Wanted>,
    rest: Fuse<Batches<'a>>,
}

/// A downloaded batch, which keeps its slot until it has been delivered.
struct Fetched {
    download: Download,
    /// The articles for which the memory did not last.
    left_over: Vec<Wanted>,
    _slot: Slot,
}

impl Pull {
    /// Fetches and delivers everything in `wanted`. On success, each article is at home, in the ledger or gone.
    pub async fn fetch(self: &Arc<Self>, wanted: Batches<'_>, order: Order) -> Result<(), Failure> {
        self.pipeline(wanted, order, false).await?;
        // What other peers were fetching may have come to nothing, or in a spoiled copy.
        loop {
            let contended = std::mem::take(&mut self.notes.lock().contended);
            if contended.is_empty() {
                let is_full = std::mem::take(&mut self.notes.lock().ledger_is_full);
                return if is_full { Err(Failure::LedgerFull) } else { Ok(()) };
            }
            let claims: Vec<_> = contended.iter().flat_map(Wanted::claims).collect();
            let insist = tokio::time::timeout(LONGEST_WAIT, self.intake.claims.free(&claims)).await.is_err();
            self.pipeline(futures::stream::iter([Ok(contended)]).boxed(), order, insist).await?;
        }
    }

    /// With `insist`, articles are asked for even if they are claimed for another peer.
    async fn pipeline(
        self: &Arc<Self>,
        wanted: Batches<'_>,
        order: Order,
        insist: bool,
    ) -> Result<(), Failure> {
        // What a failed step of the pass has left over is found again with that step.
        self.notes.lock().left_over.clear();
        let mut waiting = Waiting { front: VecDeque::new(), rest: wanted.fuse() };
        loop {
            let downloads = futures::stream::try_unfold(&mut waiting, |waiting| async {
                let next = self.next_batch(waiting).await?;
                Ok::<_, Failure>(
                    next.map(|(batch, slot)| (self.clone().download(batch, slot, insist), waiting)),
                )
            });
            match order {
                Order::Any => {
                    let run = |download| {
                        let pull = self.clone();
                        spawned(async move { pull.finish(Box::pin(download).await?, order).await })
                    };
                    downloads.try_for_each_concurrent(None, run).await?
                }
                Order::AsListed => {
                    let fetched = downloads.map_ok(spawned).try_buffered(usize::MAX);
                    fetched.try_for_each(|batch| self.finish(batch, order)).await?
                }
            }
            let left_over = std::mem::take(&mut self.notes.lock().left_over);
            if left_over.is_empty() {
                return Ok(());
            }
            waiting.front = left_over.into_iter().chain(waiting.front).collect();
        }
    }

    /// Waits for room in the window. Gives None at the end, and once a batch has left articles over.
    async fn next_batch(&self, waiting: &mut Waiting<'_>) -> Result<Option<(Vec<Wanted>, Slot)>, Failure> {
        let Waiting { front, rest } = waiting;
        while front.is_empty() {
            let Some(more) = rest.try_next().await? else { return Ok(None) };
            let contended = &mut self.notes.lock().contended;
            if contended.len() >= CONTENDED {
                front.extend(contended.drain(..));
            }
            front.extend(more);
        }
        let slot = self.window.slot(front.len()).await;
        Ok(self.notes.lock().left_over.is_empty().then(|| (front.drain(..slot.articles).collect(), slot)))
    }

    async fn finish(&self, mut fetched: Fetched, order: Order) -> Result<(), Failure> {
        {
            let left_over = &mut self.notes.lock().left_over;
            // This batch must not overtake what an earlier one has left over.
            if order == Order::AsListed && !left_over.is_empty() {
                left_over.extend(fetched.download.received.drain(..).map(|(wanted, _)| wanted));
            }
            left_over.append(&mut fetched.left_over);
        }
        self.deliver(fetched.download).await
    }

    async fn download(
        self: Arc<Self>,
        wanted: Vec<Wanted>,
        mut slot: Slot,
        insist: bool,
    ) -> Result<Fetched, Failure> {
        let mut batch = Download::new(&self, Vec::with_capacity(wanted.len()));
        let (mut mine, contended): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|wanted| batch.holder.claim(wanted.claims()) || insist);
        self.notes.lock().contended.extend(contended);
        prefilter::by_history(&self, &mut mine, &mut batch.not_received).await?;
        prefilter::by_headers(&self, &mut mine, &mut batch.not_received).await;
        let answers = self.ask_for(&mine, &slot).await;
        let left_over = mine.split_off(answers.outcomes.len());
        (batch.error, batch.failure) = (answers.servers_error(), answers.failure);
        for (wanted, answer) in mine.into_iter().zip(answers.outcomes) {
            match answer {
                Ok(Some(raw)) => batch.received.push((wanted, raw)),
                Ok(None) => batch.not_received.push((wanted, Outcome::Missing)),
                Err(lost) => {
                    let reason = lost.reason(Reason::PeerFailed);
                    if let Lost::TooLarge(_) = lost {
                        let (peer, error) = (&self.peer.config.name, NntpError::from(lost));
                        tracing::warn!(peer, article = %wanted.id, "not fetched: {error}");
                    }
                    batch.not_received.push((wanted, Outcome::Declined(reason)));
                }
            }
        }
        slot.holds(batch.received.iter().map(|(_, raw)| raw.len()));
        Ok(Fetched { download: batch, left_over, _slot: slot })
    }

    /// Asks for the articles. If the peer fails at the last ones, asking for one that it has served before shows
    /// whether they or the peer are to blame.
    async fn ask_for(&self, wanted: &[Wanted], slot: &Slot) -> Answers<Option<Bytes>> {
        let ids: Vec<_> = wanted.iter().map(|wanted| &wanted.id).collect();
        let mut answers = self.link.articles(&ids, Some(&slot.draw)).await;
        if let Some(last) = answers.outcomes.iter().rposition(|outcome| matches!(outcome, Ok(Some(_)))) {
            self.peer.note(Event::Served(wanted[last].id.clone())).await;
        }
        let error = answers.servers_error().filter(|_| answers.failure.is_none());
        let known_good = error.as_ref().and_then(|_| self.peer.standing().record.last_served.clone());
        if let Some(id) = known_good {
            match self.link.articles(&[&id], None).await.complete().as_deref() {
                Ok([Some(_)]) => answers.blame_all_articles(),
                Ok(_) => {}
                Err(_) => answers.failure = error,
            }
        }
        answers
    }
}
