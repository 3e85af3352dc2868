//! A command's way to the engine: the running daemon if there is one, or else an engine of its own.

use std::convert::Infallible;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::actors::Engine;
use crate::config::{Config, Keys, engine_key};
use crate::daemon::control::{Client, Request, Server};
use crate::runtime::Clock;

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
        keys: impl FnOnce(&Config) -> Result<Keys, crate::config::SecretError>,
    ) -> anyhow::Result<Self> {
        if let Some(daemon) = Client::connect(&config.data_dir).await {
            return Ok(Self::Daemon(daemon));
        }
        let keys = keys(&config)?;
        Ok(Self::Own(Engine::open(config, keys, Clock::system(), Arc::default()).await?))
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
