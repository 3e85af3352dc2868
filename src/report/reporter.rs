//! The handles that reports need.

use std::sync::Arc;

use crate::actors::{Context, Handles, Health, Peers};

#[derive(Clone)]
pub struct Reporter {
    pub(crate) context: Arc<Context>,
    pub(crate) peers: Peers,
    pub(crate) health: Health,
}

impl From<&Handles> for Reporter {
    fn from(Handles { context, peers, health, .. }: &Handles) -> Self {
        Self { context: context.clone(), peers: peers.clone(), health: health.clone() }
    }
}
