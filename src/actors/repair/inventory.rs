//! The inventory actor, which keeps the engine's copy of which articles home has, by date.
//!
//! The copy is made when repair first needs it. New articles are added as they are announced, and a full listing
//! from home, at most hourly, shows what has gone.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use lru::LruCache;
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};

use crate::actors::announce::{Origin, Subscriber};
use crate::actors::context::{Context, Part, READ_AT_ONCE};
use crate::actors::failure::Failure;
use crate::actors::sharing::released;
use crate::actors::supervisor::{Actor, Address, Mailbox, Supervisor};
use crate::protocol::{Article, DAY, HOUR, MessageId, Timestamp, Wildmat};
use crate::repair::{DatedId, Digest, Timeline};
use crate::rules::outbound::{is_public, needs_known_origin};
use crate::store::{Dated, StoreError};

/// Sets of groups whose timeline is cached, at 40 bytes an article.
const TIMELINES: NonZeroUsize = NonZeroUsize::new(8).unwrap();
const LISTING_HOLDS: Timestamp = HOUR;
/// Announced articles that wait to be entered. More are left to the next listing.
const MOST_UNENTERED: usize = 100_000;

/// A timeline that the actor keeps up to date and searches read.
pub(super) type SharedTimeline = Arc<RwLock<Timeline>>;
/// Where announced articles go once the inventory is in use. A listing can take minutes, so they are no messages.
type Inbox = Option<mpsc::Sender<MessageId>>;

struct InventoryActor {
    context: Arc<Context>,
    timelines: LruCache<String, (Wildmat, SharedTimeline)>,
    /// When home's articles were last listed.
    listed: Option<Timestamp>,
    inbox: watch::Sender<Inbox>,
    unentered: Option<mpsc::Receiver<MessageId>>,
}

impl Actor for InventoryActor {}

impl InventoryActor {
    async fn update(&mut self, thoroughly: bool) -> Result<(), Failure> {
        let unentered = self.unentered.get_or_insert_with(|| {
            let (inbox, unentered) = mpsc::channel(MOST_UNENTERED);
            self.inbox.send_replace(Some(inbox));
            unentered
        });
        let mut new: Vec<_> = std::iter::from_fn(|| unentered.try_recv().ok()).collect();
        // The time of the listing is unset until all is entered, so that a failure is followed by a new listing.
        let (now, before) = (self.context.clock.now(), self.listed.take());
        let holds = |at: &Timestamp| {
            !thoroughly && new.len() < MOST_UNENTERED && (0..LISTING_HOLDS).contains(&(now - at))
        };
        let before = before.filter(holds);
        if before.is_none() {
            let start = now - self.context.home.terms().await?.retention() - 2 * DAY;
            let listed = self.context.home.news(&Wildmat::everything(), start).await?.try_concat().await?;
            let gone;
            (new, gone) = self.context.on_disk(move |context| compare(context, listed, start)).await?;
            self.enter(gone).await?;
        }
        for ids in new.chunks(64 * READ_AT_ONCE) {
            let mut records = Vec::new();
            let mut rest = ids;
            while let Some(part) = self.context.read_part(&mut rest).await? {
                records.extend(self.records_of(part, now).await?);
            }
            self.enter(records).await?;
        }
        self.listed = before.or(Some(now));
        Ok(())
    }

    async fn records_of(&self, part: Part<'_>, now: Timestamp) -> Result<Vec<Dated>, Failure> {
        let (home, network) = (&self.context.home, self.context.network());
        let (ids, articles): (_, Vec<_>) = (part.ids, part.articles.into_iter().flatten().collect());
        let manifests =
            home.manifests_of(articles.iter().map(|article| article.group().clone()).collect()).await?;
        let released: HashSet<_> = released(&self.context, ids.to_vec()).await?.into_iter().collect();
        let record = |article: &Article| {
            let may_leave =
                is_public(network, article, manifests.get(article.group())) && !needs_known_origin(article);
            Dated { is_shared: may_leave && released.contains(article.id()), ..withheld(article, now) }
        };
        Ok(articles.iter().map(record).collect())
    }

    async fn enter(&mut self, records: Vec<Dated>) -> Result<(), StoreError> {
        let timelines: Vec<_> = self.timelines.iter().map(|(_, timeline)| timeline.clone()).collect();
        let enter = move |Context { tables, .. }: &Context| {
            let digests: Vec<_> = records.iter().map(|record| record.id.digest()).collect();
            tables.dates.set(digests.iter().zip(records.iter().map(Some)))?;
            for (groups, timeline) in timelines {
                let items =
                    |is_shared| records.iter().filter_map(|it| item(it, is_shared, &groups)).collect();
                timeline.write().change(items(true), items(false));
            }
            Ok(())
        };
        self.context.on_disk(enter).await
    }

