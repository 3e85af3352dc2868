//! Bringing a downloaded batch home: checking it, fetching what it depends on, and recording what is left.

use std::collections::{BTreeSet, HashSet};

use bytes::Bytes;

use super::actor::{Delivery, Judged, Source};
use super::intake::Claim;
use super::pull::{LONGEST_WAIT, Pull, Wanted};
use crate::actors::claims::Holder;
use crate::actors::failure::Failure;
use crate::actors::peer::{Batch, Overflow, Peer, ServerFailures, Try};
use crate::home::HomeError;
use crate::nntp::NntpError;
use crate::protocol::{Article, GroupId, Kind, MessageId, Refusal, strip_reader_headers};
use crate::rules::{Entry, Outcome, Reason};
use crate::store::Direction;

/// A post needs its group's manifest, which needs its owner's `ripe@`; each may first be waited for.
const LOOKUP_ROUNDS: usize = 5;
/// Past this many manifests in one fill, other peers learn of them by reconciling, not by offers.
const FORWARDED_ONE_BY_ONE: usize = 1000;

pub(super) struct Download {
    pub holder: Holder<Claim>,
    pub received: Vec<(Wanted, Bytes)>,
    pub not_received: Vec<(Wanted, Outcome)>,
    /// What cut the batch short. What came before is still delivered.
    pub failure: Option<NntpError>,
    /// What went wrong with the last article at which the peer failed.
    pub error: Option<NntpError>,
}

impl Download {
    pub fn new(pull: &Pull, received: Vec<(Wanted, Bytes)>) -> Self {
        Self {
            holder: pull.intake.claims.holder(),
            received,
            not_received: Vec::new(),
            failure: None,
            error: None,
        }
    }
}

/// An article whose outcome is known.
struct Decided {
    wanted: Wanted,
    outcome: Outcome,
    /// Whether our manifest of its group is the newer one, and so is offered in return.
    ours_wins: bool,
    /// The article that removed its group, which is offered in return.
    removal: Option<MessageId>,
}

impl Decided {
    fn new((wanted, outcome): (Wanted, Outcome)) -> Self {
        Self { wanted, outcome, ours_wins: false, removal: None }
    }
}

impl Pull {
    pub(super) async fn deliver(&self, download: Download) -> Result<(), Failure> {
        let Download { mut holder, received, not_received, failure, error } = download;
        if !received.is_empty() {
            self.notes.lock().unserved = None;
        }
        let mut decided: Vec<_> = not_received.into_iter().map(Decided::new).collect();
        let mut waiting = self.check(received, &mut decided).await?;
        let mut lookups_left = if failure.is_some() { 0 } else { LOOKUP_ROUNDS };
        let (mut asked, mut homes_failure, mut homes_error) = (HashSet::new(), None, None);
        while !waiting.is_empty() {
            let (wanted, articles): (Vec<_>, Vec<_>) = std::mem::take(&mut waiting).into_iter().unzip();
            let delivered = self.intake.deliver(self.delivery(articles, lookups_left > 0)).await?;
            (homes_failure, homes_error) = (delivered.failure, delivered.error.or(homes_error));
            let mut needs = BTreeSet::new();
            for (wanted, judged) in wanted.into_iter().zip(delivered.articles) {
                if judged.needs.is_empty() || homes_failure.is_some() {
                    decided.push(self.decided_by_home(wanted, &judged));
                } else {
                    needs.extend(judged.needs.into_iter().filter(|group| !asked.contains(group)));
                    waiting.push((wanted, judged.article));
                }
            }
            // Other peers' batches may be waiting for what has just gone in, while we are about to wait for them.
            let kept: HashSet<_> = waiting.iter().flat_map(|(wanted, _)| wanted.claims()).collect();
            holder.retain(|claim| kept.contains(claim));
            lookups_left = if needs.is_empty() { 0 } else { lookups_left.saturating_sub(1) };
            let found = self.look_up(needs, &mut holder, &mut asked).await;
            waiting.extend(self.check(found, &mut decided).await?);
        }
        let batch = if failure.is_some() || homes_failure.is_some() { Batch::CutShort } else { Batch::Whole };
        let failures = self.record(decided, batch).await?;
        match (homes_error, homes_failure, failure) {
            (Some(error), ..) if failures.home > 0 => Err(HomeError::Storing(error).into()),
            (_, Some(failure), _) => Err(HomeError::Link(failure).into()),
            (.., Some(failure)) if failures.peer > 0 => Err(Failure::Transfers(failure)),
            (.., Some(failure)) => Err(failure.into()),
            (.., None) => {
                // The pass goes on past articles at which the peer fails, since it may serve the next.
                let mut notes = self.notes.lock();
                notes.unserved = error.filter(|_| failures.peer > 0).or(notes.unserved.take());
                notes.ledger_is_full |= failures.lacked_room;
                Ok(())
            }
        }
    }

