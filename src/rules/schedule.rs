//! When to reconcile with a peer, when to pull, and from what time on (UN-RFC 0040 §6, 0017 §4).

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use crate::protocol::{DAY, HOUR, MINUTE, Timestamp};

/// After this long without contact, a peer may have forgotten what it received while we were away.
const LONG_ABSENCE: Timestamp = 7 * DAY;
/// Each pull reaches back this far before the cursor.
const OVERLAP: Timestamp = 15 * MINUTE;
/// Reaching back this far makes a peer list the state of its ordinary groups too.
const STATE_AGE: Timestamp = DAY;
/// Two clocks that move apart by more than this between pulls have jumped.
pub const CLOCK_JUMP: Timestamp = 10 * MINUTE;

/// Why a reconciliation runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// We have never reconciled with this peer.
    FirstContact,
    /// More than 7 days have passed without contact.
    LongAbsence,
    /// The day's random time has come.
    Daily,
    /// `instep sync`.
    Operator,
    /// Home's policy, `accept` or `pull` has changed, or home has lost articles.
    TermsChanged,
    /// The peer's clock or ours has jumped.
    ClockJump,
    /// Manifests were left out of the backlog.
    Overflow,
}

impl Trigger {
    /// The label of every trigger.
    pub const LABELS: [&str; 7] =
        ["first_contact", "long_absence", "daily", "operator", "terms_changed", "clock_jump", "overflow"];

    /// A word for metrics and reports.
    pub fn label(self) -> &'static str {
        Self::LABELS[self as usize]
    }
}

/// Both clocks at the start of the last complete pull.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Cursor {
    theirs: Timestamp,
    ours: Timestamp,
}

/// One peer's due times and cursor. It is stored, so what falls due during downtime is caught up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// When a reconciliation last ended well.
    pub last_reconciled: Option<Timestamp>,
    /// When a pull last ended well.
    pub last_pulled: Option<Timestamp>,
    /// When the next pull is due.
    pub next_pull: Timestamp,
    /// The peer lacked `UNSEENET-RECONCILE` at the last contact.
    pub pull_only: bool,
    next_daily: Timestamp,
    wanted: Option<Trigger>,
    cursor: Option<Cursor>,
    /// When a pull last reached back [`STATE_AGE`]. Not stored, since one is due after each start.
    #[serde(skip)]
    last_state_pull: Option<Timestamp>,
}

impl Schedule {
    /// When the next reconciliation is due, and why. None for a peer that cannot reconcile.
    pub fn next_reconciliation(&self, now: Timestamp) -> Option<(Timestamp, Trigger)> {
        let Some(last) = self.last_reconciled else {
            return (!self.pull_only).then_some((now, Trigger::FirstContact));
        };
        let next = match self.wanted {
            Some(trigger) => (now, trigger),
            None if self.has_gone_back(now) => (now, Trigger::ClockJump),
            None if self.is_long_absent(now) => {
                (self.next_daily.min(last + LONG_ABSENCE), Trigger::LongAbsence)
            }
            None => (self.next_daily, Trigger::Daily),
        };
        (!self.pull_only).then_some(next)
    }

    /// Why a reconciliation is due now, if one is.
    pub fn reconciliation_due(&self, now: Timestamp) -> Option<Trigger> {
        self.next_reconciliation(now).filter(|&(at, _)| at <= now).map(|(_, trigger)| trigger)
    }

    /// Whether a pass is due: a reconciliation if that is due, and then a pull.
    pub fn pass_due(&self, now: Timestamp) -> bool {
        self.next_pull <= now || self.has_gone_back(now) || self.reconciliation_due(now).is_some()
    }

    /// Whether the last contact lies so far back that the next must begin with a reconciliation.
    pub fn is_long_absent(&self, now: Timestamp) -> bool {
        !self.pull_only
            && self.last_reconciled.max(self.last_pulled).is_some_and(|last| now - last > LONG_ABSENCE)
    }

    /// Whether our clock now stands before something that has already happened.
    pub fn has_gone_back(&self, now: Timestamp) -> bool {
        self.last_reconciled.max(self.last_pulled).is_some_and(|last| last - now > CLOCK_JUMP)
    }

    /// Takes in both clocks at a contact. If one has jumped, a reconciliation becomes due.
    pub fn compare_clocks(&mut self, theirs: Timestamp, ours: Timestamp) {
        if self.shift(theirs, ours).abs() > CLOCK_JUMP || self.has_gone_back(ours) {
            self.wanted.get_or_insert(Trigger::ClockJump);
            self.last_reconciled = self.last_reconciled.map(|last| last.min(ours));
            self.last_pulled = self.last_pulled.map(|last| last.min(ours));
        }
    }

    /// Forgets the cursor and asks for a reconciliation, so that all that was skipped is made up.
    pub fn start_over(&mut self) {
        (self.cursor, self.next_pull, self.wanted) = (None, 0, Some(Trigger::TermsChanged));
    }

    /// Whether a pull would have to list the whole retention.
    pub fn lacks_cursor(&self) -> bool {
        self.cursor.is_none()
    }

    /// The time, on the peer's clock, from which to ask `NEWNEWS`.
    pub fn pull_from(&self, theirs: Timestamp, ours: Timestamp, retention: Timestamp) -> Timestamp {
        let Some(cursor) = self.cursor else { return theirs - retention.max(STATE_AGE) };
        // A clock that was set back has stamped new articles with times before the cursor.
        let from = (cursor.theirs + self.shift(theirs, ours).min(0)).min(theirs) - OVERLAP;
        if self.last_state_pull.is_some_and(|last| (0..DAY).contains(&(ours - last))) {
            from
        } else {
            from.min(theirs - STATE_AGE)
        }
    }

    /// Notes a complete reconciliation, and draws tomorrow's time.
    pub fn reconciled(&mut self, now: Timestamp, rng: &mut impl Rng) {
        (self.last_reconciled, self.wanted) = (Some(now), None);
        // A pull always follows.
        self.next_pull = self.next_pull.min(now);
        self.next_daily = (now.div_euclid(DAY) + 1) * DAY + rng.random_range(0..DAY);
    }

    /// Notes a complete pull from `from`, which began when the clocks stood at `theirs` and `ours`.
    pub fn pulled(
        &mut self,
        from: Timestamp,
        theirs: Timestamp,
        ours: Timestamp,
        now: Timestamp,
        rng: &mut impl Rng,
    ) {
        if theirs - from >= STATE_AGE {
            self.last_state_pull = Some(ours);
        }
        self.cursor = Some(Cursor { theirs, ours });
        self.last_pulled = Some(now);
        self.next_pull = now + rng.random_range(HOUR * 4 / 5..=HOUR * 6 / 5);
    }

    /// How far the peer's clock has moved against ours since the cursor was set.
    fn shift(&self, theirs: Timestamp, ours: Timestamp) -> Timestamp {
        self.cursor.map_or(0, |cursor| (theirs - cursor.theirs) - (ours - cursor.ours))
    }
}
