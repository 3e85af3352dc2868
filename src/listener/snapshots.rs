//! The snapshots of the index from which strangers read long lists.
//!
//! A snapshot keeps the old version of all that changes while it is held, which may come to the whole index.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::actors::Context;
use crate::memory::Draw;
use crate::reconcile::{Index, Range};

/// What one item takes in the index, with its share of the running sums.
const ITEM_BYTES: usize = 72;
/// Any answer may be this far behind home.
const FRESH: Duration = Duration::from_secs(1);

pub(super) struct Snapshot {
    pub index: Index,
    taken: Instant,
    _draw: Option<Arc<Draw>>,
}

impl Snapshot {
    /// A snapshot outside the budget, for a peer.
    pub fn of(context: &Context) -> Self {
        Self { index: context.home.index().read().clone(), taken: Instant::now(), _draw: None }
    }
}

/// The latest snapshot. Those who wait for the next one queue for the lock, and then share it.
#[derive(Default)]
pub(super) struct Snapshots(Mutex<Weak<Snapshot>>);

impl Snapshots {
    pub async fn next(&self, context: &Context) -> Arc<Snapshot> {
        let mut latest = self.0.lock().await;
        let now = context.home.index().read().summary(Range::ALL);
        let is_current =
            |it: &Arc<Snapshot>| it.taken.elapsed() < FRESH || it.index.summary(Range::ALL) == now;
        if let Some(snapshot) = latest.upgrade().filter(is_current) {
            return snapshot;
        }
        let draw = context.memory.snapshots.account().draw(now.count as usize * ITEM_BYTES).await;
        let snapshot = Arc::new(Snapshot { _draw: Some(draw), ..Snapshot::of(context) });
        *latest = Arc::downgrade(&snapshot);
        snapshot
    }
}
