//! Bringing a downloaded batch home: checking it, fetching what it depends on, and recording what is left.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::Ordering;

use bytes::Bytes;

use super::download::{Download, LONGEST_WAIT, Pull, Wanted};
use super::{Batch, ServerFailures, Try};
use crate::actors::claims::Holder;
use crate::actors::fetch::{Claim, Delivery, Source, Verdict};
use crate::actors::{Failure, Shared, offer};
use crate::home::HomeError;
use crate::metrics::Fate;
use crate::nntp::NntpError;
use crate::protocol::{Article, GroupId, Kind, MessageId, Refusal, strip_reader_headers};
use crate::rules::{Entry, Reason};
use crate::store::{Direction, StoreError};

/// A post needs its group's manifest, which needs its owner's `ripe@`; each may first be waited for.
const LOOKUP_ROUNDS: usize = 5;
/// A pass ends once the peer has failed at this many articles in a row, each of which takes room in the ledger.
const MOST_UNSERVED: usize = 50_000;
/// Past this many manifests in one fill, other peers learn of them by reconciling, not by offers.
const FORWARDED_ONE_BY_ONE: usize = 1000;

/// An article whose fate is decided.
struct Decided {
    wanted: Wanted,
    fate: Fate,
    /// Our manifest of its group is the newer one.
    ours_wins: bool,
    /// The article with which its group was removed.
    removal: Option<MessageId>,
}

/// How home has failed at the articles of one download.
#[derive(Default)]
struct HomesTrouble {
    /// What ended a delivery early.
    failure: Option<NntpError>,
    /// What went wrong with the last article at which it failed.
    error: Option<NntpError>,
}

impl Decided {
    fn new(wanted: Wanted, fate: Fate) -> Self {
        Self { wanted, fate, ours_wins: false, removal: None }
    }
}

impl Pull {
    pub(super) async fn deliver(&self, download: Download) -> Result<(), Failure> {
        let Download { mut holder, received, asked_for: mut asked, not_received, failure, error } = download;
        if !received.is_empty() {
            *self.unserved.lock() = None;
        }
        let mut decided: Vec<_> =
            not_received.into_iter().map(|(wanted, fate)| Decided::new(wanted, fate)).collect();
        let mut waiting = self.check(received, &asked, &mut decided).await?;
        let mut lookups_left = if failure.is_some() { 0 } else { LOOKUP_ROUNDS };
        let mut home = HomesTrouble::default();
        while !waiting.is_empty() {
            let needs = self.hand_in(&mut waiting, lookups_left > 0, &mut decided, &mut home).await?;
            // Others may be waiting for what has just gone in, while we are about to wait for them.
            let kept: HashSet<_> = waiting.iter().flat_map(|(wanted, _)| wanted.claims()).collect();
            holder.retain(|claim| kept.contains(claim));
            if home.failure.is_some() {
                decided.extend(
                    waiting.drain(..).map(|(wanted, _)| Decided::new(wanted, Fate::Declined(Reason::Queued))),
                );
                break;
            }
            let needs: Vec<_> = needs.into_iter().filter(|group| !asked.contains(group)).collect();
            lookups_left = if needs.is_empty() { 0 } else { lookups_left.saturating_sub(1) };
            let found = self.look_up(needs, &mut holder, &mut asked).await;
            waiting.extend(self.check(found, &asked, &mut decided).await?);
        }
        let batch = if failure.is_some() || home.failure.is_some() { Batch::CutShort } else { Batch::Whole };
        let failures = self.record(decided, batch).await?;
        match home {
            HomesTrouble { error: Some(error), .. } if failures.home > 0 => {
                Err(HomeError::Storing(error).into())
            }
            HomesTrouble { failure: Some(failure), .. } => Err(HomeError::Link(failure).into()),
            _ => match failure {
                Some(failure) if failures.peer > 0 => Err(Failure::Transfers(failure)),
                Some(failure) => Err(failure.into()),
                None => self.count_unserved(failures.peer, error),
            },
        }
    }

