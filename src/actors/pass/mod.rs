//! The pass actors, one for each peer. A pass reconciles if that is due, pulls, retries, and repairs if that is due.

mod actor;
mod evidence;
mod reconciliation;

pub(super) use actor::{PassActor, Plan};
pub(crate) use evidence::Evidence;
