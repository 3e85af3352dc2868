//! The configuration: what `instep.toml` says, checked and with its defaults filled in.

mod file;
pub mod from_node;
mod memory_limit;
mod node;
mod secrets;

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use memory_limit::MemoryLimit;
pub use node::{NodeConfig, NodePeer, groups_for_files};
pub use secrets::{Keys, PASSPHRASE_VARIABLE, Password, SecretError, engine_key, existing_engine_key};

use crate::nntp::Address;
use crate::protocol::{KeyBound, Policy, PublicKey, Wildmat};
use crate::reconcile::Scope;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Where the engine keeps its key and state.
    pub data_dir: PathBuf,
    /// The user name for `AUTHINFO`, and an embedded store's name.
    pub name: Option<String>,
    pub listen: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
    pub repair_http: Option<SocketAddr>,
    pub socks: Option<Address>,
    pub key_bound: Option<Vec<String>>,
    /// The key ranges that `key_bound` selects.
    pub scope: Scope,
    /// The key-bound names and their size limits.
    pub key_bound_names: KeyBound,
    pub home: HomeConfig,
    pub limits: Limits,
    /// The peers, with distinct names and keys.
    pub peers: Vec<PeerConfig>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HomeConfig {
    Server(ServerConfig),
    /// No `[home]`: the embedded store, under `[policy]`.
    Embedded(Policy),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    pub address: Address,
    /// The address to send articles to; by default `address`.
    pub transit_address: Address,
    /// The user name for `AUTHINFO`.
    pub user: Option<String>,
    /// The password that a plain server asks of the engine.
    pub password: Option<Password>,
    /// The password with which a plain server's feed logs in to the listener.
    pub feed_password: Option<Password>,
    /// A plain server's article size limit in bytes. An Unseenet node states its own.
    pub max_size: usize,
    /// A plain server's article age limit. An Unseenet node states its own.
    pub retention_days: u32,
    /// The file with the node's key, which the engine uses to log in to peers.
    pub key_vault: Option<PathBuf>,
    pub passphrase_file: Option<PathBuf>,
    /// The `node.toml` that the node runs with.
    pub node_config: Option<PathBuf>,
    /// Bulk filling stops at this many manifests dated before their retention.
    pub max_aged_manifests: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PeerConfig {
    /// The peer's name in logs, metrics and the store.
    pub name: String,
    pub address: Address,
    /// The address to send articles to; by default `address`.
    pub transit_address: Address,
    /// The peer's name in `Path` headers.
    pub path_identity: String,
    pub user: Option<String>,
    /// The proxy through which the peer is dialled.
    pub proxy: Option<Address>,
    pub key: Option<PublicKey>,
    pub password: Option<Password>,
    /// The groups that we send.
    pub groups: Wildmat,
    /// The groups that we pull. An empty pattern also turns off reconciliation.
    pub pull: Wildmat,
    /// The groups that we accept, pushed or pulled.
    pub accept: Wildmat,
    pub url: Option<Url>,
    /// The days between repairs by a full listing. None turns them off.
    pub repair_days: Option<NonZeroU16>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub address: Address,
    /// The prefix of every path, with no trailing slash.
    pub base_path: String,
    /// The proxy through which the service is dialled.
    pub proxy: Option<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How long we wait for the other side of a connection to send or read.
    pub timeout_seconds: NonZeroU16,
    /// The offers per peer beyond which key-bound manifests overflow: a reconciliation finds them instead.
    pub backlog: NonZeroU64,
    /// The memory for all transfers and answers together.
    pub memory: MemoryLimit,
    /// The articles of one peer that may wait or be remembered as declined, beside one for each of home's items.
    pub remembered: NonZeroU64,
    /// The most connections from strangers (callers not logged in).
    pub reader_connections: usize,
    /// The rate limit for all strangers together.
    pub reader_commands_per_second: NonZeroU32,
    /// How long a stranger may stay idle.
    pub reader_idle_seconds: NonZeroU16,
}

impl PeerConfig {
    pub fn is_pulled(&self) -> bool {
        !self.pull.is_nothing()
    }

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
            memory: MemoryLimit::default(),
            remembered: const { NonZeroU64::new(100_000).unwrap() },
            reader_connections: 256,
            reader_commands_per_second: const { NonZeroU32::new(20_000).unwrap() },
            reader_idle_seconds: const { NonZeroU16::new(600).unwrap() },
        }
    }
}

impl Limits {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get().into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The file is missing, or is not UTF-8 text.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    /// The file has a mistake. The line is not quoted, since it may hold a password.
    #[error("{}, line {line}: {cause}", path.display())]
    Invalid { path: PathBuf, line: usize, cause: String },
}

impl ConfigError {
    /// The cause, without file and line.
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

    pub fn server(&self) -> Option<&ServerConfig> {
        match &self.home {
            HomeConfig::Server(server) => Some(server),
            HomeConfig::Embedded(_) => None,
        }
    }
}
