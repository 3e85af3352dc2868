//! Writing what became of tries to a peer's ledgers.

use super::Peer;
use crate::actors::Shared;
use crate::metrics::Fate;
use crate::protocol::MessageId;
use crate::reconcile::Difference;
use crate::rules::{Entry, Reason};
use crate::store::{Direction, StoreError};

/// One try of one article.
pub(in crate::actors) struct Try {
    pub id: MessageId,
    /// The difference that it would have closed, if that is newly known.
    pub difference: Option<Difference>,
    pub fate: Fate,
}

/// How many tries failed at each server with nothing to show that their articles were to blame.
#[derive(Clone, Copy, Default)]
pub(in crate::actors) struct ServerFailures {
    pub peer: usize,
    pub home: usize,
}

/// Past this many entries, refused pushes are no longer remembered, so that a peer cannot fill the disk.
const MOST_PUSHES_REMEMBERED: u64 = 2_000_000;

/// The circumstances of a batch of tries.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::actors) enum Batch {
    /// We pulled or offered it, to its end.
    Whole,
    /// A server failed as a whole, so earlier successes show nothing.
    CutShort,
    /// The peer pushed it.
    Pushed,
}

impl Peer {
    /// Counts each try, and gives its article the entry that follows from it. Blocks.
    pub(in crate::actors) fn record_tries(
        &self,
        shared: &Shared,
        direction: Direction,
        tries: Vec<Try>,
        batch: Batch,
    ) -> Result<ServerFailures, StoreError> {
        let (now, ledger) = (shared.clock.now(), self.ledger(direction));
        let last_crossed = ledger.last_crossed();
        let last_success = |reason| match (reason, direction) {
            _ if batch == Batch::CutShort => None,
            (Reason::HomeFailed, Direction::In) => last_crossed.max(shared.health.last_stored()),
            _ => last_crossed,
        };
        if tries.iter().any(|tried| tried.fate == Fate::Accepted) {
            ledger.note_crossing(now)?;
        }
        let has_room =
            batch != Batch::Pushed || ledger.totals().counts.values().sum::<u64>() < MOST_PUSHES_REMEMBERED;
        let mut failures = ServerFailures::default();
        let tries = tries.into_iter().map(|Try { id, difference, fate }| (id, (difference, fate)));
        ledger.update(tries, |entry, id, (difference, fate)| {
            let Fate::Declined(reason) = fate else {
                self.metrics.count(direction, fate);
                return None;
            };
            let is_kept = has_room || entry.is_some();
            let mut entry = entry.unwrap_or_else(|| Entry::queued(id, now, now));
            entry.difference = difference.or(entry.difference.take());
            let (reason_before, entry) = (entry.reason(), entry.after_try(reason, now, last_success(reason)));
            let reason = if reason.is_server_failure() { entry.reason() } else { reason };
            if reason == Reason::SetAside && reason_before != reason {
                tracing::warn!(peer = self.config.name, article = %entry.id, direction = direction.label(), "{reason}");
            }
            self.metrics.count(direction, Fate::Declined(reason));
            failures.peer += usize::from(reason == Reason::PeerFailed);
            failures.home += usize::from(reason == Reason::HomeFailed);
            is_kept.then_some(entry)
        })?;
        Ok(failures)
    }
}
