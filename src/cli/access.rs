//! A command's way to the engine: the running daemon if there is one, or else an engine of its own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::actors::Engine;
use crate::config::{Config, Keys, SecretError, engine_key};
use crate::daemon::control::{Client, Request, Server};
use crate::home::HomeError;
use crate::runtime::Clock;
use crate::store::StoreError;

/// A daemon has the store locked while it loads it, and answers only then.
const DAEMON_START: Duration = Duration::from_secs(15);

pub(super) enum Access {
    Daemon(Client),
    Own(Engine),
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

    async fn open(
        config: Config,
        keys: impl FnOnce(&Config) -> Result<Keys, SecretError>,
    ) -> anyhow::Result<Self> {
        if let Some(daemon) = Client::connect(&config.data_dir).await {
            return Ok(Self::Daemon(daemon));
        }
        let (keys, started) = (keys(&config)?, Instant::now());
        loop {
            match Engine::open(config.clone(), keys.clone(), Clock::system(), Arc::default()).await {
                Err(HomeError::Store(StoreError::InUse(_))) if started.elapsed() < DAEMON_START => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                opened => return Ok(Self::Own(opened?)),
            }
            if let Some(daemon) = Client::connect(&config.data_dir).await {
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
            Self::Own(engine) => Ok(Server::bind(&engine.shared().config.data_dir)
                .await?
                .serve(engine, Request::only_looks)
                .await),
        }
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> anyhow::Result<T> {
        let reply = match self {
            Self::Daemon(daemon) => daemon.ask(&request).await,
            Self::Own(engine) => request.answer(engine).await,
        };
        Ok(serde_json::from_value(reply.map_err(anyhow::Error::msg)?)?)
    }

    /// Writes out what an engine of our own has in memory.
    pub async fn close(self) -> anyhow::Result<()> {
        match self {
            Self::Daemon(_) => Ok(()),
            Self::Own(engine) => Ok(engine.stop().await?),
        }
    }
}
