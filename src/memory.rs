//! The memory budget, on which all transfers and answers draw.
//!
//! Work draws once, before it begins, and never waits for memory while it holds some. What it then needs beyond its
//! estimate it takes without waiting, and it stops early if that has spent the pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Mutex, Notify};

/// What an article takes beside its bytes: its parsed form, its commands and replies, and its claims.
const ARTICLE_OVERHEAD: usize = 2048;

/// Work for a peer that has nothing under way waits no longer than this, and then goes ahead with the least it can.
pub const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The memory that articles take while they are worked on. Their bytes are there twice: as read, and as sent.
pub const fn footprint(articles: usize, bytes: usize) -> usize {
    articles * ARTICLE_OVERHEAD + 2 * bytes
}

/// `limits.memory`, in fixed shares. Peers thus never wait for strangers, and two engines that have spent all on
/// transfers to each other can still answer them.
pub struct Budget {
    /// For what we pull and offer.
    pub transfers: Pool,
    /// For what peers and home's feed push and ask for.
    pub peers: Pool,
    pub strangers: Pool,
    /// For the old versions of the index from which strangers are still reading long lists.
    pub snapshots: Pool,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let [transfers, peers, strangers, snapshots] = [2, 4, 8, 8].map(|part| Pool::new(bytes / part));
        Self { transfers, peers, strangers, snapshots }
    }

    /// Each share with its label for the metrics.
    pub fn shares(&self) -> [(&'static str, &Pool); 4] {
        let Self { transfers, peers, strangers, snapshots } = self;
        [("transfers", transfers), ("peers", peers), ("strangers", strangers), ("snapshots", snapshots)]
    }
}

/// One share of the budget.
#[derive(Clone)]
pub struct Pool(Arc<PoolState>);

struct PoolState {
    size: usize,
    used: AtomicUsize,
    /// The first of those who wait holds this, and the others queue for it.
    turn: Mutex<()>,
    freed: Notify,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(PoolState { size, used: 0.into(), turn: Mutex::default(), freed: Notify::new() }))
    }

    pub fn account(&self) -> Account {
        Account { pool: self.0.clone(), used: Arc::default() }
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }
}

/// The draws of one party on a pool. Its first draw waits its turn. Further ones get only what is to spare, so a
/// slow party cannot take the pool from the others.
#[derive(Clone)]
pub struct Account {
    pool: Arc<PoolState>,
    used: Arc<AtomicUsize>,
}

impl Account {
    /// Waits until there is room. A draw of more than a quarter of the pool waits for only that much.
    pub async fn draw(&self, bytes: usize) -> Arc<Draw> {
        let pool = &self.pool;
        self.wait_until(|| self.used.load(Relaxed) == 0 || bytes <= self.spare()).await;
        if self.used.load(Relaxed) == 0 {
            let _turn = pool.turn.lock().await;
            self.wait_until(|| pool.used.load(Relaxed) + bytes.min(pool.size / 4) <= pool.size).await;
        }
        self.draw_at_once(bytes)
    }

    /// Draws without waiting, for work that others may be waiting for while they hold memory.
    pub fn draw_at_once(&self, bytes: usize) -> Arc<Draw> {
        let draw = Draw { account: self.clone(), held: 0.into(), spent: 0.into() };
        draw.resize(bytes);
        Arc::new(draw)
    }

    /// How much more it may hold. The last quarter of the pool is kept for first draws, and no account gets more
    /// than twice what is then left for the others.
    pub fn spare(&self) -> usize {
        let PoolState { size, used, turn, .. } = &*self.pool;
        let free = (size - size / 4).saturating_sub(used.load(Relaxed));
        if turn.try_lock().is_ok() { (2 * free).saturating_sub(self.used.load(Relaxed)) / 3 } else { 0 }
    }

    /// How much it may hold in all, as things stand.
    pub fn reach(&self) -> usize {
        self.used.load(Relaxed) + self.spare()
    }

