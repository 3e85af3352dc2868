//! Articles that the operator hands in, such as those of `instep generate`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;

use super::{Delivery, Source, Verdict};
use crate::actors::{Failure, Shared};
use crate::home::{HomeError, Outcome};
use crate::protocol::MessageId;

/// Articles checked on one processor at a time.
const BATCH: usize = 256;

impl Shared {
    /// Checks articles, hands them to home and queues them for the peers. Returns their number by outcome.
    pub async fn publish(
        self: &Arc<Self>,
        articles: Vec<Bytes>,
    ) -> Result<BTreeMap<&'static str, u64>, Failure> {
        let terms = self.home.terms().await?;
        let checks = articles.chunks(BATCH).map(|batch| {
            // A signed article names itself.
            let unnamed = |raw: &Bytes| (MessageId::from_packed([0; 20]), raw.clone());
            self.check_all(&terms, batch.iter().map(unnamed).collect(), |_, _| Ok(()))
        });
        let mut outcomes = Vec::new();
        for checked in join_all(checks).await {
            outcomes.extend(
                checked.iter().filter_map(|checked| checked.as_ref().err().copied()).map(Outcome::from),
            );
            let delivery = Delivery {
                peer: None,
                articles: checked.into_iter().flatten().collect(),
                source: Source::Pushed,
                may_wait: false,
            };
            let delivered = self.intake.deliver(delivery).await?;
            if let Some(error) = delivered.failure.or(delivered.error) {
                return Err(HomeError::Link(error).into());
            }
            for (_, verdict) in delivered.verdicts {
                if let Verdict::Final(outcome) = verdict {
                    outcomes.push(outcome);
                }
            }
        }
        self.make_durable().await?;
        let mut counts = BTreeMap::new();
        for outcome in outcomes {
            let label = match outcome {
                Outcome::Accepted => "accepted",
                Outcome::Duplicate => "duplicate",
                Outcome::Declined(reason) => reason.label(),
            };
            *counts.entry(label).or_default() += 1;
        }
        Ok(counts)
    }
}
