//! Opening a connection: greeting, capabilities, login, and what the server says of itself.

use std::time::{Duration, Instant};

use super::acks::Acks;
use super::framing::{Framing, lines};
use super::{Address, Command, Connection, Mode, NntpError, Reply, Traffic, parse_time};
use crate::protocol::{Challenge, MAX_ARTICLE, Network, NodeInfo, Policy, PublicKey, SecretKey, Timestamp};
use crate::reconcile::Scope;

const SMALL_BLOCK: usize = 1 << 20;
/// A server that answers sooner is on this machine or its local network, where compressing only costs time.
const FAR: Duration = Duration::from_millis(20);

/// A server and all that it takes to talk to it.
#[derive(Clone)]
pub struct Endpoint {
    pub address: Address,
    /// The SOCKS5 proxy on the way, if any.
    pub proxy: Option<Address>,
    pub credentials: Credentials,
    /// The timeout for connecting, reading and writing.
    pub timeout: Duration,
    /// The counters for the bytes sent and received.
    pub traffic: Option<Traffic>,
    pub mode: Mode,
    /// The network that the server must belong to, if known.
    pub network: Option<Network>,
    /// The most bytes in an article that we take from it.
    pub largest_article: usize,
    /// Whether to ask for compression, if the server is far away.
    pub compresses: bool,
}

/// Ways of logging in. With neither, we are a reader.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Our key, and for whom it may sign a challenge (UN-RFC 0016 §4).
    pub key: Option<(SecretKey, Trusted)>,
    /// User and password, used where the key is not accepted.
    pub password: Option<(String, String)>,
}

/// The server keys whose challenges we sign. A proof for another key could be relayed to that key's owner.
#[derive(Clone)]
pub enum Trusted {
    /// A peer's configured key.
    Only(PublicKey),
    /// Any key but the peers'. This is for home, whose key is not configured.
    AnyBut(Vec<PublicKey>),
}

#[derive(Clone, Debug, Default)]
pub struct Capabilities(Vec<String>);

impl Capabilities {
    pub fn has(&self, label: &str) -> bool {
        self.arguments(label).is_some()
    }

    pub fn lines(&self) -> &[String] {
        &self.0
    }

    /// The first argument of this label.
    pub fn value<T: std::str::FromStr>(&self, label: &str) -> Option<T> {
        self.arguments(label)?.next()?.parse().ok()
    }

    /// Whether the server answers `XUN-RECONCILE` in the version that we speak.
    pub fn reconciles(&self) -> bool {
        self.arguments("UNSEENET-RECONCILE")
            .is_some_and(|mut versions| versions.any(|version| version == "1"))
    }

    /// Whether the list is empty, as from a server older than RFC 3977.
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The program and its version.
    pub(super) fn implementation(&self) -> String {
        self.arguments("IMPLEMENTATION").into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Infers a plain server's framing from its `IMPLEMENTATION`.
    fn plain_framing(&self) -> Framing {
        match self.value::<String>("IMPLEMENTATION").as_deref() {
            Some("INN" | "instep") => Framing::Crlf,
            _ => Framing::Unknown,
        }
    }

    /// The server's network, or None if it lists no capabilities.
    fn network(&self) -> Option<Network> {
        let is_unseenet = self.0.iter().any(|line| line.to_ascii_uppercase().starts_with("UNSEENET"));
        (!self.is_empty()).then_some(if is_unseenet { Network::Unseenet } else { Network::Plain })
    }

    fn arguments(&self, label: &str) -> Option<impl Iterator<Item = &str>> {
        let mut words = self.0.iter().map(|line| line.split_ascii_whitespace());
        words.find_map(|mut words| words.next()?.eq_ignore_ascii_case(label).then_some(words))
    }

    pub(super) fn command() -> Command {
        Command::new("CAPABILITIES", "").with_block(101, SMALL_BLOCK)
    }

    /// Reads the list from a reply. A server older than RFC 3977 gives an empty one.
    pub(super) fn from_reply(reply: &Reply) -> Self {
        Self(lines(&reply.body).map(|line| String::from_utf8_lossy(line).into_owned()).collect())
    }
}

/// What a server told us while we connected.
#[derive(Clone, Debug)]
pub struct Greeting {
    pub capabilities: Capabilities,
    pub network: Network,
    /// Whether the connection takes offers. A plain server's reader mode does not, and says nothing about them.
    pub is_for_transit: bool,
    /// Whether the server accepts us as a peer.
    pub logged_in: bool,
    /// Whether the server takes `CHECK` and `TAKETHIS`.
    pub streams: bool,
    /// The server's time, or 0 in transit mode, where we do not ask.
    pub date: Timestamp,
    /// The server's node information, completed from its capabilities.
    pub info: NodeInfo,
    /// The part of the key space that the server says it carries.
    pub scope: Scope,
    /// How long its first answer took.
    pub round_trip: Duration,
}

impl Connection {
    /// Sends commands together and reads their replies.
    pub async fn converse(&mut self, commands: &[Command]) -> Result<Vec<Reply>, NntpError> {
        self.writer.write(&Command::encode(commands, self.writer.framing)).await?;
        let mut replies = Vec::new();
        for command in commands {
            replies.push(command.expectation().read(&mut self.reader).await?);
        }
        Ok(replies)
    }

