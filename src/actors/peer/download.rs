//! Fetching wanted articles from a peer, several batches ahead of their delivery.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::Peer;
use crate::actors::claims::Holder;
use crate::actors::fetch::Claim;
use crate::actors::pace::Pace;
use crate::actors::{Failure, Shared};
use crate::home::Terms;
use crate::metrics::Fate;
use crate::nntp::{Greeting, Link, NntpError};
use crate::protocol::{GroupId, MessageId, Refusal, Wildmat};
use crate::reconcile::Difference;
use crate::runtime::spawned;
use crate::store::Reason;

/// Batches under way: 2 MiB, which fills 1 MB/s at 500 ms even when each batch takes a second trip.
const BATCHES_AHEAD: usize = 8;
/// Articles left to other peers that are kept in mind before looking whether they have arrived.
const CONTENDED: usize = 4096;
/// How long another peer's download is waited for before asking this one anyway.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// An article to fetch.
#[derive(Clone)]
pub(super) struct Wanted {
    pub id: MessageId,
    /// Present if a reconciliation found it.
    pub difference: Option<Difference>,
}

impl Wanted {
    pub fn claims(&self) -> impl Iterator<Item = Claim> + Clone + use<> {
        [Claim::Article(self.id.clone())]
            .into_iter()
            .chain(self.difference.as_ref().map(|difference| Claim::Group(difference.key)))
    }
}

/// Whether batches must reach home in the order of their listing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Any,
    AsListed,
}

/// A batch between download and delivery.
pub(super) struct Batch {
    pub holder: Holder<Claim>,
    pub received: Vec<(Wanted, Bytes)>,
    /// Groups whose manifest is taken even outside a partial node's ranges.
    pub asked_for: HashSet<GroupId>,
    pub not_received: Vec<(Wanted, Fate)>,
    /// What cut the batch short. What came before is still delivered.
    pub failure: Option<NntpError>,
}

/// What to ask about an article before asking for it.
#[derive(Clone, Copy, PartialEq)]
struct Preview {
    /// The peer has groups that home would refuse by name.
    group: bool,
    /// The peer has posts, and home takes none.
    kind: bool,
}

/// The fetching of one pass.
pub(in crate::actors) struct Pull {
    pub shared: Arc<Shared>,
    pub peer: Arc<Peer>,
    pub link: Arc<Link>,
    pub terms: Arc<Terms>,
    pub held_back: AtomicBool,
    /// Articles in a row that the peer listed and then did not have.
    pub missing_in_a_row: AtomicUsize,
    /// Whether the log has said that the peer lists lines that are no Message-IDs.
    pub listed_nonsense: AtomicBool,
    /// Manifests handed in by this pass and those beside it.
    pub filled: Arc<AtomicUsize>,
    preview: Preview,
    pace: Pace,
    contended: Mutex<Vec<Wanted>>,
}

impl Pull {
    pub fn new(
        shared: &Arc<Shared>,
        peer: &Arc<Peer>,
        link: Arc<Link>,
        greeting: &Greeting,
        terms: Arc<Terms>,
    ) -> Arc<Self> {
        let (ours, theirs) = (&terms.info.policy, &greeting.info.policy);
        let refuses_more =
            [(ours.avatars, theirs.avatars), (ours.sites, theirs.sites), (ours.profiles, theirs.profiles)]
                .contains(&(false, true))
                || !(ours.excludes.is_nothing() || ours.excludes == theirs.excludes)
                || !peer.config.accept.is_everything()
                || !shared.config.scope.is_all();
        let tells = greeting.capabilities.has("HDR");
        Arc::new(Self {
            preview: Preview {
                group: tells && refuses_more,
                kind: tells && ours.state_only && !theirs.state_only,
            },
            shared: shared.clone(),
            peer: peer.clone(),
            link,
            terms,
            held_back: AtomicBool::new(false),
            missing_in_a_row: AtomicUsize::new(0),
            listed_nonsense: AtomicBool::new(false),
            filled: shared.intake.fill_count(),
            pace: Pace::default(),
            contended: Mutex::default(),
        })
    }

