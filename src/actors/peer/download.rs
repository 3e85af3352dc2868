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
use crate::nntp::{Answers, Greeting, Link, Lost, NntpError};
use crate::protocol::{GroupId, MessageId, Refusal, Wildmat};
use crate::reconcile::Difference;
use crate::rules::Reason;
use crate::runtime::spawned;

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
    pub listed: Listed,
}

/// Under which group a `NEWNEWS` has named an article.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Listed {
    No,
    /// One that `pull` covers.
    InPulledGroup,
    /// One for control messages, which says nothing of the groups that it is about.
    AsControl,
}

impl Wanted {
    pub fn new(id: MessageId, difference: Option<Difference>) -> Self {
        Self { id, difference, listed: Listed::No }
    }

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
pub(super) struct Download {
    pub holder: Holder<Claim>,
    pub received: Vec<(Wanted, Bytes)>,
    /// Groups whose manifest is taken even outside a partial node's ranges.
    pub asked_for: HashSet<GroupId>,
    pub not_received: Vec<(Wanted, Fate)>,
    /// What cut the batch short. What came before is still delivered.
    pub failure: Option<NntpError>,
    /// What went wrong with the last article at which the peer failed.
    pub error: Option<NntpError>,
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
    /// Articles in a row at which the peer has failed, and what went wrong with the last.
    pub unserved: Mutex<Option<(usize, NntpError)>>,
    /// Why looking up manifests has failed. The pass goes on without.
    pub lookup_failure: Mutex<Option<Failure>>,
    /// Whether the peer answers `HDR`, which only saves downloads.
    tells_headers: AtomicBool,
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
        Arc::new(Self {
            preview: Preview { group: refuses_more, kind: ours.state_only && !theirs.state_only },
            shared: shared.clone(),
            peer: peer.clone(),
            link,
            terms,
            held_back: AtomicBool::new(false),
            unserved: Mutex::default(),
            lookup_failure: Mutex::default(),
            tells_headers: AtomicBool::new(greeting.capabilities.has("HDR")),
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
        let (pull, policy) = (self.peer.config.pull.without_poison(), &self.terms.info.policy);
        let carried = if policy.state_only && pull.is_everything() {
            self.shared.config.key_bound_names.wildmat()
        } else {
            pull.clone()
        };
        let narrowed = policy
            .refused_names()
            .fold(carried.to_string(), |pattern, refused| format!("{pattern},!{refused}"));
        // The whole command must fit in 512 bytes.
        narrowed.parse().ok().filter(|_| narrowed.len() < 450).unwrap_or(pull)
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

    async fn download(self: Arc<Self>, wanted: Vec<Wanted>, insist: bool) -> Result<Download, Failure> {
        let mut holder = self.shared.intake.claims.holder();
        let (mine, contended): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|wanted| holder.claim(wanted.claims()) || insist);
        self.contended.lock().extend(contended);
        let mut not_received = Vec::new();
        let mine = self.still_lacking(mine, &mut not_received).await?;
        let mine = self.not_refused_unseen(mine, &mut not_received).await;
        let answers = self.ask_for(&mine).await;
        let (error, mut received) = (answers.servers_error(), Vec::with_capacity(mine.len()));
        for (wanted, outcome) in mine.into_iter().zip(answers.outcomes) {
            match outcome {
                Ok(Some(raw)) => received.push((wanted, raw)),
                Ok(None) => not_received.push((wanted, Fate::Missing)),
                Err(lost) => {
                    let reason = lost.reason(Reason::PeerFailed);
                    if let Lost::TooLarge(_) = lost {
                        let (peer, error) = (&self.peer.config.name, NntpError::from(lost));
                        tracing::warn!(peer, article = %wanted.id, "not fetched: {error}");
                    }
                    not_received.push((wanted, Fate::Declined(reason)));
                }
            }
        }
        self.pace.observe(received.iter().map(|(_, raw)| raw.len()));
        let failure = answers.failure;
        Ok(Download { holder, received, asked_for: HashSet::new(), not_received, failure, error })
    }

    /// Asks for the articles. If the peer fails at the last ones, one that it has served before shows why.
    async fn ask_for(&self, wanted: &[Wanted]) -> Answers<Option<Bytes>> {
        let mut answers =
            self.link.articles(&wanted.iter().map(|wanted| &wanted.id).collect::<Vec<_>>()).await;
        if let Some(last) = answers.outcomes.iter().rposition(|outcome| matches!(outcome, Ok(Some(_)))) {
            self.peer.record.lock().last_served = Some(wanted[last].id.clone());
        }
        let error = answers.servers_error().filter(|_| answers.failure.is_none());
        let known_good = error.as_ref().and_then(|_| self.peer.record.lock().last_served.clone());
        if let Some(id) = known_good {
            match self.link.articles(&[&id]).await.complete().as_deref() {
                Ok([Some(_)]) => answers.single_out_all(),
                Ok(_) => {}
                Err(_) => answers.failure = error,
            }
        }
        answers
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
    ) -> Vec<Wanted> {
        if !self.tells_headers.load(Ordering::Relaxed) {
            return wanted;
        }
        // Where we hold another version, only the article can show whether to offer ours.
        let asks_group = |wanted: &Wanted| {
            (self.preview.group || wanted.listed == Listed::AsControl)
                && wanted.difference.as_ref().is_none_or(|difference| difference.ours.is_none())
        };
        let asks_kind = |wanted: &Wanted| self.preview.kind && wanted.difference.is_none();
        let ids = |asks: &dyn Fn(&Wanted) -> bool| {
            wanted.iter().filter(|wanted| asks(wanted)).map(|wanted| &wanted.id).collect::<Vec<_>>()
        };
        let (of_group, of_kind) = (ids(&asks_group), ids(&asks_kind));
        let Ok((groups, kinds)) = futures::try_join!(
            self.link.headers("HDR Newsgroups", &of_group),
            self.link.headers("HDR Control", &of_kind)
        ) else {
            self.tells_headers.store(false, Ordering::Relaxed);
            return wanted;
        };
        let (mut groups, mut kinds) = (groups.into_iter(), kinds.into_iter());
        wanted.retain(|wanted| {
            let header = asks_group(wanted).then(|| groups.next()).flatten().flatten();
            let named = header.map(|header| self.terms.network.groups(&header)).unwrap_or_default();
            let kind = asks_kind(wanted).then(|| kinds.next()).flatten().flatten();
            let by_group = (!named.is_empty()).then(|| self.judge_groups(wanted, &named).err()).flatten();
            let by_kind = kind
                .filter(|kind| !matches!(kind.as_str(), "manifest" | "rmgroup"))
                .map(|_| Refusal::NotCarried.into());
            let reason = by_group.or(by_kind);
            done.extend(reason.map(|reason| (wanted.clone(), Fate::Declined(reason))));
            reason.is_none()
        });
        wanted
    }

    fn judge_groups(&self, wanted: &Wanted, groups: &[GroupId]) -> Result<(), Reason> {
        self.is_pulled(wanted, groups.iter().map(GroupId::as_str))?;
        Ok(self.peer.takes_groups(&self.shared, &self.terms, groups)?)
    }

    /// Applies the parts of `pull` that a listing cannot: its poison, and the choice among control messages.
    pub(super) fn is_pulled<'a>(
        &self,
        wanted: &Wanted,
        mut groups: impl Iterator<Item = &'a str>,
    ) -> Result<(), Reason> {
        let pull = &self.peer.config.pull;
        let is_pulled = match wanted.listed {
            Listed::No => true,
            Listed::InPulledGroup => !groups.any(|group| pull.poisons(group)),
            Listed::AsControl => pull.covers(groups.map(|group| group.strip_suffix(".ctl").unwrap_or(group))),
        };
        if is_pulled { Ok(()) } else { Err(Reason::NotPulled) }
    }
}
