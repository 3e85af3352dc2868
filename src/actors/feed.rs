//! The feed actor, which hears of the articles that reach a home server by other ways than through us.
//!
//! `XUN-WATCH` is quick but may drop events; `NEWNEWS` closes its gaps; and the server's own feed to the
//! listener is the slow, durable backstop. A plain server has no `XUN-WATCH`, and a feed that is quick.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep, timeout_at};

use super::announce::{Announcer, Origin};
use super::context::Context;
use super::failure::Failure;
use super::fetch::Intake;
use super::health::Observation;
use super::supervisor::{Actor, Address, Mailbox, Supervisor};
use crate::home::{HomeError, NewsServer};
use crate::nntp::NntpError;
use crate::protocol::{DAY, MessageId, Network, Timestamp, Wildmat};
use crate::runtime::blocking;
use crate::store::{Arrival, StoreError, try_filter};

/// The name under which the store keeps home's time at the last catch-up.
const CURSOR: &str = "feed";
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);
const CATCH_UP_EVERY: Duration = Duration::from_secs(15 * 60);
/// The server drops events only once this many are waiting.
const WATCH_QUEUE: usize = 1000;
/// Once events may have been dropped, a lull this long is the moment to catch up.
const LULL: Duration = Duration::from_secs(1);

/// The feed actor owns the cursor, which is kept in the store.
struct FeedActor {
    announcer: Arc<Announcer>,
    intake: Arc<Intake>,
}

impl Actor for FeedActor {}

impl FeedActor {
    async fn catch_up(&mut self) -> Result<(), Failure> {
        let Announcer { context, peers, .. } = &*self.announcer;
        // Beside a node, the peers' articles may be waiting for a manifest that it has received.
        let is_needed = context.home.network().await? == Network::Unseenet || peers.any_is_fed();
        if context.home.server().is_none() || !is_needed {
            return Ok(());
        }
        let cursor: Option<Timestamp> = context.on_disk(|context| context.store.get(CURSOR)).await?;
        if context.feed_decides() {
            return if cursor.is_none() { self.move_cursor(context.clock.now()).await } else { Ok(()) };
        }
        let (home_time, now) = (context.home.date().await?, context.clock.now());
        let (everything, delay) = (Wildmat::everything(), context.network().privacy_delay());
        let mut listed = context.home.news(&everything, cursor.unwrap_or(home_time).min(home_time)).await?;
        let mut recent: Option<HashSet<MessageId>> = None;
        while let Some(ids) = listed.try_next().await? {
            let ids = self.unheard(ids).await?;
            if recent.is_none() && !ids.is_empty() {
                let listed = context.home.news(&everything, home_time - delay).await?;
                recent = Some(listed.try_concat().await?.into_iter().collect());
            }
            // What home has had for longer than the privacy delay need not wait again.
            let (young, old) =
                ids.into_iter().partition(|id| recent.as_ref().is_some_and(|ids| ids.contains(id)));
            self.announcer.announce_ids(old, Origin::Home { first_seen: now - delay }).await?;
            self.announcer.announce_ids(young, Origin::Home { first_seen: now }).await?;
        }
        self.move_cursor(home_time).await
    }

    async fn watched(&mut self, ids: Vec<MessageId>) -> Result<(), Failure> {
        self.announcer.announce_ids(self.unheard(ids).await?, Origin::Watched).await
    }

    async fn move_cursor(&mut self, time: Timestamp) -> Result<(), Failure> {
        Ok(self.intake.context.on_disk(move |context| context.store.put(CURSOR, &time)).await?)
    }

    /// Those of `ids` that are news to us.
    async fn unheard(&self, ids: Vec<MessageId>) -> Result<Vec<MessageId>, Failure> {
        let ids = self.intake.context.on_disk(|context| unrecorded(context, ids)).await?;
        if ids.is_empty() {
            return Ok(ids);
        }
        // Home reports what we hand in ourselves before we have recorded where that came from.
        self.intake.wait_for_delivery().await;
        Ok(self.intake.context.on_disk(|context| unrecorded(context, ids)).await?)
    }
}

fn unrecorded(context: &Context, ids: Vec<MessageId>) -> Result<Vec<MessageId>, StoreError> {
    let now = context.clock.now();
    try_filter(ids, |id| match context.tables.arrivals.get(id)? {
        // Home lists the state of its groups every time. A renewed record keeps that from becoming news again.
        Some(arrival) if now - arrival.listed > DAY => {
            context.tables.arrivals.set([(id, Some(&Arrival { listed: now, ..arrival }))]).map(|()| false)
        }
        arrival => Ok(arrival.is_none()),
    })
}

