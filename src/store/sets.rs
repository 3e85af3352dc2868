//! The small sets that tie work on one article to later events.

use super::{DatedSet, Slot, Store, StoreError};
use crate::protocol::{GroupId, MessageId};

pub(super) const FED: &str = "fed";
pub(super) const HANDING_IN: &str = "handing_in";

/// Each set, opened once.
pub struct Sets {
    /// The articles that home's feed has offered. With INN's live feed, only these may leave.
    pub fed: DatedSet<MessageId>,
    /// The removals that are on their way to home and not yet queued for the peers, with the sender's name.
    pub handing_in: DatedSet<(MessageId, Option<String>)>,
    /// The articles of peers that home may take once it has this group's next manifest or key update.
    pub awaiting: DatedSet<(GroupId, Slot, MessageId)>,
}

impl Sets {
    /// Opens or creates the sets.
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self {
            fed: DatedSet::open(store, FED)?,
            handing_in: DatedSet::open(store, HANDING_IN)?,
            awaiting: DatedSet::open(store, "awaiting")?,
        })
    }
}
