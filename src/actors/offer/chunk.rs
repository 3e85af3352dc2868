//! One chunk of a backlog on its way: read from home, screened, offered, sent, recorded.
//!
//! Bodies are read only now, so that an article withdrawn meanwhile is not sent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Offers;
use super::history::History;
use super::screen::Screen;
use crate::actors::claims::Holder;
use crate::actors::home_health::Duty;
use crate::actors::peer::{Batch, ServerFailures, Try};
use crate::actors::{Failure, Peer, Shared};
use crate::home::{HomeError, NotRead};
use crate::metrics::Fate;
use crate::nntp::{Answers, Greeting, Link, NntpError, Transfer};
use crate::protocol::{Article, Kind, MessageId, Network, Refusal};
use crate::rules::{Entry, Reason};
use crate::store::{Direction, StoreError};

pub(super) struct Chunk {
    _holder: Holder<MessageId>,
    entries: Vec<Entry>,
    /// What the peer wants, prerequisites first.
    to_send: Vec<Article>,
    /// The articles of changing groups, which go last and in home's order.
    lined_up: HashSet<MessageId>,
    fates: HashMap<MessageId, Fate>,
    /// What ended the work on the chunk. The entries without a fate stay due.
    failure: Option<NntpError>,
    /// The last failure of the peer at one of the articles.
    peers_error: Option<NntpError>,
    /// The same for home.
    homes_error: Option<NntpError>,
}

/// What a chunk shows of the two servers.
pub(super) enum Finding {
    /// An article has crossed, and no server is under suspicion.
    Works,
    /// A server failed at some articles. The next chunk may show that those were to blame.
    Suspect(Failure),
    Nothing,
}

impl Chunk {
    pub fn new(holder: Holder<MessageId>, entries: Vec<Entry>) -> Self {
        let (to_send, lined_up, fates) = Default::default();
        Self {
            _holder: holder,
            entries,
            to_send,
            lined_up,
            fates,
            failure: None,
            peers_error: None,
            homes_error: None,
        }
    }

    /// Works out what to send.
    pub async fn prepare(mut self, offers: Arc<Offers>, greeting: Arc<Greeting>) -> Result<Self, Failure> {
        let Offers { shared, peer, .. } = &*offers;
        let mut articles = self.read(shared).await?;
        offers.pace.observe(articles.iter().map(|article| article.raw().len()));
        let screen = Screen::new(shared, peer, &greeting, &articles).await?;
        let History { places, due, later } = History::of(shared, peer, &screen, &articles).await?;
        self.lined_up = due.iter().map(|(entry, _)| entry.id.clone()).collect();
        articles.retain(|article| !later.contains(article.id()) && !self.lined_up.contains(article.id()));
        for (entry, article) in due {
            self.entries.push(entry);
            articles.push(article);
        }
        articles.retain(|article| {
            let withheld = screen.judge(article, self.lined_up.contains(article.id())).err();
            self.fates.extend(withheld.map(|fate| (article.id().clone(), fate)));
            withheld.is_none()
        });
        self.to_send = screen.with_prerequisites(articles).await?;
        self.to_send.retain(|article| !later.contains(article.id()));
        let is_lined_up = |article: &&Article| self.lined_up.contains(article.id());
        self.to_send.sort_by_key(|article| Some(article).filter(is_lined_up).map(|it| places.get(it.id())));
        self.ask(&offers, &greeting).await;
        Ok(self)
    }

    async fn read(&mut self, shared: &Shared) -> Result<Vec<Article>, HomeError> {
        let ids: Vec<_> = self.entries.iter().map(|entry| &entry.id).collect();
        let mut articles = Vec::new();
        for (entry, read) in self.entries.iter().zip(shared.home.parsed(&ids).await?) {
            let fate = match read {
                // Nobody has vouched that this is not the removal of a local group.
                Ok(removal) if entry.is_unread && removal.kind() == Kind::Removal => {
                    Fate::Declined(Refusal::Local.into())
                }
                Ok(article) => {
                    articles.push(article);
                    continue;
                }
                // nnrpd says the same of an article that it cannot read just now.
                Err(NotRead::Gone) if shared.network() == Network::Plain => Fate::Declined(Reason::Gone),
                Err(NotRead::Gone) => Fate::Missing,
                Err(NotRead::Refused(refusal)) => Fate::Declined(refusal.into()),
                Err(NotRead::Failed(reason, error)) => {
                    self.homes_error = Some(error);
                    Fate::Declined(reason)
                }
            };
            self.fates.insert(entry.id.clone(), fate);
        }
        if !articles.is_empty() {
            shared.home_succeeded(Duty::Showing);
        }
        Ok(articles)
    }

