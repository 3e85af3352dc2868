//! Standing in front of a server: each reader's commands go to home on a connection of that reader's own.
//!
//! That connection never logs in, and only commands whose shape we know are passed on. So a reader has at home
//! exactly the rights that it would have had there, and cannot slip in a command of its own as data.

mod command;
mod interactive;
mod replies;

use std::collections::HashSet;

use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;

pub(super) use self::command::Relayed;
use self::command::Shape;
use super::session::{End, Session};
use crate::home::HomeError;
use crate::nntp::framing::Framing;
use crate::nntp::{Connection, NntpError};
use crate::protocol::{GroupId, MessageId, Timestamp};

/// Pipelined commands are passed on together up to this size. The sockets hold that much, so home cannot be
/// stuck writing to us while we are stuck writing to it.
const BATCH_BYTES: usize = 32 << 10;
const BATCH_COMMANDS: usize = 256;

impl Session {
    /// Passes on `first`, and the commands that have arrived behind it and need no go-ahead.
    pub(super) async fn relay(&mut self, first: Relayed) -> Result<(), End> {
        // Home closes an idle connection, and cannot see that the client has been busy with us.
        if !self.has_state_at_home {
            self.home.take_if(|home| home.reader.arrival().now_or_never().is_some());
        }
        self.has_state_at_home |= first.shape.leaves_state();
        let mut home = match (self.home.take(), self.shared.home.for_readers()) {
            (Some(home), _) => home,
            (None, Some(endpoint)) => Box::new(endpoint.connect().await.map_err(HomeError::from)?),
            (None, None) => return Err(End::HOME_HAS_GONE),
        };
        let relayed = if first.shape.is_interactive() {
            self.relay_interactive(&mut home, first).await
        } else {
            self.relay_batch(&mut home, first).await
        };
        self.home = Some(home);
        relayed
    }

    async fn relay_batch(&mut self, home: &mut Connection, first: Relayed) -> Result<(), End> {
        let (mut bytes, mut shapes, mut asked_for) = (Vec::new(), Vec::new(), Vec::<GroupId>::new());
        let mut next = Some(first);
        while let Some(Relayed { line, shape }) = next {
            bytes.extend_from_slice(&line);
            match &shape {
                Shape::Manifests => asked_for.extend(self.pass_on_lookup(&mut bytes).await?),
                Shape::Group(group) | Shape::ListGroup(group) => asked_for.extend(group.clone()),
                Shape::NewNews(..) => self.charge(super::reading::NEWNEWS_COST).await,
                _ => {}
            }
            if matches!(shape, Shape::ListGroup(_)) {
                bytes.extend_from_slice(replies::END_MARK.0);
            }
            self.has_state_at_home |= shape.leaves_state();
            shapes.push(shape);
            next = if bytes.len() < BATCH_BYTES && shapes.len() < BATCH_COMMANDS {
                self.next_relayed().await?
            } else {
                None
            };
        }
        self.count(shapes.len() - 1).await;
        self.look_up(asked_for).await;
        home.writer.write(&bytes).await.map_err(End::home_has_gone)?;
        for shape in shapes {
            let (unlisted, _permit) = match &shape {
                Shape::NewNews(since) if self.shared.may_list_state().await? => self.unlisted(*since).await?,
                _ => Default::default(),
            };
            self.pass_on_reply(&mut home.reader, &shape, &unlisted).await?;
        }
        Ok(())
    }

    /// The IDs to leave out of a `NEWNEWS` answer. They can be millions, so strangers take turns at holding them.
    async fn unlisted(
        &mut self,
        since: Timestamp,
    ) -> Result<(HashSet<MessageId>, Option<OwnedSemaphorePermit>), End> {
        let turns = self.place.admission.large_requests.clone();
        let permit = if self.caller.is_stranger() { turns.acquire_owned().await.ok() } else { None };
        let unlisted = self.shared.listed_as_state(since).await?;
        let permit = permit.filter(|_| !unlisted.is_empty());
        Ok((unlisted, permit))
    }

    /// Appends the block of an `XUN-MANIFESTS`, and returns its groups.
    async fn pass_on_lookup(&mut self, bytes: &mut Vec<u8>) -> Result<Vec<GroupId>, End> {
        // One that is too large becomes an empty one, which home refuses in the same way.
        let block = self.block(super::state::LOOKUP_BLOCK).await?.unwrap_or_default();
        Framing::LineFeed.write_block(bytes, &block);
        let asked = super::state::parse_lookup(&block).unwrap_or_default();
        self.charge(asked.len() / 8).await;
        Ok(asked.into_iter().filter_map(|asked| asked.group).collect())
    }
}

impl End {
    /// To the reader it looks as it would at home.
    const HOME_HAS_GONE: Self = Self::Abruptly;

    fn home_has_gone(_: NntpError) -> Self {
        Self::HOME_HAS_GONE
    }
}
