//! The `outcome` label of `instep_articles_total`.

use crate::home::Outcome;
use crate::rules::Reason;
use crate::store::Direction;

/// What became of one article on its way, in the words of news operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The receiver took it.
    Accepted,
    /// The receiver had it already.
    Duplicate,
    /// The sender no longer has it.
    Missing,
    /// It did not cross.
    Declined(Reason),
}

impl From<Outcome> for Fate {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Accepted => Self::Accepted,
            Outcome::Duplicate => Self::Duplicate,
            Outcome::Declined(reason) => Self::Declined(reason),
        }
    }
}

impl Fate {
    pub(super) const OUTCOMES: [&str; 7] =
        ["accepted", "duplicate", "missing", "deferred", "rejected", "refused", "withheld"];

    pub(super) fn outcome(self, direction: Direction) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Duplicate => "duplicate",
            Self::Missing => "missing",
            Self::Declined(reason) if reason.is_undecided() || reason == Reason::HeldBack => "deferred",
            Self::Declined(Reason::Rejected) => "rejected",
            Self::Declined(Reason::NotSent | Reason::InPath | Reason::Refused(_))
                if direction == Direction::Out =>
            {
                "withheld"
            }
            Self::Declined(_) => "refused",
        }
    }
}
