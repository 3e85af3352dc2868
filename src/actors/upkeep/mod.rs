//! The upkeep actor, which looks in on home, makes up for losses, and forgets what has grown too old to matter.

mod actor;
mod ageing;
mod recovery;

pub(super) use actor::UpkeepActor;
pub(super) use ageing::follow_clock;
