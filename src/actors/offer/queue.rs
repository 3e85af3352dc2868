//! Adding to a peer's backlog. These functions block.

use crate::actors::{Peer, Shared};
use crate::metrics::Fate;
use crate::reconcile::Difference;
use crate::store::{Direction, Entry, Reason, StoreError};

/// Adds offers. One that is there already keeps its due time, so that no delay is drawn twice.
pub(in crate::actors) fn queue(peer: &Peer, entries: Vec<Entry>) -> Result<(), StoreError> {
    if !entries.is_empty() {
        peer.outbound.update(
            entries.into_iter().map(|entry| (entry.id.clone(), entry)),
            |present, _, new| match present {
                Some(present) => {
                    Some(Entry { difference: new.difference.or(present.difference.clone()), ..present })
                }
                None => Some(new),
            },
        )?;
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
        peer.outbound.set_gave_way(true)?;
    }
    let now = shared.clock.now();
    let entry = |difference: Difference| {
        let entry = Entry::queued(difference.ours.clone()?, now, 0);
        let entry = Entry { difference: Some(difference), ..entry };
        if peer.config.groups.is_nothing() {
            peer.metrics.count(Direction::Out, Fate::Declined(Reason::NotSent));
            return Some(entry.failed(Reason::NotSent, now));
        }
        Some(entry)
    };
    queue(peer, differences.into_iter().filter_map(entry).collect())
}