    /// Returns the articles that pass our checks, and adds the others to `decided`.
    async fn check(
        &self,
        received: Vec<(Wanted, Bytes)>,
        decided: &mut Vec<Decided>,
    ) -> Result<Vec<(Wanted, Article)>, Failure> {
        let copies =
            received.iter().map(|(it, raw)| (it.id.clone(), it.route.clone(), raw.clone())).collect();
        let checked = self.intake.check(&self.peer, &self.terms, copies).await;
        let mut passed = Vec::with_capacity(received.len());
        for ((wanted, raw), result) in received.into_iter().zip(checked) {
            match result {
                Ok(article) => passed.push((wanted, article)),
                Err(reason) => {
                    let ours_wins = self.ours_wins(&wanted, raw, reason).await?;
                    decided.push(Decided { ours_wins, ..Decided::new((wanted, Outcome::Declined(reason))) });
                }
            }
        }
        Ok(passed)
    }

    /// Whether to offer our manifest although the peer's was refused before the serials were compared.
    async fn ours_wins(&self, wanted: &Wanted, theirs: Bytes, reason: Reason) -> Result<bool, Failure> {
        let Some(ours) = wanted.difference.as_ref().and_then(|difference| difference.ours.as_ref()) else {
            return Ok(false);
        };
        let ours = self.intake.context.home.parsed(&[ours]).await?.pop().and_then(Result::ok);
        let is_void = matches!(reason, Reason::Refused(Refusal::Expired | Refusal::Signature));
        let theirs = Article::parse(strip_reader_headers(theirs)).ok().filter(|_| !is_void);
        Ok(ours.is_some_and(|ours| theirs.is_none_or(|theirs| ours.supersedes(&theirs))))
    }

    fn delivery(&self, articles: Vec<Article>, may_wait: bool) -> Delivery {
        let manifests = articles.iter().filter(|article| article.kind() == Kind::Manifest).count();
        let source =
            if self.count_filled(manifests) < FORWARDED_ONE_BY_ONE { Source::Pulled } else { Source::Filled };
        Delivery { peer: Some(self.peer.clone()), articles, source, may_wait }
    }

    fn decided_by_home(&self, wanted: Wanted, &Judged { ref article, outcome, .. }: &Judged) -> Decided {
        let embedded = self.intake.context.home.embedded().filter(|_| outcome == Refusal::Removed.into());
        let removal = embedded.and_then(|embedded| embedded.removal(article.group()));
        let ours_wins = outcome == Outcome::Duplicate || outcome == Refusal::Stale.into();
        Decided { wanted, outcome, ours_wins, removal }
    }

    /// Fetches the manifests of those groups that nobody else is fetching. If there are none, waits for the others.
    async fn look_up(
        &self,
        groups: BTreeSet<GroupId>,
        holder: &mut Holder<Claim>,
        asked: &mut HashSet<GroupId>,
    ) -> Vec<(Wanted, Bytes)> {
        let claim = |group: &GroupId| Claim::Group(group.into());
        let is_mine = |group: &GroupId| holder.holds(&claim(group)) || holder.claim([claim(group)]);
        let (mut mine, others): (Vec<_>, Vec<_>) = groups.into_iter().partition(is_mine);
        if mine.is_empty() {
            let claims: Vec<_> = others.iter().map(claim).collect();
            if tokio::time::timeout(LONGEST_WAIT, self.intake.claims.free(&claims)).await.is_err() {
                mine = others;
            }
        }
        let has_failed = self.notes.lock().lookup_failure.is_some();
        let found = if has_failed { Ok(Vec::new()) } else { self.newer_manifests(&mine).await };
        asked.extend(mine);
        found.map_err(|failure| self.notes.lock().lookup_failure = Some(failure)).unwrap_or_default()
    }

    /// Counts every outcome, and writes to the ledgers what is neither at home nor gone.
    async fn record(&self, mut decided: Vec<Decided>, batch: Batch) -> Result<ServerFailures, Failure> {
        let home = &self.intake.context.home;
        for Decided { wanted, outcome, .. } in decided.iter_mut().filter(|it| it.outcome != Outcome::Accepted)
        {
            if let Some(difference) = &mut wanted.difference {
                difference.ours = home.item(difference.key);
                // A manifest that home has seen and does not hold as the current one is stale.
                if *outcome == Outcome::Duplicate && difference.ours != difference.theirs {
                    *outcome = Refusal::Stale.into();
                }
            }
        }
        let has = |outcome| decided.iter().any(|article| article.outcome == outcome);
        self.notes.lock().is_held_back |= has(Outcome::Declined(Reason::HeldBack));
        // An entry may only go once the article that it stood for is safe.
        if self.peer.inbound.next_due().is_some() && has(Outcome::Accepted) {
            home.flush().await?;
        }
        let last_stored = self.intake.health.condition().last_stored;
        let write = move |peer: &Peer| {
            let now = peer.context.clock.now();
            let newer =
                decided.iter().filter(|it| it.ours_wins).filter_map(|it| it.wanted.difference.clone());
            Overflow(peer).queue_differences(newer.filter(|it| it.ours != it.theirs).collect())?;
            peer.queue(decided.iter().filter_map(|it| Some(Entry::queued(it.removal.clone()?, now, now))))?;
            let tried = |Decided { wanted, outcome, .. }| Try {
                id: wanted.id,
                difference: wanted.difference,
                outcome,
            };
            peer.record_tries(Direction::In, decided.into_iter().map(tried).collect(), batch, last_stored)
        };
        Ok(self.peer.on_disk(write).await?)
    }
}
