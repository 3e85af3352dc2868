//! Acknowledging a server's packets at once.
//!
//! INN leaves Nagle's algorithm on, so it holds back the last replies of a batch until the first are acknowledged.
//! With nothing to send, our system would put that off for 40 ms, which is longer than the batch takes.

use std::net::TcpStream;
use std::os::fd::AsFd;

/// A second handle to a connection's socket, which TLS may have wrapped.
pub(super) struct Acks(TcpStream);

impl Acks {
    pub fn of(socket: &impl AsFd) -> Option<Self> {
        socket.as_fd().try_clone_to_owned().ok().map(|socket| Self(socket.into()))
    }

    /// Turns on quick ACKs. Call it before each read, since the kernel resets it. A failure costs only time.
    pub fn acknowledge_at_once(&self) {
        #[cfg(target_os = "linux")]
        let _ = std::os::linux::net::TcpStreamExt::set_quickack(&self.0, true);
    }
}
