//! What the store and home must be asked before [`crate::rules::outbound`] can tell whether an article may leave.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use super::failure::Failure;
use super::peer::Peer;
use crate::home::HomeError;
use crate::protocol::{Article, MessageId};
use crate::store::try_filter;

/// Those of home's articles that its feed has offered, or all where that feed does not decide what may leave.
pub async fn released(context: &Arc<Context>, ids: Vec<MessageId>) -> Result<Vec<MessageId>, Failure> {
    context.home.network().await?;
    if !context.feed_decides() {
        return Ok(ids);
    }
    Ok(context.on_disk(|context| try_filter(ids, |id| context.tables.fed.contains(id))).await?)
}

/// Those of the articles' newsgroups that home carries, where the peer's `groups` needs that and `Xref` does not tell.
pub async fn carried_groups(peer: &Peer, articles: &[Article]) -> Result<BTreeSet<String>, HomeError> {
    let (network, pattern) = (peer.context.network(), &peer.config.groups);
    let depends_on_it = |article: &&Article| !network.is_subscribed(article, pattern, &|_| false);
    let names = articles.iter().filter(depends_on_it).flat_map(|article| network.unfiled_groups(article));
    let names: BTreeSet<_> = names.filter(|&name| pattern.covers([name])).map(str::to_owned).collect();
    match peer.context.home.server() {
        Some(server) if !names.is_empty() => server.carried(names).await,
        _ => Ok(BTreeSet::new()),
    }
}
