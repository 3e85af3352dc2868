//! The engine inside the test's process, on a clock that the test sets, for what takes days.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use instep::actors::{self, Handles, Peer};
use instep::config::{Config, Keys};
use instep::protocol::Timestamp;
use instep::report::{PeerStatus, Reporter};
use instep::rules::Entry;
use instep::runtime::Clock;
use instep::store::Direction;

use super::wait::PATIENCE;
use super::{Article, Engine};

thread_local! {
    /// An engine logs on the thread of its test.
    static LOG: RefCell<Vec<u8>> = RefCell::default();
}

struct ThreadLog;

impl Write for ThreadLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(line))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A clock that stands still until it is set.
#[derive(Clone)]
pub struct PretendClock {
    time: Arc<AtomicI64>,
    panics: Arc<AtomicBool>,
}

impl PretendClock {
    /// Starts at the real time.
    pub fn new() -> Self {
        Self { time: Arc::new(Clock::system().now().into()), panics: Arc::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.time.load(Ordering::SeqCst)
    }

    pub fn set(&self, time: Timestamp) {
        self.time.store(time, Ordering::SeqCst);
    }

    pub fn advance(&self, seconds: Timestamp) {
        self.time.fetch_add(seconds, Ordering::SeqCst);
    }

    /// Makes the engine's next reading panic.
    pub fn panic_once(&self) {
        self.panics.store(true, Ordering::SeqCst);
    }

    fn read(&self) -> Timestamp {
        assert!(!self.panics.swap(false, Ordering::SeqCst), "the clock panics, as the test asked");
        self.now()
    }
}

/// An engine that runs only while the test waits for it.
pub struct InProcess {
    engine: actors::Engine,
    system: actix_rt::SystemRunner,
    pub clock: PretendClock,
}

impl Engine {
    /// Opens the engine with its schedule and feed running, as the daemon does.
    pub fn in_process(&self, clock: PretendClock) -> InProcess {
        let opened = self.in_process_at_rest(clock);
        opened.system.block_on(async { opened.engine.keep_in_step() });
        opened
    }

    /// Opens the engine, whose actors then do nothing until they are woken.
    pub fn in_process_at_rest(&self, clock: PretendClock) -> InProcess {
        // Only the first test to come here installs it.
        let _ = tracing_subscriber::fmt().with_env_filter("instep=info").with_writer(|| ThreadLog).try_init();
        // Any command writes the configuration.
        self.run(&["key"]).success();
        let config = Config::load(&self.path("instep.toml")).expect("a configuration");
        let keys = Keys::load(&config).expect("the engine's key");
        let (system, read) = (actix_rt::System::new(), clock.clone());
        let opening = actors::Engine::open(config, keys, Clock::new(move || read.read()), Arc::default());
        InProcess { engine: system.block_on(opening).expect("open the engine"), system, clock }
    }
}

impl InProcess {
    pub fn handles(&self) -> &Handles {
        &self.engine.handles
    }

    pub fn is_ready(&self) -> bool {
        self.handles().health.condition().is_ready()
    }

    pub fn peer(&self, name: &str) -> Arc<Peer> {
        self.handles().peers.get(name).expect("a configured peer")
    }

    pub fn status(&self, name: &str) -> PeerStatus {
        let status = self.system.block_on(Reporter::from(self.handles()).status()).expect("a status");
        status.peers.into_iter().find(|peer| peer.name == name).expect("a configured peer")
    }

    /// An article's standing with a peer.
    pub fn entry(&self, name: &str, direction: Direction, article: &Article) -> Option<Entry> {
        let peer = self.peer(name);
        let ledger = if direction == Direction::In { &peer.inbound } else { &peer.outbound };
        ledger.get(&article.id.parse().expect("a Message-ID")).expect("read a ledger")
    }

    /// How many log lines hold `text`.
    pub fn logged(&self, text: &str) -> usize {
        LOG.with_borrow(|log| String::from_utf8_lossy(log).lines().filter(|line| line.contains(text)).count())
    }

    /// Runs the engine, waking its actors, until `condition` holds.
    #[track_caller]
    pub fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        self.undisturbed_until(what, || {
            self.handles().peers.wake();
            condition()
        });
    }

    /// Runs the engine until `condition` holds.
    #[track_caller]
    pub fn undisturbed_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition() {
            assert!(Instant::now() < deadline, "gave up waiting until {what}");
            self.system.block_on(async { tokio::time::sleep(Duration::from_millis(30)).await });
        }
    }

    /// Wakes the actors, and runs until any pass that this begins has ended.
    pub fn wait_until_idle(&self, name: &str) {
        self.handles().peers.wake();
        self.undisturbed_until("the peer is idle", || self.status(name).state == "idle");
    }

    /// Runs until a pull from this peer has ended at the present time, and the pass with it.
    #[track_caller]
    pub fn until_pulled(&self, name: &str) {
        self.until("a pass has ended", || {
            let status = self.status(name);
            status.last_pull == Some(self.clock.now()) && status.state == "idle"
        });
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        if std::thread::panicking() {
            LOG.with_borrow(|log| super::process::show_end_of_log("instep", &String::from_utf8_lossy(log)));
        }
    }
}
