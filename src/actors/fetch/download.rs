//! Downloading wanted articles from a peer, several batches ahead of their delivery.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;

use super::delivery::Download;
use super::prefilter;
use super::pull::{Pull, Wanted};
use super::waiting::{Batches, Claimed, Waiting};
use crate::actors::failure::Failure;
use crate::actors::peer::Event;
use crate::actors::window::Slot;
use crate::nntp::{Answers, Lost, NntpError};
use crate::rules::{Outcome, Reason};
use crate::runtime::spawned;

/// Whether batches must reach home in the order of their listing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Any,
    AsListed,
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
        let mut waiting = Waiting::new(wanted);
        loop {
            let fetched = self.pipeline(&mut waiting, order).await;
            let left_over = std::mem::take(&mut self.notes.lock().left_over);
            fetched?;
            if left_over.is_empty() {
                let is_full = std::mem::take(&mut self.notes.lock().ledger_is_full);
                return if is_full { Err(Failure::LedgerFull) } else { Ok(()) };
            }
            waiting.put_back(left_over);
        }
    }

    /// Goes on until nothing waits, or until a batch has left articles over and all others have ended.
    async fn pipeline(self: &Arc<Self>, waiting: &mut Waiting<'_>, order: Order) -> Result<(), Failure> {
        let batches = futures::stream::try_unfold(waiting, |waiting| async {
            Ok::<_, Failure>(waiting.next_batch(self).await?.map(|batch| (batch, waiting)))
        });
        match order {
            Order::Any => {
                let run = |batch| {
                    let pull = self.clone();
                    spawned(async move {
                        let fetched = pull.clone().download(batch).await?;
                        pull.finish(fetched, order).await
                    })
                };
                batches.try_for_each_concurrent(None, run).await
            }
            Order::AsListed => {
                let downloads = batches.map_ok(|batch| spawned(self.clone().download(batch)));
                downloads.try_buffered(usize::MAX).try_for_each(|batch| self.finish(batch, order)).await
            }
        }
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

    async fn download(self: Arc<Self>, claimed: Claimed) -> Result<Fetched, Failure> {
        let Claimed { wanted: mut mine, holder, mut slot } = claimed;
        let mut batch = Download { holder, ..Download::new(&self, Vec::with_capacity(mine.len())) };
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
