//! Attachments (UN-RFC 0027 §6). Home takes a file only by asking for it, soon after it has accepted the article.
//!
//! So an article is held until its files are at hand in the spool, and home then collects them from the listener.

mod actor;
mod download;
mod handle;
mod held;
mod looking;
mod names;
mod serving;
mod suppliers;
#[cfg(test)]
mod tests;
mod wants;

pub use handle::FileCounts;
pub(crate) use handle::Files;
pub(crate) use serving::BlobAnswer;