    pub async fn ask(&mut self, command: Command) -> Result<Reply, NntpError> {
        self.writer.write(&Command::encode(std::slice::from_ref(&command), self.writer.framing)).await?;
        command.expectation().read(&mut self.reader).await
    }
}

impl Endpoint {
    /// A server to which we do not log in.
    pub fn reader(address: Address, proxy: Option<Address>, timeout: Duration) -> Self {
        Self {
            address,
            proxy,
            credentials: Credentials::default(),
            timeout,
            traffic: None,
            mode: Mode::Reader,
            network: None,
            largest_article: MAX_ARTICLE,
            compresses: false,
        }
    }

    /// Connects, and reads the greeting line.
    pub async fn connect(&self) -> Result<Connection, NntpError> {
        Ok(self.greet().await?.0)
    }

    async fn greet(&self) -> Result<(Connection, Option<Acks>), NntpError> {
        let dial = async {
            let socket = self.address.dial(self.proxy.as_ref()).await?;
            Ok::<_, NntpError>((Acks::of(&socket), self.address.secure(socket).await?))
        };
        let (acks, socket) =
            tokio::time::timeout(self.timeout, dial).await.map_err(|_| NntpError::Timeout)??;
        let mut connection = Connection::over(socket, self.timeout, self.traffic.clone());
        let banner = Reply::read(&mut connection.reader, "the connection").await?;
        if !matches!(banner.code, 200 | 201) {
            return Err(banner.unexpected());
        }
        Ok((connection, acks))
    }

    /// Connects and logs in, in three round trips where no password is needed.
    pub async fn open(&self) -> Result<(Connection, Greeting), NntpError> {
        match self.open_asking(true).await? {
            // Retry a peer without asking for node information or compression. Home's policy is required.
            Err(NntpError::Closed) if self.network.is_some() => self.open_asking(false).await?,
            opened => opened,
        }
    }

