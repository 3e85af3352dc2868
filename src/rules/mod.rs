//! The engine's own decisions. Nothing here does I/O; times and randomness are arguments.

pub mod blame;
pub mod files;
pub mod inbound;
pub mod order;
pub mod outbound;
mod outcome;
mod retry;
mod schedule;

pub use outcome::{Outcome, Reason};
pub use retry::{Backoff, Entry, Lane, before_next_search, while_home_collects};
pub use schedule::{CLOCK_JUMP, Schedule, Trigger};
