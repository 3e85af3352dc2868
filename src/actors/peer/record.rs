//! The part of a peer's standing that is stored. The store keeps the fields in this order.

use serde::{Deserialize, Serialize};

use crate::protocol::{MessageId, Timestamp};
use crate::rules::Schedule;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub schedule: Schedule,
    /// Whether the peer took us for a peer at the last contact.
    pub logged_in: Option<bool>,
    /// The failure that the peer has not got over, and when it last happened.
    pub error: Option<(Timestamp, String)>,
    pub repair: Option<Repair>,
    /// When home was last known to have all that the peer has.
    pub repaired_at: Option<Timestamp>,
    /// For each direction, a hash of the settings and policies under which its ledger's entries were declined.
    pub terms: [Option<[u8; 32]>; 2],
    /// The last article that the peer served. Asking for that again shows whether it serves any.
    pub last_served: Option<MessageId>,
    /// Since when every reconciliation has failed.
    pub reconciling_fails_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    /// By range reconciliation with the peer's endpoint.
    Negentropy,
    /// By a `NEWNEWS` over the whole retention.
    Listing,
}

impl Way {
    pub fn label(self) -> &'static str {
        crate::metrics::REPAIR_WAYS[self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    pub at: Timestamp,
    pub way: Way,
    pub finished: bool,
    pub rounds: u32,
    pub fetched: u64,
}

impl std::fmt::Display for Repair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unfinished = if self.finished { "" } else { ", unfinished: it ran out of rounds" };
        write!(f, "by {}, {} fetched{unfinished}", self.way.label(), self.fetched)
    }
}