    async fn wait_until(&self, has_room: impl Fn() -> bool) {
        loop {
            let freed = self.pool.freed.notified();
            if has_room() {
                return;
            }
            freed.await;
        }
    }
}

/// Memory that one piece of work holds, until this is dropped.
pub struct Draw {
    account: Account,
    held: AtomicUsize,
    spent: AtomicUsize,
}

impl Draw {
    /// Holds this much from now on, without waiting.
    pub fn resize(&self, bytes: usize) {
        let (before, Account { pool, used }) = (self.held.swap(bytes, Relaxed), &self.account);
        for counter in [&pool.used, used] {
            // The difference wraps around if the draw shrinks, and so does the sum.
            counter.fetch_add(bytes.wrapping_sub(before), Relaxed);
        }
        if bytes < before {
            pool.freed.notify_waiters();
        }
    }

    /// Makes the draw as large as `content`, and has it last for as long as that does.
    pub fn hold(self: Arc<Self>, content: Bytes) -> Bytes {
        struct Held(Bytes, #[expect(dead_code, reason = "it is there to be dropped")] Arc<Draw>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        self.resize(content.len());
        Bytes::from_owner(Held(content, self))
    }

    /// Counts an article that has been read into memory. The draw grows if it must.
    pub fn spend(&self, article_bytes: usize) {
        let cost = footprint(1, article_bytes);
        self.resize(self.held.load(Relaxed).max(self.spent.fetch_add(cost, Relaxed) + cost));
    }

    /// Whether to read another article, where stopping costs nothing.
    pub fn has_room(&self) -> bool {
        !self.is_used_up() || (self.account.spare() > 0 && !self.is_overdrawn())
    }

    /// Whether reading must stop, even if that costs a connection.
    pub fn is_overdrawn(&self) -> bool {
        let pool = &self.account.pool;
        self.is_used_up()
            && (self.held.load(Relaxed) > self.most() || pool.used.load(Relaxed) > pool.size + pool.size / 4)
    }

    /// How far it can grow.
    pub fn most(&self) -> usize {
        self.account.pool.size / 4
    }

    fn is_used_up(&self) -> bool {
        self.spent.load(Relaxed) >= self.held.load(Relaxed).max(1)
    }
}

impl Drop for Draw {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    fn all_it_can_get(account: &Account) -> Vec<Arc<Draw>> {
        std::iter::from_fn(|| account.draw(10).now_or_never()).collect()
    }

    #[test]
    fn greedy_accounts_leave_room_for_the_first_draw_of_others() {
        let pool = Pool::new(1000);
        let held: Vec<_> = (0..10).map(|_| all_it_can_get(&pool.account())).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [50, 16, 6, 2, 1, 1, 1, 1, 1, 1]);
        drop(held);
        assert_eq!(pool.used(), 0);
    }

    #[test]
    fn a_large_draw_is_not_overtaken_by_small_ones() {
        let pool = Pool::new(1000);
        let [first, second] = [500, 400].map(|bytes| pool.account().draw_at_once(bytes));
        let accounts = [pool.account(), pool.account()];
        let (mut large, mut small) = (pin!(accounts[0].draw(5000)), pin!(accounts[1].draw(10)));
        assert!((&mut large).now_or_never().is_none() && (&mut small).now_or_never().is_none());

        drop(second);
        let large = large.now_or_never().unwrap();
        assert!((&mut small).now_or_never().is_none());
        drop((large, first));
        assert!(small.now_or_never().is_some());
    }

    #[test]
    fn a_draw_grows_with_what_is_read_up_to_a_quarter_of_the_pool() {
        let pool = Pool::new(footprint(1, 1000) * 40);
        let draw = pool.account().draw_at_once(0);
        let articles = std::iter::from_fn(|| (!draw.is_overdrawn()).then(|| draw.spend(1000))).count();
        assert_eq!((articles, pool.used()), (11, footprint(11, 11_000)));
    }
}