    /// The pass goes on past articles at which the peer fails, since it may serve the next.
    fn count_unserved(&self, articles: usize, error: Option<NntpError>) -> Result<(), Failure> {
        let Some(error) = error.filter(|_| articles > 0) else { return Ok(()) };
        let mut unserved = self.unserved.lock();
        let in_a_row = articles + unserved.as_ref().map_or(0, |(before, _)| *before);
        *unserved = Some((in_a_row, error.clone()));
        if in_a_row < MOST_UNSERVED { Ok(()) } else { Err(Failure::Transfers(error)) }
    }

    /// What has gone wrong at the peer without ending the pass.
    pub(super) fn passed_over(&self) -> Result<(), Failure> {
        let unserved = self.unserved.lock().clone().map(|(_, error)| Failure::Transfers(error));
        unserved.or_else(|| self.lookup_failure.lock().clone()).map_or(Ok(()), Err)
    }

    /// The articles that pass our checks.
    async fn check(
        &self,
        received: Vec<(Wanted, Bytes)>,
        asked_for: &HashSet<GroupId>,
        decided: &mut Vec<Decided>,
    ) -> Result<Vec<(Wanted, Article)>, Failure> {
        let copies = received.iter().map(|(wanted, raw)| (wanted.id.clone(), raw.clone())).collect();
        let checked = self.shared.check(&self.peer, &self.terms, copies, asked_for.clone()).await;
        let mut passed = Vec::with_capacity(received.len());
        for ((wanted, raw), result) in received.into_iter().zip(checked) {
            match result {
                Ok(article) => match self.is_pulled(&wanted, article.groups()) {
                    Ok(()) => passed.push((wanted, article)),
                    Err(reason) => decided.push(Decided::new(wanted, Fate::Declined(reason))),
                },
                Err(refusal) => {
                    let ours_wins = self.ours_wins(&wanted, raw, refusal).await?;
                    decided
                        .push(Decided { ours_wins, ..Decided::new(wanted, Fate::Declined(refusal.into())) });
                }
            }
        }
        Ok(passed)
    }

    /// Whether to offer our manifest although the peer's was refused before the serials were compared.
    async fn ours_wins(&self, wanted: &Wanted, theirs: Bytes, refusal: Refusal) -> Result<bool, Failure> {
        let Some(ours) = wanted.difference.as_ref().and_then(|difference| difference.ours.as_ref()) else {
            return Ok(false);
        };
        let ours = self.shared.home.parsed(&[ours]).await?.pop().and_then(Result::ok);
        let theirs = Article::parse(strip_reader_headers(theirs))
            .ok()
            .filter(|_| !matches!(refusal, Refusal::Expired | Refusal::Signature));
        Ok(ours.is_some_and(|ours| theirs.is_none_or(|theirs| ours.supersedes(&theirs))))
    }

    /// Passes `waiting` to the fetch actor. Leaves in it those that lack a manifest, and returns those groups.
    async fn hand_in(
        &self,
        waiting: &mut Vec<(Wanted, Article)>,
        may_wait: bool,
        decided: &mut Vec<Decided>,
        home: &mut HomesTrouble,
    ) -> Result<BTreeSet<GroupId>, Failure> {
        let (wanted, articles): (Vec<_>, Vec<_>) = std::mem::take(waiting).into_iter().unzip();
        let manifests = articles.iter().filter(|article| article.kind() == Kind::Manifest).count();
        let is_filling = self.filled.fetch_add(manifests, Ordering::Relaxed) >= FORWARDED_ONE_BY_ONE;
        let source = if is_filling { Source::Filled } else { Source::Pulled };
        let delivered = self
            .shared
            .intake
            .deliver(Delivery { peer: Some(self.peer.clone()), articles, source, may_wait })
            .await?;
        *home = HomesTrouble { failure: delivered.failure, error: delivered.error.or(home.error.take()) };
        let mut needs = BTreeSet::new();
        for (wanted, (article, verdict)) in wanted.into_iter().zip(delivered.verdicts) {
            match verdict {
                Verdict::Needs(groups) => {
                    needs.extend(groups);
                    waiting.push((wanted, article));
                }
                Verdict::Final(outcome) => {
                    let fate = Fate::from(outcome);
                    decided.push(Decided {
                        ours_wins: matches!(
                            fate,
                            Fate::Duplicate | Fate::Declined(Reason::Refused(Refusal::Stale))
                        ),
                        removal: (fate == Fate::Declined(Refusal::Removed.into()))
                            .then(|| self.shared.home.removal(article.group()))
                            .flatten(),
                        ..Decided::new(wanted, fate)
                    });
                }
            }
        }
        Ok(needs)
    }

