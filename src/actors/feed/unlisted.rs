//! Keeping key-bound groups out of part 1 of `NEWNEWS` where home does not (UN-RFC 0040 §5).

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;

use crate::actors::{Failure, Shared};
use crate::protocol::{DAY, MINUTE, MessageId, Timestamp};

impl Shared {
    /// False once home has been seen to list no key-bound state.
    pub async fn may_list_state(&self) -> Result<bool, Failure> {
        let terms = self.home.terms().await?;
        Ok(self.lists_no_state.lock().as_ref().is_none_or(|tried| !Arc::ptr_eq(tried, &terms)))
    }

    /// The key-bound articles that home would list from `since` only as state, and not as news.
    pub async fn listed_as_state(self: &Arc<Self>, since: Timestamp) -> Result<HashSet<MessageId>, Failure> {
        let terms = self.home.terms().await?;
        // Nothing has arrived since a time in the future, so all that home lists for one is part 1.
        let far_ahead = self.clock.now() + 3650 * DAY;
        let state =
            self.home.news(&self.config.key_bound_names.wildmat(), far_ahead).await?.try_concat().await?;
        if state.is_empty() && !self.home.index().read().is_empty() {
            *self.lists_no_state.lock() = Some(terms);
        }
        let leave_news_in = move |shared: &Self| {
            let is_news = |id: &MessageId| {
                Ok(shared.arrivals.get(id)?.is_some_and(|arrival| arrival.at + MINUTE >= since))
            };
            state
                .into_iter()
                .filter_map(|id| is_news(&id).map(|is_news| (!is_news).then_some(id)).transpose())
                .collect()
        };
        Ok(self.on_disk(leave_news_in).await?)
    }
}
