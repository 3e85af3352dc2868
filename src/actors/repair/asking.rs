//! Repairing home from one peer: through its endpoint if it has one, and otherwise by a full listing.

use std::collections::HashSet;
use std::sync::Arc;

use data_encoding::BASE64;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::endpoint::Client;
use super::inventory::withheld;
use super::{BY_ID, ById, Page, ROUND};
use crate::actors::peer::Pull;
use crate::actors::{Failure, Peer, Shared, Trigger, offer};
use crate::nntp::{Greeting, NntpError};
use crate::protocol::{DAY, HOUR, Timestamp, Wildmat};
use crate::repair::{DatedId, Digest, Found, Round, Search};
use crate::rules::Entry;
use crate::runtime::blocking;
use crate::store::StoreError;

const IDS_AT_ONCE: usize = 1024;

/// How a repair was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    /// By range reconciliation with the peer's endpoint.
    Negentropy,
    /// By a `NEWNEWS` over the whole retention.
    Listing,
}

impl Way {
    /// A word for metrics and reports.
    pub fn label(self) -> &'static str {
        crate::metrics::REPAIR_WAYS[self as usize]
    }
}

/// One repair.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    /// When it ended.
    pub at: Timestamp,
    /// How it was made.
    pub way: Way,
    /// False if it ran out of rounds.
    pub finished: bool,
    /// Its rounds of reconciliation.
    pub rounds: u32,
    /// The articles that it fetched.
    pub fetched: u64,
}

impl std::fmt::Display for Repair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unfinished = if self.finished { "" } else { ", unfinished: it ran out of rounds" };
        write!(f, "by {}, {} fetched{unfinished}", self.way.label(), self.fetched)
    }
}

/// Call after a pull. `trigger` is why this pass has reconciled, if it has.
pub(in crate::actors) async fn repair_if_due(
    pull: &Arc<Pull>,
    greeting: &Greeting,
    trigger: Option<Trigger>,
    is_ordered: bool,
) -> Result<(), Failure> {
    let Pull { shared, peer, terms, .. } = &**pull;
    // Key-bound state has a reconciliation of its own.
    if terms.info.policy.state_only || greeting.info.policy.state_only {
        return Ok(());
    }
    let now = shared.clock.now();
    let (since_finished, since_tried) = {
        let record = &mut *peer.record.lock();
        // The first pull has just listed everything.
        let finished = *record.repaired_at.get_or_insert(now);
        ((now - finished).abs(), (now - record.repair.map_or(finished, |repair| repair.at)).abs())
    };
    // A reconciliation for any other reason takes the daily one's place.
    let is_daily = trigger == Some(Trigger::Daily)
        || (since_tried >= DAY && (trigger.is_some() || !greeting.capabilities.reconciles()));
    let is_listing_due =
        peer.config.repair_days.is_some_and(|days| since_finished >= Timestamp::from(days.get()) * DAY);
    let retention =
        Timestamp::from(terms.info.policy.retention_days.min(greeting.info.policy.retention_days)) * DAY;
    let fetched = peer.metrics.fetched.get();

    let searched = if is_ordered || is_daily || is_listing_due {
        through_endpoint(pull, greeting, now - retention, is_ordered).await?
    } else {
        None
    };
    // Neither an endpoint that never finishes nor one that is not asked about every group may put the listing off.
    let is_whole = searched.is_some_and(|(finished, _)| finished) && !is_partial(shared, greeting);
    let (way, finished, rounds) = match searched {
        Some((finished, rounds)) if is_whole || !is_listing_due => (Way::Negentropy, finished, rounds),
        _ if is_ordered || is_listing_due => {
            pull.list_and_fetch(greeting.date - retention).await.map(|()| (Way::Listing, true, 0))?
        }
        _ => return Ok(()),
    };
    // Their posts may have been declined before they were kept, and neither way asks again for what was declined.
    pull.fetch_posts_in(&shared.partial.groups()).await?;
    shared.home.flush().await?;
    let repair = Repair {
        at: shared.clock.now(),
        way,
        finished,
        rounds,
        fetched: peer.metrics.fetched.get() - fetched,
    };
    peer.metrics.count_repair(way.label(), finished, repair.fetched);
    if finished {
        tracing::info!(
            peer = peer.config.name,
            way = way.label(),
            rounds,
            fetched = repair.fetched,
            "repaired"
        );
    } else {
        tracing::warn!(
            peer = peer.config.name,
            way = way.label(),
            rounds,
            fetched = repair.fetched,
            "the repair ran out of rounds and is unfinished"
        );
    }
    let record = &mut *peer.record.lock();
    record.repair = Some(repair);
    record.repaired_at = (is_whole || way == Way::Listing).then_some(repair.at).or(record.repaired_at);
    Ok(())
}

