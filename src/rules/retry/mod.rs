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

use serde::{Deserialize, Serialize};

use super::Reason;
use crate::protocol::{DAY, HOUR, MINUTE, MessageId, Refusal, Timestamp};
use crate::reconcile::Difference;

/// An entry is settled by this many verdicts of a kind that time may change.
const VERDICTS: u8 = 8;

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

/// How the waits between tries grow. Each is four times the one before.
enum Pace {
    /// The waits stop growing at `longest`, and the tries never end.
    Endless {
        first: Timestamp,
        longest: Timestamp,
    },
    /// The tries end after [`VERDICTS`].
    Limited {
        first: Timestamp,
    },
    Final,
}

fn pace(reason: Reason) -> Pace {
    match reason {
        Reason::PeerFailed | Reason::HomeFailed => Pace::Endless { first: 30, longest: HOUR },
        Reason::Queued | Reason::Deferred => Pace::Endless { first: 30, longest: 6 * HOUR },
        Reason::SetAside => Pace::Endless { first: 10 * MINUTE, longest: DAY },
        Reason::Rejected | Reason::Refused(Refusal::Unripened) => Pace::Limited { first: 10 * MINUTE },
        Reason::Gone => Pace::Limited { first: 30 },
        Reason::Refused(Refusal::FutureDate) => Pace::Limited { first: HOUR },
        Reason::Unwanted => Pace::Limited { first: 7 * DAY },
        Reason::HeldBack
        | Reason::NotSent
        | Reason::NotPulled
        | Reason::InPath
        | Reason::NotFed
        | Reason::Refused(_) => Pace::Final,
    }
}

fn nth_wait(first: Timestamp, n: u8) -> Timestamp {
    first << (2 * n.clamp(1, 12) - 2)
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

    /// The same for an article that home would not show.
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
        let wait = match pace(reason) {
            Pace::Endless { first, longest } => Some(nth_wait(first, repeats).min(longest)),
            Pace::Limited { first } => (verdicts < VERDICTS).then(|| nth_wait(first, verdicts)),
            Pace::Final => None,
        };
        let due = wait.map(|wait| now.saturating_add(wait));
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

    /// Whether a pass that began at `started` takes it up before it ends. What that pass has put off for the
    /// first time may only have come before its turn.
    pub fn is_ripe(&self, now: Timestamp, started: Timestamp) -> bool {
        self.due.is_some_and(|due| due <= now)
            || (self.reason.is_backlog() && self.repeats == 1 && self.tried >= Some(started))
    }

    /// Whether the article has outlived `retention`. A difference stays for as long as it lasts.
    pub fn is_outdated(&self, now: Timestamp, retention: Timestamp) -> bool {
        self.difference.is_none() && now - self.since > retention + DAY
    }
}

#[cfg(test)]
mod tests;
