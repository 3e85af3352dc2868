//! Who is working on what right now, so that nothing is fetched or sent twice at once.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A set of things that each have at most one holder.
pub(crate) struct Claims<T> {
    held: Mutex<HashSet<T>>,
    released: Notify,
}

/// One holder's claims. They end with it, so a failed or cancelled transfer hands its work back.
pub(crate) struct Holder<T: Hash + Eq> {
    claims: Arc<Claims<T>>,
    mine: HashSet<T>,
}

impl<T: Hash + Eq + Clone> Claims<T> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { held: Mutex::default(), released: Notify::new() })
    }

    pub fn holder(self: &Arc<Self>) -> Holder<T> {
        Holder { claims: self.clone(), mine: HashSet::default() }
    }

    /// Waits until nobody holds any of `things`.
    pub async fn free(&self, things: &[T]) {
        for thing in things {
            loop {
                let released = self.released.notified();
                if !self.held.lock().contains(thing) {
                    break;
                }
                released.await;
            }
        }
    }
}

impl<T: Hash + Eq + Clone> Holder<T> {
    /// Claims all of `things`, or none if one is taken.
    pub fn claim(&mut self, things: impl IntoIterator<Item = T, IntoIter: Clone>) -> bool {
        let things = things.into_iter();
        let mut held = self.claims.held.lock();
        let is_free = !things.clone().any(|thing| held.contains(&thing));
        if is_free {
            held.extend(things.clone());
            self.mine.extend(things);
        }
        is_free
    }

    pub fn release<'a>(&mut self, things: impl IntoIterator<Item = &'a T>)
    where
        T: 'a,
    {
        let mut held = self.claims.held.lock();
        for thing in things.into_iter().filter(|thing| self.mine.remove(thing)) {
            held.remove(thing);
        }
        self.claims.released.notify_waiters();
    }

    pub fn len(&self) -> usize {
        self.mine.len()
    }

    pub fn holds(&self, thing: &T) -> bool {
        self.mine.contains(thing)
    }
}

impl<T: Hash + Eq> Holder<T> {
    /// Gives up all claims but those to `keep`.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        let mut held = self.claims.held.lock();
        self.mine.retain(|thing| keep(thing) || !held.remove(thing));
        self.claims.released.notify_waiters();
    }
}

impl<T: Hash + Eq> Drop for Holder<T> {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
