//! How exchanges with several peers divide a fill between them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use super::Range;

/// The ranges that some exchange has begun to fill. Clones share one record.
///
/// An exchange leaves such a range until it has no other work. By then the range has mostly been filled, and
/// its list need not be sent a second time.
#[derive(Clone, Default)]
pub struct Division(Arc<Mutex<BTreeSet<Range>>>);

impl Division {
    /// Claims `range`. Returns false if it was claimed already.
    pub(super) fn take(&self, range: Range) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(range)
    }

    /// Returns a handle for a new exchange. The claims are cleared if no other is running.
    pub fn join(&self) -> Self {
        if Arc::strong_count(&self.0) == 1 {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        self.clone()
    }
}
