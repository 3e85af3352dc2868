//! The engine's own decisions, without I/O. Times are arguments.

pub mod blame;
pub mod order;
mod outbound;
mod reason;
mod retry;

pub use outbound::Recipient;
pub use reason::Reason;
pub use retry::{Entry, Lane};
