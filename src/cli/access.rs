//! A command's way to the engine: the running daemon if there is one, or else an engine of its own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::actors::Engine;
use crate::config::{Config, Keys, SecretError, engine_key, existing_engine_key};
use crate::daemon::control::{ControlClient, ControlRequest, ControlSocket};
use crate::home::HomeError;
use crate::listener;
use crate::protocol::SecretKey;
use crate::runtime::Clock;
use crate::store::{Store, StoreError};

/// A daemon has the store locked while it loads it, and answers only then.
const DAEMON_START: Duration = Duration::from_secs(15);

pub(super) enum Access {
    Daemon(ControlClient),
    /// With the directory of a store that only stands in for a missing one.
    Own(Box<Engine>, Option<TempDir>),
}

impl Access {
    /// For a command that talks to peers, and so may need the node's passphrase.
    pub async fn for_peering(config: Config) -> anyhow::Result<Self> {
        Self::open(config, Keys::load).await
    }

    /// For a command that talks to home at most.
    pub async fn for_home(config: Config) -> anyhow::Result<Self> {
        Self::open(config, |config| engine_key(&config.data_dir).map(Keys::own)).await
    }

    /// For a command that only reads. It creates neither a key nor a store.
    pub async fn for_looking(mut config: Config) -> anyhow::Result<Self> {
        let data_dir = config.data_dir.clone();
        let keys = |_: &Config| {
            Ok(Keys::own(
                existing_engine_key(&data_dir)?.unwrap_or_else(|| SecretKey::from_seed(rand::random())),
            ))
        };
        if Store::exists(&data_dir) || ControlClient::connect(&data_dir).await.is_some() {
            return Self::open(config, keys).await;
        }
        let stand_in = TempDir::new()?;
        config.data_dir = stand_in.path().into();
        let engine = Engine::open(config.clone(), keys(&config)?, Clock::system(), Arc::default()).await?;
        Ok(Self::Own(engine.into(), Some(stand_in)))
    }

    /// Whether the engine has never run with this data directory, or that has been deleted.
    pub fn lacks_store(&self) -> bool {
        matches!(self, Self::Own(_, Some(_)))
    }

    async fn open(
        config: Config,
        keys: impl FnOnce(&Config) -> Result<Keys, SecretError>,
    ) -> anyhow::Result<Self> {
        if let Some(daemon) = ControlClient::connect(&config.data_dir).await {
            return Ok(Self::Daemon(daemon));
        }
        let (keys, started) = (keys(&config)?, Instant::now());
        loop {
            match Engine::open(config.clone(), keys.clone(), Clock::system(), Arc::default()).await {
                Err(HomeError::Store(StoreError::InUse(_))) if started.elapsed() < DAEMON_START => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                opened => return Ok(Self::Own(opened?.into(), None)),
            }
            if let Some(daemon) = ControlClient::connect(&config.data_dir).await {
                return Ok(Self::Daemon(daemon));
            }
        }
    }

    pub fn is_daemon(&self) -> bool {
        matches!(self, Self::Daemon(_))
    }

    /// Lets `status` and `why` look in on an engine of our own, which has the store locked.
    pub async fn answer_others(&self) -> std::io::Result<Infallible> {
        match self {
            Self::Daemon(_) => std::future::pending().await,
            Self::Own(engine, _) => Ok(ControlSocket::bind(&engine.handles.context.config.data_dir)
                .await?
                .serve(engine, ControlRequest::only_looks)
                .await),
        }
    }

    /// Runs the listener for an engine of our own, if home carries files: it can collect them only there.
    pub async fn serve_files(&self) -> Infallible {
        if let Self::Own(engine, _) = self
            && let Some(address) = engine.handles.context.config.listen
            && engine.handles.context.home.terms().await.is_ok_and(|terms| terms.files.is_some())
        {
            match TcpListener::bind(address).await {
                Ok(socket) => listener::serve(engine.handles.clone(), &socket).await,
                Err(error) => {
                    eprintln!("instep: cannot listen on {address}, so home cannot collect files: {error}")
                }
            }
        }
        std::future::pending().await
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: ControlRequest) -> anyhow::Result<T> {
        let reply = match self {
            Self::Daemon(daemon) => daemon.ask(&request).await,
            Self::Own(engine, _) => request.answer(engine).await,
        };
        Ok(serde_json::from_value(reply.map_err(anyhow::Error::msg)?)?)
    }

    /// Writes out what an engine of our own has in memory.
    pub async fn close(self) -> anyhow::Result<()> {
        match self {
            Self::Daemon(_) => Ok(()),
            Self::Own(engine, _) => Ok(engine.stop().await?),
        }
    }
}
