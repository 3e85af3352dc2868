//! Adding to a peer's backlog. These functions block.

use crate::actors::{Peer, Shared};
use crate::metrics::Fate;
use crate::reconcile::Difference;
use crate::rules::{Entry, Reason};
use crate::store::{Direction, StoreError};

/// Adds offers.
pub(in crate::actors) fn queue(
    peer: &Peer,
    entries: impl IntoIterator<Item = Entry>,
) -> Result<(), StoreError> {
    let mut entries = entries.into_iter().map(|entry| (entry.id.clone(), entry)).peekable();
    if entries.peek().is_some() {
        peer.outbound.update(entries, |present, _, new| match present {
            Some(present) => Some(present.merged(new)),
            None => Some(new),
        })?;
        peer.wake_offers();
    }
    Ok(())
}

/// Adds our side of differences that a reconciliation found, as far as the backlog has room.
pub(in crate::actors) fn queue_differences(
    shared: &Shared,
    peer: &Peer,
    mut differences: Vec<Difference>,
) -> Result<(), StoreError> {
    let room = shared.config.limits.backlog.get().saturating_sub(peer.outbound.totals().backlog()) as usize;
    if differences.len() > room {
        peer.metrics.dropped.inc_by((differences.len() - room) as u64);
        differences.truncate(room);
        peer.outbound.set_overflowed(true)?;
    }
    let now = shared.clock.now();
    let entry = |difference: Difference| {
        let entry = Entry::queued(difference.ours.clone()?, now, 0).with_difference(Some(difference));
        if peer.config.groups.is_nothing() {
            peer.metrics.count(Direction::Out, Fate::Declined(Reason::NotSent));
            return Some(entry.after_try(Reason::NotSent, now, None));
        }
        Some(entry)
    };
    queue(peer, differences.into_iter().filter_map(entry))
}
