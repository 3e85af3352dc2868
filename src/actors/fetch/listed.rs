//! Fetching what a peer lists with `NEWNEWS`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::download::Order;
use super::pull::{Pull, Wanted};
use crate::actors::failure::Failure;
use crate::nntp::Listing;
use crate::protocol::{MessageId, Timestamp};
use crate::rules::inbound::Route;
use crate::runtime::spawned;
use crate::store::try_filter;

impl Pull {
    /// Fetches what the peer has received since `from`, on its clock, and home lacks.
    pub async fn list_and_fetch(self: &Arc<Self>, from: Timestamp) -> Result<(), Failure> {
        let groups = self.intake.rules(&self.terms).groups_to_list(self.peer.sender());
        let spill_to = self.intake.context.store.directory();
        self.fetch_listed(self.link.news(&groups, from, spill_to).await?, Route::Listed).await?;
        let has_listed_controls = ["control", "control.cancel"].into_iter().all(|name| groups.covers([name]));
        if let Some(groups) = self.terms.network.control_groups().filter(|_| !has_listed_controls) {
            self.fetch_listed(self.link.news(&groups, from, spill_to).await?, Route::ListedAsControl).await?;
        }
        Ok(())
    }

    pub async fn fetch_listed(self: &Arc<Self>, listing: Listing, route: Route) -> Result<(), Failure> {
        let lacking =
            listing.chunks().err_into().map_ok(|ids| spawned(lacking(self.clone(), ids, route.clone())));
        self.fetch(lacking.try_buffered(2).boxed(), Order::AsListed).await
    }
}

/// The listed articles that home lacks and that have not been declined or deferred before.
async fn lacking(
    pull: Arc<Pull>,
    listed: Vec<Option<MessageId>>,
    route: Route,
) -> Result<Vec<Wanted>, Failure> {
    let peer = &pull.peer;
    // A line that is no Message-ID cannot be asked for, and must not hold up the rest for ever.
    if listed.contains(&None) && !std::mem::replace(&mut pull.notes.lock().listed_nonsense, true) {
        peer.metrics.errors["protocol"].inc();
        tracing::warn!(
            peer = peer.config.name,
            "NEWNEWS listed lines that are no Message-IDs; passing over them"
        );
    }
    let mut ids = peer.context.home.unknown(listed.into_iter().flatten().collect()).await?;
    if !peer.inbound.is_empty() {
        ids = peer.on_disk(|peer| try_filter(ids, |id| Ok(peer.inbound.get(id)?.is_none()))).await?;
    }
    peer.metrics.found.inc_by(ids.len() as u64);
    Ok(ids.into_iter().map(|id| Wanted { id, difference: None, route: route.clone() }).collect())
}
