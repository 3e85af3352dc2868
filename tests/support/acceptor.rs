//! The accept loop that the harness's proxies share.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

/// A loopback listener that serves each connection on a thread of its own, until it is dropped.
pub struct Acceptor {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    open: HashMap<usize, TcpStream>,
    cut: bool,
    dropped: bool,
}

impl Acceptor {
    /// An error from `serve` only closes that connection: either end may hang up at any moment.
    pub fn start(serve: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind a loopback port");
        let acceptor = Self { address: listener.local_addr().expect("a bound port"), state: Arc::default() };
        let (serve, shared) = (Arc::new(serve), Arc::clone(&acceptor.state));
        thread::spawn(move || {
            for (id, stream) in listener.incoming().flatten().enumerate() {
                let mut state = shared.lock();
                if state.dropped {
                    return;
                }
                if state.cut {
                    continue;
                }
                state.open.insert(id, stream.try_clone().expect("clone a socket"));
                let (serve, shared) = (Arc::clone(&serve), Arc::clone(&shared));
                thread::spawn(move || {
                    let _ = stream.set_nodelay(true).and_then(|()| serve(&stream));
                    shared.lock().open.remove(&id);
                });
            }
        });
        acceptor
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes every connection, and each new one until [`Self::heal`].
    pub fn cut(&self) {
        let mut state = self.state.lock();
        state.cut = true;
        for stream in state.open.values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn heal(&self) {
        self.state.lock().cut = false;
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.cut();
        // The lock keeps the listener open until this connection, which wakes its thread, has been made.
        let mut state = self.state.lock();
        state.dropped = true;
        let _ = TcpStream::connect(self.address);
    }
}
