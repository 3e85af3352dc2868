//! The offer actors, which work off a peer's backlog.
//!
//! Each peer has two, with a connection each: one for what has just fallen due, and one for the rest. So a live
//! article never waits behind a bulk backlog, however that came about.

mod actor;
mod chunk;
mod collecting;
mod history;
mod screen;

pub(super) use actor::{OfferActor, Queue};