    /// Leaves in `to_send` what the peer asks for. Where a question fails, only sending the article can tell.
    async fn ask(&mut self, offers: &Offers, greeting: &Greeting) {
        let mut articles = std::mem::take(&mut self.to_send);
        offers.peer.metrics.offered.inc_by(articles.len() as u64);
        let is_state = |article: &Article| matches!(article.kind(), Kind::Manifest | Kind::KeyUpdate);
        let state: Vec<_> = articles.iter().filter(|article| is_state(article)).map(Article::id).collect();
        let checked: Vec<_> = articles.iter().filter(|_| greeting.streams).map(Article::id).collect();
        let link = offers.link();
        let (verdicts, stored) = futures::join!(link.check(&checked), link.stat(&state));
        if verdicts.failure.is_some() || stored.failure.is_some() {
            // These go to the back of the queue, or they would end every later run too.
            self.note(&checked, verdicts, |_, _| None);
            self.note(&state, stored, |_, _| None);
            return;
        }
        let (mut verdicts, mut stored) = (verdicts.outcomes.into_iter(), stored.outcomes.into_iter());
        articles.retain(|article| {
            let verdict =
                verdicts.next().and_then(Result::ok).flatten().map(|verdict| fate(article, verdict));
            let is_stored = is_state(article) && matches!(stored.next(), Some(Ok(true)));
            let settled = if is_stored { Some(Fate::Duplicate) } else { verdict };
            self.fates.extend(settled.map(|fate| (article.id().clone(), fate)));
            settled.is_none()
        });
        self.to_send = articles;
    }

    /// Takes in the answers to one command for each ID. `fate` is given the place and the answer.
    fn note<T>(&mut self, ids: &[&MessageId], answers: Answers<T>, fate: impl Fn(usize, T) -> Option<Fate>) {
        self.peers_error = answers.servers_error().or(self.peers_error.take());
        self.failure = self.failure.take().or(answers.failure);
        for (at, outcome) in answers.outcomes.into_iter().enumerate() {
            let fate = match outcome {
                Ok(answer) => fate(at, answer),
                Err(lost) => Some(Fate::Declined(lost.reason(Reason::PeerFailed))),
            };
            self.fates.extend(fate.map(|fate| (ids[at].clone(), fate)));
        }
    }

    /// Sends, and records every outcome that came. The rest stays due.
    pub async fn send(mut self, offers: Arc<Offers>, streams: bool) -> Result<Finding, Failure> {
        let (link, to_send) = (offers.link(), std::mem::take(&mut self.to_send));
        self.send_in_order(link, streams, &to_send).await;
        self.look_for_unwanted(link).await;

        let has_failed =
            |article: &Article| self.fate_of(article) == Some(Fate::Declined(Reason::PeerFailed));
        let takes_nothing = to_send.len() > 1 && to_send.iter().all(has_failed);
        let has_crossed = self.fates.values().any(|&fate| fate == Fate::Accepted);
        let batch = if self.failure.is_some() { Batch::CutShort } else { Batch::Whole };
        let (failure, peers_error, homes_error) =
            (self.failure.take(), self.peers_error.take(), self.homes_error.take());
        let peer = offers.peer.clone();
        let failures = offers.shared.on_disk(move |shared| self.record(shared, &peer, batch)).await?;
        match (failure, peers_error, homes_error) {
            (Some(error), None, _) | (Some(error @ NntpError::LoginLost), ..) => Err(error.into()),
            (Some(error), ..) => Err(Failure::Transfers(error)),
            (_, Some(error), _) if failures.peer > 0 && takes_nothing => Err(Failure::Transfers(error)),
            (_, Some(error), _) if failures.peer > 0 => Ok(Finding::Suspect(Failure::Transfers(error))),
            (.., Some(error)) if failures.home > 0 => Ok(Finding::Suspect(HomeError::Showing(error).into())),
            _ => Ok(if has_crossed { Finding::Works } else { Finding::Nothing }),
        }
    }

