//! Admitting the batches of pulls, offers and files, as far as the link's [`Pace`] and the memory budget allow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::pace::{Flight, Load, Pace};
use crate::memory::{Account, Budget, Draw, LONGEST_WAIT, footprint};

/// The memory for the task that works on a batch.
const BATCH_OVERHEAD: usize = 16 << 10;

/// What is under way on one link, in one direction.
pub(super) struct Window {
    pace: Mutex<Pace>,
    changed: Notify,
    account: Account,
}

/// One batch's place in a window, which it leaves when this is dropped.
pub(super) struct Slot {
    /// The most articles that the batch should have.
    pub articles: usize,
    pub draw: Arc<Draw>,
    window: Arc<Window>,
    flight: Flight,
}

impl Window {
    pub fn new(budget: &Budget) -> Arc<Self> {
        Arc::new(Self { pace: Mutex::default(), changed: Notify::new(), account: budget.transfers.account() })
    }

    pub fn set_round_trip(&self, round_trip: Duration) {
        self.pace.lock().round_trip = round_trip;
    }

    pub fn bytes(&self) -> usize {
        self.pace.lock().window()
    }

    /// About how many articles it holds when it is full.
    pub fn articles(&self) -> usize {
        let pace = self.pace.lock();
        let load = pace.load_of(pace.window());
        load.count.min(load.count * self.account.reach() / footprint(load.count, load.bytes))
    }

    /// Waits for room for a batch of at most this many articles, whose sizes are not known yet.
    pub async fn slot(self: &Arc<Self>, most: usize) -> Slot {
        self.wait_until(Pace::has_room).await;
        let load = self.pace.lock().next_batch(most);
        loop {
            match timeout(LONGEST_WAIT, self.account.draw(memory_for(load))).await {
                Ok(draw) => return self.admit(load, draw),
                Err(_) if self.batches() > 0 => {}
                // Slow peers may hold all the memory for minutes, and must not stop the others.
                Err(_) => {
                    let least = self.pace.lock().least_batch(most);
                    return self.admit(least, self.account.draw_at_once(memory_for(least)));
                }
            }
        }
    }

    /// A file goes to disk as it arrives, and so needs no memory until it is whole. The caller keeps within
    /// [`Self::bytes`], as it chooses among several peers.
    pub fn slot_for_file(self: &Arc<Self>, bytes: usize) -> Slot {
        self.admit(Load { count: 1, bytes }, self.account.draw_at_once(0))
    }

    pub fn batches(&self) -> usize {
        self.pace.lock().batches()
    }

    /// Waits until no batch is under way.
    pub async fn emptied(&self) {
        self.wait_until(|pace| pace.batches() == 0).await;
    }

    async fn wait_until(&self, holds: fn(&Pace) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.pace.lock()) {
                return;
            }
            changed.await;
        }
    }

    fn admit(self: &Arc<Self>, load: Load, draw: Arc<Draw>) -> Slot {
        let flight = self.pace.lock().begin(load, Instant::now());
        Slot { articles: load.count, draw, window: self.clone(), flight }
    }
}

fn memory_for(load: Load) -> usize {
    BATCH_OVERHEAD + footprint(load.count, load.bytes)
}

impl Slot {
    /// Notes the sizes of what the batch has turned out to hold.
    pub fn holds(&mut self, sizes: impl IntoIterator<Item = usize>) {
        let add = |Load { count, bytes }, size| Load { count: count + 1, bytes: bytes + size };
        let load = sizes.into_iter().fold(Load::default(), add);
        // The articles that did not come still have their IDs and outcomes in memory.
        self.draw.resize(memory_for(Load { count: load.count.max(self.articles / 4), ..load }));
        self.window.pace.lock().correct(&mut self.flight, load);
        self.window.changed.notify_waiters();
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.window.pace.lock().end(&self.flight, Instant::now());
        self.window.changed.notify_waiters();
    }
}
