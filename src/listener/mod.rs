//! The NNTP listener: answers anyone from home's state, and takes articles from peers and from home's feed.
//!
//! `dispatch` hands each command to the file for its kind, and those all work on the connection in `session`.

mod about;
mod admission;
mod dispatch;
mod incoming;
mod login;
mod output;
mod reading;
mod relay;
mod relayed;
mod request;
mod session;
mod snapshots;
mod state;
mod transit;

pub use dispatch::serve;
pub use request::Request;
