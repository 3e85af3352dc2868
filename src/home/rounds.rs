//! Drives an [`Exchange`] over a [`Link`], with its requests pipelined.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use parking_lot::{Mutex, RwLock};

use crate::nntp::{Link, NntpError};
use crate::reconcile::{Exchange, ExchangeError, Findings, Index, RangeRequest};
use crate::runtime::{blocking, spawned};

#[derive(Clone, Debug, thiserror::Error)]
pub enum RoundsError {
    #[error(transparent)]
    Link(#[from] NntpError),
    #[error(transparent)]
    Exchange(#[from] ExchangeError),
}

/// Bytes of range lines that an exchange may cost with nothing to show, and what each of our items and each
/// difference adds to that. A server can stay within all other limits and still narrow ranges for ever.
const FREE_BYTES: u64 = 64 << 20;
const BYTES_PER_ITEM: u64 = 1 << 10;
const BYTES_PER_DIFFERENCE: u64 = 32 << 10;

type Answered = Result<(RangeRequest, Bytes), NntpError>;

/// A reconciliation under way. It asks further only as fast as its findings are taken.
pub struct Rounds<'a> {
    link: &'a Arc<Link>,
    index: &'a RwLock<Index>,
    exchange: Arc<Mutex<Exchange>>,
    awaited: FuturesOrdered<BoxFuture<'a, Answered>>,
    differences: u64,
}

impl<'a> Rounds<'a> {
    /// Compares `index` with the server's.
    pub fn new(link: &'a Arc<Link>, index: &'a RwLock<Index>, exchange: Exchange) -> Self {
        Self {
            link,
            index,
            exchange: Arc::new(Mutex::new(exchange)),
            awaited: FuturesOrdered::new(),
            differences: 0,
        }
    }

    /// The requests whose answers have not been taken in.
    pub fn awaited(&self) -> usize {
        self.awaited.len()
    }

    /// The exchange, between calls of [`Self::next`].
    pub fn exchange(&self) -> parking_lot::MutexGuard<'_, Exchange> {
        self.exchange.lock()
    }

    /// The next findings, or None at the end.
    pub async fn next(&mut self) -> Result<Option<Findings>, RoundsError> {
        let mut answered = None;
        loop {
            let (exchange, index) = (self.exchange.clone(), self.index.read().clone());
            let (requests, findings) = blocking(move || step(&mut exchange.lock(), &index, answered)).await?;
            for request in requests {
                let link = self.link.clone();
                let round =
                    async move { link.reconcile(&request.block).await.map(|answer| (request, answer)) };
                self.awaited.push_back(spawned(round).boxed());
            }
            if let Some(findings) = findings {
                self.differences += (findings.differences.len() + findings.outdated.len()) as u64;
                return Ok(Some(findings));
            }
            if self.is_over_budget() {
                return Err(ExchangeError::Endless.into());
            }
            answered = match self.awaited.next().await {
                Some(answered) => Some(answered?),
                None => return Ok(None),
            };
        }
    }

    fn is_over_budget(&self) -> bool {
        let items = self.index.read().len() as u64;
        self.exchange().cost().bytes
            > FREE_BYTES + BYTES_PER_ITEM * items + BYTES_PER_DIFFERENCE * self.differences
    }
}

fn step(
    exchange: &mut Exchange,
    index: &Index,
    answered: Option<(RangeRequest, Bytes)>,
) -> Result<(Vec<RangeRequest>, Option<Findings>), ExchangeError> {
    if let Some((request, answer)) = answered {
        exchange.absorb(index, request, &answer)?;
    }
    Ok((std::iter::from_fn(|| exchange.next_request(index)).collect(), exchange.next_findings(index)))
}
