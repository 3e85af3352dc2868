//! The feed actor, which hears of the articles that reach a home server by other ways than through us.
//!
//! `XUN-WATCH` is quick but may drop events; `NEWNEWS` closes its gaps; and the server's own feed to the
//! listener is the slow, durable backstop. A plain server has no `XUN-WATCH`, and a feed that is quick.

mod announce;
mod recovery;
mod unlisted;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Supervised, WrapFuture};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep, timeout_at};

pub(super) use self::announce::Origin;
use super::{Failure, FeedEvidence, Shared};
use crate::home::{HomeError, NotRead};
use crate::nntp::NntpError;
use crate::protocol::{DAY, Kind, MessageId, Network, Timestamp, Wildmat};
use crate::store::{Arrival, StoreError};

const CURSOR: &str = "feed";
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);
const CATCH_UP_EVERY: Duration = Duration::from_secs(15 * 60);
/// The server drops events only once this many are waiting.
const WATCH_QUEUE: usize = 1000;
/// After that many, a lull this long is the moment to ask what was dropped.
const LULL: Duration = Duration::from_secs(1);
/// Articles read from home at a time.
pub(super) const READ_AT_ONCE: usize = 128;

pub(super) struct FeedActor(pub Arc<Shared>);

impl Actor for FeedActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let shared = self.0.clone();
        let keep_following = async move {
            loop {
                if let Err(Failure::Home(error)) = follow(&shared).await {
                    shared.home_failed(&error);
                }
                sleep(RECONNECT_PAUSE).await;
            }
        };
        context.spawn(keep_following.into_actor(self));

        let shared = self.0.clone();
        let recall_blobs = async move {
            // Following reports it if home is down.
            while shared.recall_blobs().await.is_err() {
                sleep(RECONNECT_PAUSE).await;
            }
        };
        context.spawn(recall_blobs.into_actor(self));
    }
}

impl Supervised for FeedActor {}

async fn follow(shared: &Arc<Shared>) -> Result<Infallible, Failure> {
    let mut events = shared.home.watch().await?;
    loop {
        shared.catch_up().await?;
        let (next_catch_up, mut heard) = (Instant::now() + CATCH_UP_EVERY, 0);
        let deadline = |heard| {
            if heard < WATCH_QUEUE { next_catch_up } else { next_catch_up.min(Instant::now() + LULL) }
        };
        while let Ok(ids) = timeout_at(deadline(heard), events.next()).await {
            let ids = ids.unwrap_or(Err(HomeError::Link(NntpError::Closed)))?;
            heard += ids.len();
            shared.pass_on(shared.unheard(ids).await?, Origin::Watched).await?;
        }
    }
}

impl Shared {
    /// Queues what home has received since this was last done. The first time, that is nothing but its groups.
    pub(super) async fn catch_up(self: &Arc<Self>) -> Result<(), Failure> {
        // Beside a node, the peers' articles may be waiting for a manifest that it has received.
        let is_needed = self.home.network().await? == Network::Unseenet || self.sends_to_anybody();
        if !self.home.has_other_sources() || !is_needed {
            return Ok(());
        }
        let cursor: Option<Timestamp> = self.on_disk(|shared| shared.store.get(CURSOR)).await?;
        if self.feed_decides() {
            return if cursor.is_none() { self.move_cursor_past_feed().await } else { Ok(()) };
        }
        let (home_time, now) = (self.home.date().await?, self.clock.now());
        let (everything, delay) = (Wildmat::everything(), self.network().privacy_delay());
        let mut listed =
            self.home.news(&everything, cursor.map_or(home_time, |cursor| cursor.min(home_time))).await?;
        let mut recent: Option<HashSet<MessageId>> = None;
        while let Some(ids) = listed.try_next().await? {
            let ids = self.unheard(ids).await?;
            if ids.is_empty() {
                continue;
            }
            // What home has had for longer than the privacy delay need not wait again.
            let recent = match &mut recent {
                Some(recent) => recent,
                None => recent.insert(
                    self.home
                        .news(&everything, home_time - delay)
                        .await?
                        .try_concat()
                        .await?
                        .into_iter()
                        .collect(),
                ),
            };
            let (young, old) = ids.into_iter().partition(|id| recent.contains(id));
            self.pass_on(old, Origin::Home { first_seen: now - delay }).await?;
            self.pass_on(young, Origin::Home { first_seen: now }).await?;
        }
        Ok(self.on_disk(move |shared| shared.store.put(CURSOR, &home_time)).await?)
    }

    /// If the feed is switched off later, catching up begins where it stopped offering.
    async fn move_cursor_past_feed(self: &Arc<Self>) -> Result<(), Failure> {
        Ok(self.on_disk(|shared| shared.store.put(CURSOR, &shared.clock.now())).await?)
    }

