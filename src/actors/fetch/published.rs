//! Articles that the operator hands in, such as those of `instep generate`.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::join_all;

use super::actor::{Delivery, Source};
use super::intake::Intake;
use crate::actors::failure::Failure;
use crate::home::HomeError;
use crate::protocol::MessageId;
use crate::rules::Outcome;

/// Articles checked on one processor at a time.
const BATCH: usize = 256;

impl Intake {
    /// Checks articles, hands them to home and queues them for the peers. Returns their number by outcome.
    pub async fn publish(&self, articles: Vec<Bytes>) -> Result<BTreeMap<&'static str, u64>, Failure> {
        let terms = self.context.home.terms().await?;
        let checks = articles.chunks(BATCH).map(|batch| {
            // A signed article names itself, so the Message-ID given here is not used.
            let (context, terms, id) = (self.context.clone(), terms.clone(), MessageId::from_packed([0; 20]));
            self.check_with(batch.to_vec(), move |raw, now| {
                Ok(terms.network.check(&id, raw, &terms.info.policy, &context.config.key_bound_names, now)?)
            })
        });
        let mut counts = BTreeMap::new();
        for checked in join_all(checks).await {
            let articles = checked.iter().flatten().cloned().collect();
            let delivered = self
                .deliver(Delivery { peer: None, articles, source: Source::Pushed, may_wait: false })
                .await?;
            if let Some(error) = delivered.failure.or(delivered.error) {
                return Err(HomeError::Link(error).into());
            }
            let refused = checked.into_iter().filter_map(Result::err).map(Outcome::Declined);
            for outcome in refused.chain(delivered.articles.iter().map(|judged| judged.outcome)) {
                *counts.entry(outcome.label()).or_default() += 1;
            }
        }
        self.context.make_durable().await?;
        Ok(counts)
    }
}
