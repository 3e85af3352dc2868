//! Keeping the store in line with the time.

use std::sync::Arc;

use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::partial::Partial;
use crate::actors::peer::{Peer, Peers};
use crate::protocol::{DAY, MINUTE, Timestamp};
use crate::rules::{CLOCK_JUMP, Entry};
use crate::store::{Flag, Roster, StoreError};

/// The names under which the store keeps the time of the last pruning, and the last reading of the clock.
const PRUNED: &str = "pruned";
const CLOCK: &str = "clock";
/// Arrivals are kept for longer than home's feed can lag behind while both are running.
const ARRIVALS_KEPT: Timestamp = 7 * DAY;

/// If our clock has been set back, makes due what was put off or judged expired by the old time.
pub(crate) async fn follow_clock(context: &Arc<Context>, peers: &Peers) -> Result<(), StoreError> {
    let peers = peers.clone();
    let follow = move |context: &Context| {
        let (before, now) = (context.store.get::<Timestamp>(CLOCK)?, context.clock.now());
        if before.is_some_and(|before| (now - before).abs() < MINUTE) {
            return Ok(());
        }
        if before.is_some_and(|before| before - now > CLOCK_JUMP) {
            tracing::warn!("the clock has been set back; all that waits is tried again now");
            for ledger in peers.all().iter().flat_map(|peer| [&peer.inbound, &peer.outbound]) {
                ledger.revise(|entry| Some(entry.after_clock_set_back(now)))?;
            }
        }
        context.store.put(CLOCK, &now)
    };
    context.on_disk(follow).await
}

/// Once a day, mends the ledgers and drops the records of articles that are past their retention.
pub(super) async fn prune(
    context: &Arc<Context>,
    peers: &Peers,
    partial: Option<&Partial>,
) -> Result<(), Failure> {
    let (last, now) =
        (context.on_disk(|context| context.store.get::<Timestamp>(PRUNED)).await?, context.clock.now());
    let is_due = last.is_none_or(|at| (now - at).abs() >= DAY);
    let Some(retention) = context.home.known_terms().filter(|_| is_due).map(|terms| terms.retention()) else {
        return Ok(());
    };
    // Ages are taken as of the last pruning, so that one wrong reading of the clock drops nothing.
    let then = last.unwrap_or(now).min(now);
    for peer in peers.all() {
        peer.on_disk(mend_ledgers).await?;
        peer.on_disk(move |peer| prune_ledgers(peer, |entry| !entry.is_outdated(then, retention))).await?;
    }
    if let Some(partial) = partial {
        partial.prune(then).await?;
    }
    let forget = move |Context { store, tables, .. }: &Context| {
        tables.arrivals.retain(|arrival| arrival.listed >= then - ARRIVALS_KEPT)?;
        tables.handing_in.retain(|&added| added >= then - ARRIVALS_KEPT)?;
        tables.missing_files.retain(|&(_, added)| added >= then - ARRIVALS_KEPT)?;
        tables.awaiting.retain(|&added| added >= then - retention - DAY)?;
        tables.fed.retain(|&added| added >= then - retention - DAY)?;
        Roster::open(store)?.forget_removed(then)?;
        store.put(PRUNED, &now)
    };
    Ok(context.on_disk(forget).await?)
}

fn prune_ledgers(peer: &Peer, matters: impl Fn(&Entry) -> bool) -> Result<(), StoreError> {
    peer.inbound.revise(|entry| Some(entry).filter(&matters))?;
    let backlog = peer.outbound.totals().backlog();
    peer.outbound.revise(|entry| Some(entry).filter(&matters))?;
    let dropped = backlog.saturating_sub(peer.outbound.totals().backlog());
    if dropped > 0 {
        peer.metrics.dropped.inc_by(dropped);
        tracing::warn!(peer = peer.config.name, dropped, "offers have outlived their retention unsent");
    }
    Ok(())
}

/// A ledger whose counts were wrong may have lost entries, which are then looked for again. Blocks.
fn mend_ledgers(peer: &Peer) -> Result<(), StoreError> {
    if peer.inbound.mend()? {
        tracing::error!(
            peer = peer.config.name,
            "its inbound ledger was damaged; asking for everything again"
        );
        peer.context.store.raise(Flag::RetriesLost)?;
    }
    if peer.outbound.mend()? {
        tracing::error!(peer = peer.config.name, "its backlog was damaged; offering everything again");
        peer.context.store.raise(Flag::OffersLost)?;
    }
    Ok(())
}
