//! What the repair endpoint answers.

use std::sync::Arc;

use data_encoding::BASE64;

use super::{ById, Copy, Page};
use crate::actors::{Failure, Shared};
use crate::protocol::Wildmat;
use crate::repair::{Digest, Message, Round, Timeline, TooMuchWork, respond};
use crate::store::StoreError;

/// One page deals with this many ids at most, and ends once it has this many bytes of articles.
const PAGE_IDS: usize = 1024;
const PAGE_BYTES: usize = 1 << 20;
const READ_AT_ONCE: usize = 32;
const LONGEST_TARGET: usize = 4096;

/// Why a request gets no answer.
#[derive(Debug, thiserror::Error)]
pub enum Unserved {
    /// The client's fault.
    #[error(transparent)]
    TooMuchWork(#[from] TooMuchWork),
    /// Ours. The cause is not the client's business.
    #[error("not serving now; try again later")]
    Failure(#[from] Failure),
}

impl Shared {
    /// Answers one round. A target that is not `news:` and a wildmat is an empty set.
    pub async fn answer_round(
        self: &Arc<Self>,
        Round { target, message }: Round,
    ) -> Result<Message, Unserved> {
        let groups = target
            .strip_prefix("news:")
            .filter(|groups| groups.len() <= LONGEST_TARGET)
            .and_then(|groups| groups.parse::<Wildmat>().ok());
        let Some(groups) = groups else { return Ok(respond(&Timeline::default(), &message)?) };
        self.take_inventory(false).await?;
        let answer =
            self.on_disk(move |shared| Ok(respond(&shared.inventory.timeline(&groups)?.read(), &message)));
        Ok(answer.await.map_err(Failure::from)??)
    }

    /// The articles with the first of these ids. Unknown ones, and those of local groups, are left out.
    pub async fn articles_by_id(self: &Arc<Self>, ById { ids }: ById) -> Result<Page, Failure> {
        self.take_inventory(false).await?;
        let look_up = move |shared: &Self| {
            let record = |id: &String| {
                Digest::parse(id).map(|id| shared.inventory.dates.get(&id)).transpose().map(Option::flatten)
            };
            ids.iter().take(PAGE_IDS).map(record).collect::<Result<Vec<_>, StoreError>>()
        };
        let (mut page, mut bytes) = (Page { articles: Vec::new(), answered: 0 }, 0);
        for records in self.on_disk(look_up).await?.chunks(READ_AT_ONCE) {
            let shared = records.iter().flatten().filter(|record| record.is_shared);
            let ids = self.shareable(shared.map(|record| record.id.clone()).collect()).await?;
            let ids: Vec<_> = ids.iter().collect();
            for (id, raw) in
                ids.iter().zip(self.home.articles(&ids).await?).filter_map(|(id, raw)| Some((id, raw.ok()?)))
            {
                bytes += raw.len();
                page.articles.push(Copy {
                    id: Digest(id.digest()),
                    message_id: (*id).clone(),
                    article: BASE64.encode(&raw),
                });
            }
            page.answered += records.len();
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }
}
