//! Keeping key-bound groups out of part 1 of `NEWNEWS` where home does not (UN-RFC 0040 §5).

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use tokio::sync::OwnedSemaphorePermit;

use crate::actors::{Context, Failure};
use crate::listener::session::Session;
use crate::protocol::{DAY, MINUTE, MessageId, Timestamp};
use crate::store::try_filter;

impl Session {
    /// The key-bound articles that home would list from `since` only as state, and not as news. They can be
    /// millions, so a stranger holds them with a permit.
    pub(super) async fn unlisted(
        &mut self,
        since: Timestamp,
    ) -> Result<(HashSet<MessageId>, Option<OwnedSemaphorePermit>), Failure> {
        let (home, lists_no_state) = (&self.context.home, &self.listener.lists_no_state);
        let terms = home.terms().await?;
        if lists_no_state.lock().as_ref().is_some_and(|tried| Arc::ptr_eq(tried, &terms)) {
            return Ok(Default::default());
        }
        let turns = self.place.admission.long_listings.clone();
        let permit = if self.caller.is_stranger() { turns.acquire_owned().await.ok() } else { None };
        // Nothing has arrived since a time in the future, so all that home lists for one is part 1.
        let far_ahead = self.context.clock.now() + 3650 * DAY;
        let state =
            home.news(&self.context.config.key_bound_names.wildmat(), far_ahead).await?.try_concat().await?;
        if state.is_empty() && !home.index().read().is_empty() {
            *lists_no_state.lock() = Some(terms);
        }
        let leave_news_in = move |context: &Context| {
            let old = try_filter(state, |id| {
                Ok(context.tables.arrivals.get(id)?.is_none_or(|it| it.at + MINUTE < since))
            });
            old.map(HashSet::from_iter)
        };
        let unlisted = self.context.on_disk(leave_news_in).await?;
        let permit = permit.filter(|_| !unlisted.is_empty());
        Ok((unlisted, permit))
    }
}
