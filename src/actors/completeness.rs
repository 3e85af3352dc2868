//! Judging home against each peer after a reconciliation (UN-RFC 0040 §7).
//!
//! The inbound ledger already holds the items that home lacks, and since when. Only the groups need a record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Failure, Peer, Shared};
use crate::nntp::Link;
use crate::protocol::{GroupId, Refusal, Timestamp};
use crate::reconcile::completeness::{Completeness, RUNS_APART, Shortfall, Subject};
use crate::rules::Reason;
use crate::store::StoreError;

/// What the reconciliations with one peer have shown.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Evidence {
    last_run: Option<Timestamp>,
    /// The ordinary groups that the peer lists and home does not, and since when.
    groups: BTreeMap<GroupId, Timestamp>,
    /// The last finding, and when it was made, once there have been two runs.
    shortfall: Option<(Timestamp, Shortfall)>,
}

impl Evidence {
    /// A run soon after the last costs a listing of all groups, and can only show that a lack is mended.
    fn is_current(&self, now: Timestamp) -> bool {
        let found_a_lack =
            self.shortfall.is_some_and(|(_, short)| short.items > 0 || !self.groups.is_empty());
        !found_a_lack && self.last_run.is_some_and(|at| (0..RUNS_APART).contains(&(now - at)))
    }
}

/// Home's completeness against one peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    /// The verdict.
    pub verdict: Completeness,
    /// What home lacked.
    pub shortfall: Option<Shortfall>,
}

fn is_policy(reason: Reason) -> bool {
    use Refusal::{Avatar, Excluded, NotAccepted, NotCarried, Postage, Profile, Ripening, Site, Size};
    matches!(
        reason,
        Reason::Refused(
            Avatar | Site | Profile | Excluded | NotAccepted | NotCarried | Postage | Ripening | Size
        )
    )
}

impl Shared {
    /// Call after a reconciliation and the pull that follows it. The peer had `their_items` in the ranges compared.
    pub(super) async fn gather_evidence(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        link: &Link,
        their_items: u64,
    ) -> Result<(), Failure> {
        let name = peer.slot.completeness_name();
        let so_far = self.on_disk(move |shared| shared.store.get::<Evidence>(&name)).await?;
        if so_far.is_some_and(|evidence| evidence.is_current(self.clock.now())) {
            return Ok(());
        }
        let listed = link.groups().await?;
        let carried: BTreeSet<_> =
            if listed.is_empty() { BTreeSet::new() } else { self.home.groups().await?.into_iter().collect() };
        let terms = self.home.terms().await?;
        let lacking = link.groups_owed(listed, &carried, &terms.info.policy.excludes).await?;
        let peer = peer.clone();
        let gather = move |shared: &Self| {
            let now = shared.clock.now();
            let mut evidence: Evidence =
                shared.store.get(&peer.slot.completeness_name())?.unwrap_or_default();
            let since = |group: GroupId| (evidence.groups.get(&group).copied().unwrap_or(now), group);
            let lacking: Vec<_> = lacking.into_iter().map(since).collect();
            evidence.groups = lacking.into_iter().map(|(since, group)| (group, since)).collect();
            if evidence.last_run.replace(now).is_some_and(|at| at <= now) {
                evidence.shortfall = Some((now, shared.lacking_items(&peer, their_items, now)?));
            }
            shared.store.put(&peer.slot.completeness_name(), &evidence)
        };
        Ok(self.on_disk(gather).await?)
    }

    fn lacking_items(&self, peer: &Peer, their_items: u64, now: Timestamp) -> Result<Shortfall, StoreError> {
        let mut shortfall = Shortfall { their_items, ..Shortfall::default() };
        for entry in peer.inbound.entries() {
            let entry = entry?;
            // Holding a newer version, or knowing that the group has ended, is no lack.
            let is_over = matches!(
                entry.reason(),
                Reason::Refused(Refusal::Stale | Refusal::Removed | Refusal::Expired)
            );
            if entry.difference.is_some() && !is_over && now - entry.since() >= RUNS_APART {
                shortfall.items += 1;
                shortfall.items_by_policy += u64::from(is_policy(entry.reason()));
            }
        }
        if self.is_held_back() {
            // What was never listed is in no ledger.
            shortfall.items =
                shortfall.items.max(their_items.saturating_sub(self.home.index().read().len() as u64));
        }
        Ok(shortfall)
    }

    /// The verdict against each of `peers`. Blocks.
    pub(super) fn judgements(&self, peers: &[Arc<Peer>]) -> Result<Vec<Judgement>, StoreError> {
        let evidence: Vec<Evidence> = peers
            .iter()
            .map(|peer| Ok(self.store.get(&peer.slot.completeness_name())?.unwrap_or_default()))
            .collect::<Result<_, StoreError>>()?;
        let terms = self.home.known_terms();
        let subject = Subject {
            // A plain server is never judged, so nothing is held against it.
            reconciles: terms.as_ref().is_none_or(|terms| terms.reconciles || !terms.network.has_manifests()),
            is_partial: !self.config.scope.is_all(),
        };
        let state_only = terms.is_some_and(|terms| terms.info.policy.state_only);
        // A group is owed only if more than half of the peers list it (UN-RFC 0021 §6).
        let witnesses = evidence.iter().filter(|evidence| evidence.last_run.is_some()).count();
        let is_owed = |group: &GroupId| {
            2 * evidence.iter().filter(|evidence| evidence.groups.contains_key(group)).count() > witnesses
        };
        let judge = |(peer, evidence): (&Arc<Peer>, &'_ Evidence)| {
            let shortfall = evidence.shortfall.map(|(at, shortfall)| {
                let lacking = || {
                    evidence
                        .groups
                        .iter()
                        .filter(|&(group, since)| at - since >= RUNS_APART && is_owed(group))
                };
                let by_policy = |group: &GroupId| {
                    state_only
                        || !(peer.config.accept.matches(group.as_str())
                            && peer.config.pull.matches(group.as_str()))
                };
                let groups_by_policy = lacking().filter(|(group, _)| by_policy(group)).count() as u64;
                Shortfall { groups: lacking().count() as u64, groups_by_policy, ..shortfall }
            });
            Judgement { verdict: subject.judge(shortfall.as_ref()), shortfall }
        };
        Ok(peers.iter().zip(&evidence).map(judge).collect())
    }
}
