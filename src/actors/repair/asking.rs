//! Repairing home from one peer: through its endpoint if it has one, and otherwise by a full listing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use data_encoding::BASE64;

use super::endpoint::{BY_ID, ById, Copy, EndpointClient, Page, ROUND};
use super::inventory::{Inventory, withheld};
use crate::actors::failure::Failure;
use crate::actors::fetch::Pull;
use crate::actors::peer::{Event, Peer, Repair, Way};
use crate::actors::sharing::released;
use crate::nntp::NntpError;
use crate::protocol::{DAY, HOUR, Timestamp, Wildmat};
use crate::repair::{DatedId, Digest, Found, Round, Search};
use crate::rules::{Entry, Trigger};
use crate::runtime::blocking;

const IDS_AT_ONCE: usize = 1024;

/// Call after a pull. `trigger` is why this pass has reconciled, if it has. `is_ordered` makes a repair due.
pub(crate) async fn repair_if_due(
    pull: &Arc<Pull>,
    inventory: &Inventory,
    trigger: Option<Trigger>,
    is_ordered: bool,
) -> Result<(), Failure> {
    let Pull { intake, peer, greeting, terms, .. } = &**pull;
    // Key-bound state has a reconciliation of its own.
    if terms.info.policy.state_only || greeting.info.policy.state_only {
        return Ok(());
    }
    let (now, record) = (peer.context.clock.now(), peer.standing().record.clone());
    if record.repaired_at.is_none() {
        // The first pull has just listed everything.
        peer.note(Event::HomeHasAll).await;
    }
    let finished_at = record.repaired_at.unwrap_or(now);
    let since_tried = (now - record.repair.map_or(finished_at, |repair| repair.at)).abs();
    // A reconciliation for any other reason takes the daily one's place.
    let is_daily = trigger == Some(Trigger::Daily)
        || (since_tried >= DAY && (trigger.is_some() || !greeting.capabilities.reconciles()));
    let listing_every = peer.config.repair_days.map(|days| Timestamp::from(days.get()) * DAY);
    let is_listing_due = listing_every.is_some_and(|period| (now - finished_at).abs() >= period);
    let retention = terms.retention().min(Timestamp::from(greeting.info.policy.retention_days) * DAY);
    let fetched = peer.metrics.fetched.get();

    let is_due = is_ordered || is_daily || is_listing_due;
    let searched =
        if is_due { through_endpoint(pull, inventory, now - retention, is_ordered).await? } else { None };
    // Neither an endpoint that never finishes nor one that is not asked about every group may put the listing off.
    let is_whole = searched.is_some_and(|(finished, _)| finished) && !is_partial(pull);
    let (way, finished, rounds) = match searched {
        Some((finished, rounds)) if is_whole || !is_listing_due => (Way::Negentropy, finished, rounds),
        _ if is_ordered || is_listing_due => {
            pull.list_and_fetch(greeting.date - retention).await.map(|()| (Way::Listing, true, 0))?
        }
        _ => return Ok(()),
    };
    // A kept group's posts may have been declined before it was kept, and neither way asks again for those.
    pull.fetch_posts_in(&intake.kept_groups()).await?;
    peer.context.home.flush().await?;
    let (name, fetched) = (&peer.config.name, peer.metrics.fetched.get() - fetched);
    peer.metrics.count_repair(way.label(), finished, fetched);
    if finished {
        tracing::info!(peer = name, way = way.label(), rounds, fetched, "repaired");
    } else {
        tracing::warn!(
            peer = name,
            way = way.label(),
            rounds,
            fetched,
            "the repair ran out of rounds and is unfinished"
        );
    }
    peer.note(Event::Repaired(Repair { at: peer.context.clock.now(), way, finished, rounds, fetched })).await;
    if is_whole || way == Way::Listing {
        peer.note(Event::HomeHasAll).await;
    }
    Ok(())
}

