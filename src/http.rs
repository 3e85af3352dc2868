//! Serving HTTP, with limits that keep slow clients from holding connections for ever.

use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

const LONGEST_CONNECTION: Duration = Duration::from_secs(15 * 60);

/// Serves until dropped. A client has `timeout` to send the head of each request.
pub async fn serve(routes: axum::Router, socket: &TcpListener, connections: usize, timeout: Duration) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(timeout);
    let serve = |stream| {
        let connection =
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::time::timeout(LONGEST_CONNECTION, connection)
    };
    crate::runtime::serve_connections(socket, connections, serve).await
}
