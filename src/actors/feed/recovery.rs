//! Queueing what a crash, damage or a peer's broken reconciliation has kept out of the backlogs.

use std::sync::Arc;

use futures::TryStreamExt;

use super::{Origin, READ_AT_ONCE};
use crate::actors::{Failure, Shared, offer};
use crate::protocol::{DAY, MessageId, Timestamp, Wildmat};
use crate::reconcile::Range;
use crate::rules::Entry;
use crate::store::{Flag, StoreError};

impl Shared {
    /// Does all that is owed. That is mostly nothing.
    pub(in crate::actors) async fn make_up_for_losses(self: &Arc<Self>) -> Result<(), Failure> {
        self.announce_interrupted_removals().await?;
        self.on_disk(Self::offer_unreconciled_items).await?;
        if self.on_disk(|shared| shared.store.is_raised(Flag::OffersLost)).await? {
            self.offer_everything_again().await?;
            self.on_disk(|shared| shared.store.lower(Flag::OffersLost)).await?;
        }
        Ok(())
    }

    /// Home's feed leaves out what the engine has handed in, and a listing does not show whether a removal is
    /// a local group's. So only our own record can vouch for these.
    async fn announce_interrupted_removals(self: &Arc<Self>) -> Result<(), Failure> {
        for record in self.on_disk(|shared| shared.sets.handing_in.beginning_with(&())).await? {
            let (id, source) = &record;
            // A stalled home may yet take one that it lacks now.
            let Some(Ok(removal)) = self.home.parsed(&[id]).await?.pop() else { continue };
            let source = source.as_ref().and_then(|name| self.peer(name));
            let origin = source.as_ref().map_or(Origin::Home { first_seen: self.clock.now() }, |peer| {
                Origin::Peer { peer, is_filling: false }
            });
            self.announce(&[&removal], origin).await?;
            self.on_disk(move |shared| shared.sets.handing_in.remove(&[record])).await?;
        }
        Ok(())
    }

    /// Manifests that were left to a reconciliation are offered one by one if none is to be had. Blocks.
    fn offer_unreconciled_items(&self) -> Result<(), StoreError> {
        let now = self.clock.now();
        for peer in
            self.peers().iter().filter(|peer| peer.outbound.totals().overflowed && !peer.is_reconciled(now))
        {
            let index = self.home.index().read().clone();
            tracing::warn!(
                peer = peer.config.name,
                "it cannot be reconciled with, so it is offered every manifest"
            );
            offer::queue(peer, index.items(Range::ALL).map(|item| Entry::queued(item.id.clone(), now, 0)))?;
            peer.outbound.set_overflowed(false)?;
        }
        Ok(())
    }

    /// The peers refuse what they have, at the cost of one line each.
    async fn offer_everything_again(self: &Arc<Self>) -> Result<(), Failure> {
        let retention = Timestamp::from(self.home.terms().await?.info.policy.retention_days) * DAY;
        let origin = Origin::Home { first_seen: self.clock.now() };
        if self.feed_decides() {
            let fed = self.on_disk(|shared| shared.sets.fed.beginning_with(&())).await?;
            return self.announce_unread(fed, Origin::HomesFeed).await;
        }
        // A reconciliation finds an embedded store's manifests, but not its removals.
        if let Some(removals) = self.home.removals() {
            for ids in removals.chunks(READ_AT_ONCE) {
                let removals = self.home.parsed(&ids.iter().collect::<Vec<&MessageId>>()).await?;
                self.announce(&removals.iter().flatten().collect::<Vec<_>>(), origin).await?;
            }
        } else if self.sends_to_anybody() {
            let mut listed =
                self.home.news(&Wildmat::everything(), self.home.date().await? - retention).await?;
            while let Some(ids) = listed.try_next().await? {
                self.pass_on(ids, origin).await?;
            }
        }
        Ok(())
    }
}