    pub fn is_held_back(&self) -> bool {
        self.held_back.load(Ordering::Relaxed)
    }

    /// `pull`, less the names that home is certain to refuse.
    pub fn groups_to_list(&self) -> Wildmat {
        let (pull, policy) = (&self.peer.config.pull, &self.terms.info.policy);
        let carried = if policy.state_only && pull.is_everything() {
            self.shared.config.key_bound_names.wildmat()
        } else {
            pull.clone()
        };
        let narrowed = policy
            .refused_names()
            .fold(carried.to_string(), |pattern, refused| format!("{pattern},!{refused}"));
        // The whole command must fit in 512 octets.
        narrowed.parse().ok().filter(|_| narrowed.len() < 450).unwrap_or_else(|| pull.clone())
    }

    /// Fetches and delivers everything in `wanted`. On success, each is at home, in the ledger or gone.
    pub(super) async fn fetch(
        self: &Arc<Self>,
        wanted: BoxStream<'_, Result<Vec<Wanted>, Failure>>,
        order: Order,
    ) -> Result<(), Failure> {
        self.pipeline(wanted, order, false).await?;
        // What other peers were fetching may have come to nothing, or in a spoiled copy.
        loop {
            let contended = std::mem::take(&mut *self.contended.lock());
            if contended.is_empty() {
                return Ok(());
            }
            let claims: Vec<_> = contended.iter().flat_map(Wanted::claims).collect();
            let insist =
                tokio::time::timeout(LONGEST_WAIT, self.shared.intake.claims.free(&claims)).await.is_err();
            self.pipeline(futures::stream::iter([Ok(contended)]).boxed(), order, insist).await?;
        }
    }

    async fn pipeline(
        self: &Arc<Self>,
        wanted: BoxStream<'_, Result<Vec<Wanted>, Failure>>,
        order: Order,
        insist: bool,
    ) -> Result<(), Failure> {
        let batches =
            futures::stream::try_unfold((wanted, VecDeque::new()), |(mut wanted, mut queue)| async move {
                while queue.is_empty() {
                    let Some(more) = wanted.try_next().await? else { return Ok(None) };
                    let mut contended = self.contended.lock();
                    if contended.len() >= CONTENDED {
                        queue.extend(contended.drain(..));
                    }
                    queue.extend(more);
                }
                let batch: Vec<_> = queue.drain(..self.pace.batch_size().min(queue.len())).collect();
                Ok::<_, Failure>(Some((batch, (wanted, queue))))
            });
        match order {
            Order::Any => {
                let run = |batch| {
                    let pull = self.clone();
                    spawned(async move { pull.deliver(pull.clone().download(batch, insist).await?).await })
                };
                batches.try_for_each_concurrent(BATCHES_AHEAD, run).await
            }
            Order::AsListed => {
                let downloads = batches.map_ok(|batch| spawned(self.clone().download(batch, insist)));
                downloads.try_buffered(BATCHES_AHEAD).try_for_each(|batch| self.deliver(batch)).await
            }
        }
    }

