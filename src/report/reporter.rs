//! The handles that reports need.

use std::sync::Arc;

use crate::actors::{Context, Files, Handles, Health, Peers};

#[derive(Clone)]
pub struct Reporter {
    pub(crate) context: Arc<Context>,
    pub(crate) peers: Peers,
    pub(crate) health: Health,
    pub(crate) files: Files,
}

impl From<&Handles> for Reporter {
    fn from(Handles { context, peers, health, files, .. }: &Handles) -> Self {
        Self { context: context.clone(), peers: peers.clone(), health: health.clone(), files: files.clone() }
    }
}
