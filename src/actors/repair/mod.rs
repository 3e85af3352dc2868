//! Repair: finding the articles that lie below the `NEWNEWS` cursor, which were lost, imported late or restored.
//!
//! Both sides are here, with their HTTP. The search itself is [`crate::repair`].

mod asking;
mod endpoint;
mod inventory;
mod server;

pub(super) use asking::repair_if_due;
pub(crate) use inventory::Inventory;
pub(crate) use server::serve;
