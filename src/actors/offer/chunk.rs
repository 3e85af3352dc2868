//! One chunk of a backlog on its way: read from home, screened, offered, sent, recorded.
//!
//! Bodies are read only now, so that an article withdrawn meanwhile is not sent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::collecting;
use super::history::History;
use super::screen::Screen;
use crate::actors::claims::Holder;
use crate::actors::failure::Failure;
use crate::actors::health::{Duty, Health, Observation};
use crate::actors::peer::{Batch, Peer, ServerFailures, Try};
use crate::actors::window::Slot;
use crate::home::HomeError;
use crate::nntp::{Answers, Greeting, Link, NntpError};
use crate::protocol::{Article, Kind, MessageId, Network, Refusal};
use crate::rules::outbound::needs_known_origin;
use crate::rules::{Entry, Outcome, Reason};
use crate::store::{Direction, StoreError};

/// The open connection to the peer, and what else the chunks of one run share.
pub(super) struct OfferRun {
    pub peer: Arc<Peer>,
    pub health: Health,
    pub link: Arc<Link>,
    pub greeting: Arc<Greeting>,
}

pub(super) struct Chunk {
    holder: Holder<MessageId>,
    slot: Slot,
    entries: Vec<Entry>,
    /// What the peer wants, prerequisites first.
    to_send: Vec<Article>,
    /// The articles of changing groups, which go last and in home's order.
    lined_up: HashSet<MessageId>,
    outcomes: HashMap<MessageId, Outcome>,
    /// What ended the work on the chunk. The entries without an outcome stay due.
    failure: Option<NntpError>,
    /// The last failure of the peer at one of the articles.
    peers_error: Option<NntpError>,
    /// The last failure of home at one of the articles.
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
    pub fn new(holder: Holder<MessageId>, slot: Slot, entries: Vec<Entry>) -> Self {
        let (to_send, lined_up, outcomes, failure, peers_error, homes_error) = Default::default();
        Self { holder, slot, entries, to_send, lined_up, outcomes, failure, peers_error, homes_error }
    }

    /// Works out what to send.
    pub async fn prepare(mut self, run: Arc<OfferRun>) -> Result<Self, Failure> {
        let mut articles = self.read(&run).await?;
        self.slot.holds(articles.iter().map(|article| article.raw().len()));
        let screen = Screen::new(&run.peer, &run.greeting, &articles).await?;
        let History { places, due, later } = History::of(&run.peer, &screen, &articles).await?;
        self.lined_up = due.iter().map(|(entry, _)| entry.id.clone()).collect();
        articles.retain(|article| !later.contains(article.id()) && !self.lined_up.contains(article.id()));
        // An article that an update is lined up behind does not wait for its files.
        let without_files = collecting::postpone(&run.peer, &articles).await?;
        articles.retain(|article| !without_files.contains(article.id()));
        for (entry, article) in due {
            self.entries.push(entry);
            articles.push(article);
        }
        articles.retain(|article| {
            let withheld = screen.judge(article, self.lined_up.contains(article.id())).err();
            self.outcomes.extend(withheld.map(|outcome| (article.id().clone(), outcome)));
            withheld.is_none()
        });
        self.to_send = screen.with_prerequisites(articles).await?;
        self.to_send.retain(|article| !later.contains(article.id()));
        let is_lined_up = |article: &&Article| self.lined_up.contains(article.id());
        self.to_send.sort_by_key(|article| Some(article).filter(is_lined_up).map(|it| places.get(it.id())));
        self.ask(&run).await;
        Ok(self)
    }