/// Returns whether the search finished, and its rounds. Returns None if there is no working endpoint.
async fn through_endpoint(
    pull: &Arc<Pull>,
    inventory: &Inventory,
    start: Timestamp,
    thoroughly: bool,
) -> Result<Option<(bool, u32)>, Failure> {
    let (peer, timeout) = (&pull.peer, pull.peer.context.config.limits.timeout());
    let Some(url) = &peer.config.url else { return Ok(None) };
    let mut client = EndpointClient { url, timeout, traffic: &peer.metrics.traffic, connection: None };
    let searched = async {
        if !client.is_offered().await? {
            return Ok(None);
        }
        inventory.update(thoroughly).await?;
        // Each side expires in its own hour, so the oldest articles are left out.
        let found = search(inventory, &mut client, common_groups(pull), start + 2 * HOUR).await?;
        offer_ours(peer, inventory, found.have).await?;
        let need = worth_fetching(peer, inventory, found.need).await?;
        peer.metrics.found.inc_by(need.len() as u64);
        fetch(pull, inventory, &mut client, &need).await?;
        Ok(Some((found.is_complete, found.rounds)))
    };
    match searched.await {
        Err(Failure::Link(error)) => {
            peer.metrics.errors[error.kind()].inc();
            tracing::warn!(
                peer = peer.config.name,
                "its repair endpoint fails, which leaves the listing: {error}"
            );
            Ok(None)
        }
        result => result,
    }
}

/// Whether either side carries only some key-bound groups, which no wildmat can tell from the others.
fn is_partial(pull: &Pull) -> bool {
    !(pull.peer.context.config.scope.is_all() && pull.greeting.scope.is_all())
}

/// The groups that we pull, less those that either side does not carry in full.
fn common_groups(pull: &Pull) -> Wildmat {
    let key_bound = pull.peer.context.config.key_bound_names.names();
    let mut left_out: Vec<_> =
        key_bound.filter(|_| is_partial(pull)).map(|name| format!("{name}@*")).collect();
    for policy in [&pull.terms.info.policy, &pull.greeting.info.policy] {
        left_out.extend(policy.refused_names().map(str::to_owned));
        // An exception within `excludes` cannot be expressed here; the differences are then found and declined.
        let excludes = policy.excludes.to_string();
        let patterns = excludes.split(',').filter(|pattern| !pattern.is_empty() && !excludes.contains('!'));
        left_out.extend(patterns.map(str::to_owned));
    }
    left_out.sort();
    left_out.dedup();
    let pull = &pull.peer.config.pull;
    let narrowed = left_out.iter().fold(pull.to_string(), |groups, pattern| format!("{groups},!{pattern}"));
    narrowed.parse().ok().filter(|_| narrowed.len() < 4000).unwrap_or_else(|| pull.clone())
}

async fn search(
    inventory: &Inventory,
    client: &mut EndpointClient<'_>,
    groups: Wildmat,
    start: Timestamp,
) -> Result<Found, Failure> {
    let (target, timeline) = (format!("news:{groups}"), inventory.timeline(groups).await?);
    let (mut search, mut answer) = (None, None);
    loop {
        let timeline = timeline.clone();
        let step = move || {
            let ours = timeline.read();
            let mut search = search.unwrap_or_else(|| Search::since(Some(start), &ours));
            answer.into_iter().for_each(|answer| search.absorb(&ours, answer));
            (search.next_request(&ours), search)
        };
        let (message, going_on) = blocking(step).await;
        let Some(message) = message else { return Ok(going_on.finish()) };
        (search, answer) =
            (Some(going_on), Some(client.post(ROUND, &Round { target: target.clone(), message }).await?));
    }
}

