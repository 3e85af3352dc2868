//! The configured peers: each one's handle, the record actor that owns its standing, and its ledgers.

mod handle;
mod ledgers;
mod overflow;
mod record;
mod standing;

pub(super) use handle::StoredPeer;
pub use handle::{Peer, Peers};
pub(super) use ledgers::{Batch, ServerFailures, Try};
pub(super) use overflow::Overflow;
pub use record::{Repair, Way};
pub(super) use standing::Event;
pub(crate) use standing::{Activity, Work};
