//! The lookup actor, which asks the peers for a key-bound group at the moment that a reader asks for it.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use governor::{DefaultDirectRateLimiter, Quota};
use lru::LruCache;
use tokio::sync::Semaphore;

use super::kept::Kept;
use crate::actors::announce::{Origin, Subscriber};
use crate::actors::claims::{Claims, Holder};
use crate::actors::failure::Failure;
use crate::actors::fetch::{Intake, Pull};
use crate::actors::health::Observation;
use crate::actors::peer::{Peer, Peers};
use crate::actors::supervisor::{Actor, Address, Mailbox, Supervisor};
use crate::nntp::{Link, Mode, NntpError};
use crate::protocol::{Article, GroupId, MINUTE, Timestamp};
use crate::rules::outbound::is_public_manifest;
use crate::store::Interest;

/// How long a reader's answer is held (UN-RFC 0040 §8). The lookup itself may go on.
const LONGEST_HOLD: Duration = Duration::from_millis(9500);
/// A group that no peer had is not looked up again for this long.
const MISS_HOLDS: Timestamp = 5 * MINUTE;
/// More misses than the rate limit lets happen in that time.
const MISSES_CACHED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// Groups that may be looked up in a minute, by all readers together.
const GROUPS_A_MINUTE: NonZeroU32 = NonZeroU32::new(600).unwrap();
/// A peer has this long to answer, so that a silent one does not keep every place taken.
const LONGEST_LOOKUP: Duration = Duration::from_secs(20);
/// More lookups than the rate limit lets begin in that time.
const LOOKUPS_AT_ONCE: usize = 256;

type PeerLink = (Arc<Peer>, Arc<Link>);

struct LookupActor {
    partial: Partial,
    kept: Kept,
    /// When each group was found at no peer.
    misses: LruCache<GroupId, Timestamp>,
    rate: DefaultDirectRateLimiter,
    places: Arc<Semaphore>,
    /// The connections are kept between lookups, which have no time for dialling.
    links: Vec<PeerLink>,
}

impl Actor for LookupActor {}

impl LookupActor {
    /// Returns the groups that were not kept before.
    async fn keep(&mut self, groups: Vec<GroupId>, interest: Interest) -> Vec<GroupId> {
        let (new, stored) = self.kept.keep(groups, interest).await;
        // If the disk is full, the groups are kept until the next start, and the next question renews them.
        if let Err(error) = stored {
            self.partial.intake.health.note(Observation::Failed(error.into())).await;
        }
        new
    }

    /// Begins a lookup for a reader. Returns those of `lacking` that are worth waiting for.
    async fn begin(&mut self, held: Vec<GroupId>, mut lacking: Vec<GroupId>, now: Timestamp) -> Vec<GroupId> {
        lacking
            .retain(|group| self.misses.peek(group).is_none_or(|at| !(0..MISS_HOLDS).contains(&(now - at))));
        // A held group that was not being kept may be out of date, and lacks its posts.
        let neglected = self.keep(held, Interest::Asked(now)).await;
        let place = self.places.clone().try_acquire_owned().ok().filter(|_| !self.kept.is_full());
        let (mut holder, mut mine) = (self.partial.under_way.holder(), Vec::new());
        for group in lacking.iter().chain(&neglected) {
            if !holder.claim([group.clone()]) {
                self.partial.count("joined", 1);
            } else if place.is_some() && self.rate.check().is_ok() {
                mine.push(group.clone());
            } else {
                holder.release([group]);
                self.partial.count("limited", 1);
            }
        }
        if !mine.is_empty() {
            let (partial, links) = (self.partial.clone(), self.current_links());
            self.partial.actor.spawn(async move {
                partial.ask_peers(links, mine, holder).await;
                drop(place);
            });
        }
        lacking
    }

    fn missed(&mut self, groups: Vec<GroupId>, now: Timestamp) {
        groups.into_iter().for_each(|group| _ = self.misses.put(group, now));
    }

    fn current_links(&mut self) -> Vec<PeerLink> {
        let link = |peer: Arc<Peer>| match self.links.iter().find(|(known, _)| Arc::ptr_eq(known, &peer)) {
            Some(kept) => kept.clone(),
            None => (peer.clone(), Arc::new(Link::new(peer.endpoint(Mode::Reader)))),
        };
        self.links =
            self.partial.peers.all().into_iter().filter(|peer| peer.config.is_pulled()).map(link).collect();
        self.links.clone()
    }
}

#[derive(Clone)]
pub(crate) struct Partial {
    intake: Arc<Intake>,
    peers: Peers,
    actor: Address<LookupActor>,
    under_way: Arc<Claims<GroupId>>,
}

#[async_trait]
impl Subscriber for Partial {
    /// Keeps the groups of manifests that did not come from a peer through us. A peer that pushes straight to home
    /// looks like a user here, so these count against the limit.
    async fn accepted(&self, articles: &[&Article], origin: Origin<'_>) -> Result<(), Failure> {
        if !matches!(origin, Origin::Peer { .. }) {
            let groups = articles.iter().filter(|it| is_public_manifest(it)).map(|it| it.group().clone());
            self.keep(groups.collect(), Interest::Asked(self.intake.context.clock.now())).await;
        }
        Ok(())
    }
}

