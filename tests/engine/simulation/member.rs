//! One simulated engine: the real daemon with an embedded store, on real files and sockets.

use std::rc::Rc;

use actix_rt::task::JoinHandle;
use instep::actors::Handles;
use instep::config::{Config, Keys};
use instep::daemon::Daemon;
use instep::protocol::SecretKey;
use instep::runtime::Clock;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::support::{Link, Port};

pub struct Member {
    running: Option<Running>,
    settings: String,
    key: SecretKey,
    clock: Clock,
    port: Port,
    directory: TempDir,
}

struct Running {
    handles: Handles,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Member {
    pub fn new(key: SecretKey, clock: Clock) -> Self {
        let port = Port::reserve();
        let settings = format!("listen = \"{}\"\n[policy]\nmin_pow = 6\nmin_ripe = \"-\"\n", port.address());
        Self { running: None, settings, key, clock, port, directory: TempDir::new().unwrap() }
    }

    /// A new way to this member, and the `[[peer]]` that takes it.
    pub fn link(&self, name: usize) -> (Link, String) {
        let (link, key) = (Link::to(self.port.address()), self.key.public());
        let peer =
            format!("[[peer]]\nname = \"m{name}\"\naddress = \"{}\"\nkey = \"{key}\"\n", link.address());
        (link, peer)
    }

    pub fn add_peer(&mut self, peer: &str) {
        self.settings.push_str(peer);
    }

    /// None while it is down.
    pub fn handles(&self) -> Option<&Handles> {
        self.running.as_ref().map(|running| &running.handles)
    }

    pub async fn start(&mut self) {
        if self.running.is_some() {
            return;
        }
        let config = Config::parse(&self.settings, &self.directory.path().join("instep.toml")).unwrap();
        let daemon = Daemon::bind(config, Keys::own(self.key.clone()), self.clock.clone()).await.unwrap();
        let (daemon, stop) = (Rc::new(daemon), CancellationToken::new());
        let mut task = actix_rt::spawn({
            let (daemon, stop) = (daemon.clone(), stop.clone());
            async move { daemon.run(stop.cancelled()).await.unwrap() }
        });
        let handles = tokio::select! {
            engine = daemon.engine() => engine.handles.clone(),
            ended = &mut task => panic!("an engine did not start: {ended:?}"),
        };
        assert_eq!(handles.context.store.damaged_copies(), 0);
        self.running = Some(Running { handles, stop, task });
    }

    /// Stops it as SIGTERM would.
    pub async fn stop(&mut self) {
        if let Some(Running { stop, task, .. }) = self.running.take() {
            stop.cancel();
            task.await.unwrap();
        }
    }

    /// Drops it wherever it stands, with what it has in memory.
    pub async fn crash(&mut self) {
        if let Some(Running { task, .. }) = self.running.take() {
            task.abort();
            assert!(task.await.unwrap_err().is_cancelled());
        }
    }
}
