//! What became of an article on its way between home and a peer.

use serde::{Deserialize, Serialize};

use crate::protocol::Refusal;

/// What became of one article, in either direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The receiver took it.
    Accepted,
    /// The receiver had it already.
    Duplicate,
    /// The sender no longer has it.
    Missing,
    /// It did not cross.
    Declined(Reason),
}

impl Outcome {
    /// A word for reports.
    pub fn label(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Duplicate => "duplicate",
            Self::Missing => "missing",
            Self::Declined(reason) => reason.label(),
        }
    }
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Self::Declined(refusal.into())
    }
}

/// Why an article has not crossed. The store keeps a variant's position, so new ones go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Reason {
    #[error("it waits for its turn")]
    Queued,
    #[error("the receiver asked to try later, usually because something it refers to is missing")]
    Deferred,
    #[error("a server fails on this article while others get through, so it was set aside")]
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
    #[error("the peer was failing when its turn came")]
    PeerFailed,
    #[error("home was failing when its turn came")]
    HomeFailed,
    #[error("the peer's `pull` does not cover it")]
    NotPulled,
    #[error("its Path names the peer")]
    InPath,
    #[error("there is no record that home's feed has offered it, and `newsfeeds` decides what may leave")]
    NotFed,
    #[error("home did not show it when its turn came; it was probably cancelled or has expired")]
    Gone,
    #[error("it goes to home once its files are at hand")]
    AwaitsFiles,
}

impl Reason {
    /// The reasons that metrics count: those about the article, rather than its turn or a server's health.
    pub fn all_verdicts() -> impl Iterator<Item = Self> {
        let plain = [
            Self::Deferred,
            Self::SetAside,
            Self::Rejected,
            Self::Unwanted,
            Self::HeldBack,
            Self::NotSent,
            Self::NotPulled,
            Self::InPath,
            Self::Gone,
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
            Self::PeerFailed => "peer_failed",
            Self::HomeFailed => "home_failed",
            Self::NotPulled => "not_pulled",
            Self::InPath => "in_path",
            Self::NotFed => "not_fed",
            Self::Gone => "gone",
            Self::AwaitsFiles => "awaits_files",
        }
    }

    /// Whether the article is expected to cross in its turn.
    pub fn is_backlog(self) -> bool {
        matches!(self, Self::Queued | Self::Deferred | Self::AwaitsFiles) || self.is_server_failure()
    }

    /// Whether a server failed, and nothing shows that the article was the cause.
    pub fn is_server_failure(self) -> bool {
        matches!(self, Self::PeerFailed | Self::HomeFailed)
    }

    /// Whether `sync` cuts the wait short. A queued article may be waiting out its privacy delay.
    pub fn is_retried_on_request(self) -> bool {
        (self.is_undecided() && self != Self::Queued) || self == Self::Gone
    }

    /// Whether nobody has said no to the article. Such a reason is never final.
    pub fn is_undecided(self) -> bool {
        self.is_backlog() || self == Self::SetAside
    }
}