/// Whether the search finished, and its rounds. None if there is no working endpoint.
async fn through_endpoint(
    pull: &Arc<Pull>,
    theirs: &Greeting,
    start: Timestamp,
    thoroughly: bool,
) -> Result<Option<(bool, u32)>, Failure> {
    let Pull { shared, peer, .. } = &**pull;
    let Some(url) = &peer.config.url else { return Ok(None) };
    let mut client = Client {
        url,
        patience: shared.config.limits.patience(),
        traffic: &peer.metrics.traffic,
        connection: None,
    };
    let searched = async {
        if !client.is_offered().await? {
            return Ok(None);
        }
        shared.take_inventory(thoroughly).await?;
        // Each side expires in its own hour, so the oldest are left out.
        let found = search(shared, &mut client, common_groups(pull, theirs), start + 2 * HOUR).await?;
        let (have, offered_to) = (found.have, peer.clone());
        shared.on_disk(move |shared| offer_ours(shared, &offered_to, &have)).await?;
        let need = worth_fetching(pull, found.need).await?;
        peer.metrics.found.inc_by(need.len() as u64);
        fetch(pull, &mut client, &need).await?;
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
fn is_partial(shared: &Shared, theirs: &Greeting) -> bool {
    !(shared.config.scope.is_all() && theirs.scope.is_all())
}

/// The groups that we pull, less those that either side does not carry in full.
fn common_groups(pull: &Pull, theirs: &Greeting) -> Wildmat {
    let config = &pull.shared.config;
    let is_partial = is_partial(&pull.shared, theirs);
    let mut left_out: Vec<_> =
        config.key_bound_names.names().filter(|_| is_partial).map(|name| format!("{name}@*")).collect();
    for policy in [&pull.terms.info.policy, &theirs.info.policy] {
        left_out.extend(policy.refused_names().map(str::to_owned));
        // An exception within `excludes` cannot be expressed here; the differences are then found and declined.
        let excludes = policy.excludes.to_string();
        left_out.extend(
            excludes
                .split(',')
                .filter(|pattern| !pattern.is_empty() && !excludes.contains('!'))
                .map(str::to_owned),
        );
    }
    left_out.sort();
    left_out.dedup();
    let pull = &pull.peer.config.pull;
    let narrowed = left_out.iter().fold(pull.to_string(), |groups, pattern| format!("{groups},!{pattern}"));
    narrowed.parse().ok().filter(|_| narrowed.len() < 4000).unwrap_or_else(|| pull.clone())
}

async fn search(
    shared: &Arc<Shared>,
    client: &mut Client<'_>,
    groups: Wildmat,
    start: Timestamp,
) -> Result<Found, Failure> {
    let target = format!("news:{groups}");
    let timeline = shared.on_disk(move |shared| shared.inventory.timeline(&groups)).await?;
    let (mut search, mut answer) = (None, None);
    loop {
        let timeline = timeline.clone();
        let step = move || {
            let ours = timeline.read();
            let mut search = search.unwrap_or_else(|| Search::since(Some(start), &ours));
            answer.into_iter().for_each(|answer| search.absorb(&ours, answer));
            (search.next_request(&ours), search)
        };
        match blocking(step).await {
            (Some(message), going_on) => {
                (search, answer) = (
                    Some(going_on),
                    Some(client.post(ROUND, &Round { target: target.clone(), message }).await?),
                )
            }
            (None, ended) => return Ok(ended.finish()),
        }
    }
}

fn offer_ours(shared: &Shared, peer: &Peer, have: &[DatedId]) -> Result<(), StoreError> {
    let now = shared.clock.now();
    let mut entries = Vec::new();
    for item in have {
        let record = shared
            .inventory
            .dates
            .get(&item.id)?
            .filter(|record| peer.config.groups.covers(record.groups.split(',')));
        let Some(record) = record else { continue };
        if shared.feed_decides() && !shared.sets.fed.contains(&record.id)? {
            continue;
        }
        // One that has only just been written is owed its privacy delay.
        let due = if now - item.time < HOUR {
            now + rand::rng().random_range(0..=shared.network().privacy_delay())
        } else {
            0
        };
        entries.push(Entry::queued(record.id, now, due));
    }
    offer::queue(peer, entries)
}

/// Leaves out what home has withdrawn, and what it has declined or deferred from this peer.
async fn worth_fetching(pull: &Pull, need: Vec<Digest>) -> Result<Vec<Digest>, Failure> {
    if need.is_empty() {
        return Ok(need);
    }
    let ledger = pull.peer.inbound.clone();
    let recall = move |shared: &Shared| {
        let mut seen: HashSet<_> = ledger
            .entries()
            .map(|entry| Ok(Digest(entry?.id.digest())))
            .collect::<Result<_, StoreError>>()?;
        let unseen = need.into_iter().filter(|&id| seen.insert(id));
        unseen
            .map(|id| Ok((id, shared.inventory.dates.get(&id)?.map(|record| record.id))))
            .collect::<Result<Vec<_>, _>>()
    };
    let mut wanted = Vec::new();
    for recalled in pull.shared.on_disk(recall).await?.chunks(IDS_AT_ONCE) {
        // An article that home once had is still in its history if it was withdrawn, and not if it was lost.
        let once_held: Vec<_> = recalled.iter().filter_map(|(_, id)| id.as_ref()).collect();
        let mut known = pull.shared.home.knows(&once_held).await?.into_iter();
        wanted.extend(
            recalled
                .iter()
                .filter(|(_, id)| id.is_none() || known.next() == Some(false))
                .map(|(digest, _)| *digest),
        );
    }
    Ok(wanted)
}

async fn fetch(pull: &Arc<Pull>, client: &mut Client<'_>, mut need: &[Digest]) -> Result<(), Failure> {
    let shared = &pull.shared;
    while !need.is_empty() {
        let asked = &need[..need.len().min(IDS_AT_ONCE)];
        let page: Page =
            client.post(BY_ID, &ById { ids: asked.iter().map(Digest::to_string).collect() }).await?;
        if page.answered == 0 {
            return Err(NntpError::Malformed("a page of articles that deals with no id".into()).into());
        }
        need = &need[page.answered.min(asked.len())..];
        let asked: HashSet<_> = asked.iter().collect();
        let copies =
            page.articles.into_iter().filter(|copy| asked.contains(&Digest(copy.message_id.digest())));
        let copies: Vec<_> = copies
            .map(|copy| {
                (
                    copy.message_id,
                    bytes::Bytes::from(BASE64.decode(copy.article.as_bytes()).unwrap_or_default()),
                )
            })
            .collect();

        // Home has cancelled or replaced these before we ever listed them.
        let known = shared.home.knows(&copies.iter().map(|(id, _)| id).collect::<Vec<_>>()).await?;
        let (withdrawn, new): (Vec<_>, Vec<_>) = copies.into_iter().zip(known).partition(|(_, known)| *known);
        let remember = move |shared: &Shared| {
            let articles = withdrawn.into_iter().flat_map(|((id, raw), _)| shared.network().parse(&id, raw));
            let mut records = Vec::new();
            for article in articles {
                if shared.inventory.dates.get(&Digest(article.id().digest()))?.is_none() {
                    records.push(withheld(&article, shared.clock.now()));
                }
            }
            shared.inventory.enter(&records)
        };
        shared.on_disk(remember).await?;
        pull.deliver_copies(new.into_iter().map(|(copy, _)| copy).collect()).await?;
    }
    Ok(())
}