    /// Whether each of home's articles is queued for the peers already. If any is, that is on disk on return.
    pub async fn has_heard_of(self: &Arc<Self>, ids: Vec<MessageId>) -> Result<Vec<bool>, Failure> {
        *self.feed.lock() = FeedEvidence { last_offer: Some(self.clock.now()), owed_since: None };
        // Whether the feed decides depends on home's kind.
        self.home.network().await?;
        let look = move |shared: &Self| {
            let has_heard_of = |id| match shared.feed_decides() {
                true => shared.sets.fed.contains(id),
                false => Ok(shared.arrivals.get(id)?.is_some()),
            };
            let heard = ids.iter().map(has_heard_of).collect::<Result<Vec<_>, StoreError>>()?;
            if heard.contains(&true) { shared.store.sync().map(|()| heard) } else { Ok(heard) }
        };
        Ok(self.on_disk(look).await?)
    }

    /// Queues articles from home's own feed, which leaves out local groups. On return, that is on disk.
    ///
    /// None stands for an article that was too large to be read.
    pub async fn receive_from_home(
        self: &Arc<Self>,
        copies: Vec<(MessageId, Option<Bytes>)>,
    ) -> Result<(), Failure> {
        let heard = self.has_heard_of(copies.iter().map(|(id, _)| id.clone()).collect()).await?;
        let network = self.network();
        if self.feed_decides() {
            // The feed offers what we hand in ourselves before we have recorded where that came from.
            self.intake.caught_up().await?;
            self.move_cursor_past_feed().await?;
        }
        let new = copies.into_iter().zip(heard).filter(|(_, heard)| !heard).map(|(copy, _)| copy);
        let parse =
            move |(id, raw): (_, Option<_>)| raw.and_then(|raw| network.parse(&id, raw).ok()).ok_or(id);
        let parsed: Vec<_> = crate::runtime::blocking(move || new.map(parse).collect()).await;
        self.announce(&parsed.iter().flatten().collect::<Vec<_>>(), Origin::HomesFeed).await?;
        self.announce_unread(parsed.into_iter().filter_map(Result::err).collect(), Origin::HomesFeed).await?;
        self.make_durable().await
    }

    /// Those of home's articles that others may read through the engine.
    pub async fn shareable(self: &Arc<Self>, ids: Vec<MessageId>) -> Result<Vec<MessageId>, Failure> {
        self.home.network().await?;
        if !self.feed_decides() {
            return Ok(ids);
        }
        let keep_fed = move |shared: &Self| {
            ids.into_iter()
                .filter_map(|id| shared.sets.fed.contains(&id).map(|is_fed| is_fed.then_some(id)).transpose())
                .collect()
        };
        Ok(self.on_disk(keep_fed).await?)
    }

    /// Those of `ids` that are news to us.
    async fn unheard(self: &Arc<Self>, mut ids: Vec<MessageId>) -> Result<Vec<MessageId>, Failure> {
        let now = self.clock.now();
        let unrecorded = move |shared: &Self, ids: Vec<MessageId>| {
            let mut unrecorded = Vec::new();
            for id in ids {
                match shared.arrivals.get(&id)? {
                    None => unrecorded.push(id),
                    // Home lists the state of its groups every time, and it must not turn into news again.
                    Some(arrival) if now - arrival.listed > DAY => {
                        shared.arrivals.insert([&id], &Arrival { listed: now, ..arrival })?
                    }
                    Some(_) => {}
                }
            }
            Ok(unrecorded)
        };
        ids = self.on_disk(move |shared| unrecorded(shared, ids)).await?;
        if !ids.is_empty() {
            // Home reports what we hand in ourselves before we have recorded where that came from.
            self.intake.caught_up().await?;
            ids = self.on_disk(move |shared| unrecorded(shared, ids)).await?;
        }
        Ok(ids)
    }

    async fn pass_on(self: &Arc<Self>, ids: Vec<MessageId>, origin: Origin<'_>) -> Result<(), Failure> {
        for ids in ids.chunks(READ_AT_ONCE) {
            let read = self.home.parsed(&ids.iter().collect::<Vec<_>>()).await?;
            // A removal may be a local group's, which nothing shows any more. Only home's feed can vouch for one.
            let articles: Vec<_> =
                read.iter().flatten().filter(|article| article.kind() != Kind::Removal).collect();
            self.announce(&articles, origin).await?;
            let may_be_there = |read: &Result<_, _>| match read {
                Ok(_) => false,
                Err(NotRead::Gone) => self.network() == Network::Plain,
                Err(_) => true,
            };
            let unread = ids.iter().zip(&read).filter(|(_, read)| may_be_there(read));
            self.announce_unread(unread.map(|(id, _)| id.clone()).collect(), origin).await?;
        }
        Ok(())
    }
}
