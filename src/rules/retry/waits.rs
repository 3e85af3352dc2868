//! How long to wait before trying again: for one article, and for a whole peer.

use rand::{Rng, RngExt};

use crate::protocol::{DAY, HOUR, MINUTE, Refusal, Timestamp};
use crate::rules::Reason;

/// An article whose refusal may pass with time is given up after this many refusals.
pub(super) const VERDICTS: u8 = 8;
const FIRST_BACKOFF: Timestamp = 5;
const LONGEST_BACKOFF: Timestamp = HOUR;

/// The seconds until an article is tried again, or None if it is not. Each wait is four times the one before.
///
/// `repeats` counts the tries in a row that ended for `reason`, and `verdicts` all that ended in a refusal.
pub(super) fn before_next_try(reason: Reason, repeats: u8, verdicts: u8) -> Option<Timestamp> {
    let nth_wait = |first: Timestamp, n: u8| first << (2 * n.clamp(1, 12) - 2);
    let endless = |first, longest| Some(nth_wait(first, repeats).min(longest));
    let limited = |first| (verdicts < VERDICTS).then(|| nth_wait(first, verdicts));
    match reason {
        Reason::PeerFailed | Reason::HomeFailed => endless(30, HOUR),
        Reason::Queued | Reason::Deferred => endless(30, 6 * HOUR),
        Reason::SetAside => endless(10 * MINUTE, DAY),
        // The files actor keeps a copy of such an article, so this only makes up for a lost copy.
        Reason::AwaitsFiles => endless(10 * MINUTE, 6 * HOUR),
        Reason::Rejected | Reason::Refused(Refusal::Unripened) => limited(10 * MINUTE),
        Reason::Gone => limited(30),
        Reason::Refused(Refusal::FutureDate) => limited(HOUR),
        Reason::Unwanted => limited(7 * DAY),
        Reason::HeldBack
        | Reason::NotSent
        | Reason::NotPulled
        | Reason::InPath
        | Reason::NotFed
        | Reason::Refused(_) => None,
    }
}

/// The seconds until the peers are asked again for a file, after this many searches that did not find it.
pub fn before_next_search(searches: u8) -> Timestamp {
    (2 << searches.min(4)).min(30)
}

/// How long an offer that has waited for `age` seconds is put off because home is still collecting its files.
pub fn while_home_collects(age: Timestamp) -> Timestamp {
    (age / 8).clamp(2, 30)
}

/// The wait after a pass or a run of offers has failed. It doubles with each failure, and is jittered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    /// Failures in a row.
    pub failures: u32,
    until: Timestamp,
}

impl Backoff {
    /// Notes a failure.
    pub fn failed(&mut self, now: Timestamp, rng: &mut impl Rng) {
        let longest = (FIRST_BACKOFF << self.failures.min(20)).min(LONGEST_BACKOFF);
        self.failures = self.failures.saturating_add(1);
        self.until = now + rng.random_range(longest / 2..=longest);
    }

    /// Ends the present wait. The next failure still waits longer than the last.
    pub fn end_wait(&mut self) {
        self.until = 0;
    }

    /// When the wait ends, if it has not. A clock that is set back cannot make it longer than the longest.
    pub fn waiting_until(&self, now: Timestamp) -> Option<Timestamp> {
        (1..=LONGEST_BACKOFF).contains(&(self.until - now)).then_some(self.until)
    }
}