impl Partial {
    pub fn start(supervisor: &Supervisor, kept: Kept, intake: Arc<Intake>, peers: Peers) -> Self {
        let mailbox = Mailbox::new();
        let partial = Self { intake, peers, actor: mailbox.address(), under_way: Claims::new() };
        let own = partial.clone();
        supervisor.start("lookup", mailbox, move || LookupActor {
            partial: own.clone(),
            kept: kept.clone(),
            misses: LruCache::new(MISSES_CACHED),
            rate: DefaultDirectRateLimiter::direct(Quota::per_minute(GROUPS_A_MINUTE)),
            places: Arc::new(Semaphore::new(LOOKUPS_AT_ONCE)),
            links: Vec::new(),
        });
        partial
    }

    /// Keeps these groups up to date, as far as they lie outside the ranges.
    pub async fn keep(&self, groups: Vec<GroupId>, interest: Interest) {
        // If this is lost in a restart, the next question about the groups renews it.
        let _ = self.actor.ask(async move |actor| actor.keep(groups, interest).await).await;
    }

    /// Stops keeping the groups that nobody has asked for in a long time.
    pub async fn prune(&self, now: Timestamp) -> Result<(), Failure> {
        Ok(self.actor.ask(async move |actor| actor.kept.prune(now).await).await??)
    }

    /// Call before answering a reader about these groups. Returns once those that home lacked have arrived, or will
    /// not, or 10 seconds are over.
    pub async fn look_up(&self, mut groups: Vec<GroupId>) {
        groups.retain(|group| self.intake.context.config.key_bound_names.contains(group));
        if !groups.is_empty() {
            // On a failure or a timeout the reader gets what home has, and nothing is remembered.
            let _ = tokio::time::timeout(LONGEST_HOLD, self.await_lookup(groups)).await;
        }
    }

    async fn await_lookup(&self, mut groups: Vec<GroupId>) -> Result<(), Failure> {
        let (context, home) = (&self.intake.context, &self.intake.context.home);
        let (terms, now) = (home.terms().await?, context.clock.now());
        groups.retain(|group| terms.info.policy.carries(group, &context.config.key_bound_names).is_ok());
        groups.sort_unstable();
        groups.dedup();
        let (mut held, mut lacking): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|it| home.item(it).is_some());
        // The index has no local groups, and no peer may hear of one.
        let at_home = home.manifests_of(lacking.clone()).await?;
        held.extend(at_home.values().filter(|it| is_public_manifest(it)).map(|it| it.group().clone()));
        let is_removed =
            |group: &GroupId| home.embedded().is_some_and(|store| store.removal(group).is_some());
        lacking.retain(|group| !at_home.contains_key(group) && !is_removed(group));
        let awaited = self.actor.ask(async move |actor| actor.begin(held, lacking, now).await).await?;
        self.under_way.free(&awaited).await;
        Ok(())
    }

    async fn ask_peers(&self, links: Vec<PeerLink>, groups: Vec<GroupId>, mut holder: Holder<GroupId>) {
        let (context, is_held) =
            (&self.intake.context, |group: &&GroupId| self.intake.context.home.item(*group).is_some());
        let mut asking: FuturesUnordered<_> = links.iter().map(|link| self.ask_peer(link, &groups)).collect();
        let (mut all_answered, mut pulls) = (!links.is_empty(), Vec::new());
        while let Some(answer) = asking.next().await {
            all_answered &= answer.is_ok();
            pulls.extend(answer);
            let found: Vec<_> =
                groups.iter().filter(is_held).filter(|it| holder.holds(it)).cloned().collect();
            self.keep(found.clone(), Interest::Asked(context.clock.now())).await;
            self.count("found", found.len());
            holder.release(&found);
        }
        self.count(if all_answered { "missed" } else { "failed" }, holder.len());
        let missed: Vec<_> =
            groups.iter().filter(|group| all_answered && holder.holds(group)).cloned().collect();
        let now = context.clock.now();
        let _ = self.actor.ask(async move |actor| actor.missed(missed, now)).await;
        drop(holder);
        let held: Vec<_> = groups.iter().filter(is_held).cloned().collect();
        for pull in pulls {
            if let Err(failure) = pull.queue_posts_in(&held).await {
                let peer = &pull.peer.config.name;
                tracing::debug!(peer, "the posts of a looked-up group were not listed: {failure}");
            }
        }
    }

    async fn ask_peer(&self, (peer, link): &PeerLink, groups: &[GroupId]) -> Result<Arc<Pull>, Failure> {
        let ask = async {
            let (greeting, terms) = (link.greeting().await?, peer.context.home.terms().await?);
            let pull = Pull::new(&self.intake, peer, link.clone(), greeting, terms);
            pull.fetch_manifests(groups).await.map(|()| pull)
        };
        tokio::time::timeout(LONGEST_LOOKUP, ask).await.map_err(|_| NntpError::Timeout)?
    }

    fn count(&self, outcome: &str, groups: usize) {
        self.intake.context.metrics.lookups.with_label_values(&[outcome]).inc_by(groups as u64);
    }
}