    /// The inner error comes from the last batch of commands, which may ask for those extras.
    async fn open_asking(
        &self,
        asks_for_extras: bool,
    ) -> Result<Result<(Connection, Greeting), NntpError>, NntpError> {
        let (mut connection, acks) = self.greet().await?;
        // A server at its connection limit answers only these commands before a login.
        let mut opening = vec![Capabilities::command()];
        opening.extend(self.credentials.key.iter().map(|(key, _)| Command::new("XUN-PEER", key.public())));
        let asked_at = Instant::now();
        let opening = connection.converse(&opening).await?;
        let round_trip = asked_at.elapsed();
        let compress = (self.compresses && asks_for_extras && round_trip >= FAR)
            .then(|| Command::new("COMPRESS", "DEFLATE"));
        let offered = Capabilities::from_reply(&opening[0]);
        let network = offered.network().or(self.network).unwrap_or(Network::Plain);
        if self.network.is_some_and(|expected| expected != network) {
            return Err(NntpError::OtherNetwork(network));
        }
        if network == Network::Plain {
            connection.reader.acks = acks;
            let greeting = self.enter_mode(&mut connection, &offered, round_trip).await?;
            if let Some(compress) = compress.filter(|_| greeting.capabilities.has("COMPRESS")) {
                let code = connection.ask(compress).await?.code;
                connection.compress_if(code);
            }
            connection.set_framing(greeting.capabilities.plain_framing());
            return Ok(Ok((connection, greeting)));
        }
        let mut proof = opening.get(1).map(|challenge| self.proof(challenge)).transpose()?.flatten();

        let mut logged_in = false;
        if let Some((user, password)) = &self.credentials.password {
            if let Some(proof) = proof.take() {
                logged_in = connection.ask(proof).await?.code == 281;
            }
            logged_in = logged_in || log_in_by_password(&mut connection, user, password).await?;
        }

        // A server lists `COMPRESS` only after the login, and waiting for that list would cost a round trip.
        let compress = compress.filter(|_| logged_in || proof.is_some());
        let questions = [
            proof,
            Some(Capabilities::command()),
            (self.mode == Mode::Reader).then(|| Command::new("DATE", "")),
            (asks_for_extras && offered.has("UNSEENET-NODEINFO"))
                .then(|| Command::new("LIST", "UNSEENET.NODEINFO").with_block(215, SMALL_BLOCK)),
            offered.has("STREAMING").then(|| Command::new("MODE", "STREAM")),
            compress,
        ];
        let mut replies =
            match connection.converse(&questions.iter().flatten().cloned().collect::<Vec<_>>()).await {
                Ok(replies) => replies.into_iter(),
                Err(error) => return Ok(Err(error)),
            };
        let [proof, capabilities, date, info, stream, compress] =
            questions.map(|asked| asked.and_then(|_| replies.next()).unwrap_or_default());
        connection.compress_if(compress.code);
        let capabilities = Capabilities::from_reply(&capabilities);
        let info = node_info(&info, &capabilities);
        let greeting = Greeting {
            network,
            is_for_transit: true,
            logged_in: logged_in || proof.code == 281,
            streams: stream.code == 203,
            date: match self.mode {
                Mode::Reader => {
                    parse_time(date.word(0)).filter(|_| date.code == 111).ok_or_else(|| date.unexpected())?
                }
                Mode::Transit => 0,
            },
            scope: Scope::of(&info),
            info,
            capabilities,
            round_trip,
        };
        Ok(Ok((connection, greeting)))
    }

    /// The answer to a challenge, or None if the server knows no key logins.
    fn proof(&self, reply: &Reply) -> Result<Option<Command>, NntpError> {
        let Some((key, trusted)) = self.credentials.key.as_ref().filter(|_| reply.code == 383) else {
            return Ok(None);
        };
        let challenge = Challenge::parse(reply.text()).ok_or_else(|| reply.unexpected())?;
        let is_trusted = match trusted {
            Trusted::Only(expected) => challenge.server == *expected,
            Trusted::AnyBut(others) => !others.contains(&challenge.server),
        };
        if !is_trusted {
            return Err(NntpError::WrongKey(challenge.server));
        }
        Ok(Some(Command::new("XUN-PEER-PROOF", challenge.prove(key))))
    }
}

/// Logs in with `AUTHINFO`, which must not be pipelined (RFC 4643 §2.3).
pub(super) async fn log_in_by_password(
    connection: &mut Connection,
    user: &str,
    password: &str,
) -> Result<bool, NntpError> {
    let mut reply = connection.ask(Command::new("AUTHINFO USER", user)).await?;
    if reply.code == 381 {
        // The error's text is dropped, since a server could echo the password into our log.
        let asked = connection.ask(Command::new("AUTHINFO PASS", password)).await;
        reply = asked
            .map_err(|error| if matches!(error, NntpError::Timeout) { error } else { NntpError::Closed })?;
    }
    Ok(reply.code == 281)
}

fn node_info(reply: &Reply, capabilities: &Capabilities) -> NodeInfo {
    let mut info = NodeInfo::parse(&reply.body).unwrap_or_else(|| NodeInfo {
        name: String::new(),
        software: String::new(),
        node_key: None,
        policy: Policy::permissive(),
        blobs: Default::default(),
        key_bound: None,
    });
    let policy = &mut info.policy;
    policy.max_size = capabilities.value("UNSEENET-MAXSIZE").unwrap_or(policy.max_size).min(MAX_ARTICLE);
    policy.min_pow = capabilities.value("UNSEENET-MINPOW").unwrap_or(policy.min_pow);
    policy.min_ripe = capabilities.value("UNSEENET-MINRIPE").unwrap_or(policy.min_ripe);
    info
}
