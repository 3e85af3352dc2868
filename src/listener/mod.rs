//! The NNTP listener: answers anyone from home's state, and takes articles from peers and from home's feed.

mod about;
mod admission;
mod login;
mod output;
mod reading;
mod relay;
mod request;
mod session;
mod state;
mod transit;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::admission::Admission;
pub use self::request::Request;
use self::session::Session;
use crate::actors::Shared;

/// Serves until dropped, which closes every connection.
pub async fn serve(shared: Arc<Shared>, socket: &TcpListener) {
    let admission = Arc::new(Admission::new(&shared.config.limits));
    let mut sessions = JoinSet::new();
    loop {
        tokio::select! {
            accepted = socket.accept() => match accepted.and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket)) {
                Ok(socket) => drop(sessions.spawn(Session::new(shared.clone(), &admission, socket).run())),
                // Out of file descriptors, most likely. Trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
            Some(_) = sessions.join_next() => {}
        }
    }
}
