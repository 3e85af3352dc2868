//! Drives an [`Exchange`] over a [`Link`], with its requests pipelined.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use parking_lot::{Mutex, RwLock};

use crate::nntp::{Link, NntpError};
use crate::reconcile::{Exchange, ExchangeError, Findings, Index, Request};
use crate::runtime::{blocking, spawned};

/// Why the rounds ended early.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RoundsError {
    /// The connection failed.
    #[error(transparent)]
    Link(#[from] NntpError),
    /// The answers make no sense.
    #[error(transparent)]
    Exchange(#[from] ExchangeError),
}

type Answered = Result<(Request, Bytes), NntpError>;

/// A reconciliation under way. It asks further only as fast as its findings are taken.
pub struct Rounds<'a> {
    link: &'a Arc<Link>,
    index: &'a RwLock<Index>,
    exchange: Arc<Mutex<Exchange>>,
    awaited: FuturesOrdered<BoxFuture<'a, Answered>>,
}

impl<'a> Rounds<'a> {
    /// Compares `index` with the server's.
    pub fn new(link: &'a Arc<Link>, index: &'a RwLock<Index>, exchange: Exchange) -> Self {
        Self { link, index, exchange: Arc::new(Mutex::new(exchange)), awaited: FuturesOrdered::new() }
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
            if findings.is_some() {
                return Ok(findings);
            }
            answered = match self.awaited.next().await {
                Some(answered) => Some(answered?),
                None => return Ok(None),
            };
        }
    }
}

fn step(
    exchange: &mut Exchange,
    index: &Index,
    answered: Option<(Request, Bytes)>,
) -> Result<(Vec<Request>, Option<Findings>), ExchangeError> {
    if let Some((request, answer)) = answered {
        exchange.absorb(index, request, &answer)?;
    }
    Ok((std::iter::from_fn(|| exchange.next_request(index)).collect(), exchange.next_findings(index)))
}
