//! Queueing what a crash, damage or a peer's broken reconciliation has kept out of the backlogs.

use futures::TryStreamExt;

use crate::actors::announce::{Announcer, Origin};
use crate::actors::context::READ_AT_ONCE;
use crate::actors::failure::Failure;
use crate::actors::peer::{Event, Overflow};
use crate::protocol::Wildmat;
use crate::store::Flag;

pub(super) async fn run(announcer: &Announcer) -> Result<(), Failure> {
    let (context, peers) = (&announcer.context, announcer.peers.all());
    announce_interrupted_removals(announcer).await?;
    context
        .on_disk(move |_| peers.iter().try_for_each(|peer| Overflow(peer).offer_all_if_stranded()))
        .await?;
    if context.on_disk(|context| context.store.is_raised(Flag::RetriesLost)).await? {
        for peer in announcer.peers.all() {
            peer.note(Event::StartOver).await;
            peer.save().await?;
        }
        context.on_disk(|context| context.store.lower(Flag::RetriesLost)).await?;
    }
    if context.on_disk(|context| context.store.is_raised(Flag::OffersLost)).await? {
        offer_everything_again(announcer).await?;
        context.on_disk(|context| context.store.lower(Flag::OffersLost)).await?;
    }
    Ok(())
}

/// Queues the removals that were being handed in when the engine stopped. Only our own record shows their origin.
async fn announce_interrupted_removals(announcer: &Announcer) -> Result<(), Failure> {
    let Announcer { context, peers, .. } = announcer;
    for record in context.on_disk(|context| context.tables.handing_in.beginning_with(&())).await? {
        let (id, source) = &record;
        // The record stays while home lacks the removal, since a stalled home may yet take it.
        let Some(Ok(removal)) = context.home.parsed(&[id]).await?.pop() else { continue };
        let source = source.as_ref().and_then(|name| peers.get(name));
        let origin = match &source {
            Some(peer) => Origin::Peer { peer, is_filling: false },
            None => Origin::Home { first_seen: context.clock.now() },
        };
        announcer.announce(&[&removal], origin).await?;
        context.on_disk(move |context| context.tables.handing_in.remove(&[record])).await?;
    }
    Ok(())
}

/// Queues all that home has received within its retention. The peers refuse what they have, at one line each.
async fn offer_everything_again(announcer: &Announcer) -> Result<(), Failure> {
    let (context, home) = (&announcer.context, &announcer.context.home);
    let (retention, origin) =
        (home.terms().await?.retention(), Origin::Home { first_seen: context.clock.now() });
    if context.feed_decides() {
        let fed = context.on_disk(|context| context.tables.fed.beginning_with(&())).await?;
        announcer.announce_unread(fed, Origin::HomesFeed).await?;
    } else if let Some(embedded) = home.embedded() {
        // A reconciliation finds an embedded store's manifests, but not its removals.
        for ids in embedded.removals().chunks(READ_AT_ONCE) {
            let removals = home.parsed(&ids.iter().collect::<Vec<_>>()).await?;
            announcer.announce(&removals.iter().flatten().collect::<Vec<_>>(), origin).await?;
        }
    } else if announcer.peers.any_is_fed() {
        let mut listed = home.news(&Wildmat::everything(), home.date().await? - retention).await?;
        while let Some(ids) = listed.try_next().await? {
            announcer.announce_ids(ids, origin).await?;
        }
    }
    Ok(())
}
