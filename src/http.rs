//! Serving HTTP, with limits that keep slow clients from holding connections for ever.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::response::IntoResponse;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const LONGEST_CONNECTION: Duration = Duration::from_secs(15 * 60);

/// Each open connection by its number: since when it has been the client's turn, if it is, and how to close it.
type Open = Arc<Mutex<BTreeMap<u64, (Option<Instant>, CancellationToken)>>>;

/// One connection's entry, which is removed when this is dropped.
struct Place {
    open: Open,
    number: u64,
}

impl Place {
    /// If that makes more than `most`, closes the connection whose client has kept us waiting longest.
    fn take(open: &Open, most: usize, closed: &CancellationToken) -> Self {
        let mut all = open.lock();
        let number = all.last_key_value().map_or(0, |(last, _)| last + 1);
        all.insert(number, (Some(Instant::now()), closed.clone()));
        let staying = || all.values().filter(|(_, closed)| !closed.is_cancelled());
        if staying().count() > most {
            let waiting = staying().filter(|(since, _)| since.is_some());
            waiting.min_by_key(|(since, _)| *since).inspect(|(_, closed)| closed.cancel());
        }
        Self { open: open.clone(), number }
    }

    fn set_clients_turn(&self, is_its_turn: bool) {
        self.open.lock().entry(self.number).and_modify(|(since, _)| *since = is_its_turn.then(Instant::now));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.open.lock().remove(&self.number);
    }
}

/// Serves until dropped. A client has `timeout` to send the head of each request, whose body may have 2 MiB.
pub async fn serve(routes: axum::Router, socket: &TcpListener, connections: usize, timeout: Duration) {
    let (mut http, open) = (hyper::server::conn::http1::Builder::new(), Open::default());
    http.timer(TokioTimer::new()).header_read_timeout(timeout);
    let serve = |stream| {
        let (closed, routes) = (CancellationToken::new(), routes.clone());
        let place = Arc::new(Place::take(&open, connections, &closed));
        let service = service_fn(move |request| answer(routes.clone(), place.clone(), request));
        let connection = http.serve_connection(TokioIo::new(stream), service);
        closed.run_until_cancelled_owned(tokio::time::timeout(LONGEST_CONNECTION, connection))
    };
    crate::runtime::serve_connections(socket, serve).await
}

async fn answer(
    routes: axum::Router,
    place: Arc<Place>,
    request: Request<Incoming>,
) -> Result<axum::response::Response, std::convert::Infallible> {
    let (head, body) = request.into_parts();
    let body = match Bytes::from_request(Request::new(Body::new(body)), &()).await {
        Ok(body) => body,
        Err(rejection) => return Ok(rejection.into_response()),
    };
    place.set_clients_turn(false);
    let response = TowerToHyperService::new(routes).call(Request::from_parts(head, Body::from(body))).await;
    place.set_clients_turn(true);
    response
}
