//! A connection to one server that is opened on demand, and reopened if it ends in mid-batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, RwLock};
use tokio::time::Instant;

use super::client::{Pipeline, Replies};
use super::{Answers, Command, Endpoint, Greeting, Lost, NntpError, Reply};
use crate::reconcile::wire::READER_ROUNDS;

/// A command fails after ending this many connections in a row. Its last try has a connection to itself.
const MOST_TRIES: usize = 3;
/// This many connections may end in a row with no reply at all before the server counts as failing.
const MOST_UNANSWERED: usize = 16;
/// After this many timeouts in a row, the server counts as failing.
const MOST_TIMEOUTS: usize = 2;
/// Readers may send 60 `XUN-MANIFESTS` a minute (UN-RFC 0041 §5). The margin is for delays on the way.
const READER_LOOKUPS: (usize, Duration) = (60, Duration::from_secs(70));

/// Sends commands to one server, for any number of callers at once. A connection that failed is never reused.
pub struct Link {
    endpoint: Endpoint,
    session: Mutex<Option<Dialled>>,
    unanswered_connections: AtomicUsize,
    timeouts: AtomicUsize,
    lookups: Mutex<VecDeque<Instant>>,
    /// Write-locked between a command and its continuation, to keep other commands out.
    turn: RwLock<()>,
}

struct Dialled {
    client: Pipeline,
    greeting: Arc<Greeting>,
    rounds: usize,
}