    async fn download(self: Arc<Self>, wanted: Vec<Wanted>, insist: bool) -> Result<Batch, Failure> {
        let mut holder = self.shared.intake.claims.holder();
        let (mine, contended): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|wanted| holder.claim(wanted.claims()) || insist);
        self.contended.lock().extend(contended);
        let mut not_received = Vec::new();
        let mine = self.still_lacking(mine, &mut not_received).await?;
        let mine = self.not_refused_unseen(mine, &mut not_received).await?;
        let answers = self.link.articles(&mine.iter().map(|wanted| &wanted.id).collect::<Vec<_>>()).await;
        let mut received = Vec::with_capacity(mine.len());
        for (wanted, outcome) in mine.into_iter().zip(answers.outcomes) {
            match outcome {
                Ok(reply) if reply.code == 220 => received.push((wanted, reply.body)),
                Ok(reply) if reply.code == 430 => not_received.push((wanted, Fate::Missing)),
                Ok(_) => not_received.push((wanted, Fate::Declined(Reason::Deferred))),
                Err(lost) => {
                    let reason = Reason::from(&lost);
                    if reason != Reason::Deferred {
                        let (peer, error) = (&self.peer.config.name, NntpError::from(lost));
                        tracing::warn!(peer, article = %wanted.id, "not fetched: {error}");
                    }
                    not_received.push((wanted, Fate::Declined(reason)));
                }
            }
        }
        self.pace.observe(received.iter().map(|(_, raw)| raw.len()));
        Ok(Batch { holder, received, asked_for: HashSet::new(), not_received, failure: answers.failure })
    }

    /// Leaves out what home has come by since it was listed.
    async fn still_lacking(
        &self,
        mut wanted: Vec<Wanted>,
        done: &mut Vec<(Wanted, Fate)>,
    ) -> Result<Vec<Wanted>, Failure> {
        let home = &self.shared.home;
        let listed: Vec<_> =
            wanted.iter().filter(|wanted| wanted.difference.is_none()).map(|wanted| &wanted.id).collect();
        let mut known = if listed.is_empty() { Vec::new() } else { home.knows(&listed).await? }.into_iter();
        let index = home.index().read();
        let is_held = |wanted: &mut Wanted| match &mut wanted.difference {
            Some(difference) => {
                difference.ours = index.get(difference.key).cloned();
                difference.ours == difference.theirs
            }
            None => known.next() == Some(true),
        };
        done.extend(wanted.extract_if(.., is_held).map(|wanted| (wanted, Fate::Duplicate)));
        Ok(wanted)
    }

    /// Leaves out what one header shows that home would refuse.
    async fn not_refused_unseen(
        &self,
        mut wanted: Vec<Wanted>,
        done: &mut Vec<(Wanted, Fate)>,
    ) -> Result<Vec<Wanted>, Failure> {
        // Where we hold another version, only the article can show whether to offer ours.
        let asks_group = |wanted: &Wanted| {
            self.preview.group
                && wanted.difference.as_ref().is_none_or(|difference| difference.ours.is_none())
        };
        let asks_kind = |wanted: &Wanted| self.preview.kind && wanted.difference.is_none();
        let ids = |asks: &dyn Fn(&Wanted) -> bool| {
            wanted.iter().filter(|wanted| asks(wanted)).map(|wanted| &wanted.id).collect::<Vec<_>>()
        };
        let (of_group, of_kind) = (ids(&asks_group), ids(&asks_kind));
        let (groups, kinds) = futures::try_join!(
            self.link.headers("HDR Newsgroups", &of_group),
            self.link.headers("HDR Control", &of_kind)
        )?;
        let (mut groups, mut kinds) = (groups.into_iter(), kinds.into_iter());
        wanted.retain(|wanted| {
            let header = asks_group(wanted).then(|| groups.next()).flatten().flatten();
            let named = header.map(|header| self.terms.network.groups(&header)).unwrap_or_default();
            let kind = asks_kind(wanted).then(|| kinds.next()).flatten().flatten();
            // One group that we take is enough for a crosspost.
            let verdicts = named.iter().map(|group| self.peer.takes_group(&self.shared, &self.terms, group));
            let by_group = verdicts.reduce(Result::or).and_then(Result::err);
            let by_kind = kind
                .filter(|kind| !matches!(kind.as_str(), "manifest" | "rmgroup"))
                .map(|_| Refusal::NotCarried);
            let refusal = by_group.or(by_kind);
            done.extend(refusal.map(|refusal| (wanted.clone(), Fate::Declined(refusal.into()))));
            refusal.is_none()
        });
        Ok(wanted)
    }
}