    /// A later manifest may forbid posts that its group took before it, as by banning their author. So it goes
    /// after the group's posts, and those that the peer did not take without it are then sent again.
    async fn send_in_order(&mut self, link: &Link, streams: bool, articles: &[Article]) {
        let with_posts: HashSet<_> =
            articles.iter().filter(|article| article.kind() == Kind::Other).map(Article::group).collect();
        let (updates, first): (Vec<_>, Vec<_>) = articles.iter().partition(|article| {
            article.is_later_manifest()
                && with_posts.contains(article.group())
                && !self.lined_up.contains(article.id())
        });
        self.transfer(link, streams, &first).await;

        let is_turned_down = |article: &&Article| {
            matches!(self.fate_of(article), Some(Fate::Declined(Reason::Deferred | Reason::Rejected)))
                && articles.iter().any(|other| other.is_later_manifest() && other.group() == article.group())
                && !article.is_later_manifest()
        };
        let again: Vec<_> = first.into_iter().filter(is_turned_down).collect();
        let is_called_for = |update: &&Article| {
            self.entries.iter().any(|entry| entry.id == *update.id())
                || again.iter().any(|article| article.group() == update.group())
        };
        let second: Vec<_> =
            updates.iter().copied().filter(is_called_for).chain(again.iter().copied()).collect();
        self.fates.retain(|id, _| again.iter().all(|article| article.id() != id));
        self.transfer(link, streams, &second).await;
    }

    async fn transfer(&mut self, link: &Link, streams: bool, articles: &[&Article]) {
        if self.failure.is_none() {
            let answers = if streams { link.stream(articles).await } else { link.transfer(articles).await };
            let ids: Vec<_> = articles.iter().map(|article| article.id()).collect();
            self.note(&ids, answers, |at, transfer| Some(fate(articles[at], transfer)));
        }
    }

    /// An unwanted manifest has mostly just reached the peer by another way, and is then no lasting difference.
    async fn look_for_unwanted(&mut self, link: &Link) {
        let is_unwanted = |fate: &Fate| *fate == Fate::Declined(Reason::Unwanted) && self.failure.is_none();
        let (ids, fates): (Vec<_>, Vec<_>) =
            self.fates.iter_mut().filter(|(_, fate)| is_unwanted(fate)).unzip();
        let stored = link.stores(&ids).await.unwrap_or_default();
        fates
            .into_iter()
            .zip(stored)
            .filter(|(_, is_stored)| *is_stored)
            .for_each(|(fate, _)| *fate = Fate::Duplicate);
    }

    fn fate_of(&self, article: &Article) -> Option<Fate> {
        self.fates.get(article.id()).copied()
    }

    fn record(self, shared: &Shared, peer: &Peer, batch: Batch) -> Result<ServerFailures, StoreError> {
        let queued: HashMap<_, _> = self.entries.iter().map(|entry| (&entry.id, entry)).collect();
        let (mut tries, mut replaced, mut uncarried) = (Vec::new(), Vec::new(), Vec::new());
        for (id, fate) in self.fates {
            match (queued.get(&id), fate) {
                // What a partial peer does not carry is not remembered against it.
                (_, Fate::Declined(Reason::Refused(Refusal::OutOfRange))) => {
                    peer.metrics.count(Direction::Out, fate);
                    uncarried.push((id, ()));
                }
                (entry, Fate::Accepted) => {
                    replaced
                        .extend(entry.and_then(|entry| entry.difference.clone()?.theirs).map(|id| (id, ())));
                    tries.push(Try { id, difference: None, fate });
                }
                (Some(_), _) => tries.push(Try { id, difference: None, fate }),
                // A prerequisite that was not queued itself has no entry to change.
                (None, _) => {}
            }
        }
        peer.outbound.update(uncarried, |_, _, ()| None)?;
        let failures = peer.record_tries(shared, Direction::Out, tries, batch)?;
        // The peer's older manifest stays refused, but is no longer its item.
        peer.inbound.update(replaced, |entry, _, ()| Some(entry?.with_difference(None)))?;
        Ok(failures)
    }
}

fn fate(article: &Article, transfer: Transfer) -> Fate {
    match transfer {
        Transfer::Accepted => Fate::Accepted,
        Transfer::Refused if article.kind() != Kind::Manifest => Fate::Duplicate,
        other => Fate::Declined(other.into()),
    }
}
