//! Why an article has not crossed between home and a peer, and whether time may change that.

use serde::{Deserialize, Serialize};

use crate::nntp::{Lost, Transfer};
use crate::protocol::{DAY, HOUR, MINUTE, Refusal, Timestamp};

/// Why an article has not crossed. Stored by position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Reason {
    #[error("it waits for its turn")]
    Queued,
    #[error("the receiver asked to try later, usually because something it refers to is missing")]
    Deferred,
    #[error("its transfer ended the connection again and again, so it was set aside")]
    SetAside,
    #[error("the receiver rejected it without saying why")]
    Rejected,
    #[error("the peer has seen it and does not want it")]
    Unwanted,
    #[error("home holds `max_aged_manifests` old manifests already")]
    HeldBack,
    #[error("the peer's `groups` does not cover it")]
    NotSent,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Reason {
    /// Every value.
    pub fn all() -> impl Iterator<Item = Self> {
        let plain = [
            Self::Queued,
            Self::Deferred,
            Self::SetAside,
            Self::Rejected,
            Self::Unwanted,
            Self::HeldBack,
            Self::NotSent,
        ];
        plain.into_iter().chain(Refusal::ALL.iter().copied().map(Self::Refused))
    }

    /// A word for metrics and reports.
    pub fn label(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Deferred => "deferred",
            Self::SetAside => "set_aside",
            Self::Rejected => "rejected",
            Self::Unwanted => "unwanted",
            Self::HeldBack => "held_back",
            Self::NotSent => "not_sent",
            Self::Refused(refusal) => refusal.label(),
        }
    }

    /// Whether nobody has said no yet.
    pub fn is_backlog(self) -> bool {
        matches!(self, Self::Queued | Self::Deferred)
    }

    /// Whether only the circumstances of the last try stood in the way, so that `instep sync` tries again at once.
    pub fn is_circumstantial(self) -> bool {
        matches!(self, Self::Deferred | Self::SetAside)
    }

    /// The wait before the second try, for reasons that may pass with time.
    pub(super) fn first_wait(self) -> Option<Timestamp> {
        match self {
            Self::Queued | Self::Deferred => Some(30),
            Self::SetAside | Self::Rejected | Self::Refused(Refusal::Unripened) => Some(10 * MINUTE),
            Self::Refused(Refusal::FutureDate) => Some(HOUR),
            Self::Unwanted => Some(7 * DAY),
            Self::HeldBack | Self::NotSent | Self::Refused(_) => None,
        }
    }
}

/// Why a transfer that was not accepted left the article where it was.
impl From<Transfer> for Reason {
    fn from(transfer: Transfer) -> Self {
        match transfer {
            Transfer::Accepted | Transfer::Refused => Self::Unwanted,
            Transfer::Rejected => Self::Rejected,
            Transfer::Deferred => Self::Deferred,
        }
    }
}

impl From<&Lost> for Reason {
    fn from(lost: &Lost) -> Self {
        match lost {
            Lost::TooLarge(_) => Refusal::Size.into(),
            Lost::Breaks(_) => Self::SetAside,
            Lost::Stalled | Lost::Outage(_) => Self::Deferred,
        }
    }
}
