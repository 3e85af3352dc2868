//! Fetching what a peer lists with `NEWNEWS`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryStreamExt};

use super::download::{Listed, Order, Pull, Wanted};
use crate::actors::{Failure, Shared};
use crate::nntp::Listing;
use crate::protocol::{MessageId, Timestamp};
use crate::runtime::spawned;

impl Pull {
    /// Fetches what the peer has received since `from`, on its clock, and home lacks.
    pub(in crate::actors) async fn list_and_fetch(self: &Arc<Self>, from: Timestamp) -> Result<(), Failure> {
        let (groups, spill_to) = (self.groups_to_list(), self.shared.store.directory());
        self.fetch_listed(self.link.news(&groups, from, spill_to).await?, Listed::InPulledGroup).await?;
        let has_listed_controls = ["control", "control.cancel"].into_iter().all(|name| groups.covers([name]));
        match self.terms.network.control_groups().filter(|_| !has_listed_controls) {
            Some(groups) => {
                self.fetch_listed(self.link.news(&groups, from, spill_to).await?, Listed::AsControl).await
            }
            None => Ok(()),
        }
    }

    pub(super) async fn fetch_listed(self: &Arc<Self>, listing: Listing, how: Listed) -> Result<(), Failure> {
        let lacking =
            listing.chunks().err_into().map_ok(|listed| spawned(lacking(self.clone(), listed, how)));
        self.fetch(lacking.try_buffered(2).boxed(), Order::AsListed).await
    }
}

/// The listed articles that home lacks and that have not been declined or deferred before.
async fn lacking(
    pull: Arc<Pull>,
    listed: Vec<Option<MessageId>>,
    how: Listed,
) -> Result<Vec<Wanted>, Failure> {
    let Pull { shared, peer, .. } = &*pull;
    // A line that is no Message-ID cannot be asked for, and must not hold up the rest for ever.
    if listed.contains(&None) && !pull.listed_nonsense.swap(true, Ordering::Relaxed) {
        peer.metrics.errors["protocol"].inc();
        tracing::warn!(
            peer = peer.config.name,
            "NEWNEWS listed lines that are no Message-IDs; passing over them"
        );
    }
    let known = shared.home.knows(&listed.iter().flatten().collect::<Vec<_>>()).await?;
    let mut ids: Vec<_> =
        listed.into_iter().flatten().zip(known).filter(|(_, known)| !known).map(|(id, _)| id).collect();
    if !peer.inbound.is_empty() {
        let ledger = peer.inbound.clone();
        let unrecorded = move |_: &Shared| {
            ids.into_iter()
                .filter_map(|id| ledger.get(&id).map(|entry| entry.is_none().then_some(id)).transpose())
                .collect()
        };
        ids = shared.on_disk(unrecorded).await?;
    }
    peer.metrics.found.inc_by(ids.len() as u64);
    Ok(ids.into_iter().map(|id| Wanted { id, difference: None, listed: how }).collect())
}
