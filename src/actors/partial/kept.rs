//! The groups that are kept although they lie outside the ranges.

use std::sync::Arc;

use tokio::sync::watch;

use crate::actors::context::Context;
use crate::actors::fetch::KeptGroups;
use crate::protocol::{DAY, GroupId, Timestamp};
use crate::rules::inbound::is_outside;
use crate::store::{Interest, StoreError};

/// Groups that may be kept because somebody asked for them.
const MOST_KEPT: usize = 50_000;
/// A group that nobody has asked for in this time is no longer kept up to date.
const KEPT_FOR: Timestamp = 180 * DAY;

/// The kept groups, as stored and as published to the fetch actor's checks.
#[derive(Clone)]
pub(crate) struct Kept {
    context: Arc<Context>,
    pub groups: watch::Sender<KeptGroups>,
}

impl Kept {
    /// Reads them, or gives None on a full node. Blocks.
    pub fn open(context: &Arc<Context>) -> Result<Option<Self>, StoreError> {
        if context.config.scope.is_all() {
            return Ok(None);
        }
        let groups = context.tables.interests.all().collect::<Result<_, _>>()?;
        Ok(Some(Self { context: context.clone(), groups: watch::Sender::new(groups) }))
    }

    pub(super) fn is_full(&self) -> bool {
        self.groups.borrow().len() >= MOST_KEPT
    }

    /// Keeps those of `groups` that lie outside the ranges. Returns the ones that are new, and whether all is stored.
    pub(super) async fn keep(
        &mut self,
        groups: Vec<GroupId>,
        interest: Interest,
    ) -> (Vec<GroupId>, Result<(), StoreError>) {
        let (config, mut changes, mut new) = (&self.context.config, Vec::new(), Vec::new());
        self.groups.send_modify(|kept| {
            for group in
                groups.into_iter().filter(|it| is_outside(&config.scope, &config.key_bound_names, it))
            {
                match (kept.get(&group), interest) {
                    (Some(Interest::Own), _) => continue,
                    (Some(Interest::Asked(before)), Interest::Asked(now)) if (now - before).abs() < DAY => {
                        continue;
                    }
                    (None, Interest::Asked(_)) if kept.len() >= MOST_KEPT => continue,
                    (None, _) => new.push(group.clone()),
                    (Some(_), _) => {}
                }
                kept.insert(group.clone(), interest);
                changes.push((group, Some(interest)));
            }
        });
        (new, self.store(changes).await)
    }

    /// Stops keeping the groups that nobody has asked for in a long time.
    pub(super) async fn prune(&mut self, now: Timestamp) -> Result<(), StoreError> {
        let is_stale =
            |_: &_, interest: &mut _| matches!(*interest, Interest::Asked(at) if now - at > KEPT_FOR);
        let mut stale = Vec::new();
        self.groups
            .send_modify(|kept| stale.extend(kept.extract_if(is_stale).map(|(group, _)| (group, None))));
        self.store(stale).await
    }

    async fn store(&self, changes: Vec<(GroupId, Option<Interest>)>) -> Result<(), StoreError> {
        if changes.is_empty() {
            return Ok(());
        }
        let set = move |context: &Context| {
            context.tables.interests.set(changes.iter().map(|(group, why)| (group, why.as_ref())))
        };
        self.context.on_disk(set).await
    }
}
