//! Reading a client's commands, and gathering pipelined ones into batches.

use std::time::Duration;

use tokio::time::timeout;

use super::admission::Room;
use super::relayed::Relayed;
use super::request::Request;
use super::session::{End, Incoming, LONGEST_LINE, Session};
use crate::nntp::NntpError;

const PEER_IDLE: Duration = Duration::from_secs(600);
/// Pipelined commands of one kind that are served together, for a peer and for a stranger.
const BATCH: (usize, usize) = (256, 32);

impl Session {
    pub async fn next_request(&mut self) -> Result<Incoming, End> {
        if let Some(request) = self.next.take() {
            return Ok(request);
        }
        if !self.has_whole_line() {
            self.out.flush().await?;
            let idle = match self.place.room {
                Room::Strangers => {
                    Duration::from_secs(self.context.config.limits.reader_idle_seconds.get().into())
                }
                Room::Lobby => self.reader.timeout,
                Room::Known(_) => PEER_IDLE,
            };
            timeout(idle, self.reader.arrival()).await.map_err(|_| NntpError::Timeout)??;
        }
        let line = self.reader.line(LONGEST_LINE).await?;
        let request = Request::parse(&line);
        let is_ours = !self.relays_to_home
            || self.place.room == Room::Lobby
            || (!self.caller.is_stranger() && Relayed::is_for_the_engine(&request))
            || matches!(request, Request::Blob(_));
        Ok(if is_ours { None } else { Relayed::of(&line, &request) }
            .map_or(Incoming::Own(request), Incoming::ForHome))
    }

    /// The next command, if it has arrived already and `belongs` in a batch that has `size` commands so far.
    pub async fn next_in_batch(
        &mut self,
        size: usize,
        belongs: impl Fn(&Request) -> bool,
    ) -> Result<Option<Request>, End> {
        if size >= (if self.caller.is_stranger() { BATCH.1 } else { BATCH.0 }) || !self.has_whole_line() {
            return Ok(None);
        }
        match self.next_request().await? {
            Incoming::Own(next) if belongs(&next) => return Ok(Some(next)),
            other => self.next = Some(other),
        }
        Ok(None)
    }

    /// The next command, if it has arrived already and can go to home together with others.
    pub async fn next_relayed(&mut self) -> Result<Option<Relayed>, End> {
        if self.has_whole_line() {
            match self.next_request().await? {
                Incoming::ForHome(next) if !next.form.is_interactive() => return Ok(Some(next)),
                other => self.next = Some(other),
            }
        }
        Ok(None)
    }

    fn has_whole_line(&self) -> bool {
        memchr::memchr(b'\n', self.reader.unread()).is_some()
    }
}