    async fn read(&mut self, OfferRun { peer, health, .. }: &OfferRun) -> Result<Vec<Article>, HomeError> {
        let ids: Vec<_> = self.entries.iter().map(|entry| &entry.id).collect();
        let mut articles = Vec::new();
        let read = peer.context.home.parsed_within(&ids, Some(&self.slot.draw)).await?;
        // The entries for which the memory did not last go with a later chunk.
        self.holder.release(self.entries.split_off(read.len()).iter().map(|entry| &entry.id));
        for (entry, read) in self.entries.iter().zip(read) {
            let outcome = match read {
                Ok(article) if entry.is_unread && needs_known_origin(&article) => Refusal::Local.into(),
                Ok(article) => {
                    articles.push(article);
                    continue;
                }
                // nnrpd also denies an article that it cannot read just now.
                Err(unread)
                    if unread.outcome == Outcome::Missing && peer.context.network() == Network::Plain =>
                {
                    Outcome::Declined(Reason::Gone)
                }
                Err(unread) => {
                    self.homes_error = unread.error.or(self.homes_error.take());
                    unread.outcome
                }
            };
            self.outcomes.insert(entry.id.clone(), outcome);
        }
        if !articles.is_empty() {
            health.note(Observation::Succeeded(Duty::Showing)).await;
        }
        Ok(articles)
    }

    /// Leaves in `to_send` what the peer asks for. Where a question fails, only sending the article can tell.
    async fn ask(&mut self, OfferRun { peer, link, greeting, .. }: &OfferRun) {
        let mut articles = std::mem::take(&mut self.to_send);
        peer.metrics.offered.inc_by(articles.len() as u64);
        let is_state = |article: &Article| matches!(article.kind(), Kind::Manifest | Kind::KeyUpdate);
        let state: Vec<_> = articles.iter().filter(|article| is_state(article)).map(Article::id).collect();
        let checked: Vec<_> = articles.iter().filter(|_| greeting.streams).map(Article::id).collect();
        let (verdicts, stored) = futures::join!(link.check(&checked), link.stat(&state));
        if verdicts.failure.is_some() || stored.failure.is_some() {
            // The unanswered articles go to the back of the queue, or they would end every later run too.
            self.note(&checked, verdicts, |_, _| None);
            self.note(&state, stored, |_, _| None);
            return;
        }
        let (mut verdicts, mut stored) = (verdicts.outcomes.into_iter(), stored.outcomes.into_iter());
        articles.retain(|article| {
            let verdict =
                verdicts.next().and_then(Result::ok).flatten().map(|verdict| of_offer(article, verdict));
            let is_stored = is_state(article) && matches!(stored.next(), Some(Ok(true)));
            let settled = if is_stored { Some(Outcome::Duplicate) } else { verdict };
            self.outcomes.extend(settled.map(|outcome| (article.id().clone(), outcome)));
            settled.is_none()
        });
        self.to_send = articles;
    }

    /// Takes in the answers to one command for each ID. `read` is given the place and the answer.
    fn note<T>(
        &mut self,
        ids: &[&MessageId],
        answers: Answers<T>,
        read: impl Fn(usize, T) -> Option<Outcome>,
    ) {
        self.peers_error = answers.servers_error().or(self.peers_error.take());
        self.failure = self.failure.take().or(answers.failure);
        for (at, answer) in answers.outcomes.into_iter().enumerate() {
            let outcome = match answer {
                Ok(answer) => read(at, answer),
                Err(lost) => Some(Outcome::Declined(lost.reason(Reason::PeerFailed))),
            };
            self.outcomes.extend(outcome.map(|outcome| (ids[at].clone(), outcome)));
        }
    }

