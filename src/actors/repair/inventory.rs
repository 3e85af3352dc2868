//! The engine's copy of which articles home has, by date.
//!
//! It is made when repair first needs it. New articles are added as they are announced, and a full listing
//! from home, at most hourly, shows what has gone.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::TryStreamExt;
use parking_lot::{Mutex, RwLock};

use crate::actors::{Failure, Shared};
use crate::protocol::{Article, DAY, HOUR, Kind, MessageId, Timestamp, Wildmat};
use crate::repair::{DatedId, Digest, Timeline};
use crate::store::{Dated, Dates, Store, StoreError};

/// Sets of groups whose timeline is kept in memory, at 40 bytes an article.
const TARGETS: usize = 8;
const LISTING_HOLDS: Timestamp = HOUR;
/// Announced articles that wait to be entered. More are left to the next listing.
const MOST_UNENTERED: usize = 100_000;
const READ_AT_ONCE: usize = 128;

pub(in crate::actors) type SharedTimeline = Arc<RwLock<Timeline>>;

pub(in crate::actors) struct Inventory {
    pub(super) dates: Dates,
    /// The most recently used last. Held while records and timelines are brought into line.
    timelines: Mutex<VecDeque<(Wildmat, SharedTimeline)>>,
    /// When home's articles were last listed. Held while that is done.
    listed: tokio::sync::Mutex<Option<Timestamp>>,
    is_in_use: AtomicBool,
    unentered: Mutex<Vec<MessageId>>,
}

impl Inventory {
    pub fn open(store: &Store) -> Result<Self, StoreError> {
        Ok(Self {
            dates: Dates::open(store)?,
            timelines: Mutex::default(),
            listed: Default::default(),
            is_in_use: AtomicBool::new(false),
            unentered: Mutex::default(),
        })
    }

    /// Notes articles that home has just accepted.
    pub fn note(&self, articles: &[&Article]) {
        let mut unentered = self.unentered.lock();
        if self.is_in_use.load(Ordering::Relaxed) && unentered.len() < MOST_UNENTERED {
            unentered.extend(articles.iter().map(|article| article.id().clone()));
        }
    }

    /// The timeline of the articles in these groups. Blocks.
    pub fn timeline(&self, groups: &Wildmat) -> Result<SharedTimeline, StoreError> {
        let mut timelines = self.timelines.lock();
        let kept =
            timelines.iter().position(|(target, _)| target == groups).and_then(|at| timelines.remove(at));
        let timeline = match kept {
            Some((_, timeline)) => timeline,
            None => {
                let records = self.dates.all().filter(|record| {
                    record.as_ref().map_or(true, |record| record.is_shared && is_in(record, groups))
                });
                Arc::new(RwLock::new(
                    records.map(|record| record.map(|record| item(&record))).collect::<Result<_, _>>()?,
                ))
            }
        };
        timelines.push_back((groups.clone(), timeline.clone()));
        if timelines.len() > TARGETS {
            timelines.pop_front();
        }
        Ok(timeline)
    }

    /// Stores records, and has the timelines follow. Blocks.
    pub fn enter(&self, records: &[Dated]) -> Result<(), StoreError> {
        let timelines = self.timelines.lock();
        self.dates.put(records)?;
        for (groups, timeline) in &*timelines {
            let items = |is_shared| {
                records
                    .iter()
                    .filter(|record| record.is_shared == is_shared && is_in(record, groups))
                    .map(item)
                    .collect()
            };
            timeline.write().change(items(true), items(false));
        }
        Ok(())
    }

    /// Compares the records with home's listing, sorted by id. Returns what is to be entered. Blocks.
    fn compare(
        &self,
        listed: Vec<(Digest, MessageId)>,
        forget_before: Timestamp,
    ) -> Result<Vec<MessageId>, StoreError> {
        let (mut listed, mut new, mut gone, mut outdated) =
            (listed.into_iter().peekable(), Vec::new(), Vec::new(), Vec::new());
        for record in self.dates.all() {
            let record = record?;
            let digest = Digest(record.id.digest());
            new.extend(std::iter::from_fn(|| listed.next_if(|(id, _)| *id < digest)).map(|(_, id)| id));
            match (listed.next_if(|(id, _)| *id == digest), record.is_shared) {
                (Some(_), true) => {}
                // It may have come back. One that is held and not shared is looked at again, to no effect.
                (Some((_, id)), false) => new.push(id),
                (None, true) => gone.push(Dated { is_shared: false, ..record }),
                (None, false) => outdated.extend((record.since < forget_before).then_some(record.id)),
            }
        }
        new.extend(listed.map(|(_, id)| id));
        self.enter(&gone)?;
        self.dates.forget(&outdated)?;
        Ok(new)
    }
}

fn is_in(record: &Dated, groups: &Wildmat) -> bool {
    groups.covers(record.groups.split(','))
}

fn item(record: &Dated) -> DatedId {
    DatedId::of(record.date, &record.id)
}

impl Shared {
    /// Brings the inventory up to date. With `thoroughly`, home lists its articles however lately it did so.
    pub(super) async fn take_inventory(self: &Arc<Self>, thoroughly: bool) -> Result<(), Failure> {
        let mut listed_at = self.inventory.listed.lock().await;
        self.inventory.is_in_use.store(true, Ordering::Relaxed);
        let now = self.clock.now();
        let mut new = std::mem::take(&mut *self.inventory.unentered.lock());
        let is_listed = thoroughly
            || new.len() >= MOST_UNENTERED
            || listed_at.is_none_or(|at| !(0..LISTING_HOLDS).contains(&(now - at)));
        // Until all are entered: what a failure drops is then found by the next listing.
        let before = listed_at.take();
        if is_listed {
            let start =
                now - (Timestamp::from(self.home.terms().await?.info.policy.retention_days) + 2) * DAY;
            let ids = self.home.news(&Wildmat::everything(), start).await?.try_concat().await?;
            let compare = move |shared: &Self| {
                let mut listed: Vec<_> = ids.into_iter().map(|id| (Digest(id.digest()), id)).collect();
                listed.sort_unstable_by_key(|(digest, _)| *digest);
                listed.dedup_by_key(|(digest, _)| *digest);
                shared.inventory.compare(listed, start)
            };
            new = self.on_disk(compare).await?;
        }
        for ids in new.chunks(64 * READ_AT_ONCE) {
            let mut records = Vec::new();
            for ids in ids.chunks(READ_AT_ONCE) {
                records.extend(self.date(ids, now).await?);
            }
            self.on_disk(move |shared| shared.inventory.enter(&records)).await?;
        }
        *listed_at = if is_listed { Some(now) } else { before };
        Ok(())
    }

    async fn date(self: &Arc<Self>, ids: &[MessageId], now: Timestamp) -> Result<Vec<Dated>, Failure> {
        let articles: Vec<_> =
            self.home.parsed(&ids.iter().collect::<Vec<_>>()).await?.into_iter().flatten().collect();
        let manifests = self
            .home
            .manifests_of(articles.iter().map(|article| article.group().clone()).collect::<Vec<_>>())
            .await?;
        let shareable: HashSet<_> = self.shareable(ids.to_vec()).await?.into_iter().collect();
        let record = |article: &Article| {
            // Without a manifest, as after a removal, nothing shows that the group is not local.
            let is_public = self.network().may_leave(article, manifests.get(article.group())) == Some(true);
            Dated {
                is_shared: is_public && article.kind() != Kind::Removal && shareable.contains(article.id()),
                ..withheld(article, now)
            }
        };
        Ok(articles.iter().map(record).collect())
    }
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
