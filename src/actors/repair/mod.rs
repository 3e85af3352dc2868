//! Repair: finding the articles that lie below the `NEWNEWS` cursor, which were lost, imported late or restored.

mod asking;
mod endpoint;
mod inventory;
mod serving;

pub(super) use self::asking::repair_if_due;
pub use self::asking::{Repair, Way};
pub use self::endpoint::{BY_ID, ById, CAPABILITY, Copy, Page, ROUND, WELL_KNOWN};
pub(super) use self::inventory::Inventory;
pub use self::serving::Unserved;
