//! One client's connection, and what all connections share.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::admission::{Admission, Place};
use super::output::Output;
use super::relayed::Relayed;
use super::request::Request;
use super::snapshots::Snapshots;
use crate::actors::{Context, Failure, Feed, Files, Intake, Partial, Peer, Peers, PushIntake};
use crate::home::{HomeError, NewsServer, Terms};
use crate::memory::{Account, Draw, LONGEST_WAIT, footprint};
use crate::nntp::framing::Framing;
use crate::nntp::{Connection, NntpError, Reader};
use crate::protocol::{Challenge, GroupId, MAX_ARTICLE, Network, PublicKey};

/// A longer command line gets 501; one longer than this ends the connection.
pub(super) const LONGEST_LINE: usize = 16 << 10;
/// A block past its limit is read on for this long, so that it can be answered; then the connection ends.
const LONGEST_EXCESS: usize = 1 << 20;
/// A connection may hold this much without waiting for it. The limits on connections bound the sum.
const SMALL_DRAW: usize = footprint(1, MAX_ARTICLE + 1024);

/// The ways to the actors that connections need.
pub(super) struct Listener {
    pub peers: Peers,
    pub intake: Arc<Intake>,
    pub feed: Feed,
    pub files: Files,
    pub partial: Option<Partial>,
    pub admission: Arc<Admission>,
    pub snapshots: Snapshots,
    /// The terms of a home that was seen to list no key-bound state.
    pub lists_no_state: Mutex<Option<Arc<Terms>>>,
}

pub(super) struct Session {
    pub context: Arc<Context>,
    pub listener: Arc<Listener>,
    pub reader: Reader,
    pub out: Output,
    pub place: Place,
    pub caller: Caller,
    pub login: Login,
    pub pushes: PushIntake,
    /// The selected group, where home is no server.
    pub group: Option<GroupId>,
    /// This client's own connection to a home server, once it has needed one.
    pub home: Option<Box<Connection>>,
    /// Whether a new connection in its place would lack a selected group or a staged blob.
    pub has_state_at_home: bool,
    /// Whether home is a server, which answers reading commands itself.
    pub relays_to_home: bool,
    pub rounds: usize,
    pub lookups: VecDeque<Instant>,
    /// A command that was read while gathering a batch and did not belong in it.
    pub next: Option<Incoming>,
}

/// A command, and who answers it.
pub(super) enum Incoming {
    Own(Request),
    ForHome(Relayed),
}

#[derive(Clone)]
pub(super) enum Caller {
    Stranger,
    Peer(Arc<Peer>),
    Home,
}

impl Caller {
    pub fn is_stranger(&self) -> bool {
        matches!(self, Self::Stranger)
    }
}

#[derive(Default)]
pub(super) struct Login {
    pub challenge: Option<(PublicKey, Challenge)>,
    pub user: Option<String>,
    pub failures: u64,
}

pub(super) enum End {
    /// We end it with this last line.
    Saying(&'static str),
    /// The client has gone, stalled or passed a limit.
    Broken(NntpError),
    Failed(Failure),
    /// We cannot go on in the middle of an answer, where no status line can follow.
    Abruptly,
}

impl From<NntpError> for End {
    fn from(error: NntpError) -> Self {
        Self::Broken(error)
    }
}

impl From<Failure> for End {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<HomeError> for End {
    fn from(error: HomeError) -> Self {
        Self::Failed(error.into())
    }
}

impl End {
    /// When home's connection breaks, so does the reader's, as it would without the relay.
    pub const HOME_HAS_GONE: Self = Self::Abruptly;

    pub fn home_has_gone(_: NntpError) -> Self {
        Self::HOME_HAS_GONE
    }
}

impl Session {
    pub fn new(listener: &Arc<Listener>, socket: TcpStream) -> Self {
        let context = listener.intake.context.clone();
        let Connection { mut reader, writer } =
            Connection::new(socket, context.config.limits.timeout(), None);
        reader.set_frugal(true);
        context.metrics.listener_connections.inc();
        Self {
            relays_to_home: context.home.server().and_then(NewsServer::for_readers).is_some(),
            home: None,
            has_state_at_home: false,
            pushes: PushIntake::new(&listener.intake),
            context,
            listener: listener.clone(),
            reader,
            out: Output { writer, buffer: Vec::new() },
            place: listener.admission.admit(),
            caller: Caller::Stranger,
            login: Login::default(),
            group: None,
            rounds: 0,
            lookups: VecDeque::new(),
            next: None,
        }
    }