    async fn timeline(&mut self, groups: Wildmat) -> Result<SharedTimeline, StoreError> {
        let (name, wanted) = (groups.to_string(), groups.clone());
        if let Some((_, timeline)) = self.timelines.get(&name) {
            return Ok(timeline.clone());
        }
        let read = move |Context { tables, .. }: &Context| {
            tables
                .dates
                .all()
                .filter_map(|row| row.map(|(_, it)| item(&it, true, &wanted)).transpose())
                .collect()
        };
        let timeline = Arc::new(RwLock::new(self.context.on_disk(read).await?));
        self.timelines.put(name, (groups, timeline.clone()));
        Ok(timeline)
    }
}

#[derive(Clone)]
pub(crate) struct Inventory {
    pub(super) context: Arc<Context>,
    actor: Address<InventoryActor>,
    inbox: watch::Receiver<Inbox>,
}

#[async_trait]
impl Subscriber for Inventory {
    async fn accepted(&self, articles: &[&Article], _: Origin<'_>) -> Result<(), Failure> {
        if let Some(inbox) = &*self.inbox.borrow() {
            // A full or closed inbox makes the actor list home's articles anew.
            let _ = articles.iter().try_for_each(|article| inbox.try_send(article.id().clone()));
        }
        Ok(())
    }
}

impl Inventory {
    pub fn start(supervisor: &Supervisor, context: Arc<Context>) -> Self {
        let ((publisher, inbox), own) = (watch::channel(None), context.clone());
        let actor = supervisor.start("inventory", Mailbox::new(), move || {
            let (context, timelines) = (own.clone(), LruCache::new(TIMELINES));
            InventoryActor { context, timelines, listed: None, inbox: publisher.clone(), unentered: None }
        });
        Self { context, actor, inbox }
    }

    /// Brings the inventory up to date. With `thoroughly`, home lists its articles however lately it did so.
    pub(super) async fn update(&self, thoroughly: bool) -> Result<(), Failure> {
        self.actor.ask(async move |actor| actor.update(thoroughly).await).await?
    }

    /// The timeline of the shared articles in these groups.
    pub(super) async fn timeline(&self, groups: Wildmat) -> Result<SharedTimeline, Failure> {
        Ok(self.actor.ask(async |actor| actor.timeline(groups).await).await??)
    }

    /// Stores records, and has the timelines follow.
    pub(super) async fn enter(&self, records: Vec<Dated>) -> Result<(), Failure> {
        Ok(self.actor.ask(async |actor| actor.enter(records).await).await??)
    }

    pub(super) async fn records(&self, ids: Vec<Option<Digest>>) -> Result<Vec<Option<Dated>>, Failure> {
        let read = move |Context { tables, .. }: &Context| {
            ids.iter().map(|id| id.map_or(Ok(None), |id| tables.dates.get(&id.0))).collect()
        };
        Ok(self.context.on_disk(read).await?)
    }
}

/// Compares the records with home's listing. Returns the articles to be read, and the records of those that are gone.
fn compare(
    context: &Context,
    listed: Vec<MessageId>,
    forget_before: Timestamp,
) -> Result<(Vec<MessageId>, Vec<Dated>), StoreError> {
    let mut listed: Vec<_> = listed.into_iter().map(|id| (id.digest(), id)).collect();
    listed.sort_unstable_by_key(|(digest, _)| *digest);
    listed.dedup_by_key(|(digest, _)| *digest);
    let (mut listed, mut new, mut gone, mut outdated) =
        (listed.into_iter().peekable(), Vec::new(), Vec::new(), Vec::new());
    for row in context.tables.dates.all() {
        let (digest, record) = row?;
        new.extend(std::iter::from_fn(|| listed.next_if(|(id, _)| *id < digest)).map(|(_, id)| id));
        match (listed.next_if(|(id, _)| *id == digest), record.is_shared) {
            (Some(_), true) => {}
            // The article may have come back. One that is held and not shared is read again, to no effect.
            (Some((_, id)), false) => new.push(id),
            (None, true) => gone.push(Dated { is_shared: false, ..record }),
            (None, false) => outdated.extend((record.since < forget_before).then_some(digest)),
        }
    }
    new.extend(listed.map(|(_, id)| id));
    context.tables.dates.remove(&outdated).map(|()| (new, gone))
}

/// The record's item, if it is in these groups and is shared or not as asked.
fn item(record: &Dated, is_shared: bool, groups: &Wildmat) -> Option<DatedId> {
    let matches = record.is_shared == is_shared && groups.covers(record.groups.split(','));
    matches.then(|| DatedId::of(record.date, &record.id))
}

/// The record of an article that is not to be served or fetched.
pub(super) fn withheld(article: &Article, now: Timestamp) -> Dated {
    Dated {
        id: article.id().clone(),
        // Both sides must agree on the date, so one that cannot be read puts the article outside every search.
        date: article.date().unwrap_or_default(),
        groups: article.groups().collect::<Vec<_>>().join(","),
        is_shared: false,
        since: now,
    }
}
