//! Articles, and the rules that decide whether one may be passed on. They are Unseenet's, except where
//! [`Network`] says otherwise.
//!
//! [`check`] refuses what any server is sure to refuse, [`mirror`] adds the rules for a store with no server behind it,
//! and [`compose`] makes signed articles. Nothing here does I/O, reads a clock or draws random numbers: times, seeds
//! and nonces are arguments.
//!
//! ```
//! use instep::protocol::{KeyBound, Policy, Refusal, SecretKey, check, compose::Draft};
//!
//! let now = 1_800_000_000;
//! let policy = Policy { min_pow: 6, ..Policy::default() };
//! let profile = Draft::manifest(&SecretKey::from_seed([7; 32]), "profile", now);
//!
//! let article = check(profile.sign(12), &policy, &KeyBound::default(), now)?;
//! assert_eq!(article.group().name(), "profile");
//!
//! let underpaid = check(profile.sign(4), &policy, &KeyBound::default(), now);
//! assert_eq!(underpaid.err(), Some(Refusal::Postage));
//! # Ok::<(), Refusal>(())
//! ```

pub mod compose;
pub mod mirror;

mod article;
mod blob;
mod canonical;
mod challenge;
mod check;
mod encoding;
mod group_id;
mod headers;
mod json;
mod key_bound;
mod keys;
mod manifest;
mod message_id;
mod network;
mod node_info;
mod plain;
mod policy;
mod postage;
mod refusal;
mod ripening;
mod time;
mod vault;
#[cfg(feature = "vdf")]
mod vdf;
mod wildmat;

pub use article::{Article, Kind, MAX_ARTICLE};
pub use blob::{Blob, BlobId, BlobPolicy};
pub use challenge::Challenge;
pub use check::check;
pub use group_id::{GroupId, ParseGroupIdError};
pub use headers::{may_be_control, strip_reader_headers};
pub use key_bound::KeyBound;
pub use keys::{ParseKeyError, PublicKey, SecretKey};
pub use manifest::Manifest;
pub use message_id::{MessageId, ParseMessageIdError};
pub use mirror::VERIFIES_RIPENING;
pub use network::Network;
pub use node_info::NodeInfo;
pub use policy::Policy;
pub use refusal::Refusal;
pub use ripening::{MinRipe, ParseMinRipeError};
pub use time::{DAY, HOUR, MINUTE, Timestamp};
pub use vault::{VaultError, open_vault};
pub use wildmat::{ParseWildmatError, Wildmat};
