//! A partial node (UN-RFC 0040 §8): which groups outside its ranges it takes all the same.

mod lookup;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use self::lookup::Lookups;
use super::Shared;
use crate::protocol::{Article, DAY, GroupId, Kind, Refusal, Timestamp};
use crate::store::{Interest, Interests, Store, StoreError};

/// Groups that may be kept because somebody asked for them.
const MOST_KEPT: usize = 50_000;
/// A group that nobody has asked for in this time is no longer kept up to date.
const KEPT_FOR: Timestamp = 180 * DAY;

pub(super) struct Partial {
    stored: Interests,
    interests: RwLock<HashMap<GroupId, Interest>>,
    lookups: Lookups,
}

impl Partial {
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        let stored = Interests::open(store)?;
        Ok(Self {
            interests: RwLock::new(stored.all().collect::<Result<_, _>>()?),
            stored,
            lookups: Lookups::default(),
        })
    }

    /// The groups that are kept although they lie outside the ranges.
    pub fn groups(&self) -> Vec<GroupId> {
        self.interests.read().keys().cloned().collect()
    }

    /// Ends the interests that have gone stale. Blocks.
    pub fn prune(&self, now: Timestamp) -> Result<(), StoreError> {
        let is_stale = |_: &GroupId, interest: &mut Interest| matches!(*interest, Interest::Asked(at) if now - at > KEPT_FOR);
        let stale: Vec<_> =
            self.interests.write().extract_if(is_stale).map(|(group, _)| (group, None)).collect();
        if stale.is_empty() { Ok(()) } else { self.stored.set(&stale) }
    }
}

impl Shared {
    /// Whether a group is key-bound and outside this node's ranges.
    pub(super) fn is_outside(&self, group: &GroupId) -> bool {
        !self.config.scope.is_all()
            && self.config.key_bound_names.contains(group)
            && !self.config.scope.contains(group.into())
    }

    /// Whether the node has a use for a group, as far as its ranges decide.
    pub(super) fn needs_group(&self, group: &GroupId) -> Result<(), Refusal> {
        // A held manifest's removal must get through, so only the article can tell.
        if self.is_needed(group) || self.home.index().read().get(group.into()).is_some() {
            Ok(())
        } else {
            Err(Refusal::OutOfRange)
        }
    }

    /// The same for an article.
    pub(super) fn needs(&self, article: &Article) -> Result<(), Refusal> {
        match article.kind() {
            Kind::Removal => self.needs_group(article.group()),
            _ if self.is_needed(article.group()) => Ok(()),
            _ => Err(Refusal::OutOfRange),
        }
    }

    fn is_needed(&self, group: &GroupId) -> bool {
        !self.is_outside(group) || self.partial.interests.read().contains_key(group)
    }

    /// Keeps a group whose manifest a user of this node has published.
    pub async fn keep_own(self: &Arc<Self>, group: &GroupId) {
        self.keep(vec![group.clone()], Interest::Own).await;
    }

    /// Keeps the groups of manifests that have reached home without coming from a peer through us.
    pub(super) async fn keep_published(self: &Arc<Self>, articles: &[&Article]) {
        let manifests =
            articles.iter().filter(|article| article.manifest().is_some_and(|manifest| !manifest.local));
        // A peer that pushes straight to home looks the same, so these count against the limit.
        self.keep(
            manifests.map(|manifest| manifest.group().clone()).collect(),
            Interest::Asked(self.clock.now()),
        )
        .await;
    }

    /// Keeps those of `groups` that lie outside the ranges. Returns the ones that were not kept before.
    async fn keep(self: &Arc<Self>, mut groups: Vec<GroupId>, interest: Interest) -> Vec<GroupId> {
        groups.retain(|group| self.is_outside(group));
        let (mut changes, mut new) = (Vec::new(), Vec::new());
        for group in groups {
            let mut interests = self.partial.interests.write();
            match (interests.get(&group), interest) {
                (Some(Interest::Own), _) => continue,
                (Some(Interest::Asked(before)), Interest::Asked(now)) if (now - before).abs() < DAY => {
                    continue;
                }
                (None, Interest::Asked(_)) if interests.len() >= MOST_KEPT => continue,
                (None, _) => new.push(group.clone()),
                (Some(_), _) => {}
            }
            interests.insert(group.clone(), interest);
            changes.push((group, Some(interest)));
        }
        // If the disk is full, the interest holds until the next start, and the next question renews it.
        if !changes.is_empty()
            && let Err(error) = self.on_disk(move |shared| shared.partial.stored.set(&changes)).await
        {
            self.home_failed(&error.into());
        }
        new
    }
}
