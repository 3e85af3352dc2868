//! One client's connection: reading its commands, and answering them in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::admission::{Admission, Place, Room};
use super::login::{Caller, Login};
use super::output::Output;
use super::relay::Relayed;
use super::request::{Request, Selector};
use super::transit::Offer;
use crate::actors::{Failure, Promised, Shared};
use crate::nntp::{Connection, NntpError, Reader, format_time};
use crate::protocol::GroupId;

/// A longer command line gets 501; one longer than this ends the connection.
pub(super) const LONGEST_LINE: usize = 16 << 10;
/// A block past its limit is read on for this long, so that it can be answered; then the connection ends.
const LONGEST_EXCESS: usize = 1 << 20;
/// A stranger's block needs a permit to grow past this.
const LARGE_BLOCK: usize = 1 << 20;
const PEER_IDLE: Duration = Duration::from_secs(600);
/// Pipelined commands of one kind that are served together, for a peer and for a stranger.
const BATCH: (usize, usize) = (256, 32);

pub(super) struct Session {
    pub shared: Arc<Shared>,
    pub reader: Reader,
    pub out: Output,
    pub place: Place,
    pub caller: Caller,
    pub login: Login,
    pub promised: Promised,
    /// The selected group, where home is no server.
    pub group: Option<GroupId>,
    /// This client's own connection to a home server, once it has needed one.
    pub home: Option<Box<Connection>>,
    /// Whether a new connection in its place would lack a selected group or a staged blob.
    pub has_state_at_home: bool,
    /// Whether home is a server, which answers reading commands itself.
    pub is_in_front: bool,
    pub rounds: usize,
    pub lookups: VecDeque<Instant>,
    /// A command that was read while gathering a batch and did not belong in it.
    next: Option<Incoming>,
}

/// A command, and who answers it.
enum Incoming {
    Own(Request),
    ForHome(Relayed),
}

