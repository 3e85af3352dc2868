//! Holding a fill back once home has `max_aged_manifests` manifests that are dated before their retention.
//!
//! Unless its database has been given an extra index, the time that unseenet 0.5.0 spends on its hourly expiry
//! grows with the square of that count, and it serves nobody meanwhile.

use std::collections::{HashMap, HashSet};

use crate::actors::context::Context;
use crate::actors::context::READ_AT_ONCE;
use crate::actors::peer::Peers;
use crate::home::{Home, HomeError, Terms};
use crate::protocol::{Article, GroupId, HOUR, Timestamp};
use crate::reconcile::Range;
use crate::rules::{Outcome, Reason};

/// What the operator is told whenever filling is held back.
pub(crate) const HELD_BACK: &str = "\
    filling is held back: home has `max_aged_manifests` manifests dated before their retention, and more \
    would stall its hourly expiry. Stop the node, run `CREATE INDEX groups_manifest_id ON \
    groups(manifest_id)` in its articles.sqlite, start it, and set max_aged_manifests = \"unlimited\". \
    Newly published manifests still arrive";

/// Up to this many manifests are read. Keys are hashes, so the first ones are a fair sample of more.
const SAMPLE: usize = 10_000;
/// The count is taken again after this many items have changed at home by other ways.
const CHANGES_TOLERATED: usize = 50;

pub(crate) fn is_held_back(peers: &Peers) -> bool {
    peers.all().iter().any(|peer| peer.inbound.totals().counts.contains_key(&Reason::HeldBack))
}

#[derive(Default)]
pub(super) struct AgedManifests {
    /// The count and when it was taken. Fresh manifests age, so it does not hold for long.
    counted: Option<(u64, Timestamp)>,
    changes: usize,
}

impl AgedManifests {
    pub fn note_changes(&mut self, items: usize) {
        self.changes += items;
    }

    pub fn note_added(&mut self, manifests: u64) {
        if let Some((count, _)) = &mut self.counted {
            *count += manifests;
        }
    }

    /// Declines the undecided manifests for which there is no room, unless another article of the batch needs them.
    ///
    /// `held` are home's manifests of the batch's groups. Returns whether each article would add to the count.
    pub async fn hold_back(
        &mut self,
        context: &Context,
        terms: &Terms,
        articles: &[Article],
        held: &HashMap<GroupId, Article>,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<Vec<bool>, HomeError> {
        let Context { config, home, .. } = context;
        let (days, now) = (terms.info.policy.retention_days, context.clock.now());
        let is_new = |group| config.key_bound_names.contains(group) && !held.contains_key(group);
        let adds: Vec<_> = articles.iter().map(|it| is_new(it.group()) && it.is_aged(days, now)).collect();
        let (mut needed, mut optional) = (HashSet::new(), Vec::new());
        for (at, article) in articles.iter().enumerate().rev().filter(|&(at, _)| outcomes[at].is_none()) {
            if adds[at] && !needed.contains(article.group()) {
                optional.push(at);
            } else {
                needed.insert(article.group().clone());
                needed.extend(article.ripe_group());
            }
        }
        let at_most = (home.index().read().len() + optional.len()) as u64;
        let limit = config.server().and_then(|server| server.max_aged_manifests);
        if let Some(limit) = limit.filter(|&limit| !optional.is_empty() && at_most > limit) {
            let room = limit.saturating_sub(self.count(home, days, now).await?);
            for at in optional.into_iter().rev().skip(room as usize) {
                outcomes[at] = Some(Outcome::Declined(Reason::HeldBack));
            }
        }
        Ok(adds)
    }

    async fn count(&mut self, home: &Home, retention_days: u32, now: Timestamp) -> Result<u64, HomeError> {
        if let Some((count, at)) = self.counted
            && (now - at).abs() < 6 * HOUR
            && self.changes < CHANGES_TOLERATED
        {
            return Ok(count);
        }
        let (index, mut aged) = (home.index().read().clone(), 0);
        let sample: Vec<_> = index.items(Range::ALL).take(SAMPLE).map(|item| &item.id).collect();
        for ids in sample.chunks(READ_AT_ONCE) {
            let manifests = home.parsed(ids).await?.into_iter().flatten();
            aged += manifests.filter(|manifest| manifest.is_aged(retention_days, now)).count() as u64;
        }
        let count = aged * index.len() as u64 / sample.len().max(1) as u64;
        (self.counted, self.changes) = (Some((count, now)), 0);
        Ok(count)
    }
}
