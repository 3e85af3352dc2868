//! Which articles wait for their files, and the ledger entries that stand for them meanwhile.

use std::collections::HashSet;
use std::sync::Arc;

use super::prerequisites;
use crate::actors::context::Context;
use crate::actors::failure::Failure;
use crate::actors::files::Files;
use crate::actors::peer::{Peer, Peers};
use crate::home::Terms;
use crate::nntp::BlobState;
use crate::protocol::{Article, GroupId, Kind, MessageId, Timestamp};
use crate::rules::outbound::is_public_manifest;
use crate::rules::{Entry, Outcome, Reason};
use crate::store::StoreError;

/// Whether home would ask us for files of this article, and nothing in its batch has to follow it.
pub(super) fn may_be_held(context: &Context, terms: &Terms, article: &Article, batch: &[Article]) -> bool {
    let asks_us = || {
        let engine = terms.node.as_ref().and_then(|node| node.engine(context.keys.engine.public()));
        context.config.listen.is_some()
            && engine.is_none_or(|engine| engine.groups().matches(article.group().as_str()))
    };
    let closes_its_epoch = |other: &Article| {
        other.kind() == Kind::KeyUpdate && other.group() == article.group() && other.epoch() > article.epoch()
    };
    !terms.carried_files(article).is_empty() && asks_us() && !batch.iter().any(closes_its_epoch)
}

/// The groups that these articles update. Their held posts go first, since an update may forbid them.
pub(super) fn updated_groups(articles: &[Article]) -> HashSet<GroupId> {
    let updates = articles.iter().filter(|it| it.is_later_manifest() || it.kind() == Kind::KeyUpdate);
    updates.map(|update| update.group().clone()).collect()
}

/// Holds those of the articles that home would take and whose files it lacks. Returns their IDs.
pub(super) async fn hold(
    files: &Files,
    terms: &Terms,
    peer: &Arc<Peer>,
    articles: Vec<&Article>,
    was_pushed: bool,
) -> Result<HashSet<MessageId>, Failure> {
    let (context, home) = (&peer.context, &peer.context.home);
    let (Some(server), Some(policy)) = (home.server(), &terms.files) else { return Ok(HashSet::new()) };
    let known = home.knows(&articles.iter().map(|article| article.id()).collect::<Vec<_>>()).await?;
    let manifests = home.manifests_of(articles.iter().map(|it| it.group().clone()).collect()).await?;
    // An article that home would defer goes on, so that what it needs is fetched first.
    let as_if_deferred = articles.iter().map(|&it| (it, Outcome::Declined(Reason::Deferred))).collect();
    let needs = prerequisites::diagnose(context, terms, as_if_deferred).await?;

    let named: Vec<_> = articles.iter().flat_map(|article| policy.carried(article)).collect();
    let states = server.blob_states(&named.iter().map(|file| &file.id).collect::<Vec<_>>()).await?;
    let is_lacking = |state: &BlobState| matches!(state, BlobState::Lacking | BlobState::Collecting);
    let lacking: HashSet<_> =
        named.iter().zip(states).filter(|it| is_lacking(&it.1)).map(|it| &it.0.id).collect();

    let mut to_hold = Vec::new();
    for ((article, is_known), needs) in articles.into_iter().zip(known).zip(needs) {
        let mut wanted = policy.carried(article);
        wanted.retain(|file| lacking.contains(&file.id));
        let is_public = manifests.get(article.group()).is_some_and(is_public_manifest);
        if !is_known && is_public && needs.is_empty() && !wanted.is_empty() {
            to_hold.push((article.clone(), wanted));
        }
    }
    let held = files.hold(to_hold, peer, was_pushed, policy.stated).await?;
    let (entries, now) = (held.clone().into_iter().map(|id| (id, ())), context.clock.now());
    let waiting = move |entry: Option<Entry>, id, ()| {
        Some(entry.unwrap_or_else(|| Entry::queued(id, now, now)).after_try(Reason::AwaitsFiles, now, None))
    };
    peer.on_disk(move |peer| peer.inbound.update(entries, waiting)).await?;
    Ok(held)
}

/// Removes the entries of held articles that home now has, from the ledgers of all peers that sent them. Blocks.
pub(super) fn settle_entries(peers: &Peers, ids: &[MessageId]) -> Result<(), StoreError> {
    change_entries(peers, ids, |_, _| None)
}

/// Has the articles fetched again that are no longer held and still have such an entry, as when the copy was lost or
/// the sender renamed. Blocks.
pub(super) fn reopen_entries(peers: &Peers, ids: &[MessageId]) -> Result<(), StoreError> {
    change_entries(peers, ids, |entry, now| Some(entry.reopened(now)))
}

fn change_entries(
    peers: &Peers,
    ids: &[MessageId],
    change: fn(Entry, Timestamp) -> Option<Entry>,
) -> Result<(), StoreError> {
    for peer in peers.all().iter().filter(|it| it.inbound.totals().counts.contains_key(&Reason::AwaitsFiles))
    {
        let (entries, now) = (ids.iter().map(|id| (id.clone(), ())), peer.context.clock.now());
        peer.inbound.update(entries, |entry, _, ()| match entry {
            Some(entry) if entry.reason() == Reason::AwaitsFiles => change(entry, now),
            entry => entry,
        })?;
    }
    Ok(())
}
