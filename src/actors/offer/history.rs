//! Lining a chunk up with the rest of the backlog, for the groups whose manifest or key is changing.
//!
//! The rule is [`crate::rules::order`]. Home's numbering of a group's articles shows in which order it took them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::screen::Screen;
use crate::actors::failure::Failure;
use crate::actors::peer::Peer;
use crate::protocol::{Article, GroupId, Kind, MINUTE, MessageId, Timestamp};
use crate::rules::order::{Role, turns};
use crate::rules::{Entry, Reason};
use crate::store::{Ledger, StoreError};

/// The most waiting articles of changing groups that one chunk reads. Later chunks take up the rest.
const MOST_LINED_UP: usize = 1024;

/// What the changing groups mean for one chunk.
#[derive(Default)]
pub(super) struct History {
    /// Each article's place in its group.
    pub places: HashMap<MessageId, usize>,
    /// The waiting articles whose turn it is, from this chunk or not.
    pub due: Vec<(Entry, Article)>,
    /// The waiting articles that must not go with this chunk, not even as prerequisites.
    pub later: HashSet<MessageId>,
}

impl History {
    /// Looks into the groups of `articles` that are changing, and postpones the entries that must wait.
    pub async fn of(peer: &Arc<Peer>, screen: &Screen<'_>, articles: &[Article]) -> Result<Self, Failure> {
        let mut history = Self::default();
        let groups = changing_groups(peer, screen, articles).await?;
        let (home, now) = (&peer.context.home, peer.context.clock.now());
        let Some(server) = home.server().filter(|_| !groups.is_empty()) else { return Ok(history) };
        let lists = server.articles_in(&groups).await?;
        history.places = lists.iter().flat_map(|ids| ids.iter().cloned().zip(0..)).collect();
        let look_up =
            move |peer: &Peer| lists.into_iter().map(|ids| waiting(&peer.outbound, ids, now)).collect();
        let groups: Vec<Vec<Entry>> = peer.on_disk(look_up).await?;

        let (mut room, mut postponed) = (MOST_LINED_UP, Vec::new());
        // A lone article has nothing to be lined up with.
        for mut entries in groups.into_iter().filter(|entries| entries.len() > 1) {
            let rest = entries.split_off(room.min(entries.len()));
            room -= entries.len();
            let read = home.parsed(&entries.iter().map(|entry| &entry.id).collect::<Vec<_>>()).await?;
            let read: Vec<_> =
                entries.into_iter().zip(read).filter_map(|(entry, read)| Some((entry, read.ok()?))).collect();
            if read.is_empty() {
                continue;
            }
            let mut roles: Vec<_> = read
                .iter()
                .map(|(entry, article)| {
                    (Role::of(article, screen.manifest_of(article)), earliest(entry, now))
                })
                .collect();
            roles.extend(rest.first().map(|_| (Role::Post, now)));
            for ((entry, article), turn) in read.into_iter().zip(turns(&roles)) {
                match turn {
                    Some(time) if time > now => postponed.push((entry.id, time)),
                    Some(_) => history.due.push((entry, article)),
                    None => {}
                }
            }
            let latest = roles.iter().map(|&(_, time)| time).max().unwrap_or(now);
            postponed.extend(rest.into_iter().map(|entry| (entry.id, latest)));
        }
        history.later = postponed.iter().map(|(id, _)| id.clone()).collect();
        postponed.retain(|&(_, time)| time > now);
        peer.on_disk(move |peer| {
            peer.outbound.update(postponed, |entry, _, time| Some(entry?.postponed(time)))
        })
        .await?;
        Ok(history)
    }
}

/// The groups of `articles` for which a later manifest or key update waits, or which have an old manifest here.
async fn changing_groups(
    peer: &Arc<Peer>,
    screen: &Screen<'_>,
    articles: &[Article],
) -> Result<Vec<GroupId>, Failure> {
    let is_update = |article: &&Article| match article.kind() {
        Kind::KeyUpdate => article.epoch() > Some(1),
        _ => {
            article.is_later_manifest() || Role::of(article, screen.manifest_of(article)) == Role::OldManifest
        }
    };
    let manifests = articles.iter().filter_map(|article| screen.manifest_of(article));
    let updates: HashSet<_> = articles
        .iter()
        .chain(manifests)
        .chain(&screen.key_updates(articles).await?)
        .filter(is_update)
        .map(|update| (update.group().clone(), update.id().clone()))
        .collect();
    if updates.is_empty() {
        return Ok(Vec::new());
    }
    let with_waiting_update = move |Peer { outbound: ledger, .. }: &Peer| {
        let mut groups = BTreeSet::new();
        for (group, id) in updates {
            groups.extend(ledger.get(&id)?.filter(|entry| entry.reason().is_undecided()).map(|_| group));
        }
        Ok(groups.into_iter().collect())
    };
    Ok(peer.on_disk(with_waiting_update).await?)
}

/// The undecided entries of these articles. Blocks.
fn waiting(ledger: &Ledger, ids: Vec<MessageId>, now: Timestamp) -> Result<Vec<Entry>, StoreError> {
    let mut entries = Vec::new();
    for id in ids {
        entries.extend(ledger.get(&id)?.filter(|entry| entry.reason().is_undecided()));
    }
    // Articles that the peer keeps putting off must not fill every chunk.
    if entries.len() > MOST_LINED_UP {
        entries.retain(|entry| entry.due() <= Some(now) || entry.tried() < Some(now - MINUTE));
    }
    Ok(entries)
}

/// An update may cut a retry's wait short, but never a privacy delay.
fn earliest(entry: &Entry, now: Timestamp) -> Timestamp {
    entry.due().filter(|_| entry.reason() == Reason::Queued).map_or(now, |due| due.max(now))
}
