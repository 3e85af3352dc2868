//! The one way into home, for pulled, pushed and published articles alike.
//!
//! A [`Pull`] claims, downloads and checks a peer's articles. The fetch actor then hands them in, a batch at a time.

mod actor;
mod awaiting;
mod delivery;
mod download;
mod held_back;
mod holding;
mod intake;
mod listed;
mod named;
mod prefilter;
mod prerequisites;
mod published;
mod pull;
mod pushed;
mod waiting;

pub(super) use actor::FetchActor;
pub(super) use awaiting::Awaiting;
pub(super) use download::Order;
pub(crate) use held_back::{HELD_BACK, is_held_back};
pub use intake::Intake;
pub(super) use intake::KeptGroups;
pub(super) use pull::{Pull, Wanted};
pub(crate) use pushed::PushIntake;
