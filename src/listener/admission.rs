//! The limits on strangers, arranged so that they never lock a peer out.
//!
//! Every connection starts as a stranger's. When the strangers' places are taken, a new one goes to the lobby,
//! where it may do little but log in, and where the longest wait makes room for the newest.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use governor::{DefaultDirectRateLimiter, Quota};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::config::Limits;

const LOBBY_PLACES: usize = 256;
/// Connections per peer. Another one replaces the oldest, which is most likely dead.
const PEER_PLACES: usize = 16;
/// Strangers for whom all key-bound IDs may be in memory at one time.
const LONG_LISTINGS: usize = 2;

/// What one `NEWNEWS` counts for against the rate limit: home may have to go through all that it holds.
pub(super) const NEWNEWS_COST: usize = 5000;

/// What a blob of this size counts for against the rate limit.
pub(super) fn blob_cost(size: usize) -> usize {
    1 + (size >> 10)
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Room {
    Strangers,
    Lobby,
    /// A peer's name, or None for home.
    Known(Option<String>),
}

pub(super) struct Admission {
    rooms: Mutex<HashMap<Room, BTreeMap<u64, CancellationToken>>>,
    tickets: AtomicU64,
    stranger_places: usize,
    /// The lock serves waiters in order. Cheap commands would otherwise take each token before a dear one has enough.
    rate: tokio::sync::Mutex<DefaultDirectRateLimiter>,
    burst: NonZeroU32,
    pub long_listings: Arc<Semaphore>,
}

/// One connection's place, given up when dropped.
pub(super) struct Place {
    pub admission: Arc<Admission>,
    pub room: Room,
    /// Fires when the place has gone to a newer connection.
    pub evicted: CancellationToken,
    ticket: u64,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        Self {
            rooms: Mutex::default(),
            tickets: AtomicU64::new(0),
            stranger_places: limits.reader_connections,
            rate: DefaultDirectRateLimiter::direct(Quota::per_second(limits.reader_commands_per_second))
                .into(),
            burst: limits.reader_commands_per_second,
            long_listings: Arc::new(Semaphore::new(LONG_LISTINGS)),
        }
    }

    pub fn admit(self: &Arc<Self>) -> Place {
        let is_full =
            self.rooms.lock().get(&Room::Strangers).map_or(0, BTreeMap::len) >= self.stranger_places;
        let ticket = self.tickets.fetch_add(1, Ordering::Relaxed);
        let mut place =
            Place { admission: self.clone(), room: Room::Lobby, evicted: CancellationToken::new(), ticket };
        place.enter(if is_full { Room::Lobby } else { Room::Strangers });
        place
    }

    /// Waits until strangers may have work done that is worth this many commands. Returns whether it had to.
    pub async fn pace(&self, commands: usize) -> bool {
        let Some(cost) =
            NonZeroU32::new(commands.try_into().unwrap_or(u32::MAX)).map(|cost| cost.min(self.burst))
        else {
            return false;
        };
        let rate = self.rate.lock().await;
        let must_wait = !matches!(rate.check_n(cost), Ok(Ok(())));
        if must_wait {
            // It cannot fail, since the cost is no more than a burst.
            let _ = rate.until_n_ready(cost).await;
        }
        must_wait
    }
}

impl Place {
    pub fn enter(&mut self, room: Room) {
        self.leave();
        let places = match room {
            Room::Strangers => usize::MAX,
            Room::Lobby => LOBBY_PLACES,
            Room::Known(_) => PEER_PLACES,
        };
        let mut rooms = self.admission.rooms.lock();
        let present = rooms.entry(room.clone()).or_default();
        if present.len() >= places {
            present.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        present.insert(self.ticket, self.evicted.clone());
        self.room = room;
    }

    fn leave(&self) {
        if let Some(present) = self.admission.rooms.lock().get_mut(&self.room) {
            present.remove(&self.ticket);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}
