//! The configuration: what `instep.toml` says, checked and with its defaults filled in.

mod file;
pub mod from_node;
mod secrets;

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use secrets::{Keys, PASSPHRASE_VARIABLE, Password, SecretError, engine_key, existing_engine_key};

use crate::nntp::Address;
use crate::protocol::{KeyBound, Policy, PublicKey, Wildmat};
use crate::reconcile::Scope;

/// A whole configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where the engine keeps its key and state.
    pub data_dir: PathBuf,
    /// The user name for `AUTHINFO`, and an embedded store's name.
    pub name: Option<String>,
    /// The NNTP listener.
    pub listen: Option<SocketAddr>,
    /// Metrics and health.
    pub http: Option<SocketAddr>,
    /// The repair endpoint.
    pub repair_http: Option<SocketAddr>,
    /// The SOCKS5 proxy.
    pub socks: Option<Address>,
    /// The key prefixes of a partial node.
    pub key_bound: Option<Vec<String>>,
    /// The same, as ranges.
    pub scope: Scope,
    /// The key-bound names and their size limits.
    pub key_bound_names: KeyBound,
    /// Where articles are kept.
    pub home: HomeConfig,
    /// Deadlines and caps.
    pub limits: Limits,
    /// The peers, with distinct names and keys.
    pub peers: Vec<PeerConfig>,
}

/// The two kinds of home.
#[derive(Clone, Debug, PartialEq)]
pub enum HomeConfig {
    /// `[home]`.
    Server(ServerConfig),
    /// No `[home]`: the embedded store, under `[policy]`.
    Embedded(Policy),
}

/// A news server as home.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    /// Where it listens.
    pub address: Address,
    /// Where it takes articles: `address`, unless another is given.
    pub transit_address: Address,
    /// The user name for `AUTHINFO`.
    pub user: Option<String>,
    /// The password that a plain server asks of the engine.
    pub password: Option<Password>,
    /// The password with which a plain server's feed logs in to the listener.
    pub feed_password: Option<Password>,
    /// The most bytes in an article. Only a plain server does not state this itself.
    pub max_size: usize,
    /// How old an article may be. Only a plain server does not state this itself.
    pub retention_days: u32,
    /// The node's key, with which the engine then speaks to peers.
    pub key_vault: Option<PathBuf>,
    /// A file with the vault's passphrase.
    pub passphrase_file: Option<PathBuf>,
    /// Bulk filling stops at this many manifests dated before their retention.
    pub max_aged_manifests: Option<u64>,
}

/// One `[[peer]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerConfig {
    /// Its name in logs, metrics and the store.
    pub name: String,
    /// Where it listens.
    pub address: Address,
    /// Where it takes articles: `address`, unless another is given.
    pub transit_address: Address,
    /// Its name in `Path` headers.
    pub path_identity: String,
    /// Our user name there.
    pub user: Option<String>,
    /// The proxy through which it is dialled.
    pub proxy: Option<Address>,
    /// Its node key.
    pub key: Option<PublicKey>,
    /// The secret shared with it.
    pub password: Option<Password>,
    /// What we send.
    pub groups: Wildmat,
    /// What we ask `NEWNEWS` for. Nothing means neither pulling nor reconciling.
    pub pull: Wildmat,
    /// What we take, however it arrives.
    pub accept: Wildmat,
    /// Its repair endpoint.
    pub url: Option<Url>,
    /// The days between repairs by a full listing. None is never.
    pub repair_days: Option<NonZeroU16>,
}

/// Where an HTTP service is.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    /// Its host and port.
    pub address: Address,
    /// What comes before each path, with no slash at the end.
    pub base_path: String,
    /// The proxy through which it is dialled.
    pub proxy: Option<Address>,
}

/// `[limits]`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How long the other side of a connection may stay silent when it is its turn.
    pub timeout_seconds: NonZeroU16,
    /// Offers waiting for one peer, past which key-bound manifests give way to a reconciliation.
    pub backlog: NonZeroU64,
    /// Connections from strangers.
    pub reader_connections: usize,
    /// Commands a second from all strangers together.
    pub reader_commands_per_second: NonZeroU32,
    /// How long a stranger may stay idle.
    pub reader_idle_seconds: NonZeroU16,
}

impl PeerConfig {
    /// Whether we pull from the peer.
    pub fn is_pulled(&self) -> bool {
        !self.pull.is_nothing()
    }

    /// Whether we send it anything.
    pub fn is_fed(&self) -> bool {
        !self.groups.is_nothing()
    }

    /// Whether we have any way of logging in to it.
    pub fn has_credentials(&self) -> bool {
        self.key.is_some() || self.password.is_some()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout_seconds: const { NonZeroU16::new(60).unwrap() },
            backlog: const { NonZeroU64::new(250_000).unwrap() },
            reader_connections: 256,
            reader_commands_per_second: const { NonZeroU32::new(20_000).unwrap() },
            reader_idle_seconds: const { NonZeroU16::new(600).unwrap() },
        }
    }
}

impl Limits {
    /// `timeout_seconds`.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get().into())
    }
}

/// Why a configuration cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The file is missing, or is not UTF-8 text.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// Something in it is wrong. The line itself is not quoted, since it may hold a password.
    #[error("{}, line {line}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong.
        cause: String,
    },
}

impl ConfigError {
    /// What is wrong, without where.
    pub fn cause(&self) -> String {
        match self {
            Self::Unreadable { cause, .. } => cause.to_string(),
            Self::Invalid { cause, .. } => cause.clone(),
        }
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

impl Config {
    /// Reads and checks a file.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = std::fs::read_to_string(path)
            .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        Self::parse(&text, path)
    }

    /// Checks `text` as the content of the file at `path`, to which relative paths refer.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        file::parse(text, path.parent().unwrap_or(Path::new(""))).map_err(|file::Mistake { at, cause }| {
            ConfigError::Invalid { path: path.into(), line: line_at(text, at), cause }
        })
    }

    /// The `[home]` server, if there is one.
    pub fn server(&self) -> Option<&ServerConfig> {
        match &self.home {
            HomeConfig::Server(server) => Some(server),
            HomeConfig::Embedded(_) => None,
        }
    }
}