    /// Fetches the manifests of those groups that nobody else is fetching; if there are none, waits for the others.
    async fn look_up(
        &self,
        groups: Vec<GroupId>,
        holder: &mut Holder<Claim>,
        asked: &mut HashSet<GroupId>,
    ) -> Vec<(Wanted, Bytes)> {
        let claim = |group: &GroupId| Claim::Group(group.into());
        let (mut mine, others): (Vec<_>, Vec<_>) = groups
            .into_iter()
            .partition(|group| holder.holds(&claim(group)) || holder.claim([claim(group)].into_iter()));
        if mine.is_empty() {
            let claims: Vec<_> = others.iter().map(claim).collect();
            if tokio::time::timeout(LONGEST_WAIT, self.shared.intake.claims.free(&claims)).await.is_err() {
                mine = others;
            }
        }
        let has_failed = self.lookup_failure.lock().is_some();
        let found = if has_failed { Ok(Vec::new()) } else { self.newer_manifests(&mine).await };
        asked.extend(mine);
        let found = found.map_err(|failure| *self.lookup_failure.lock() = Some(failure));
        found.unwrap_or_default().into_iter().map(|(_, copy)| copy).collect()
    }

    /// Counts every fate, and writes to the ledgers what is neither at home nor gone.
    async fn record(&self, mut decided: Vec<Decided>, batch: Batch) -> Result<ServerFailures, Failure> {
        let Self { shared, peer, .. } = self;
        for article in &mut decided {
            if let Some(difference) = &mut article.wanted.difference
                && article.fate != Fate::Accepted
            {
                difference.ours = shared.home.index().read().get(difference.key).cloned();
                // Home has seen it, yet it is not the current one.
                if article.fate == Fate::Duplicate && difference.ours != difference.theirs {
                    article.fate = Fate::Declined(Refusal::Stale.into());
                }
            }
        }
        if decided.iter().any(|article| article.fate == Fate::Declined(Reason::HeldBack)) {
            self.held_back.store(true, Ordering::Relaxed);
        }
        // An entry may only go once the article that it stood for is safe.
        if peer.inbound.next_due().is_some() && decided.iter().any(|article| article.fate == Fate::Accepted) {
            shared.home.flush().await?;
        }
        let peer = peer.clone();
        Ok(shared.on_disk(move |shared| write(shared, &peer, decided, batch)).await?)
    }
}

fn write(
    shared: &Shared,
    peer: &super::Peer,
    decided: Vec<Decided>,
    batch: Batch,
) -> Result<ServerFailures, StoreError> {
    let now = shared.clock.now();
    let newer = decided
        .iter()
        .filter(|article| article.ours_wins)
        .filter_map(|article| article.wanted.difference.clone());
    offer::queue_differences(
        shared,
        peer,
        newer.filter(|difference| difference.ours != difference.theirs).collect(),
    )?;
    offer::queue(
        peer,
        decided.iter().filter_map(|article| Some(Entry::queued(article.removal.clone()?, now, now))),
    )?;
    let tried = |Decided { wanted, fate, .. }| Try { id: wanted.id, difference: wanted.difference, fate };
    peer.record_tries(shared, Direction::In, decided.into_iter().map(tried).collect(), batch)
}