    /// Sends, and records every outcome that came. The rest stays due.
    pub async fn send(mut self, run: Arc<OfferRun>) -> Result<Finding, Failure> {
        let (link, to_send) = (&*run.link, std::mem::take(&mut self.to_send));
        self.send_in_order(&run, &to_send).await;
        self.look_for_unwanted(link).await;

        let has_failed =
            |article: &Article| self.outcome_of(article) == Some(Outcome::Declined(Reason::PeerFailed));
        let takes_nothing = to_send.len() > 1 && to_send.iter().all(has_failed);
        let has_crossed = self.outcomes.values().any(|&outcome| outcome == Outcome::Accepted);
        let batch = if self.failure.is_some() { Batch::CutShort } else { Batch::Whole };
        let (failure, peers_error, homes_error) =
            (self.failure.take(), self.peers_error.take(), self.homes_error.take());
        let failures = run.peer.on_disk(move |peer| self.record(peer, batch)).await?;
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
    async fn send_in_order(&mut self, run: &OfferRun, articles: &[Article]) {
        let with_posts: HashSet<_> =
            articles.iter().filter(|article| article.kind() == Kind::Other).map(Article::group).collect();
        let (updates, first): (Vec<_>, Vec<_>) = articles.iter().partition(|article| {
            article.is_later_manifest()
                && with_posts.contains(article.group())
                && !self.lined_up.contains(article.id())
        });
        self.transfer(run, &first).await;

        let is_turned_down = |article: &&Article| {
            matches!(self.outcome_of(article), Some(Outcome::Declined(Reason::Deferred | Reason::Rejected)))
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
        self.outcomes.retain(|id, _| again.iter().all(|article| article.id() != id));
        self.transfer(run, &second).await;
    }

    async fn transfer(&mut self, OfferRun { link, greeting, .. }: &OfferRun, articles: &[&Article]) {
        if self.failure.is_none() {
            let answers =
                if greeting.streams { link.stream(articles).await } else { link.transfer(articles).await };
            let ids: Vec<_> = articles.iter().map(|article| article.id()).collect();
            self.note(&ids, answers, |at, transfer| Some(of_offer(articles[at], transfer)));
        }
    }

    /// Counts a refused manifest as a duplicate if the peer stores it, as when it has just come by another way.
    async fn look_for_unwanted(&mut self, link: &Link) {
        let is_unwanted =
            |outcome: &Outcome| *outcome == Outcome::Declined(Reason::Unwanted) && self.failure.is_none();
        let (ids, outcomes): (Vec<_>, Vec<_>) =
            self.outcomes.iter_mut().filter(|(_, outcome)| is_unwanted(outcome)).unzip();
        let stored = link.stores(&ids).await.unwrap_or_default();
        outcomes
            .into_iter()
            .zip(stored)
            .filter(|(_, is_stored)| *is_stored)
            .for_each(|(outcome, _)| *outcome = Outcome::Duplicate);
    }

    fn outcome_of(&self, article: &Article) -> Option<Outcome> {
        self.outcomes.get(article.id()).copied()
    }

    fn record(self, peer: &Peer, batch: Batch) -> Result<ServerFailures, StoreError> {
        let queued: HashMap<_, _> = self.entries.iter().map(|entry| (&entry.id, entry)).collect();
        let (mut tries, mut replaced, mut uncarried) = (Vec::new(), Vec::new(), Vec::new());
        for (id, outcome) in self.outcomes {
            match (queued.get(&id), outcome) {
                // What a partial peer does not carry is not remembered against it.
                (_, Outcome::Declined(Reason::Refused(Refusal::OutOfRange))) => {
                    peer.metrics.count(Direction::Out, outcome);
                    uncarried.push((id, ()));
                }
                (entry, Outcome::Accepted) => {
                    replaced
                        .extend(entry.and_then(|entry| entry.difference.clone()?.theirs).map(|id| (id, ())));
                    tries.push(Try { id, difference: None, outcome });
                }
                (Some(_), _) => tries.push(Try { id, difference: None, outcome }),
                // A prerequisite that was not queued itself has no entry to change.
                (None, _) => {}
            }
        }
        peer.outbound.update(uncarried, |_, _, ()| None)?;
        let failures = peer.record_tries(Direction::Out, tries, batch, None)?;
        // The peer's older manifest stays refused, but is no longer its item.
        peer.inbound.update(replaced, |entry, _, ()| Some(entry?.with_difference(None)))?;
        Ok(failures)
    }
}

/// A peer that refuses a manifest may hold another version of it, so that refusal is remembered.
fn of_offer(article: &Article, answer: Outcome) -> Outcome {
    let is_unwanted = answer == Outcome::Duplicate && article.kind() == Kind::Manifest;
    if is_unwanted { Outcome::Declined(Reason::Unwanted) } else { answer }
}
