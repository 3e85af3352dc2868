//! The engine's actors, and what they share.
//!
//! ```text
//!   scheduler ─▶ peer actor ─▶ fetch actor ─▶ home ─▶ feed actor
//!                    │              │                     │
//!                    └──────────────┴─▶ outbound ledger ◀─┘
//!                                             │
//!                                       offer actors ─▶ peer
//! ```

mod blobs;
mod claims;
mod completeness;
mod engine;
mod error;
mod feed;
mod fetch;
mod home_health;
mod offer;
mod pace;
mod partial;
mod peer;
pub mod repair;
mod report;
mod schedule;
mod scheduler;
mod shared;
mod supervisor;
mod upkeep;
mod why;

pub use blobs::BlobAnswer;
pub use completeness::Judgement;
pub use engine::Engine;
pub use error::Failure;
pub use fetch::Promised;
pub use peer::Peer;
pub use report::{HELD_BACK, PeerReport, PeerStatus, Status, SyncReport};
pub use schedule::{Backoff, Schedule, Trigger};
pub use shared::{FeedEvidence, Shared};
pub use why::{Explanation, Standing, Topic, UNASKED};