/// Queues the articles that only we have, as far as they may go to the peer.
async fn offer_ours(peer: &Arc<Peer>, inventory: &Inventory, have: Vec<DatedId>) -> Result<(), Failure> {
    let records =
        inventory.records(have.iter().map(|item| Some(item.id)).collect()).await?.into_iter().flatten();
    let records: Vec<_> =
        records.filter(|record| peer.config.groups.covers(record.groups.split(','))).collect();
    let dates: HashMap<_, _> = records.iter().map(|record| (&record.id, record.date)).collect();
    let ids = released(&peer.context, records.iter().map(|record| record.id.clone()).collect()).await?;
    let now = peer.context.clock.now();
    let entry = |id| {
        // An article that has only just been written is owed its privacy delay.
        let is_fresh = now - dates[&id] < HOUR;
        Entry::queued(id, now, if is_fresh { peer.release_time(None, now, now) } else { 0 })
    };
    let entries: Vec<_> = ids.into_iter().map(entry).collect();
    Ok(peer.on_disk(|peer| peer.queue(entries)).await?)
}

/// Leaves out what home has withdrawn, and what it has declined or deferred from this peer.
async fn worth_fetching(
    peer: &Arc<Peer>,
    inventory: &Inventory,
    mut need: Vec<Digest>,
) -> Result<Vec<Digest>, Failure> {
    if need.is_empty() {
        return Ok(need);
    }
    let in_ledger =
        |peer: &Peer| peer.inbound.entries().map(|entry| Ok(Digest(entry?.id.digest()))).collect();
    let (mut seen, mut wanted): (HashSet<_>, _) = (peer.on_disk(in_ledger).await?, Vec::new());
    need.retain(|&id| seen.insert(id));
    for ids in need.chunks(IDS_AT_ONCE) {
        // An article that home once had is still in its history if it was withdrawn, and not if it was lost.
        let records = inventory.records(ids.iter().copied().map(Some).collect()).await?;
        let once_held: Vec<_> = records.iter().flatten().map(|record| &record.id).collect();
        let mut known = peer.context.home.knows(&once_held).await?.into_iter();
        let lacking =
            ids.iter().zip(&records).filter(|(_, record)| record.is_none() || known.next() == Some(false));
        wanted.extend(lacking.map(|(&id, _)| id));
    }
    Ok(wanted)
}

async fn fetch(
    pull: &Pull,
    inventory: &Inventory,
    client: &mut EndpointClient<'_>,
    mut need: &[Digest],
) -> Result<(), Failure> {
    let context = &pull.peer.context;
    while !need.is_empty() {
        let asked = &need[..need.len().min(IDS_AT_ONCE)];
        let page: Page =
            client.post(BY_ID, &ById { ids: asked.iter().map(Digest::to_string).collect() }).await?;
        if page.answered == 0 {
            return Err(NntpError::Malformed("a page of articles that deals with no id".into()).into());
        }
        need = &need[page.answered.min(asked.len())..];
        let asked: HashSet<_> = asked.iter().collect();
        let decode = |copy: Copy| {
            (copy.message_id, Bytes::from(BASE64.decode(copy.article.as_bytes()).unwrap_or_default()))
        };
        let was_asked_for = |copy: &Copy| asked.contains(&Digest(copy.message_id.digest()));
        let mut copies: Vec<_> = page.articles.into_iter().filter(was_asked_for).map(decode).collect();

        // Home cancelled or replaced the known ones before we listed them. A record keeps them from being fetched again.
        let mut known =
            context.home.knows(&copies.iter().map(|(id, _)| id).collect::<Vec<_>>()).await?.into_iter();
        let withdrawn: Vec<_> = copies.extract_if(.., |_| known.next() == Some(true)).collect();
        let records =
            inventory.records(withdrawn.iter().map(|(id, _)| Some(Digest(id.digest()))).collect()).await?;
        let unrecorded = withdrawn.into_iter().zip(records).filter(|(_, record)| record.is_none());
        let (network, now) = (context.network(), context.clock.now());
        let record = move |((id, raw), _)| Some(withheld(&network.parse(&id, raw).ok()?, now));
        let records: Vec<_> = blocking(move || unrecorded.filter_map(record).collect()).await;
        if !records.is_empty() {
            inventory.enter(records).await?;
        }
        pull.deliver_copies(copies).await?;
    }
    Ok(())
}