    pub async fn count(&mut self, commands: usize) {
        self.context.metrics.listener_commands.inc_by(commands as u64);
        self.charge(commands).await;
    }

    /// Holds a stranger to the rate limit, for work that is worth this many commands.
    pub async fn charge(&mut self, commands: usize) {
        if self.caller.is_stranger() && self.place.admission.pace(commands).await {
            self.turned_away("rate");
        }
        // Pipelined commands that are answered from memory would otherwise keep the thread.
        tokio::task::consume_budget().await;
    }

    pub fn turned_away(&self, reason: &str) {
        self.context.metrics.listener_turned_away.with_label_values(&[reason]).inc();
    }

    /// Makes the connection divide blocks as home would have.
    pub async fn frame_as_home_does(&mut self) -> Result<(), HomeError> {
        let framing = match self.context.home.network().await? {
            Network::Unseenet => Framing::LineFeed,
            Network::Plain => Framing::Crlf,
        };
        self.reader.set_framing(framing);
        self.out.writer.framing = framing;
        Ok(())
    }

    /// Only peers may compress, since each such connection takes a third of a megabyte.
    pub fn may_compress(&self) -> bool {
        matches!(self.caller, Caller::Peer(_)) && !self.reader.is_inflating()
    }

    /// `COMPRESS` (RFC 8054 §2.2).
    pub async fn compress(&mut self, is_deflate: bool) -> Result<(), End> {
        match (self.may_compress(), is_deflate) {
            (false, _) => self.out.line("502 compression is for peers, once"),
            (true, false) => self.out.line("503 only DEFLATE"),
            (true, true) => {
                self.out.line("206 compressing");
                self.out.flush().await?;
                self.reader.inflate();
                self.out.writer.deflate();
            }
        }
        Ok(())
    }

    /// The most bytes of an article that are read into memory.
    pub fn article_limit(&self) -> usize {
        self.context.largest_article() + 1024
    }

    /// What the caller's requests draw on.
    pub fn account(&self) -> Account {
        match &self.caller {
            Caller::Stranger => self.context.memory.strangers.account(),
            Caller::Peer(peer) => peer.calls.clone(),
            Caller::Home => self.context.memory.peers.account(),
        }
    }

    /// Waits for this much memory. The session must hold no other draw.
    pub async fn draw(&mut self, bytes: usize) -> Arc<Draw> {
        let account = self.account();
        if bytes > SMALL_DRAW {
            let mut draw = pin!(account.draw(bytes));
            if let Ok(draw) = timeout(LONGEST_WAIT, &mut draw).await {
                return draw;
            }
            if self.caller.is_stranger() {
                self.turned_away("memory");
                return draw.await;
            }
        }
        account.draw_at_once(bytes)
    }

    /// Waits for the memory for one article. A batch then grows for as long as its draw has room.
    pub async fn draw_for_articles(&mut self) -> Arc<Draw> {
        self.draw(footprint(1, self.article_limit())).await
    }

    /// The block that follows a command, or None if it is larger than `limit`.
    pub async fn block(&mut self, limit: usize) -> Result<Option<Bytes>, End> {
        let (mut pieces, mut block) = (Pieces::within(limit), Vec::new());
        while let Some(lines) = pieces.next(&mut self.reader).await? {
            block.push(lines);
        }
        Ok((!pieces.is_too_large())
            .then(|| if block.len() == 1 { block.swap_remove(0) } else { block.concat().into() }))
    }
}

/// Reads the block that follows a command, a piece at a time.
pub(super) struct Pieces {
    limit: usize,
    size: usize,
    pub has_ended: bool,
}

impl Pieces {
    pub fn within(limit: usize) -> Self {
        Self { limit, size: 0, has_ended: false }
    }

    /// The next whole lines. Those past the limit are dropped.
    pub async fn next(&mut self, reader: &mut Reader) -> Result<Option<Bytes>, NntpError> {
        while !self.has_ended {
            let piece = reader.piece().await?;
            (self.size, self.has_ended) = (self.size + piece.lines.len(), piece.is_last);
            if self.size > self.limit + LONGEST_EXCESS {
                return Err(NntpError::TooLarge(self.limit));
            }
            if !self.is_too_large() {
                return Ok(Some(piece.lines));
            }
        }
        Ok(None)
    }

    pub fn is_too_large(&self) -> bool {
        self.size > self.limit
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.context.metrics.listener_connections.dec();
    }
}
