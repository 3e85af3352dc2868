//! Fetching articles that no listing has named: by their group, or from a repair.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;

use super::delivery::Download;
use super::download::Order;
use super::pull::{Pull, Wanted};
use crate::actors::failure::Failure;
use crate::actors::peer::Peer;
use crate::protocol::{GroupId, MessageId, Refusal};
use crate::rules::Entry;
use crate::store::try_filter;

/// Groups that are dealt with at a time.
const AT_ONCE: usize = 256;

impl Pull {
    /// Brings home the peer's manifests of these groups, whatever a partial node's ranges.
    pub async fn fetch_manifests(&self, groups: &[GroupId]) -> Result<(), Failure> {
        for groups in groups.chunks(AT_ONCE) {
            self.deliver(Download::new(self, self.newer_manifests(groups).await?)).await?;
        }
        Ok(())
    }

    /// Brings home copies that did not come over the link.
    pub async fn deliver_copies(&self, copies: Vec<(MessageId, Bytes)>) -> Result<(), Failure> {
        let received = copies.into_iter().map(|(id, raw)| (Wanted::new(id, None), raw)).collect();
        self.deliver(Download::new(self, received)).await
    }

    /// Fetches the posts that home lacks in these groups, which may have been out of range when they were listed.
    pub async fn fetch_posts_in(self: &Arc<Self>, groups: &[GroupId]) -> Result<(), Failure> {
        for groups in groups.chunks(AT_ONCE) {
            let wanted = self.lacking_in(groups).await?.into_iter().map(|id| Wanted::new(id, None));
            self.fetch(futures::stream::iter([Ok(wanted.collect())]).boxed(), Order::AsListed).await?;
        }
        Ok(())
    }

    /// Queues the posts that home lacks in these groups, for the pass actor to fetch.
    pub async fn queue_posts_in(&self, groups: &[GroupId]) -> Result<(), Failure> {
        let lacking = self.lacking_in(groups).await?.into_iter().map(|id| (id, ()));
        let now = self.intake.context.clock.now();
        let queue = move |_, id, ()| Some(Entry::queued(id, now, now));
        self.peer.on_disk(move |peer| peer.inbound.update(lacking, queue)).await?;
        self.peer.pass_bell.ring();
        Ok(())
    }

    /// The peer's articles in these groups that home lacks, less those that the ledger still accounts for.
    async fn lacking_in(&self, groups: &[GroupId]) -> Result<Vec<MessageId>, Failure> {
        if self.terms.info.policy.state_only {
            return Ok(Vec::new());
        }
        let lacking = self.intake.context.home.unknown(self.link.articles_in(groups).await?.concat()).await?;
        let was_out_of_range = |entry: Entry| entry.reason() == Refusal::OutOfRange.into();
        let unaccounted = move |peer: &Peer| {
            try_filter(lacking, |id| Ok(peer.inbound.get(id)?.is_none_or(was_out_of_range)))
        };
        Ok(self.peer.on_disk(unaccounted).await?)
    }
}
