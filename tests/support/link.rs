//! A simulated network path: a TCP proxy with a delay and a rate, which can be cut.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::linux::net::TcpStreamExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::acceptor::Acceptor;
use super::commands::{Commands, Tap};

const CHUNK_BYTES: usize = 16 * 1024;

/// Bounds what one connection has under way in one direction, as TCP's window would.
const CHUNKS_IN_FLIGHT: usize = 256;

/// The default is as fast as loopback.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub round_trip: Duration,
    /// For each direction, shared by all connections.
    pub bytes_per_second: Option<u32>,
}

pub struct Link {
    acceptor: Acceptor,
    up: Arc<Direction>,
    down: Arc<Direction>,
    pub commands: Commands,
}

impl Link {
    /// A link that only observes.
    pub fn to(server: SocketAddr) -> Self {
        Self::shaped(server, Shape::default())
    }

    pub fn shaped(server: SocketAddr, shape: Shape) -> Self {
        let [up, down] = [(); 2].map(|()| Arc::new(Direction::new(shape)));
        let commands = Commands::default();
        let acceptor = Acceptor::start({
            let (up, down, commands) = (Arc::clone(&up), Arc::clone(&down), commands.clone());
            move |client| {
                // TCP's handshake.
                thread::sleep(shape.round_trip);
                let server = TcpStream::connect(server)?;
                server.set_nodelay(true)?;
                let mut tap = Tap::new(commands.clone());
                thread::scope(|scope| {
                    scope.spawn(|| down.carry(&server, client, &up, |_| {}));
                    up.carry(client, &server, &down, |chunk| tap.feed(chunk));
                });
                Ok(())
            }
        });
        Self { acceptor, up, down, commands }
    }

    pub fn address(&self) -> SocketAddr {
        self.acceptor.address()
    }

    pub fn bytes_to_server(&self) -> u64 {
        self.up.bytes.load(Ordering::Relaxed)
    }

    pub fn bytes_to_client(&self) -> u64 {
        self.down.bytes.load(Ordering::Relaxed)
    }

    /// The longest chain of crossings so far, each sent after the one before had arrived, in round trips.
    pub fn round_trips(&self) -> u64 {
        self.down.crossings.load(Ordering::Relaxed) / 2
    }

    /// Closes every connection, and each new one until [`Self::heal`].
    pub fn cut(&self) {
        self.acceptor.cut();
    }

    pub fn heal(&self) {
        self.acceptor.heal();
    }
}

/// When octets reach the far end, the crossings of the chain that they end, and the octets.
type Chunk = (Instant, u64, Vec<u8>);

struct Direction {
    shape: Shape,
    /// When everything sent so far will have left.
    free_at: Mutex<Instant>,
    bytes: AtomicU64,
    /// The longest chain of crossings that has ended in this direction.
    crossings: AtomicU64,
}

impl Direction {
    fn new(shape: Shape) -> Self {
        Self { shape, free_at: Mutex::new(Instant::now()), bytes: 0.into(), crossings: 0.into() }
    }

    /// Carries one side of a connection until either end closes.
    fn carry(&self, from: &TcpStream, to: &TcpStream, back: &Self, observe: impl FnMut(&[u8])) {
        let (sender, receiver) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
        thread::scope(|scope| {
            scope.spawn(|| match self.deliver(receiver, to) {
                Ok(()) => to.shutdown(Shutdown::Write),
                Err(_) => from.shutdown(Shutdown::Both),
            });
            self.transmit(from, sender, back, observe);
        });
    }

    fn transmit(
        &self,
        mut from: &TcpStream,
        chunks: SyncSender<Chunk>,
        back: &Self,
        mut observe: impl FnMut(&[u8]),
    ) {
        let mut buffer = [0; CHUNK_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            // A sender with Nagle's algorithm on would otherwise wait 40 ms for our acknowledgement.
            let _ = from.set_quickack(true);
            let (chunk, crossings) = (&buffer[..length], back.crossings.load(Ordering::Relaxed) + 1);
            observe(chunk);
            self.bytes.fetch_add(length as u64, Ordering::Relaxed);
            let (start, end) = self.book(length);
            if chunks.send((end + self.shape.round_trip / 2, crossings, chunk.to_vec())).is_err() {
                return;
            }
            // Waking at the start and not the end books the next chunk in time, so the line is never idle.
            sleep_until(start);
        }
    }

    /// Takes the next free turn on the line, and returns when it starts and ends.
    fn book(&self, length: usize) -> (Instant, Instant) {
        let seconds = self.shape.bytes_per_second.map_or(0.0, |rate| length as f64 / f64::from(rate));
        let mut free_at = self.free_at.lock();
        let start = Instant::now().max(*free_at);
        *free_at = start + Duration::from_secs_f64(seconds);
        (start, *free_at)
    }

    fn deliver(&self, chunks: Receiver<Chunk>, mut to: &TcpStream) -> io::Result<()> {
        chunks.into_iter().try_for_each(|(due, crossings, chunk)| {
            sleep_until(due);
            self.crossings.fetch_max(crossings, Ordering::Relaxed);
            to.write_all(&chunk)
        })
    }
}

fn sleep_until(moment: Instant) {
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}
