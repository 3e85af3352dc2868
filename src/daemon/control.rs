//! The control socket, through which commands reach a running daemon. Only its user can open it.
//!
//! Each connection carries one request and one reply, a line of JSON each.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::doctor;
use crate::actors::{Engine, Handles};
use crate::report::{Reporter, Topic};
use crate::store::StoreError;

const DIRECTORY: &str = "control";
const SOCKET: &str = "socket";
const LONGEST_REFRESH: std::time::Duration = std::time::Duration::from_secs(3);
const LONGEST_MESSAGE: u64 = 64 << 20;

/// What a command can ask of an engine, in a daemon or in its own process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ControlRequest {
    /// Checks the index against home, if home answers soon. Gives nothing.
    Refresh,
    /// Gives a [`crate::report::Status`].
    Status,
    /// A whole pass over all peers or one. Gives a [`crate::actors::SyncReport`].
    Sync {
        only: Option<String>,
        /// Whether to repair even if that is not due.
        repair: bool,
    },
    /// Gives an [`crate::report::Explanation`].
    Why(Topic),
    /// Gives a list of [`doctor::Check`]s.
    Doctor { is_running: bool },
    /// Gives home's [`crate::protocol::Policy`].
    Policy,
    /// Checks articles and hands them to home. Gives their number by outcome.
    Publish(Vec<String>),
}

impl ControlRequest {
    pub fn only_looks(&self) -> bool {
        matches!(self, Self::Refresh | Self::Status | Self::Why(_))
    }

    pub async fn answer(self, engine: &Engine) -> Result<Value, String> {
        fn reply<T: Serialize, E: ToString>(result: Result<T, E>) -> Result<Value, String> {
            serde_json::to_value(result.map_err(|error| error.to_string())?)
                .map_err(|error| error.to_string())
        }
        let (Handles { context, peers, intake, .. }, reporter) =
            (&engine.handles, Reporter::from(&engine.handles));
        match self {
            Self::Refresh => {
                let _ = tokio::time::timeout(LONGEST_REFRESH, intake.current_index()).await;
                Ok(Value::Null)
            }
            Self::Status => reply(reporter.status().await),
            Self::Sync { only: Some(name), .. } if peers.get(&name).is_none() => {
                Err(format!("the daemon has no peer {name:?}; send it SIGHUP"))
            }
            Self::Sync { only, repair } => reply(Ok::<_, String>(engine.sync(only.as_deref(), repair).await)),
            Self::Why(topic) => reply(reporter.why(topic).await),
            Self::Doctor { is_running } => {
                reply(Ok::<_, String>(doctor::examine(&reporter, intake, is_running).await))
            }
            Self::Policy => reply(context.home.terms().await.map(|terms| terms.info.policy.clone())),
            Self::Publish(articles) => {
                reply(intake.publish(articles.into_iter().map(Into::into).collect()).await)
            }
        }
    }
}

/// Calls `open` with a name for the socket. A socket's path may have only 107 bytes; through the open
/// directory, Linux gives a short one for any depth.
async fn with_path<T>(data_dir: &Path, open: impl AsyncFnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = data_dir.join(DIRECTORY);
    let directory = File::open(&path)?;
    let path = if cfg!(target_os = "linux") {
        format!("/proc/self/fd/{}", directory.as_raw_fd()).into()
    } else {
        path
    };
    open(path.join(SOCKET)).await
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&[serde_json::to_vec(message)?.as_slice(), b"\n"].concat()).await
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(LONGEST_MESSAGE)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

/// The socket, which goes away with this.
pub struct ControlSocket {
    socket: UnixListener,
    path: PathBuf,
}

impl ControlSocket {
    /// The caller holds the data directory's lock, so a socket that is there is a dead daemon's.
    pub async fn bind(data_dir: &Path) -> io::Result<Self> {
        let directory = data_dir.join(DIRECTORY);
        let _ = fs::remove_dir_all(&directory);
        DirBuilder::new().mode(0o700).create(&directory)?;
        Ok(Self {
            socket: with_path(data_dir, async |path| UnixListener::bind(path)).await?,
            path: directory,
        })
    }

    /// Answers the requests that `allows` lets through.
    pub async fn serve(&self, engine: &Engine, allows: fn(&ControlRequest) -> bool) -> Infallible {
        let answer = async |mut stream: UnixStream| {
            let request: ControlRequest = receive(&mut stream).await?;
            let in_use =
                || Err(StoreError::InUse(engine.handles.context.config.data_dir.clone()).to_string());
            send(&mut stream, &if allows(&request) { request.answer(engine).await } else { in_use() }).await
        };
        let mut answering = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => answering.push(answer(stream)),
                    Err(_) => tokio::time::sleep(super::REOPEN_EVERY).await,
                },
                // A command that has gone needs no reply.
                Some(_) = answering.next() => {}
            }
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

pub struct ControlClient(PathBuf);

impl ControlClient {
    /// None if no daemon runs on this data directory.
    pub async fn connect(data_dir: &Path) -> Option<Self> {
        with_path(data_dir, UnixStream::connect).await.ok().map(|_| Self(data_dir.to_owned()))
    }

    pub async fn ask(&self, request: &ControlRequest) -> Result<Value, String> {
        let exchange = async {
            let mut stream = with_path(&self.0, UnixStream::connect).await?;
            send(&mut stream, request).await?;
            receive(&mut stream).await
        };
        exchange.await.unwrap_or_else(|_: io::Error| Err("the daemon stopped before it answered".into()))
    }
}
