//! Reconciling with a peer: what it has goes to the download, and what it lacks to the backlog.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use futures::StreamExt;

use super::Peer;
use super::download::{Order, Pull, Wanted};
use crate::actors::{Failure, Shared, Trigger, offer};
use crate::home::Rounds;
use crate::nntp::Greeting;
use crate::reconcile::{Exchange, Findings, Limits, Settled};
use crate::rules::Entry;
use crate::store::StoreError;

/// Returns how many items the peer has.
pub(super) async fn run(pull: &Arc<Pull>, greeting: &Greeting, trigger: Trigger) -> Result<u64, Failure> {
    let Pull { shared, peer, link, .. } = &**pull;
    let started = Instant::now();
    shared.refresh_index().await?;
    let settled = shared.on_disk({
        let peer = peer.clone();
        move |shared| peer.outbound.set_overflowed(false).and_then(|()| settled(shared, &peer))
    });
    // A partial node is compared only where both sides carry state (UN-RFC 0040 §8).
    let scope = shared.config.scope.intersect(&greeting.scope);
    let exchange = Exchange::new(&scope, settled.await?, Limits::default(), shared.intake.division.join());
    let mut rounds = Rounds::new(link, shared.home.index(), exchange);

    let wanted = futures::stream::try_unfold(&mut rounds, |rounds| async {
        if pull.is_held_back() {
            rounds.exchange().stop_filling();
        }
        let Some(findings) = rounds.next().await? else { return Ok(None) };
        peer.expected.store(rounds.exchange().lacking(), Ordering::Relaxed);
        Ok(Some((sort_out(pull, findings).await?, rounds)))
    });
    let fetched = pull.fetch(wanted.boxed(), Order::Any).await;
    peer.expected.store(0, Ordering::Relaxed);
    let cost = rounds.exchange().cost();
    peer.metrics.round_trips.inc_by(cost.round_trips.into());
    peer.metrics.reconcile_bytes.inc_by(cost.bytes);
    fetched?;
    pull.obtain(&shared.partial.groups()).await?;

    peer.metrics.reconciliations[trigger.label()].inc();
    peer.metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
    tracing::debug!(peer = peer.config.name, trigger = trigger.label(), ?cost, "reconciled");
    Ok(rounds.exchange().their_items())
}

/// The differences that the ledgers account for. Those that home has moved on from are forgotten.
fn settled(shared: &Shared, peer: &Peer) -> Result<Settled, StoreError> {
    let index = shared.home.index().read().clone();
    let mut settled = Settled::default();
    for ledger in [&peer.inbound, &peer.outbound] {
        ledger.revise(|entry| {
            match &entry.difference {
                Some(difference) if index.get(difference.key) != difference.ours.as_ref() => return None,
                Some(difference) => settled.insert(difference.clone()),
                None => {}
            }
            Some(entry)
        })?;
    }
    Ok(settled)
}

async fn sort_out(pull: &Pull, Findings { differences, outdated }: Findings) -> Result<Vec<Wanted>, Failure> {
    let Pull { shared, peer, .. } = pull;
    let (theirs, only_ours): (Vec<_>, Vec<_>) =
        differences.into_iter().partition(|difference| difference.theirs.is_some());
    if !(outdated.is_empty() && only_ours.is_empty()) {
        let peer = peer.clone();
        let record = move |shared: &Shared| {
            let forget = |entry: Option<Entry>, _, outdated| {
                entry.filter(|entry| entry.difference.as_ref() != Some(outdated))
            };
            peer.inbound
                .update(outdated.iter().filter_map(|old| Some((old.theirs.clone()?, old))), forget)?;
            peer.outbound.update(outdated.iter().filter_map(|old| Some((old.ours.clone()?, old))), forget)?;
            offer::queue_differences(shared, &peer, only_ours)
        };
        shared.on_disk(record).await?;
    }
    peer.metrics.found.inc_by(theirs.len() as u64);
    Ok(theirs
        .into_iter()
        .filter_map(|difference| Some(Wanted::new(difference.theirs.clone()?, Some(difference))))
        .collect())
}
