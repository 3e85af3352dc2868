//! Judging home against each peer from the evidence of its reconciliations (UN-RFC 0040 §7).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::actors::{Context, Evidence, Peer};
use crate::protocol::GroupId;
use crate::reconcile::completeness::{Completeness, RUNS_APART, Shortfall, Subject};
use crate::store::StoreError;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Completeness,
    /// What home lacked.
    pub shortfall: Option<Shortfall>,
}

/// The verdict against each of `peers`. Blocks.
pub(super) fn judge(context: &Context, peers: &[Arc<Peer>]) -> Result<Vec<Judgement>, StoreError> {
    let evidence = peers.iter().map(|peer| Evidence::of(peer)).collect::<Result<Vec<_>, _>>()?;
    let terms = context.home.known_terms();
    let subject = Subject {
        // A plain server is never judged, so nothing is held against it.
        reconciles: terms.as_ref().is_none_or(|terms| terms.reconciles || !terms.network.has_manifests()),
        is_partial: !context.config.scope.is_all(),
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
                evidence.groups.iter().filter(|&(group, since)| at - since >= RUNS_APART && is_owed(group))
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
