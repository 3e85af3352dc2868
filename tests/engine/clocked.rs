//! A whole daemon inside the test's process, on a clock that moves only when told to.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use instep::actors::Handles;
use instep::config::{Config, Keys};
use instep::daemon::Daemon;
use instep::protocol::Timestamp;
use instep::runtime::Clock;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::support::Engine;

pub struct Clocked {
    pub handles: Handles,
    pub address: Option<SocketAddr>,
    runtime: Handle,
    time: Arc<AtomicI64>,
    _thread: Running,
}

struct Running(CancellationToken, Option<JoinHandle<()>>);

impl Clocked {
    /// Runs `engine` with its clock at the present time.
    pub fn start(engine: &Engine) -> Self {
        Self::start_at(engine, Clock::system().now())
    }

    pub fn start_at(engine: &Engine, now: Timestamp) -> Self {
        // Any command writes the configuration file.
        engine.run(&["key"]).success();
        Self::try_start(Config::load(&engine.path("instep.toml")).unwrap(), now).unwrap()
    }

    pub fn try_start(config: Config, now: Timestamp) -> Result<Self, String> {
        let (time, stop) = (Arc::new(AtomicI64::new(now)), CancellationToken::new());
        let (clocks_time, stopped) = (time.clone(), stop.clone());
        let (tell, told) = mpsc::channel();
        let run = async move || {
            let clock = Clock::new(move || clocks_time.load(Ordering::Relaxed));
            let daemon = Daemon::bind(config.clone(), Keys::load(&config).unwrap(), clock).await.unwrap();
            let address = daemon.addresses().0;
            let report = async {
                let handles = daemon.engine().await.handles.clone();
                tell.send(Ok((handles, address, Handle::current()))).unwrap();
                Ok(())
            };
            if let Err(error) = tokio::try_join!(daemon.run(stopped.cancelled()), report) {
                tell.send(Err(error.to_string())).unwrap();
            }
        };
        let thread = Running(stop, Some(thread::spawn(move || actix_rt::System::new().block_on(run()))));
        let (handles, address, runtime) = told.recv().expect("the daemon has started or failed")?;
        Ok(Self { handles, address, runtime, time, _thread: thread })
    }

    pub fn now(&self) -> Timestamp {
        self.time.load(Ordering::Relaxed)
    }

    pub fn advance(&self, seconds: Timestamp) {
        self.time.fetch_add(seconds, Ordering::Relaxed);
    }

    /// Hands articles to home, and counts them by outcome.
    pub fn publish(&self, articles: Vec<Bytes>) -> BTreeMap<&'static str, u64> {
        self.runtime.block_on(self.handles.intake.publish(articles)).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.cancel();
        let has_ended_well = self.1.take().is_none_or(|thread| thread.join().is_ok());
        assert!(has_ended_well || thread::panicking(), "the daemon panicked");
    }
}
