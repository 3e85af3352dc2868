//! The store's plain tables. The store keeps the fields of each record in the order given here.

use serde::{Deserialize, Serialize};

use super::table::Table;
use super::{Slot, Store, StoreError};
use crate::protocol::{BlobId, GroupId, MessageId, Timestamp};

/// The tables that are copied from a damaged store, since home and peers cannot give them back.
pub(super) const SALVAGED: [&str; 3] = ["fed", "handing_in", "interests"];

/// When and from where an article came.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    /// The peer from which the engine took the article. None if home got it by another way.
    pub source: Option<String>,
    /// When the engine first saw the article.
    pub at: Timestamp,
    /// When home last listed the article as new.
    pub listed: Timestamp,
}

/// What repair knows of one article.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dated {
    pub id: MessageId,
    pub date: Timestamp,
    pub groups: String,
    /// False if home has withdrawn the article or keeps it local. It is then neither served nor fetched again.
    pub is_shared: bool,
    /// When this record was made.
    pub since: Timestamp,
}

/// Why a partial node keeps a group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Interest {
    /// A user of this node owns the group.
    Own,
    /// A user last asked for the group at about this time.
    Asked(Timestamp),
}

/// Where a table's value is a time, it tells when the row was added.
pub struct Tables {
    /// The articles that are queued for the peers. We hear of one in up to three ways, and this makes it go out once.
    pub arrivals: Table<MessageId, Arrival>,
    /// The articles that home's feed has offered, where only those may leave.
    pub fed: Table<MessageId, Timestamp>,
    /// The removals that are on their way to home and not yet queued for the peers, with the sender's name.
    pub handing_in: Table<(MessageId, Option<String>), Timestamp>,
    /// The articles of peers that home may take once it has this group's next manifest or key update.
    pub awaiting: Table<(GroupId, Slot, MessageId), Timestamp>,
    /// The articles that home has had within its retention, by the digest of their Message-ID.
    pub dates: Table<[u8; 32], Dated>,
    /// The key-bound groups outside a partial node's ranges that its users need.
    pub interests: Table<GroupId, Interest>,
    /// The files that home carries and has not got, each with an article that names it.
    pub missing_files: Table<BlobId, (MessageId, Timestamp)>,
}

impl Tables {
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        let [fed, handing_in, interests] = SALVAGED;
        Ok(Self {
            arrivals: Table::open(store, "arrivals")?,
            fed: Table::open(store, fed)?,
            handing_in: Table::open(store, handing_in)?,
            awaiting: Table::open(store, "awaiting")?,
            dates: Table::open(store, "dates")?,
            interests: Table::open(store, interests)?,
            missing_files: Table::open(store, "missing_files")?,
        })
    }
}
