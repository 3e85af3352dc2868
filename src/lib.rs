//! A peering engine that keeps a news server in step with its peers.

pub mod protocol;
