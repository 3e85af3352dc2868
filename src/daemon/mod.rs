//! A running engine with its sockets, which reopens its store after a fault.

pub mod control;
pub mod doctor;
mod monitoring;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::actors::{Context, Engine, repair};
use crate::config::{Config, ConfigError, Keys};
use crate::home::HomeError;
use crate::listener;
use crate::metrics::Metrics;
use crate::report::Reporter;
use crate::runtime::{Clock, blocking, spawned};
use crate::store::{Flag, StoreError};

const REOPEN_EVERY: Duration = Duration::from_secs(1);
/// A command such as `status` has the store for a moment when no daemon runs; that is waited out.
const TRIES_WHILE_IN_USE: u32 = 3;
const LONGEST_STOP: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    /// A socket is taken or not ours to take.
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: String, cause: std::io::Error },
    #[error(transparent)]
    Open(#[from] HomeError),
}

/// An engine that is bound to its ports. It must live on an actix `System`.
pub struct Daemon {
    config: RefCell<Config>,
    keys: Keys,
    clock: Clock,
    metrics: Arc<Metrics>,
    nntp: Option<TcpListener>,
    repair: Option<TcpListener>,
    http: RefCell<Option<TcpListener>>,
    engine: RefCell<Option<Rc<Engine>>>,
    reporter: watch::Sender<Option<Reporter>>,
}

async fn bind(address: Option<SocketAddr>) -> Result<Option<TcpListener>, DaemonError> {
    let bind = async |address| {
        TcpListener::bind(address)
            .await
            .map_err(|cause| DaemonError::Bind { address: format!("{address}"), cause })
    };
    OptionFuture::from(address.map(bind)).await.transpose()
}

impl Daemon {
    pub async fn bind(config: Config, keys: Keys, clock: Clock) -> Result<Self, DaemonError> {
        // Said first, since a second instance would otherwise be told only that its ports are taken.
        if control::ControlClient::connect(&config.data_dir).await.is_some() {
            return Err(HomeError::from(StoreError::InUse(config.data_dir)).into());
        }
        let metrics = Arc::new(Metrics::default());
        metrics.config_reload_ok.set(1);
        metrics.store_writable.set(1);
        Ok(Self {
            nntp: bind(config.listen).await?,
            repair: bind(config.repair_http).await?,
            http: bind(config.http).await?.into(),
            config: config.into(),
            keys,
            clock,
            metrics,
            engine: RefCell::default(),
            reporter: watch::Sender::new(None),
        })
    }

    /// The NNTP and the HTTP address, before [`Self::run`].
    pub fn addresses(&self) -> (Option<SocketAddr>, Option<SocketAddr>) {
        let address = |socket: &Option<TcpListener>| socket.as_ref()?.local_addr().ok();
        (address(&self.nntp), address(&self.http.borrow()))
    }

    pub async fn engine(&self) -> Rc<Engine> {
        let mut opened = self.reporter.subscribe();
        loop {
            if let Some(engine) = self.engine.borrow().clone() {
                return engine;
            }
            // The sender is ours, so this cannot fail.
            let _ = opened.changed().await;
        }
    }

