//! What the engine says of itself. Reports read snapshots and the store, and change nothing.

mod completeness;
mod files;
mod gauges;
mod reporter;
mod status;
mod why;
pub(crate) mod words;

pub use completeness::Judgement;
pub use reporter::Reporter;
pub use status::{PeerStatus, Status};
pub use why::{Explanation, Topic, UNASKED, Whereabouts};
