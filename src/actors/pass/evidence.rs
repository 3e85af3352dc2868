//! Recording, after a reconciliation, what home lacks of a peer's items and groups (UN-RFC 0040 §7).
//!
//! The inbound ledger already holds the items that home lacks, and since when. Only the groups need a record.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::actors::failure::Failure;
use crate::actors::fetch::{Pull, is_held_back};
use crate::actors::peer::{Peer, Peers};
use crate::protocol::{GroupId, Refusal, Timestamp};
use crate::reconcile::completeness::{RUNS_APART, Shortfall};
use crate::rules::Reason;
use crate::store::StoreError;

/// What the reconciliations with one peer have shown. The store keeps the fields in this order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Evidence {
    pub last_run: Option<Timestamp>,
    /// The ordinary groups that the peer lists and home does not, and since when.
    pub groups: BTreeMap<GroupId, Timestamp>,
    /// The last finding, and when it was made, once there have been two runs.
    pub shortfall: Option<(Timestamp, Shortfall)>,
}

impl Evidence {
    pub fn of(peer: &Peer) -> Result<Self, StoreError> {
        Ok(peer.context.store.get(&peer.slot.completeness_name())?.unwrap_or_default())
    }

    /// A run soon after the last costs a listing of all groups, and can only show that a lack is mended.
    fn is_current(&self, now: Timestamp) -> bool {
        let found_a_lack =
            self.shortfall.is_some_and(|(_, short)| short.items > 0 || !self.groups.is_empty());
        !found_a_lack && self.last_run.is_some_and(|at| (0..RUNS_APART).contains(&(now - at)))
    }
}

/// Call after a reconciliation and the pull that follows it. The peer had `their_items` in the ranges compared.
pub(super) async fn gather(pull: &Pull, peers: &Peers, their_items: u64) -> Result<(), Failure> {
    let (Pull { peer, link, .. }, home) = (pull, &pull.peer.context.home);
    let mut evidence = peer.on_disk(Evidence::of).await?;
    if evidence.is_current(peer.context.clock.now()) {
        return Ok(());
    }
    let listed = link.groups().await?;
    let carried = match home.server() {
        Some(server) if !listed.is_empty() => server.groups().await?.into_iter().collect(),
        _ => BTreeSet::new(),
    };
    let lacking = link.groups_owed(listed, &carried, &home.terms().await?.info.policy.excludes).await?;
    let (now, is_held_back) = (peer.context.clock.now(), is_held_back(peers));
    let with_since = |group| (GroupId::clone(group), evidence.groups.get(group).copied().unwrap_or(now));
    evidence.groups = lacking.iter().map(with_since).collect();
    let write = move |peer: &Peer| {
        if evidence.last_run.replace(now).is_some_and(|at| at <= now) {
            let mut shortfall = lacking_items(peer, their_items, now)?;
            if is_held_back {
                // The items that were never listed are in no ledger.
                let ours = peer.context.home.index().read().len() as u64;
                shortfall.items = shortfall.items.max(their_items.saturating_sub(ours));
            }
            evidence.shortfall = Some((now, shortfall));
        }
        peer.context.store.put(&peer.slot.completeness_name(), &evidence)
    };
    Ok(peer.on_disk(write).await?)
}

fn lacking_items(peer: &Peer, their_items: u64, now: Timestamp) -> Result<Shortfall, StoreError> {
    use Refusal::*;
    let mut shortfall = Shortfall { their_items, ..Shortfall::default() };
    for entry in peer.inbound.entries() {
        let entry = entry?;
        // Holding a newer version, or knowing that the group has ended, is no lack.
        let is_over = matches!(entry.reason(), Reason::Refused(Stale | Removed | Expired));
        if entry.difference.is_some() && !is_over && now - entry.since() >= RUNS_APART {
            let by_policy =
                [Avatar, Site, Profile, Excluded, NotAccepted, NotCarried, Postage, Ripening, Size];
            shortfall.items += 1;
            shortfall.items_by_policy += u64::from(by_policy.map(Reason::from).contains(&entry.reason()));
        }
    }
    Ok(shortfall)
}
