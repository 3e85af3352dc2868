//! The HTTP endpoints for Prometheus and for health checks. They change nothing.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::metrics::Metrics;
use crate::report::Reporter;

const CONNECTIONS: usize = 1024;
/// An idle connection is kept for longer than any scrape interval.
const IDLE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone)]
pub struct Observed {
    /// The engine, or None while its store is being opened.
    pub engine: watch::Receiver<Option<Reporter>>,
    /// The metrics, which outlive a reopening.
    pub metrics: Arc<Metrics>,
}

/// Serves until dropped.
pub async fn serve(observed: Observed, socket: TcpListener) {
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/-/healthy", get("healthy\n"))
        .route("/-/ready", get(ready));
    crate::http::serve(routes.with_state(observed), &socket, CONNECTIONS, IDLE).await
}

async fn metrics(State(observed): State<Observed>) -> impl IntoResponse {
    let engine = observed.engine.borrow().clone();
    let text = match engine {
        Some(reporter) => reporter.render_metrics().await.ok(),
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
        Some(reporter) if reporter.health.condition().is_ready() => (StatusCode::OK, "ready\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for home\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "opening the store\n"),
    }
}