/// The way to the feed actor, and the way in for home's own feed.
#[derive(Clone)]
pub(crate) struct Feed {
    actor: Address<FeedActor>,
    announcer: Arc<Announcer>,
    intake: Arc<Intake>,
}

impl Feed {
    pub(super) fn start(supervisor: &Supervisor, announcer: Arc<Announcer>, intake: Arc<Intake>) -> Self {
        let mailbox = Mailbox::new();
        let feed = Self { actor: mailbox.address(), announcer: announcer.clone(), intake: intake.clone() };
        supervisor.start("feed", mailbox, move || FeedActor {
            announcer: announcer.clone(),
            intake: intake.clone(),
        });
        feed
    }

    /// Queues what home has received since the cursor. The first time, that is nothing but its groups.
    pub(super) async fn catch_up(&self) -> Result<(), Failure> {
        self.actor.ask(async |actor| actor.catch_up().await).await?
    }

    /// The watch task: tells the actor of all that a home server accepts. Ends at once for the embedded store.
    pub(super) async fn watch(&self) {
        while let Some(server) = self.intake.context.home.server() {
            let Err(failure) = self.follow(server).await;
            self.announcer.health.note_failure(Some(&failure)).await;
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn follow(&self, server: &NewsServer) -> Result<Infallible, Failure> {
        let mut events = server.watch().await?;
        loop {
            self.catch_up().await?;
            let (next_catch_up, mut heard) = (Instant::now() + CATCH_UP_EVERY, 0);
            let deadline = |heard| {
                if heard < WATCH_QUEUE { next_catch_up } else { next_catch_up.min(Instant::now() + LULL) }
            };
            while let Ok(ids) = timeout_at(deadline(heard), events.next()).await {
                let ids = ids.unwrap_or(Err(HomeError::Link(NntpError::Closed)))?;
                heard += ids.len();
                self.actor.ask(async |actor| actor.watched(ids).await).await??;
            }
        }
    }

    /// Whether each article that home offers is queued for the peers already. If any is, that is on disk on return.
    pub async fn has_heard_of(&self, ids: Vec<MessageId>) -> Result<Vec<bool>, Failure> {
        self.announcer.health.note(Observation::FeedOffered).await;
        // Whether the feed decides depends on home's kind, so that must be known.
        self.intake.context.home.network().await?;
        let look = move |context: &Context| {
            let has_heard_of = |id| match context.feed_decides() {
                true => context.tables.fed.contains(id),
                false => Ok(context.tables.arrivals.get(id)?.is_some()),
            };
            let heard = ids.iter().map(has_heard_of).collect::<Result<Vec<_>, _>>()?;
            if heard.contains(&true) { context.store.sync().map(|()| heard) } else { Ok(heard) }
        };
        Ok(self.intake.context.on_disk(look).await?)
    }

    /// Queues articles from home's own feed, which leaves out local groups. On return, that is on disk.
    ///
    /// None stands for an article that was too large to be read.
    pub async fn receive(&self, copies: Vec<(MessageId, Option<Bytes>)>) -> Result<(), Failure> {
        let heard = self.has_heard_of(copies.iter().map(|(id, _)| id.clone()).collect()).await?;
        let context = &self.intake.context;
        let (network, now) = (context.network(), context.clock.now());
        if context.feed_decides() {
            // The feed offers what we hand in ourselves before we have recorded where that came from.
            self.intake.wait_for_delivery().await;
            // If the feed is switched off later, catching up begins where it stopped offering.
            self.actor.ask(async move |actor| actor.move_cursor(now).await).await??;
        }
        let new = copies.into_iter().zip(heard).filter(|(_, heard)| !heard).map(|(copy, _)| copy);
        let parse =
            move |(id, raw): (_, Option<_>)| raw.and_then(|raw| network.parse(&id, raw).ok()).ok_or(id);
        let parsed: Vec<_> = blocking(move || new.map(parse).collect()).await;
        self.announcer.announce(&parsed.iter().flatten().collect::<Vec<_>>(), Origin::HomesFeed).await?;
        let unread = parsed.into_iter().filter_map(Result::err).collect();
        self.announcer.announce_unread(unread, Origin::HomesFeed).await?;
        context.make_durable().await
    }
}
