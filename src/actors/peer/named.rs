//! Bringing articles home that no listing has named: by their group, or from a repair.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;

use super::download::{Download, Order, Pull, Wanted};
use crate::actors::{Failure, Shared};
use crate::protocol::{GroupId, MessageId, Refusal};
use crate::reconcile::Difference;
use crate::rules::Entry;

/// Groups whose manifests are brought up to date at a time.
const AT_ONCE: usize = 256;

impl Pull {
    /// The peer's manifests of these groups, where they are not the ones in the index.
    pub(super) async fn newer_manifests(
        &self,
        groups: &[GroupId],
    ) -> Result<Vec<(GroupId, (Wanted, Bytes))>, Failure> {
        let held = |group: &GroupId| self.shared.home.index().read().get(group.into()).cloned();
        let found = self.link.manifests_unless(groups, &held).await?;
        let wanted = |(group, found): (&GroupId, Option<(MessageId, Bytes)>)| {
            let (id, raw) = found?;
            let difference = Difference { key: group.into(), ours: held(group), theirs: Some(id.clone()) };
            let difference = self.shared.config.key_bound_names.contains(group).then_some(difference);
            Some((group.clone(), (Wanted::new(id, difference), raw)))
        };
        Ok(groups.iter().zip(found).filter_map(wanted).collect())
    }

    /// Brings home the peer's manifests of these groups, whatever a partial node's ranges.
    pub(in crate::actors) async fn obtain(&self, groups: &[GroupId]) -> Result<(), Failure> {
        for groups in groups.chunks(AT_ONCE) {
            let (asked_for, received) = self.newer_manifests(groups).await?.into_iter().unzip();
            self.deliver(self.batch_of(received, asked_for)).await?;
        }
        Ok(())
    }

    /// Brings home copies that came by another way than the link.
    pub(in crate::actors) async fn deliver_copies(
        &self,
        copies: Vec<(MessageId, Bytes)>,
    ) -> Result<(), Failure> {
        let received = copies.into_iter().map(|(id, raw)| (Wanted::new(id, None), raw)).collect();
        self.deliver(self.batch_of(received, HashSet::new())).await
    }

    fn batch_of(&self, received: Vec<(Wanted, Bytes)>, asked_for: HashSet<GroupId>) -> Download {
        Download {
            holder: self.shared.intake.claims.holder(),
            received,
            asked_for,
            not_received: Vec::new(),
            failure: None,
            error: None,
        }
    }

    /// Has the peer actor fetch the posts in groups that were of no use to us when they were listed.
    pub(in crate::actors) async fn backfill(&self, groups: &[GroupId]) -> Result<(), Failure> {
        let (lacking, ledger) = (self.lacking_in(groups).await?, self.peer.inbound.clone());
        let queue = move |shared: &Shared| {
            let now = shared.clock.now();
            ledger
                .update(lacking.into_iter().map(|id| (id, ())), |_, id, ()| Some(Entry::queued(id, now, now)))
        };
        self.shared.on_disk(queue).await?;
        self.peer.pass_bell.ring();
        Ok(())
    }

    /// Fetches those posts now. For the peer actor itself.
    pub(in crate::actors) async fn fetch_posts_in(
        self: &Arc<Self>,
        groups: &[GroupId],
    ) -> Result<(), Failure> {
        for groups in groups.chunks(AT_ONCE) {
            let wanted = self.lacking_in(groups).await?.into_iter().map(|id| Wanted::new(id, None));
            self.fetch(futures::stream::iter([Ok(wanted.collect())]).boxed(), Order::AsListed).await?;
        }
        Ok(())
    }

    /// The peer's articles in these groups that home lacks, less those that the ledger still accounts for.
    async fn lacking_in(&self, groups: &[GroupId]) -> Result<Vec<MessageId>, Failure> {
        if self.terms.info.policy.state_only {
            return Ok(Vec::new());
        }
        let listed = self.link.articles_in(groups).await?.concat();
        let known = self.shared.home.knows(&listed.iter().collect::<Vec<_>>()).await?;
        let ledger = self.peer.inbound.clone();
        let unaccounted = move |_: &Shared| {
            let mut lacking = Vec::new();
            for (id, _) in listed.into_iter().zip(known).filter(|(_, known)| !known) {
                if ledger.get(&id)?.is_none_or(|entry| entry.reason() == Refusal::OutOfRange.into()) {
                    lacking.push(id);
                }
            }
            Ok(lacking)
        };
        Ok(self.shared.on_disk(unaccounted).await?)
    }
}