    /// Runs until `stop` resolves, and then writes out what is in memory.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<(), DaemonError> {
        let observed =
            monitoring::Observed { engine: self.reporter.subscribe(), metrics: self.metrics.clone() };
        let _http = self.http.take().map(|socket| spawned(monitoring::serve(observed, socket)));
        tokio::select! {
            error = self.keep_open() => return Err(error),
            () = stop => {}
        }
        self.reporter.send_replace(None);
        if let Some(engine) = self.engine.take() {
            match tokio::time::timeout(LONGEST_STOP, engine.stop()).await {
                Ok(Ok(())) => tracing::info!("stopped"),
                Ok(Err(failure)) => tracing::warn!("stopped; the last work will be repeated: {failure}"),
                Err(_) => {
                    tracing::warn!("stopped without waiting for the disk; the last work will be repeated")
                }
            }
        }
        Ok(())
    }

    /// Takes over the peers of a configuration that was read again. A bad one changes nothing.
    pub async fn reload(&self, new: Result<Config, ConfigError>) {
        let reloaded = async {
            let new = new.map_err(|error| error.to_string())?;
            self.engine().await.set_peers(new.peers.clone()).await.map_err(|error| error.to_string())?;
            let mut config = self.config.borrow_mut();
            (config.peers, config.socks) = (new.peers.clone(), new.socks.clone());
            if *config != new {
                tracing::warn!("only `socks` and the peers are reloaded; the other changes need a restart");
            }
            Ok::<_, String>(new.peers.len())
        };
        let reloaded = reloaded.await;
        self.metrics.config_reload_ok.set(reloaded.is_ok().into());
        match reloaded {
            Ok(peers) => tracing::info!(peers, "reloaded"),
            Err(error) => tracing::error!("keeping the old settings: {error}"),
        }
    }

    async fn keep_open(&self) -> DaemonError {
        let (mut is_first, mut has_vanished) = (true, false);
        loop {
            let (engine, control) = match self.open(std::mem::take(&mut is_first)).await {
                Ok((engine, control)) => (Rc::new(engine), control),
                Err(error) => return error.into(),
            };
            let (handles, context) = (&engine.handles, &engine.handles.context);
            if has_vanished {
                self.refill_data_dir(context.clone()).await;
            }
            engine.keep_in_step();
            self.engine.replace(Some(engine.clone()));
            self.reporter.send_replace(Some(handles.into()));
            tracing::info!(
                peers = handles.peers.all().len(),
                items = context.home.index().read().len(),
                "running"
            );
            let answering =
                OptionFuture::from(self.nntp.as_ref().map(|socket| listener::serve(handles.clone(), socket)));
            let repairing = OptionFuture::from(
                self.repair.as_ref().map(|socket| repair::serve(handles.inventory.clone(), socket)),
            );
            tokio::select! {
                fault = context.store.fault() => {
                    tracing::error!("{fault}; opening the store anew");
                    has_vanished = matches!(fault, StoreError::Vanished(_));
                }
                _ = async { tokio::join!(answering, repairing, control.serve(&engine, |_| true)) } => {}
            }
            self.engine.take();
            self.reporter.send_replace(None);
        }
    }

    /// Gives a new data directory the key that is still in memory, and has the lost backlogs made anew.
    async fn refill_data_dir(&self, context: Arc<Context>) {
        blocking(move || {
            match context.keys.restore(&context.config.data_dir) {
                Ok(true) => {}
                Ok(false) => tracing::error!(
                    "the data directory has a new key, which home and peers must learn before the next start"
                ),
                Err(error) => tracing::error!("the engine's key cannot be written back: {error}"),
            }
            // A store that fails here is opened anew, which logs the cause.
            let _ = context.store.raise(Flag::OffersLost).and_then(|()| context.store.sync());
        })
        .await
    }

    /// Waits out a full disk. When reopening, it waits out everything: the old store may still be closing.
    async fn open(&self, is_first: bool) -> Result<(Engine, control::ControlSocket), HomeError> {
        let mut said = None;
        for tries in 1.. {
            let error = match self.try_open().await {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            match &error {
                HomeError::Store(StoreError::InUse(_)) if tries < TRIES_WHILE_IN_USE => {}
                HomeError::Store(cause)
                    if !is_first || matches!(cause, StoreError::Full | StoreError::Damaged(_)) =>
                {
                    self.metrics.store_writable.set(0);
                    if said.replace(error.to_string()) != Some(error.to_string()) {
                        tracing::error!("{error}");
                    }
                }
                _ => return Err(error),
            }
            tokio::time::sleep(REOPEN_EVERY).await;
        }
        unreachable!("the count has no end")
    }

    /// The control socket needs room on the disk too, so its failures count as the store's.
    async fn try_open(&self) -> Result<(Engine, control::ControlSocket), HomeError> {
        let config = self.config.borrow().clone();
        let engine =
            Engine::open(config, self.keys.clone(), self.clock.clone(), self.metrics.clone()).await?;
        let control = control::ControlSocket::bind(&engine.handles.context.config.data_dir)
            .await
            .map_err(StoreError::from)?;
        Ok((engine, control))
    }
}
