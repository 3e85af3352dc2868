//! Why a piece of work did not finish.

use crate::home::{HomeError, RoundsError};
use crate::nntp::NntpError;
use crate::reconcile::ExchangeError;
use crate::store::StoreError;

/// Why work was put off, and whose fault that is. Nothing is lost: the work is done again later.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Link(#[from] NntpError),
    #[error(transparent)]
    Exchange(#[from] ExchangeError),
    /// The peer is there, but fails at articles and gets none through.
    #[error(transparent)]
    Transfers(NntpError),
    /// The peer's inbound ledger is full, so the pass does not count and its articles are listed again.
    #[error(
        "more of its articles wait for another try than `limits.remembered` allows; the rest are not on \
         record, and will be listed again"
    )]
    LedgerFull,
    #[error(transparent)]
    Home(#[from] HomeError),
    /// One of our own actors has ended, or is being restarted.
    #[error("the work was cut off by a reload of the peers or an actor's restart, and will be done again")]
    Restarting(#[from] actix::MailboxError),
}

impl Failure {
    /// Whether both servers were there, and one failed at articles.
    pub fn is_at_articles(&self) -> bool {
        matches!(self, Self::Transfers(_) | Self::Home(HomeError::Storing(_) | HomeError::Showing(_)))
    }

    /// The `kind` label for the metrics, if the peer is to blame.
    pub fn peers_fault(&self) -> Option<&'static str> {
        match self {
            Self::Link(NntpError::TempFile(_)) | Self::Home(_) | Self::Restarting(_) => None,
            Self::Link(error) | Self::Transfers(error) => Some(error.kind()),
            Self::Exchange(ExchangeError::Endless) | Self::LedgerFull => Some("limit"),
            Self::Exchange(_) => Some("protocol"),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Home(error.into())
    }
}

impl From<RoundsError> for Failure {
    fn from(error: RoundsError) -> Self {
        match error {
            RoundsError::Link(error) => error.into(),
            RoundsError::Exchange(error) => error.into(),
        }
    }
}