/// Why a session ends.
pub(super) enum End {
    /// With this last line.
    Saying(&'static str),
    /// The client has gone, stalled or passed a limit.
    Broken(NntpError),
    /// We cannot serve now.
    Failed(Failure),
    /// The same, in the middle of an answer, where no status line can follow.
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

impl From<crate::home::HomeError> for End {
    fn from(error: crate::home::HomeError) -> Self {
        Self::Failed(error.into())
    }
}

impl Session {
    pub fn new(shared: Arc<Shared>, admission: &Arc<Admission>, socket: TcpStream) -> Self {
        let Connection { reader, writer } = Connection::new(socket, shared.config.limits.patience(), None);
        shared.metrics.listener_connections.inc();
        Self {
            is_in_front: shared.home.for_readers().is_some(),
            home: None,
            has_state_at_home: false,
            promised: shared.nothing_promised(),
            shared,
            reader,
            out: Output { writer, buffer: Vec::new() },
            place: admission.admit(),
            caller: Caller::Stranger,
            login: Login::default(),
            group: None,
            rounds: 0,
            lookups: VecDeque::new(),
            next: None,
        }
    }

    pub async fn run(mut self) {
        self.out.line(if self.is_in_front { "200 instep ready" } else { "201 instep ready" });
        let evicted = self.place.evicted.clone();
        match evicted.run_until_cancelled(self.converse()).await {
            Some(End::Saying(line)) => self.out.line(line),
            Some(End::Failed(failure)) => {
                tracing::debug!("closing a client's connection: {failure}");
                self.out.line("400 not serving now; try again later");
            }
            Some(End::Broken(error @ NntpError::TooLarge(_))) if let Caller::Peer(peer) = &self.caller => {
                peer.metrics.errors[error.kind()].inc();
                tracing::warn!(peer = peer.config.name, "closing the peer's connection: it {error}");
            }
            Some(End::Abruptly) => {}
            Some(End::Broken(_)) | None => return,
        }
        // Nothing is left to do about a client that does not take its last words.
        let _ = evicted.run_until_cancelled(self.out.flush()).await;
    }

    async fn converse(&mut self) -> End {
        loop {
            if let Err(end) = self.serve_next().await {
                return end;
            }
        }
    }

    async fn serve_next(&mut self) -> Result<(), End> {
        let request = match self.next_request().await? {
            Incoming::Own(request) => request,
            // This connection began before home's kind was known.
            Incoming::ForHome(_) if self.shared.home.network().await?.trusts_addresses() => {
                return Err(End::Saying("400 connect again"));
            }
            Incoming::ForHome(command) => {
                self.check_login()?;
                self.count(1).await;
                return self.relay(command).await;
            }
        };
        self.check_standing(&request)?;
        self.shared.metrics.listener_commands.inc();
        self.charge(usize::from(!request.is_login())).await;
        match request {
            _ if request.reads_home() && self.must_log_in().await? => self.out.line("480 log in first"),
            Request::Read(part, Selector::Id(id)) => {
                let mut reads = vec![(part, id)];
                while let Some(Request::Read(part, Selector::Id(id))) = self
                    .next_in_batch(reads.len(), |next| matches!(next, Request::Read(_, Selector::Id(_))))
                    .await?
                {
                    reads.push((part, id));
                }
                self.count(reads.len() - 1).await;
                self.read_by_id(reads).await?;
            }
            Request::Check(_) | Request::TakeThis(_) => {
                let mut offers = vec![Offer::read(self, request).await?];
                while let Some(next) = self
                    .next_in_batch(offers.len(), |next| {
                        matches!(next, Request::Check(_) | Request::TakeThis(_))
                    })
                    .await?
                {
                    offers.push(Offer::read(self, next).await?);
                }
                self.count(offers.len() - 1).await;
                self.stream(offers).await?;
            }
            Request::IHave(id) => self.ihave(id).await?,
            Request::Read(part, Selector::Numbers(first, last)) => {
                self.read_by_number(&part, first..=last).await?
            }
            Request::Read(part, Selector::Current) => self.read_by_number(&part, 1..=1).await?,
            Request::Group(group) => self.select(group).await?,
            Request::NewNews(groups, since) => self.new_news(&groups, since).await?,
            Request::Removals => self.removals().await?,
            Request::Reconcile => self.reconcile().await?,
            Request::Manifests => self.manifests().await?,
            Request::Blob(id) => self.blob(&id).await?,
            Request::Peer(key) => self.challenge(key).await,
            Request::PeerProof(proof) => self.log_in_by_key(&proof).await?,
            Request::User(name) => self.name_user(name),
            Request::Pass(password) => self.log_in_by_password(&password).await?,
            Request::Capabilities => self.capabilities().await?,
            Request::ListNodeInfo => self.node_info().await?,
            Request::Date => {
                self.out.line(format!("111 {}", format_time(self.shared.home.date().await?, "")))
            }
            Request::ListHeaders => self.out.block("215 any header", b":"),
            Request::Help => self.help(),
            Request::ModeReader => self.out.line("201 no posting here"),
            Request::ModeStream => self.out.line("203 streaming permitted"),
            Request::Quit => return Err(End::Saying("205 bye")),
            Request::Empty => {}
            Request::Malformed => self.out.line("501 wrong arguments"),
            Request::Unknown => self.out.line("500 unknown command"),
        }
        Ok(self.out.flush_if_full().await?)
    }

    async fn next_request(&mut self) -> Result<Incoming, End> {
        if let Some(request) = self.next.take() {
            return Ok(request);
        }
        if !self.has_whole_line() {
            self.out.flush().await?;
            let idle = match self.place.room {
                Room::Strangers => {
                    Duration::from_secs(self.shared.config.limits.reader_idle_seconds.get().into())
                }
                Room::Lobby => self.reader.patience,
                Room::Known(_) => PEER_IDLE,
            };
            timeout(idle, self.reader.arrival()).await.map_err(|_| NntpError::Timeout)??;
        }
        let line = self.reader.line(LONGEST_LINE).await?;
        let request = Request::parse(&line);
        let is_ours = !self.is_in_front
            || self.place.room == Room::Lobby
            || (!self.caller.is_stranger() && Relayed::is_for_the_engine(&request))
            || matches!(&request, Request::Blob(id) if self.shared.expects_blob(id));
        Ok(if is_ours { None } else { Relayed::of(&line, &request) }
            .map_or(Incoming::Own(request), Incoming::ForHome))
    }

    /// The next command, if it has arrived already and `belongs` in a batch that has `size` commands so far.
    async fn next_in_batch(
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
                Incoming::ForHome(next) if !next.shape.is_interactive() => return Ok(Some(next)),
                other => self.next = Some(other),
            }
        }
        Ok(None)
    }

    fn has_whole_line(&self) -> bool {
        memchr::memchr(b'\n', self.reader.unread()).is_some()
    }

    /// Counts commands, and charges for them.
    pub async fn count(&mut self, commands: usize) {
        self.shared.metrics.listener_commands.inc_by(commands as u64);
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
        self.shared.metrics.listener_turned_away.with_label_values(&[reason]).inc();
    }

    /// The block that follows a command, or None if it is larger than `limit`.
    pub async fn block(&mut self, limit: usize) -> Result<Option<Bytes>, End> {
        let (mut block, mut size, mut _permit) = (Vec::new(), 0, None);
        loop {
            let piece = self.reader.piece().await?;
            size += piece.lines.len();
            if size > limit + LONGEST_EXCESS {
                return Err(NntpError::TooLarge(limit).into());
            }
            if piece.is_last && size == piece.lines.len() {
                return Ok((size <= limit).then_some(piece.lines));
            }
            if size <= limit {
                if size > LARGE_BLOCK && _permit.is_none() && self.caller.is_stranger() {
                    _permit = self.place.admission.large_requests.clone().acquire_owned().await.ok();
                }
                block.extend_from_slice(&piece.lines);
            }
            if piece.is_last {
                return Ok((size <= limit).then(|| block.into()));
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared.metrics.listener_connections.dec();
    }
}
