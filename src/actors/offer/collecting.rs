//! Putting off the offers of articles whose files home is still collecting, as home does with its own (UN-RFC 0027
//! §6.3). The peer would otherwise use up its ten minutes of asking.

use std::collections::HashSet;
use std::sync::Arc;

use crate::actors::failure::Failure;
use crate::actors::peer::Peer;
use crate::nntp::BlobState;
use crate::protocol::{Article, MessageId};
use crate::rules::{Entry, while_home_collects};

/// Postpones the entries of such articles, and returns their IDs.
pub(super) async fn postpone(peer: &Arc<Peer>, articles: &[Article]) -> Result<HashSet<MessageId>, Failure> {
    let (home, now) = (&peer.context.home, peer.context.clock.now());
    let (Some(server), Some(terms)) = (home.server(), home.known_terms()) else { return Ok(HashSet::new()) };
    let with_article = |article: &Article| {
        let id = article.id().clone();
        terms.carried_files(article).into_iter().map(move |file| (id.clone(), file.id))
    };
    let files: Vec<_> = articles.iter().flat_map(with_article).collect();
    if files.is_empty() {
        return Ok(HashSet::new());
    }
    let states = server.blob_states(&files.iter().map(|(_, file)| file).collect::<Vec<_>>()).await?;
    let waiting = files.into_iter().zip(states).filter(|(_, state)| *state == BlobState::Collecting);
    let waiting: HashSet<_> = waiting.map(|((id, _), _)| id).collect();
    let entries = waiting.clone().into_iter().map(|id| (id, ()));
    let later = move |entry: Option<Entry>, _, ()| {
        entry.map(|entry| {
            let time = now + while_home_collects(now - entry.since());
            entry.postponed(time)
        })
    };
    peer.on_disk(move |peer| peer.outbound.update(entries, later)).await?;
    Ok(waiting)
}
