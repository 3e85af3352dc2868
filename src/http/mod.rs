//! HTTP: metrics and health here, and the [`repair`] endpoint. Nothing in either can change anything.

pub mod repair;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::actors::Shared;
use crate::metrics::Metrics;

/// What the endpoints report on.
#[derive(Clone)]
pub struct Observed {
    /// The engine, or None while its store is being opened.
    pub engine: watch::Receiver<Option<Arc<Shared>>>,
    /// The metrics, which outlive a reopening.
    pub metrics: Arc<Metrics>,
}

/// Serves until dropped.
pub async fn serve(observed: Observed, socket: TcpListener) {
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/-/healthy", get("healthy\n"))
        .route("/-/ready", get(ready));
    // axum deals with failed accepts itself, and never returns.
    let _ = axum::serve(socket, routes.with_state(observed)).await;
}

async fn metrics(State(observed): State<Observed>) -> impl IntoResponse {
    let engine = observed.engine.borrow().clone();
    let text = match engine {
        Some(shared) => shared.render_metrics().await.ok(),
        None => None,
    };
    let text = text.unwrap_or_else(|| {
        observed.metrics.home_up.set(0);
        observed.metrics.render(|_| true)
    });
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}

async fn ready(State(observed): State<Observed>) -> (StatusCode, &'static str) {
    match observed.engine.borrow().as_ref() {
        Some(shared) if shared.is_ready() => (StatusCode::OK, "ready\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for home\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "opening the store\n"),
    }
}
