//! The engine's actors. `docs/architecture.md` has a table of what each owns and which messages it takes.

mod announce;
mod claims;
mod context;
mod engine;
mod failure;
mod feed;
mod fetch;
mod files;
mod health;
mod offer;
mod pace;
mod partial;
mod pass;
mod peer;
pub(crate) mod repair;
mod scheduler;
pub(crate) mod sharing;
mod supervisor;
mod sync;
mod upkeep;
mod window;

pub use context::Context;
pub use engine::{Engine, Handles};
pub use failure::Failure;
pub(crate) use feed::Feed;
pub use fetch::Intake;
pub(crate) use fetch::{HELD_BACK, PushIntake, is_held_back};
pub use files::FileCounts;
pub(crate) use files::{BlobAnswer, Files};
pub use health::{Condition, FeedEvidence, Health};
pub(crate) use partial::Partial;
pub(crate) use pass::Evidence;
pub(crate) use peer::{Activity, Work};
pub use peer::{Peer, Peers, Repair, Way};
pub use sync::{PeerReport, SyncReport};
