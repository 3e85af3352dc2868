//! Downloading wanted articles from a peer, several batches ahead of their delivery.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::delivery::Download;
use super::prefilter;
use super::pull::{LONGEST_WAIT, Pull, Wanted};
use crate::actors::failure::Failure;
use crate::actors::peer::Event;
use crate::nntp::{Answers, Lost, NntpError};
use crate::rules::{Outcome, Reason};
use crate::runtime::spawned;

/// Batches under way: 2 MiB, which fills 1 MB/s at 500 ms even when each batch takes a second trip.
const BATCHES_AHEAD: usize = 8;
/// Once this many articles have been left to other peers, we look whether they have arrived.
const CONTENDED: usize = 4096;

type Batches<'a> = BoxStream<'a, Result<Vec<Wanted>, Failure>>;

/// Whether batches must reach home in the order of their listing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Any,
    AsListed,
}

impl Pull {
    /// Fetches and delivers everything in `wanted`. On success, each article is at home, in the ledger or gone.
    pub async fn fetch(self: &Arc<Self>, wanted: Batches<'_>, order: Order) -> Result<(), Failure> {
        self.pipeline(wanted, order, false).await?;
        // What other peers were fetching may have come to nothing, or in a spoiled copy.
        loop {
            let contended = std::mem::take(&mut self.notes.lock().contended);
            if contended.is_empty() {
                return Ok(());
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
        let batches =
            futures::stream::try_unfold((wanted, VecDeque::new()), |(mut wanted, mut queue)| async move {
                while queue.is_empty() {
                    let Some(more) = wanted.try_next().await? else { return Ok(None) };
                    let contended = &mut self.notes.lock().contended;
                    if contended.len() >= CONTENDED {
                        queue.extend(contended.drain(..));
                    }
                    queue.extend(more);
                }
                let batch: Vec<_> = queue.drain(..self.pace.batch_size().min(queue.len())).collect();
                Ok::<_, Failure>(Some((batch, (wanted, queue))))
            });
        match order {
            Order::Any => {
                let run = |batch| {
                    let pull = self.clone();
                    spawned(async move { pull.deliver(pull.clone().download(batch, insist).await?).await })
                };
                batches.try_for_each_concurrent(BATCHES_AHEAD, run).await
            }
            Order::AsListed => {
                let downloads = batches.map_ok(|batch| spawned(self.clone().download(batch, insist)));
                downloads.try_buffered(BATCHES_AHEAD).try_for_each(|batch| self.deliver(batch)).await
            }
        }
    }

    async fn download(self: Arc<Self>, wanted: Vec<Wanted>, insist: bool) -> Result<Download, Failure> {
        let mut batch = Download::new(&self, Vec::with_capacity(wanted.len()));
        let (mut mine, contended): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|wanted| batch.holder.claim(wanted.claims()) || insist);
        self.notes.lock().contended.extend(contended);
        prefilter::by_history(&self, &mut mine, &mut batch.not_received).await?;
        prefilter::by_headers(&self, &mut mine, &mut batch.not_received).await;
        let answers = self.ask_for(&mine).await;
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
        self.pace.observe(batch.received.iter().map(|(_, raw)| raw.len()));
        Ok(batch)
    }

    /// Asks for the articles. If the peer fails at the last ones, asking for one that it has served before shows
    /// whether they or the peer are to blame.
    async fn ask_for(&self, wanted: &[Wanted]) -> Answers<Option<Bytes>> {
        let mut answers =
            self.link.articles(&wanted.iter().map(|wanted| &wanted.id).collect::<Vec<_>>()).await;
        if let Some(last) = answers.outcomes.iter().rposition(|outcome| matches!(outcome, Ok(Some(_)))) {
            self.peer.note(Event::Served(wanted[last].id.clone())).await;
        }
        let error = answers.servers_error().filter(|_| answers.failure.is_none());
        let known_good = error.as_ref().and_then(|_| self.peer.standing().record.last_served.clone());
        if let Some(id) = known_good {
            match self.link.articles(&[&id]).await.complete().as_deref() {
                Ok([Some(_)]) => answers.blame_all_articles(),
                Ok(_) => {}
                Err(_) => answers.failure = error,
            }
        }
        answers
    }
}
