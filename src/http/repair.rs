//! The repair endpoint, which is for peers and strangers and so has a port of its own.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::Serialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::actors::Shared;
use crate::actors::repair::{BY_ID, ById, CAPABILITY, ROUND, Unserved, WELL_KNOWN};
use crate::repair::Round;

const LARGEST_REQUEST: usize = 2 << 20;
const CONNECTIONS: usize = 32;
/// Requests that are worked on at once. The others wait.
const WORKERS: usize = 2;
/// No connection is kept for longer, so that slow clients cannot hold every place.
const LONGEST_CONNECTION: Duration = Duration::from_secs(15 * 60);

#[derive(Clone)]
struct Served {
    shared: Arc<Shared>,
    workers: Arc<Semaphore>,
}

impl Served {
    /// Work on the store cannot be called off, so it keeps its worker even if the client goes away.
    async fn work<T: Serialize, F>(self, work: impl FnOnce(Arc<Shared>) -> F) -> Result<Response, Unserved>
    where
        F: Future<Output = Result<T, Unserved>> + Send + 'static,
    {
        let (worker, work) = (self.workers.acquire_owned().await, work(self.shared));
        let answer = tokio::spawn(async move {
            let _worker = worker;
            Ok(Json(work.await?).into_response())
        });
        answer.await.unwrap_or_else(|_| Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response()))
    }
}

/// Serves until dropped.
pub async fn serve(shared: Arc<Shared>, socket: &TcpListener) {
    let patience = shared.config.limits.patience();
    let well_known = json!({
        "protocol": "freedback/1",
        "version": env!("CARGO_PKG_VERSION"),
        "capabilities": [CAPABILITY],
    });
    let routes = Router::new()
        .route(WELL_KNOWN, get(Json(well_known)))
        .route(ROUND, post(round))
        .route(BY_ID, post(by_id))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .with_state(Served { shared, workers: Arc::new(Semaphore::new(WORKERS)) });
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = socket.accept(), if connections.len() < CONNECTIONS => match accepted {
                Ok((socket, _)) => {
                    let mut http = hyper::server::conn::http1::Builder::new();
                    http.timer(TokioTimer::new()).header_read_timeout(patience);
                    let connection = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes.clone()));
                    connections.spawn(tokio::time::timeout(LONGEST_CONNECTION, connection));
                }
                // Out of file descriptors, most likely. Trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn round(State(served): State<Served>, Json(round): Json<Round>) -> Result<Response, Unserved> {
    served.work(|shared| async move { shared.answer_round(round).await }).await
}

async fn by_id(State(served): State<Served>, Json(ids): Json<ById>) -> Result<Response, Unserved> {
    served.work(|shared| async move { Ok(shared.articles_by_id(ids).await?) }).await
}

impl IntoResponse for Unserved {
    fn into_response(self) -> Response {
        let status = match self {
            Self::TooMuchWork(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Failure(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(json!({ "error": self.to_string() }))).into_response()
    }
}
