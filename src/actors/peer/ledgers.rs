//! Writing to a peer's ledgers. These functions block.

use super::handle::Peer;
use crate::protocol::{MessageId, Timestamp};
use crate::reconcile::Difference;
use crate::rules::{Entry, Outcome, Reason};
use crate::store::{Direction, StoreError};

pub(crate) struct Try {
    pub id: MessageId,
    /// The difference that it would have closed, if that is newly known.
    pub difference: Option<Difference>,
    pub outcome: Outcome,
}

/// How many tries failed at each server with nothing to show that their articles were to blame.
#[derive(Clone, Copy, Default)]
pub(crate) struct ServerFailures {
    pub peer: usize,
    pub home: usize,
    /// Whether an article that is to be tried again has found no room in the ledger.
    pub lacked_room: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Batch {
    /// The whole batch was tried.
    Whole,
    /// A server failed as a whole, so no article of the batch is blamed.
    CutShort,
}

/// The new entries that a ledger has room for.
pub(crate) struct Room {
    undecided: u64,
    any: u64,
}

impl Room {
    /// Takes the room for one entry. Returns whether there was any.
    pub fn take(&mut self, reason: Reason) -> bool {
        let undecided = u64::from(reason.is_undecided());
        let fits = self.any > 0 && self.undecided >= undecided;
        if fits {
            (self.any, self.undecided) = (self.any - 1, self.undecided - undecided);
        }
        fits
    }
}

impl Peer {
    pub(crate) fn queue(&self, entries: impl IntoIterator<Item = Entry>) -> Result<(), StoreError> {
        let mut entries = entries.into_iter().map(|entry| (entry.id.clone(), entry)).peekable();
        if entries.peek().is_some() {
            self.outbound.update(entries, |present, _, new| match present {
                Some(present) => Some(present.merged(new)),
                None => Some(new),
            })?;
            self.wake_offers();
        }
        Ok(())
    }

    /// Makes the entries due at once that wait for one of the chosen reasons.
    pub(crate) fn hasten(&self, is_chosen: fn(Reason) -> bool) -> Result<(), StoreError> {
        let now = self.context.clock.now();
        let hasten = |entry: Entry| Some(if is_chosen(entry.reason()) { entry.hastened(now) } else { entry });
        for ledger in [&self.inbound, &self.outbound] {
            if ledger.totals().counts.into_keys().any(is_chosen) {
                ledger.revise(hasten)?;
            }
        }
        Ok(())
    }

    /// How many more entries a ledger may get. A peer could otherwise fill the disk, by listing articles that it does
    /// not have.
    pub(crate) fn room(&self, direction: Direction) -> Room {
        let limit =
            if direction == Direction::In { self.context.config.limits.remembered.get() } else { u64::MAX };
        let (counts, items) =
            (self.ledger(direction).totals().counts, self.context.home.index().read().len());
        let undecided = counts.iter().filter(|(reason, _)| reason.is_undecided()).map(|(_, count)| count);
        Room {
            undecided: limit.saturating_sub(undecided.sum()),
            any: limit.saturating_add(items as u64).saturating_sub(counts.values().sum()),
        }
    }

    /// Counts each try, and gives its article the entry that follows from it.
    pub(crate) fn record_tries(
        &self,
        direction: Direction,
        tries: Vec<Try>,
        batch: Batch,
        home_last_stored: Option<Timestamp>,
    ) -> Result<ServerFailures, StoreError> {
        let (now, ledger) = (self.context.clock.now(), self.ledger(direction));
        let last_crossed = ledger.last_crossed();
        let last_success = |reason| match (reason, direction) {
            _ if batch == Batch::CutShort => None,
            (Reason::HomeFailed, Direction::In) => last_crossed.max(home_last_stored),
            _ => last_crossed,
        };
        if tries.iter().any(|tried| tried.outcome == Outcome::Accepted) {
            ledger.note_crossing(now)?;
        }
        let mut room = self.room(direction);
        let mut failures = ServerFailures::default();
        // The fetch actor has written the entry of a held article, and may have settled it by now.
        let tries = tries.into_iter().filter(|tried| tried.outcome != Outcome::Declined(Reason::AwaitsFiles));
        let tries = tries.map(|Try { id, difference, outcome }| (id, (difference, outcome)));
        ledger.update(tries, |entry, id, (difference, outcome)| {
            let Outcome::Declined(reason) = outcome else {
                self.metrics.count(direction, outcome);
                return None;
            };
            let is_new = entry.is_none();
            let mut entry = entry.unwrap_or_else(|| Entry::queued(id, now, now));
            entry.difference = difference.or(entry.difference.take());
            let (reason_before, entry) = (entry.reason(), entry.after_try(reason, now, last_success(reason)));
            let reason = if reason.is_server_failure() { entry.reason() } else { reason };
            let is_kept = !is_new || room.take(reason);
            if is_kept && reason == Reason::SetAside && reason_before != reason {
                tracing::warn!(peer = self.config.name, article = %entry.id, direction = direction.label(), "{reason}");
            }
            self.metrics.count(direction, Outcome::Declined(reason));
            failures.peer += usize::from(reason == Reason::PeerFailed);
            failures.home += usize::from(reason == Reason::HomeFailed);
            failures.lacked_room |= !is_kept && entry.due().is_some();
            is_kept.then_some(entry)
        })?;
        Ok(failures)
    }
}
