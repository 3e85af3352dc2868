//! Reconciling with a peer: what it has goes to the download, and what it lacks to the backlog.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;

use crate::actors::failure::Failure;
use crate::actors::fetch::{Order, Pull, Wanted};
use crate::actors::peer::{Event, Overflow, Peer};
use crate::home::Rounds;
use crate::reconcile::{Difference, Exchange, Findings, Limits, Settled};
use crate::rules::{Entry, Trigger};
use crate::store::StoreError;

/// The memory that an answer is taken to need until it has been compared.
const ANSWER_BYTES: usize = 1 << 20;
/// The requests that may be added to those under way before the next findings.
const MORE_REQUESTS: usize = 8;
/// The lists of this many lacking items are under way however little room the download has.
const LEAST_LISTED: usize = 512;
/// Up to this many items that a peer lacks and is not to get are always remembered.
const FEW_UNSENT: u64 = 10_000;

/// Returns how many items the peer has.
pub(super) async fn run(pull: &Arc<Pull>, trigger: Trigger) -> Result<u64, Failure> {
    let (Pull { intake, peer, .. }, started) = (&**pull, Instant::now());
    intake.check_index().await?;
    let their_items = Overflow::cleared_by(peer, exchange(pull, trigger)).await?;
    peer.metrics.reconciliations[trigger.label()].inc();
    peer.metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
    Ok(their_items)
}

async fn exchange(pull: &Arc<Pull>, trigger: Trigger) -> Result<u64, Failure> {
    let Pull { intake, peer, link, greeting, .. } = &**pull;
    // A partial node is compared only where both sides carry state (UN-RFC 0040 §8).
    let scope = peer.context.config.scope.intersect(&greeting.scope);
    let exchange =
        Exchange::new(&scope, peer.on_disk(settled).await?, Limits::default(), intake.division.join());
    let mut rounds = Rounds::new(link, peer.context.home.index(), exchange);
    let account = peer.context.memory.transfers.account();
    let answers = account.draw_at_once(0);

    let wanted = futures::stream::try_unfold(&mut rounds, |rounds| async {
        if pull.is_held_back() {
            rounds.exchange().stop_filling();
        }
        // Each answer beyond the first needs memory that is to spare, so that no download waits for this draw.
        let wanted = (rounds.awaited() + MORE_REQUESTS).min(Limits::default().requests_ahead);
        let requests = wanted.min(1 + account.reach() / ANSWER_BYTES);
        answers.resize((requests - 1) * ANSWER_BYTES);
        rounds.exchange().set_ahead(requests, pull.articles_ahead().max(LEAST_LISTED) as u64);
        let Some(findings) = rounds.next().await? else { return Ok(None) };
        answers.resize(rounds.awaited().saturating_sub(1) * ANSWER_BYTES);
        let is_remembered = is_worth_remembering(peer, rounds.exchange().their_items());
        let lacking = rounds.exchange().lacking();
        peer.note(Event::Expects(lacking)).await;
        Ok(Some((sort_out(peer, findings, is_remembered).await?, rounds)))
    });
    let fetched = pull.fetch(wanted.boxed(), Order::Any).await;
    drop(answers);
    peer.note(Event::Expects(0)).await;
    let cost = rounds.exchange().cost();
    peer.metrics.round_trips.inc_by(cost.round_trips.into());
    peer.metrics.reconcile_bytes.inc_by(cost.bytes);
    fetched?;
    pull.fetch_manifests(&intake.kept_groups()).await?;
    tracing::debug!(peer = peer.config.name, trigger = trigger.label(), ?cost, "reconciled");
    Ok(rounds.exchange().their_items())
}

/// The differences that the ledgers account for. Entries for an item that home has since replaced are dropped.
fn settled(peer: &Peer) -> Result<Settled, StoreError> {
    let index = peer.context.home.index().read().clone();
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

/// Whether to write down what the peer lacks. If it is to get none of it and has few items, listing those each time
/// costs less than an entry for each of ours.
fn is_worth_remembering(peer: &Peer, their_items: u64) -> bool {
    let ours = peer.context.home.index().read().len() as u64;
    peer.gets_state() || ours <= FEW_UNSENT.saturating_add(their_items.saturating_mul(4))
}

/// Queues what only we have, and returns what the peer has.
async fn sort_out(
    peer: &Arc<Peer>,
    Findings { differences, outdated }: Findings,
    is_remembered: bool,
) -> Result<Vec<Wanted>, Failure> {
    let (theirs, mut only_ours): (Vec<_>, Vec<_>) =
        differences.into_iter().partition(|it| it.theirs.is_some());
    only_ours.retain(|_| is_remembered);
    if !(outdated.is_empty() && only_ours.is_empty()) {
        let record = move |peer: &Peer| {
            let forget =
                |entry: Option<Entry>, _, old| entry.filter(|entry| entry.difference.as_ref() != Some(old));
            peer.inbound
                .update(outdated.iter().filter_map(|old| Some((old.theirs.clone()?, old))), forget)?;
            peer.outbound.update(outdated.iter().filter_map(|old| Some((old.ours.clone()?, old))), forget)?;
            Overflow(peer).queue_differences(only_ours)
        };
        peer.on_disk(record).await?;
    }
    peer.metrics.found.inc_by(theirs.len() as u64);
    let wanted = |difference: Difference| Some(Wanted::new(difference.theirs.clone()?, Some(difference)));
    Ok(theirs.into_iter().filter_map(wanted).collect())
}
