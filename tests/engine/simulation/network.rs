//! The members, the links between them, and their clock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use instep::protocol::{SecretKey, Timestamp};
use instep::reconcile::Range;
use instep::report::Reporter;
use instep::runtime::Clock;
use rand::RngExt;
use rand::rngs::StdRng;

use super::authors::Authors;
use super::member::Member;
use crate::support::Link;

const BEGINNING: Timestamp = 1_800_000_000;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Network {
    members: Vec<Member>,
    /// Who dials whom, and through what.
    links: Vec<(usize, usize, Link)>,
    time: Arc<AtomicI64>,
}

impl Network {
    /// A random tree, so that all are connected, with some more edges for cycles.
    pub async fn start(size: usize, rng: &mut StdRng) -> Self {
        let time = Arc::new(AtomicI64::new(BEGINNING));
        let clock = Clock::new({
            let time = time.clone();
            move || time.load(Ordering::Relaxed)
        });
        let members =
            (0..size).map(|_| Member::new(SecretKey::from_seed(rng.random()), clock.clone())).collect();
        let mut network = Self { members, links: Vec::new(), time };
        let edges: BTreeSet<_> =
            (1..size).chain((1..size).step_by(2)).map(|a| (a, rng.random_range(0..a))).collect();
        for (from, to) in edges.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
            let (link, peer) = network.members[to].link(to);
            network.members[from].add_peer(&peer);
            network.links.push((from, to, link));
        }
        network.heal().await;
        network
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn now(&self) -> Timestamp {
        self.time.load(Ordering::Relaxed)
    }

    pub fn member(&mut self, number: usize) -> &mut Member {
        &mut self.members[number]
    }

    /// Hands articles to some member, which is started if need be.
    pub async fn publish(&mut self, articles: Vec<Bytes>, rng: &mut StdRng) {
        let number = rng.random_range(0..self.len());
        let member = self.member(number);
        member.start().await;
        let outcomes = member.handles().unwrap().intake.publish(articles).await.unwrap();
        assert!(outcomes.contains_key("accepted"), "{outcomes:?}");
    }

    /// Splits the members in two at random, in place of any earlier split.
    pub fn partition(&self, rng: &mut StdRng) {
        let sides: Vec<bool> = self.members.iter().map(|_| rng.random()).collect();
        for (from, to, link) in &self.links {
            if sides[*from] == sides[*to] { link.heal() } else { link.cut() }
        }
    }

    pub fn join(&self) {
        self.links.iter().for_each(|(.., link)| link.heal());
    }

    /// Starts the first member that is down, counting from this one.
    pub async fn start_one(&mut self, from: usize) {
        let (before, after) = self.members.split_at_mut(from);
        if let Some(member) = after.iter_mut().chain(before).find(|member| member.handles().is_none()) {
            member.start().await;
        }
    }

    pub async fn heal(&mut self) {
        self.join();
        for member in &mut self.members {
            member.start().await;
        }
    }

    pub async fn stop(&mut self) {
        for member in &mut self.members {
            member.stop().await;
        }
    }

    /// Moves the clock on, and lets the engines do what has fallen due.
    pub async fn pass(&self, seconds: Timestamp) {
        self.time.fetch_add(seconds, Ordering::Relaxed);
        self.members.iter().filter_map(Member::handles).for_each(|handles| handles.peers.wake());
        let (began, mut before) = (Instant::now(), None);
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let traffic = self.links.iter().map(|(.., link)| link.bytes_to_client()).sum::<u64>();
            if before.replace(traffic) == Some(traffic) && !self.is_busy().await {
                return;
            }
            assert!(began.elapsed() < PATIENCE, "the engines never come to rest");
        }
    }

    /// The members that do not hold exactly what the authors have published.
    pub fn astray(&self, authors: &Authors) -> Vec<usize> {
        let expected = authors.current(self.now());
        let agrees = |member: &Member| {
            member.handles().is_some_and(|handles| {
                handles.context.home.index().read().items(Range::ALL).eq(expected.items(Range::ALL))
            })
        };
        (0..self.len()).filter(|&number| !agrees(&self.members[number])).collect()
    }

    /// Waits, with the clock standing still, for the work that is under way.
    pub async fn assert_converges(&self, authors: &Authors) {
        let began = Instant::now();
        while let Some(&number) = self.astray(authors).first() {
            if began.elapsed() > PATIENCE {
                let (handles, expected) =
                    (self.members[number].handles().unwrap(), authors.current(self.now()));
                let held = handles.context.home.index().read().clone();
                let lacking =
                    expected.items(Range::ALL).filter(|item| held.get(item.key) != Some(&item.id)).count();
                let surplus = held.items(Range::ALL).filter(|item| expected.get(item.key).is_none()).count();
                let (astray, status) = (self.astray(authors), Reporter::from(handles).status().await);
                panic!(
                    "{astray:?} are astray; the first lacks {lacking} and has {surplus} too many: {status:?}"
                );
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn is_busy(&self) -> bool {
        for handles in self.members.iter().filter_map(Member::handles) {
            let peers = Reporter::from(handles).status().await.unwrap().peers;
            if peers
                .iter()
                .any(|peer| ["connecting", "reconciling", "pulling"].contains(&peer.state.as_str()))
            {
                return true;
            }
        }
        false
    }
}
