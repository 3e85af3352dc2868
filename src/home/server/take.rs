//! Handing articles to the server, without the manifests that would leave it worse off.

use std::collections::{HashMap, HashSet};

use super::Server;
use crate::home::{Home, HomeError, Outcome, Taken};
use crate::nntp::{Lost, Transfer};
use crate::protocol::{Article, GroupId, Kind, Refusal};
use crate::rules::Reason;

impl Server {
    pub(super) async fn hand_in(&self, articles: &[Article]) -> Result<Taken, HomeError> {
        let home: &dyn Home = self;
        let retention_days = self.terms().await?.info.policy.retention_days;
        let mut aged = self.changing.lock().await;
        // The index may lag behind home, so the serials are asked for.
        let manifests = articles.iter().filter(|article| article.kind() == Kind::Manifest);
        let held =
            home.manifests_of(manifests.map(|manifest| manifest.group().clone()).collect::<Vec<_>>()).await?;
        held.values().for_each(|manifest| self.note_current(manifest));
        let mut outcomes = losers(articles, &held);

        let now = self.clock.now();
        let adds_aged = |article: &Article| {
            self.key_bound.contains(article.group())
                && article.is_aged(retention_days, now)
                && !held.contains_key(article.group())
        };
        let bulk = bulk_fill(articles, &outcomes, adds_aged);
        let room = aged.room(home, bulk.len() as u64, retention_days, now).await?;
        for &at in &bulk[room as usize..] {
            outcomes[at] = Some(Outcome::Declined(Reason::HeldBack));
        }

        let places: Vec<_> = (0..articles.len()).filter(|&at| outcomes[at].is_none()).collect();
        let answers = self.writes.stream(&places.iter().map(|&at| &articles[at]).collect::<Vec<_>>()).await;
        let (failure, error) = (answers.failure.clone(), answers.servers_error());
        let mut now_current = HashSet::new();
        for (&at, transfer) in places.iter().zip(answers.outcomes) {
            let article = &articles[at];
            outcomes[at] = Some(outcome(&transfer));
            if matches!(transfer, Ok(Transfer::Accepted)) {
                self.contact.witness().saw(Some(article.id()));
                self.note_current(article);
                aged.note_added(adds_aged(article).into());
                now_current.extend(article.manifest().map(|_| article.group()));
            }
        }
        if let Some(failure) = &failure {
            self.note_failure(failure).await;
        }

        // A manifest that lost only to another of this batch is stale once home has taken that one.
        let settle = |(article, outcome): (&Article, Option<Outcome>)| match outcome {
            Some(Outcome::Declined(Reason::Queued)) if now_current.contains(article.group()) => {
                Refusal::Stale.into()
            }
            Some(Outcome::Declined(Reason::Queued)) if failure.is_none() => {
                Outcome::Declined(Reason::Deferred)
            }
            None => Outcome::Declined(Reason::Queued),
            Some(outcome) => outcome,
        };
        let outcomes = articles.iter().zip(outcomes).map(settle).collect();
        Ok(Taken { outcomes, failure, error })
    }

    fn note_current(&self, article: &Article) {
        if self.key_bound.contains(article.group())
            && !article.manifest().is_some_and(|manifest| manifest.local)
        {
            match article.kind() {
                Kind::Manifest => self.set_item(article.group().into(), Some(article.id().clone())),
                Kind::Removal => self.set_item(article.group().into(), None),
                Kind::KeyUpdate | Kind::Other => {}
            }
        }
    }
}

/// The outcome of each manifest that is not the newest of its group. The server would store and forward those.
fn losers(articles: &[Article], held: &HashMap<GroupId, Article>) -> Vec<Option<Outcome>> {
    let mut newest: HashMap<&GroupId, &Article> = HashMap::new();
    for manifest in articles.iter().filter(|article| article.kind() == Kind::Manifest) {
        let best = newest.entry(manifest.group()).or_insert(manifest);
        if manifest.supersedes(best) {
            *best = manifest;
        }
    }
    let judge = |article: &Article| {
        article.manifest()?;
        match held.get(article.group()) {
            Some(held) if held.id() == article.id() => Some(Outcome::Duplicate),
            Some(held) if !article.supersedes(held) => Some(Refusal::Stale.into()),
            _ => (newest[article.group()].id() != article.id()).then_some(Outcome::Declined(Reason::Queued)),
        }
    };
    articles.iter().map(judge).collect()
}

/// The places of the aged manifests that no other kind of article in the batch depends on.
fn bulk_fill(
    articles: &[Article],
    outcomes: &[Option<Outcome>],
    adds_aged: impl Fn(&Article) -> bool,
) -> Vec<usize> {
    let (mut needed, mut bulk) = (HashSet::new(), Vec::new());
    for (at, article) in articles.iter().enumerate().rev().filter(|&(at, _)| outcomes[at].is_none()) {
        if adds_aged(article) && !needed.contains(article.group()) {
            bulk.push(at);
        } else {
            needed.insert(article.group().clone());
            needed.extend(article.ripe_group());
        }
    }
    bulk.reverse();
    bulk
}

fn outcome(transfer: &Result<Transfer, Lost>) -> Outcome {
    match transfer {
        Ok(Transfer::Accepted) => Outcome::Accepted,
        Ok(Transfer::Refused) => Outcome::Duplicate,
        Ok(transfer) => Outcome::Declined((*transfer).into()),
        Err(lost) => Outcome::Declined(lost.reason(Reason::HomeFailed)),
    }
}