impl Link {
    /// Creates the link without connecting.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            session: Mutex::default(),
            unanswered_connections: AtomicUsize::new(0),
            timeouts: AtomicUsize::new(0),
            lookups: Mutex::default(),
            turn: RwLock::default(),
        }
    }

    /// What the server said when the present connection was opened.
    pub async fn greeting(&self) -> Result<Arc<Greeting>, NntpError> {
        Ok(self.connect(0).await?.1)
    }

    pub(super) fn largest_article(&self) -> usize {
        self.endpoint.largest_article
    }

    /// Makes the next command reconnect.
    pub async fn hang_up(&self) {
        *self.session.lock().await = None;
    }

    pub async fn one(&self, command: Command) -> Result<Reply, NntpError> {
        self.all(&[command]).await?.pop().ok_or(NntpError::Closed)
    }

    /// The replies to all commands, which must be safe to repeat.
    pub async fn all(&self, commands: &[Command]) -> Result<Vec<Reply>, NntpError> {
        self.run(commands, 0).await.complete()
    }

    /// Like [`Self::all`], but one failing command does not hold up the others.
    pub async fn each(&self, commands: &[Command]) -> Answers<Reply> {
        self.run(commands, 0).await
    }

    /// One `XUN-RECONCILE` round. A reader's rounds are spread over as many connections as they need.
    pub(super) async fn round(&self, command: Command) -> Result<Reply, NntpError> {
        self.run(&[command], 1).await.complete()?.pop().ok_or(NntpError::Closed)
    }

    /// Sends `command` and, if it is answered with `go_ahead`, `body` on the same connection. Returns the
    /// last reply.
    pub(super) async fn with_go_ahead(
        &self,
        command: Command,
        go_ahead: u16,
        body: Command,
    ) -> Result<Result<Reply, Lost>, NntpError> {
        let _turn = self.turn.write().await;
        for _ in 0..MOST_TRIES {
            let (client, _) = self.connect(0).await?;
            let mut outcome = client.send(std::slice::from_ref(&command)).await;
            if outcome.replies.first().is_some_and(|reply| reply.code == go_ahead) {
                outcome = client.send(std::slice::from_ref(&body)).await;
            }
            match (outcome.replies.pop(), outcome.error) {
                (Some(reply), _) => {
                    self.note_reply();
                    return Ok(Ok(reply));
                }
                (None, Some(NntpError::Closed) | None) => {}
                (None, Some(error @ NntpError::Unavailable(_))) => return Err(error),
                (None, Some(error)) => return Ok(Err(Lost::Failed(error))),
            }
        }
        Ok(Err(Lost::Failed(NntpError::Closed)))
    }

    /// Waits for the readers' rate limit on manifest lookups.
    pub(super) async fn pace_lookup(&self) {
        let (count, period) = READER_LOOKUPS;
        let mut lookups = self.lookups.lock().await;
        if lookups.len() == count {
            tokio::time::sleep_until(lookups[0] + period).await;
            lookups.pop_front();
        }
        lookups.push_back(Instant::now());
    }

    async fn run(&self, commands: &[Command], rounds: usize) -> Answers<Reply> {
        let mut outcomes = Vec::with_capacity(commands.len());
        let mut tries = 0;
        let failure = loop {
            let unanswered = &commands[outcomes.len()..];
            if unanswered.is_empty() {
                break None;
            }
            let sent = if tries + 1 == MOST_TRIES {
                self.send_alone(&unanswered[0]).await
            } else {
                self.send(unanswered, rounds).await
            };
            let outcome = match sent {
                Ok(outcome) => outcome,
                Err(error) => break Some(error),
            };
            let is_cut_short = outcome.replies.len() < unanswered.len();
            if !outcome.replies.is_empty() {
                tries = 0;
                self.note_reply();
            }
            outcomes.extend(outcome.replies.into_iter().map(Ok));
            match outcome.error {
                Some(NntpError::Timeout) => {
                    tries = 0;
                    outcomes.push(Err(Lost::Failed(NntpError::Timeout)));
                    if self.has_timed_out_too_often() {
                        break Some(NntpError::Timeout);
                    }
                }
                Some(error @ (NntpError::Unavailable(_) | NntpError::TempFile(_))) => break Some(error),
                Some(NntpError::NoRoom) if unanswered[0].draw.is_some() => break Some(NntpError::NoRoom),
                Some(NntpError::NoRoom) => {}
                Some(NntpError::TooLarge(limit)) => outcomes.push(Err(Lost::TooLarge(limit))),
                Some(error) if tries + 1 == MOST_TRIES => {
                    tries = 0;
                    outcomes.push(Err(Lost::Failed(error)));
                }
                Some(_) => tries += 1,
                None if is_cut_short => {}
                None => break None,
            }
        };
        Answers { outcomes, failure }
    }

    fn note_reply(&self) {
        self.unanswered_connections.store(0, Ordering::Relaxed);
        self.timeouts.store(0, Ordering::Relaxed);
    }

    /// Counts a timeout. Returns whether the server now counts as failing.
    pub(super) fn has_timed_out_too_often(&self) -> bool {
        self.timeouts.fetch_add(1, Ordering::Relaxed) + 1 >= MOST_TIMEOUTS
    }

    async fn send(&self, commands: &[Command], rounds: usize) -> Result<Replies, NntpError> {
        let _turn = self.turn.read().await;
        Ok(self.connect(rounds).await?.0.send(commands).await)
    }

    /// Sends a command on a connection of its own. A shared connection can lose earlier replies when it ends, so it
    /// does not show which command was the cause.
    async fn send_alone(&self, command: &Command) -> Result<Replies, NntpError> {
        Ok(match self.endpoint.open().await?.0.ask(command.clone()).await {
            Ok(reply) => Replies { replies: vec![reply], error: None },
            Err(error) => Replies { replies: Vec::new(), error: Some(error) },
        })
    }

    async fn connect(&self, rounds: usize) -> Result<(Pipeline, Arc<Greeting>), NntpError> {
        let mut current = self.session.lock().await;
        let has_room =
            |session: &Dialled| session.greeting.logged_in || session.rounds + rounds <= READER_ROUNDS;
        let session = match current.take() {
            Some(session) if session.client.is_open() && has_room(&session) => session,
            ended => {
                if ended.is_some_and(|session| !session.client.is_open())
                    && self.unanswered_connections.fetch_add(1, Ordering::Relaxed) >= MOST_UNANSWERED
                {
                    self.unanswered_connections.store(0, Ordering::Relaxed);
                    return Err(NntpError::Closed);
                }
                let (connection, greeting) = self.endpoint.open().await?;
                Dialled { client: Pipeline::spawn(connection), greeting: Arc::new(greeting), rounds: 0 }
            }
        };
        let session = current.insert(session);
        session.rounds += rounds;
        Ok((session.client.clone(), session.greeting.clone()))
    }
}
