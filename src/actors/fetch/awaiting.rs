//! The peers' articles that home turned down for lack of a manifest or key update. They are retried when that arrives.

use std::sync::Arc;

use async_trait::async_trait;

use crate::actors::announce::{Origin, Subscriber};
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::peer::{Peer, Peers};
use crate::protocol::{Article, GroupId, Kind, MessageId};
use crate::rules::Reason;
use crate::store::{Direction, StoreError, try_filter};

/// Records which group each of the peer's articles waits for, as far as its ledger has room. Blocks.
pub(super) fn record(peer: &Peer, mut awaited: Vec<(GroupId, MessageId)>) -> Result<(), StoreError> {
    let mut room = peer.room(Direction::In);
    awaited =
        try_filter(awaited, |(_, id)| Ok(peer.inbound.get(id)?.is_some() || room.take(Reason::Deferred)))?;
    let records: Vec<_> = awaited.into_iter().map(|(group, id)| (group, peer.slot.clone(), id)).collect();
    peer.context.tables.awaiting.insert(&records, &peer.context.clock.now())
}

pub(crate) struct Awaiting(pub Arc<Context>, pub Peers);

#[async_trait]
impl Subscriber for Awaiting {
    async fn accepted(&self, articles: &[&Article], _: Origin<'_>) -> Result<(), Failure> {
        let updates =
            articles.iter().filter(|article| matches!(article.kind(), Kind::Manifest | Kind::KeyUpdate));
        let groups: Vec<_> = updates.map(|update| update.group().clone()).collect();
        if groups.is_empty() {
            return Ok(());
        }
        let peers = self.1.clone();
        let reopen = move |context: &Context| {
            let (awaiting, now) = (&context.tables.awaiting, context.clock.now());
            for group in groups.iter().take_while(|_| !awaiting.is_empty()) {
                let waiting = awaiting.beginning_with(group)?;
                for peer in peers.all().iter().filter(|_| !waiting.is_empty()) {
                    let theirs = waiting.iter().filter(|(_, slot, _)| *slot == peer.slot);
                    let ids = theirs.map(|(.., id)| (id.clone(), ()));
                    peer.inbound.update(ids, |entry, _, ()| Some(entry?.reopened(now)))?;
                    peer.pass_bell.ring();
                }
                awaiting.remove(&waiting)?;
            }
            Ok(())
        };
        Ok(self.0.on_disk(reopen).await?)
    }
}
