//! Passing a reader's commands on to home, several at a time where they are pipelined.

use futures::FutureExt;

use super::replies;
use crate::home::{HomeError, NewsServer};
use crate::listener::admission::NEWNEWS_COST;
use crate::listener::relayed::{Form, Relayed};
use crate::listener::session::{End, Session};
use crate::listener::state;
use crate::nntp::Connection;
use crate::nntp::framing::Framing;
use crate::protocol::GroupId;

/// Pipelined commands are passed on together up to this size. The sockets hold that much, so home cannot be
/// stuck writing to us while we are stuck writing to it.
const BATCH_BYTES: usize = 32 << 10;
const BATCH_COMMANDS: usize = 256;

impl Session {
    /// Passes on `first`, and the commands that have arrived behind it and need no go-ahead.
    pub async fn relay(&mut self, first: Relayed) -> Result<(), End> {
        // Home closes an idle connection, and cannot see that the client has been busy with us.
        if !self.has_state_at_home {
            self.home.take_if(|home| home.reader.arrival().now_or_never().is_some());
        }
        self.has_state_at_home |= first.form.leaves_state();
        let mut home = match (self.home.take(), self.context.home.server().and_then(NewsServer::for_readers))
        {
            (Some(home), _) => home,
            (None, Some(endpoint)) => Box::new(endpoint.connect().await.map_err(HomeError::from)?),
            (None, None) => return Err(End::HOME_HAS_GONE),
        };
        let relayed = if first.form.is_interactive() {
            self.relay_interactive(&mut home, first).await
        } else {
            self.relay_batch(&mut home, first).await
        };
        self.home = Some(home);
        relayed
    }

    async fn relay_batch(&mut self, home: &mut Connection, first: Relayed) -> Result<(), End> {
        let (mut bytes, mut forms, mut asked_for) = (Vec::new(), Vec::new(), Vec::<GroupId>::new());
        let mut next = Some(first);
        while let Some(Relayed { line, form }) = next {
            bytes.extend_from_slice(&line);
            match &form {
                Form::Manifests => asked_for.extend(self.pass_on_lookup(&mut bytes).await?),
                Form::Group(group) | Form::ListGroup(group) => asked_for.extend(group.clone()),
                Form::NewNews(..) => self.charge(NEWNEWS_COST).await,
                _ => {}
            }
            if matches!(form, Form::ListGroup(_)) {
                bytes.extend_from_slice(replies::END_MARK.0);
            }
            self.has_state_at_home |= form.leaves_state();
            forms.push(form);
            next = if bytes.len() < BATCH_BYTES && forms.len() < BATCH_COMMANDS {
                self.next_relayed().await?
            } else {
                None
            };
        }
        self.count(forms.len() - 1).await;
        self.look_up(asked_for).await;
        home.writer.write(&bytes).await.map_err(End::home_has_gone)?;
        for form in forms {
            let (unlisted, _permit) = match &form {
                Form::NewNews(since) => self.unlisted(*since).await?,
                _ => Default::default(),
            };
            self.pass_on_reply(&mut home.reader, &form, &unlisted).await?;
        }
        Ok(())
    }

    /// Appends the block of an `XUN-MANIFESTS`, and returns its groups.
    async fn pass_on_lookup(&mut self, bytes: &mut Vec<u8>) -> Result<Vec<GroupId>, End> {
        // One that is too large becomes an empty one, which home refuses in the same way.
        let block = self.block(state::LOOKUP_BLOCK).await?.unwrap_or_default();
        Framing::LineFeed.write_block(bytes, &block);
        let asked = state::parse_lookup(&block).unwrap_or_default();
        self.charge(asked.len() / 8).await;
        Ok(asked.into_iter().filter_map(|asked| asked.group).collect())
    }
}
