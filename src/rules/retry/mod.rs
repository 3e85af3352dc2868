//! When to try an article again. Only this module changes an entry's reason, due time or count of tries.
//!
//! ```text
//!   found, announced ──▶ waiting (has a due time) ──▶ accepted or gone: no entry
//!                            ▲        │
//!              tried again   └────────┤ deferred, a server failed, rejected, ...
//!                                     ▼
//!                            settled (no due time): until a policy or the item changes
//! ```
//!
//! Only a verdict on the article itself settles an entry. Deferrals and failures of a server only slow it down.

mod waits;

use serde::{Deserialize, Serialize};

pub use self::waits::{Backoff, before_next_search, while_home_collects};
use super::Reason;
use crate::protocol::{DAY, MessageId, Refusal, Timestamp};
use crate::reconcile::Difference;

/// Waiting entries are kept in two queues, so that chat does not stand behind the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    /// Posts in low-latency groups.
    Urgent,
    /// Everything else.
    Normal,
}

/// One article's standing with one peer. The store keeps the fields in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The article.
    pub id: MessageId,
    /// The difference that it would close, if a reconciliation found it.
    pub difference: Option<Difference>,
    reason: Reason,
    /// Its queue.
    pub lane: Lane,
    due: Option<Timestamp>,
    since: Timestamp,
    tried: Option<Timestamp>,
    /// How often the receiver or our checks have turned it down.
    verdicts: u8,
    /// Keeps entries with one due time in the order added. The ledger replaces a 0.
    pub sequence: u64,
    /// How many tries in a row have ended for the present reason.
    repeats: u8,
    /// Whether the next try is one that the operator has asked for ahead of its time.
    is_extra_try: bool,
    /// Whether it was queued although home would not show it, so that nothing is known of its kind.
    pub is_unread: bool,
}

impl Entry {
    /// An entry that has not been tried.
    pub fn queued(id: MessageId, now: Timestamp, due: Timestamp) -> Self {
        Self {
            id,
            difference: None,
            reason: Reason::Queued,
            lane: Lane::Normal,
            due: Some(due),
            since: now,
            tried: None,
            verdicts: 0,
            sequence: 0,
            repeats: 0,
            is_extra_try: false,
            is_unread: false,
        }
    }

    /// An untried entry for an article that home would not show.
    pub fn unread(id: MessageId, now: Timestamp, due: Timestamp) -> Self {
        Self { is_unread: true, ..Self::queued(id, now, due) }
    }

    /// The entry in another queue.
    #[must_use]
    pub fn in_lane(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    /// The entry with another difference.
    #[must_use]
    pub fn with_difference(self, difference: Option<Difference>) -> Self {
        Self { difference, ..self }
    }

    /// The entry after its article was queued again as `new`. It keeps its due time, so no delay is drawn twice.
    #[must_use]
    pub fn merged(self, new: Self) -> Self {
        Self {
            difference: new.difference.or(self.difference),
            is_unread: self.is_unread && new.is_unread,
            ..self
        }
    }

    /// Why it has not crossed.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// When it is tried next. None once it is settled.
    pub fn due(&self) -> Option<Timestamp> {
        self.due
    }

    /// When we first knew of it.
    pub fn since(&self) -> Timestamp {
        self.since
    }

    /// When it was last tried.
    pub fn tried(&self) -> Option<Timestamp> {
        self.tried
    }

    /// The entry after a try that ended for `reason`. [`Reason::Queued`] stands for a try that never began.
    ///
    /// `last_success` is when another article last got through the server in question.
    #[must_use]
    pub fn after_try(self, reason: Reason, now: Timestamp, last_success: Option<Timestamp>) -> Self {
        if reason == Reason::Queued {
            return self;
        }
        let failed_while_others_got_through = self.reason == reason && last_success > self.tried;
        let is_to_blame = self.reason == Reason::SetAside || failed_while_others_got_through;
        let reason = if reason.is_server_failure() && is_to_blame { Reason::SetAside } else { reason };

        let cost = u8::from(!self.is_extra_try);
        let repeats = if reason == self.reason { self.repeats.saturating_add(cost) } else { 1 };
        let verdicts = self.verdicts.saturating_add(if reason.is_undecided() { 0 } else { cost });
        let due = waits::before_next_try(reason, repeats, verdicts).map(|wait| now.saturating_add(wait));
        Self { reason, due, tried: Some(now), verdicts, repeats, is_extra_try: false, ..self }
    }

    /// The entry when it has to wait for another article until `time`.
    #[must_use]
    pub fn postponed(self, time: Timestamp) -> Self {
        Self { due: self.due.map(|due| due.max(time)), ..self }
    }

    /// The entry after the operator has asked for a pass. Its try then uses up nothing.
    #[must_use]
    pub fn hastened(self, now: Timestamp) -> Self {
        if self.reason.is_retried_on_request() && self.due > Some(now) {
            Self { due: Some(now), is_extra_try: true, ..self }
        } else {
            self
        }
    }

    /// The entry after something has changed that may have been in its way. It starts anew, and is due at once.
    #[must_use]
    pub fn reopened(self, now: Timestamp) -> Self {
        if self.reason == Reason::Queued {
            return self;
        }
        let Self { id, difference, lane, sequence, is_unread, .. } = self;
        Self { difference, lane, sequence, is_unread, ..Self::queued(id, now, 0) }
    }

    /// The entry after our clock was set back to `now`. What the wrong time put off or called expired is due.
    #[must_use]
    pub fn after_clock_set_back(self, now: Timestamp) -> Self {
        let is_open = self.due.is_some() || self.reason == Refusal::Expired.into();
        let due = is_open.then(|| self.due.unwrap_or(now).min(now));
        Self { due, since: self.since.min(now), tried: self.tried.map(|at| at.min(now)), ..self }
    }

    /// The entry of format 1, which settled entries for failures of a server and for headers that it misread.
    #[must_use]
    pub fn upgraded_from_format_1(self) -> Self {
        use Refusal::{Date, Syntax};
        match self.reason {
            Reason::Deferred | Reason::SetAside | Reason::Rejected | Reason::Refused(Syntax | Date) => {
                let since = self.since;
                self.reopened(since)
            }
            _ => self,
        }
    }

    /// Whether the pass that began at `started` retries the entry before it ends. That covers an entry which this
    /// pass has deferred for the first time, since what it needed may have arrived later in the pass.
    pub fn is_due_in_pass(&self, now: Timestamp, started: Timestamp) -> bool {
        let is_deferred = self.reason.is_backlog() && self.reason != Reason::AwaitsFiles;
        self.due.is_some_and(|due| due <= now)
            || (is_deferred && self.repeats == 1 && self.tried >= Some(started))
    }

    /// Whether the article has outlived `retention`. A difference stays for as long as it lasts.
    pub fn is_outdated(&self, now: Timestamp, retention: Timestamp) -> bool {
        self.difference.is_none() && now - self.since > retention + DAY
    }
}

#[cfg(test)]
mod tests;
