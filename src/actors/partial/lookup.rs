//! Asking the peers for a key-bound group at the moment that a reader asks for it.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use governor::{DefaultDirectRateLimiter, Quota};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::MOST_KEPT;
use crate::actors::claims::{Claims, Holder};
use crate::actors::peer::Pull;
use crate::actors::{Failure, Peer, Shared};
use crate::nntp::{Link, NntpError};
use crate::protocol::{GroupId, MINUTE, Timestamp};
use crate::store::Interest;

/// How long a reader's answer is held (UN-RFC 0040 §8). The lookup itself may go on.
const LONGEST_HOLD: Duration = Duration::from_millis(9500);
const MISS_HOLDS: Timestamp = 5 * MINUTE;
/// Groups that may be looked up in a minute, by all readers together.
const GROUPS_A_MINUTE: NonZeroU32 = NonZeroU32::new(600).unwrap();
/// A peer has this long to answer, so that a silent one does not keep every place taken.
const LONGEST_LOOKUP: Duration = Duration::from_secs(20);
/// More than the rate lets begin in that time.
const LOOKUPS_AT_ONCE: usize = 256;

pub(super) struct Lookups {
    under_way: Arc<Claims<GroupId>>,
    /// When each group was found at no peer. The rate bounds how many there are.
    misses: Mutex<HashMap<GroupId, Timestamp>>,
    rate: DefaultDirectRateLimiter,
    places: Arc<Semaphore>,
}

impl Default for Lookups {
    fn default() -> Self {
        Self {
            under_way: Claims::new(),
            misses: Mutex::default(),
            rate: DefaultDirectRateLimiter::direct(Quota::per_minute(GROUPS_A_MINUTE)),
            places: Arc::new(Semaphore::new(LOOKUPS_AT_ONCE)),
        }
    }
}

impl Shared {
    /// Call before answering a reader about these groups. On a partial node, returns once those that home
    /// lacked have arrived, or will not, or 10 seconds are over.
    pub async fn look_up(self: &Arc<Self>, mut groups: Vec<GroupId>) {
        groups.retain(|group| !self.config.scope.is_all() && self.config.key_bound_names.contains(group));
        if !groups.is_empty() {
            // On a failure or a time-out the reader gets what home has, and nothing is remembered.
            let _ = tokio::time::timeout(LONGEST_HOLD, self.await_lookup(groups)).await;
        }
    }

    async fn await_lookup(self: &Arc<Self>, mut groups: Vec<GroupId>) -> Result<(), Failure> {
        let (terms, now, lookups) = (self.home.terms().await?, self.clock.now(), &self.partial.lookups);
        groups.retain(|group| terms.info.policy.carries(group, &self.config.key_bound_names).is_ok());
        groups.sort_unstable();
        groups.dedup();
        let (mut held, unindexed): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| self.has_item(group));
        // The index has no local groups, and no peer may hear of one.
        let at_home = self.home.manifests_of(unindexed.clone()).await?;
        held.extend(
            at_home
                .values()
                .filter(|found| found.manifest().is_some_and(|group| !group.local))
                .map(|found| found.group().clone()),
        );
        let mut lacking: Vec<_> =
            unindexed.into_iter().filter(|group| !at_home.contains_key(group)).collect();
        {
            let mut misses = lookups.misses.lock();
            misses.retain(|_, at| (0..MISS_HOLDS).contains(&(now - *at)));
            lacking.retain(|group| !misses.contains_key(group) && self.home.removal(group).is_none());
        }
        // A held group that was not being kept may be out of date, and lacks its posts.
        let neglected = self.keep(held, Interest::Asked(now)).await;
        self.begin_lookup(lacking.iter().chain(&neglected));
        lookups.under_way.free(&lacking).await;
        Ok(())
    }

    fn begin_lookup<'a>(self: &Arc<Self>, groups: impl Iterator<Item = &'a GroupId>) {
        let lookups = &self.partial.lookups;
        let place = lookups
            .places
            .clone()
            .try_acquire_owned()
            .ok()
            .filter(|_| self.partial.interests.read().len() < MOST_KEPT);
        let (mut holder, mut mine) = (lookups.under_way.holder(), Vec::new());
        for group in groups {
            if !holder.claim([group.clone()].into_iter()) {
                self.count_lookups("joined", 1);
            } else if place.is_some() && lookups.rate.check().is_ok() {
                mine.push(group.clone());
            } else {
                holder.release([group]);
                self.count_lookups("limited", 1);
            }
        }
        if !mine.is_empty() {
            let shared = self.clone();
            tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
                shared.ask_peers(mine, holder).await;
                drop(place);
            }));
        }
    }

    async fn ask_peers(self: &Arc<Self>, groups: Vec<GroupId>, mut holder: Holder<GroupId>) {
        let peers: Vec<_> = self.peers().into_iter().filter(|peer| peer.is_pulled()).collect();
        let mut asking: FuturesUnordered<_> = peers.iter().map(|peer| self.ask_peer(peer, &groups)).collect();
        let (mut all_answered, mut backfills) = (!peers.is_empty(), Vec::new());
        while let Some(answer) = asking.next().await {
            all_answered &= answer.is_ok();
            backfills.extend(answer);
            let found: Vec<_> =
                groups.iter().filter(|group| holder.holds(group) && self.has_item(group)).cloned().collect();
            self.keep(found.clone(), Interest::Asked(self.clock.now())).await;
            self.count_lookups("found", found.len());
            holder.release(&found);
        }
        self.count_lookups(if all_answered { "missed" } else { "failed" }, holder.len());
        let missed = groups
            .iter()
            .filter(|group| all_answered && holder.holds(group))
            .map(|group| (group.clone(), self.clock.now()));
        self.partial.lookups.misses.lock().extend(missed);
        drop(holder);
        let held: Vec<_> = groups.iter().filter(|group| self.has_item(group)).cloned().collect();
        for pull in backfills {
            if let Err(failure) = pull.backfill(&held).await {
                tracing::debug!(
                    peer = pull.peer.config.name,
                    "the posts of a looked-up group were not listed: {failure}"
                );
            }
        }
    }

    async fn ask_peer(self: &Arc<Self>, peer: &Arc<Peer>, groups: &[GroupId]) -> Result<Arc<Pull>, Failure> {
        let link = peer.lookup_link.get_or_init(|| Arc::new(Link::new(self.endpoint(peer)))).clone();
        let ask = async {
            let greeting = link.greeting().await?;
            let pull = Pull::new(self, peer, link, &greeting, self.home.terms().await?);
            pull.obtain(groups).await?;
            Ok(pull)
        };
        tokio::time::timeout(LONGEST_LOOKUP, ask).await.map_err(|_| NntpError::Timeout)?
    }

    fn has_item(&self, group: &GroupId) -> bool {
        self.home.index().read().get(group.into()).is_some()
    }

    fn count_lookups(&self, outcome: &str, groups: usize) {
        self.metrics.lookups.with_label_values(&[outcome]).inc_by(groups as u64);
    }
}
