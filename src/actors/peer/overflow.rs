//! The overflow of a backlog. Key-bound manifests are left out of a full one, since a reconciliation finds them again.

use std::sync::Arc;

use super::handle::Peer;
use crate::actors::failure::Failure;
use crate::protocol::{MINUTE, Timestamp};
use crate::reconcile::{Difference, Range};
use crate::rules::{Entry, Outcome, Reason};
use crate::store::{Direction, StoreError};

/// Reconciliations that only make up for an overflow keep this distance.
const SPACING: Timestamp = 5 * MINUTE;

#[derive(Clone, Copy)]
pub(crate) struct Overflow<'a>(pub &'a Peer);

impl Overflow<'_> {
    /// Whether manifests have been left out since the last reconciliation.
    pub fn has_happened(self) -> bool {
        self.0.outbound.totals().overflowed
    }

    /// Whether new key-bound manifests are left out now. Those of a large fill always are.
    pub fn leaves_out_manifests(self, is_filling: bool, now: Timestamp) -> bool {
        (is_filling || self.room() == 0) && self.0.can_rely_on_reconciling(now)
    }

    /// Whether the backlog has drained far enough for a reconciliation to refill it.
    pub fn has_room_to_refill(self, now: Timestamp) -> bool {
        let (totals, limit) = (self.0.outbound.totals(), self.0.context.config.limits.backlog.get());
        totals.overflowed && totals.backlog() <= limit / 2 && self.0.can_rely_on_reconciling(now)
    }

    /// Whether the daemon is to reconcile now only to make up for the overflow.
    pub fn is_due(self, now: Timestamp) -> bool {
        let last = self.0.standing().record.schedule.last_reconciled;
        self.has_room_to_refill(now) && last.is_none_or(|last| now - last >= SPACING)
    }

    /// Notes that this many manifests were left out. Blocks.
    pub fn note(self, manifests: usize) -> Result<(), StoreError> {
        self.0.metrics.dropped.inc_by(manifests as u64);
        if manifests == 0 { Ok(()) } else { self.0.outbound.set_overflowed(true) }
    }

    /// Queues our side of the differences that a reconciliation found, as far as there is room. Blocks.
    pub fn queue_differences(self, mut differences: Vec<Difference>) -> Result<(), StoreError> {
        let (peer, now) = (self.0, self.0.context.clock.now());
        let gets_state = peer.gets_state();
        if gets_state {
            self.note(differences.drain(self.room().min(differences.len())..).len())?;
        }
        let entry = |difference: Difference| {
            let entry = Entry::queued(difference.ours.clone()?, now, 0).with_difference(Some(difference));
            if gets_state {
                return Some(entry);
            }
            peer.metrics.count(Direction::Out, Outcome::Declined(Reason::NotSent));
            Some(entry.after_try(Reason::NotSent, now, None))
        };
        peer.queue(differences.into_iter().filter_map(entry))
    }

    /// Runs a reconciliation, which makes up for the overflow unless it fails or overflows again.
    pub async fn cleared_by<T>(
        peer: &Arc<Peer>,
        reconciliation: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let had_happened = Overflow(peer).has_happened();
        peer.on_disk(|peer| peer.outbound.set_overflowed(false)).await?;
        let result = reconciliation.await;
        if result.is_err() && had_happened {
            peer.on_disk(|peer| peer.outbound.set_overflowed(true)).await?;
        }
        result
    }

    /// Offers every manifest if some were left to a reconciliation and none is to be had. Blocks.
    pub fn offer_all_if_stranded(self) -> Result<(), StoreError> {
        let (peer, now) = (self.0, self.0.context.clock.now());
        if !self.has_happened() || peer.can_rely_on_reconciling(now) {
            return Ok(());
        }
        tracing::warn!(
            peer = peer.config.name,
            "it cannot be reconciled with, so it is offered every manifest"
        );
        let index = peer.context.home.index().read().clone();
        peer.queue(index.items(Range::ALL).map(|item| Entry::queued(item.id.clone(), now, 0)))?;
        peer.outbound.set_overflowed(false)
    }

    fn room(self) -> usize {
        self.0.context.config.limits.backlog.get().saturating_sub(self.0.outbound.totals().backlog()) as usize
    }
}
