//! Our repair endpoint, which is for peers and strangers and so has a port of its own. It changes nothing at home.

use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use data_encoding::BASE64;
use futures::executor::block_on;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::endpoint::{BY_ID, ById, CAPABILITY, Copy, Page, ROUND, WELL_KNOWN};
use super::inventory::Inventory;
use crate::actors::failure::Failure;
use crate::actors::sharing::released;
use crate::protocol::Wildmat;
use crate::repair::{Digest, Message, Round, Timeline, TooMuchWork, respond};
use crate::runtime::blocking;
use crate::store::Dated;

const LONGEST_TARGET: usize = 4096;
const CONNECTIONS: usize = 32;
/// Requests that are worked on at once. The others wait.
const WORKERS: usize = 2;
/// One page deals with this many ids at most, and ends once it has this many bytes of articles.
const PAGE_IDS: usize = 1024;
const PAGE_BYTES: usize = 1 << 20;
const READ_AT_ONCE: usize = 32;
/// The memory that a request waits for. Its answer keeps what it needs of that until it has been read.
const LARGEST_ANSWER: usize = 5 << 20;
/// A request of very short ids takes this many times its size once it is parsed.
const PARSED_TIMES: usize = 12;

#[derive(Debug, thiserror::Error)]
enum Unserved {
    #[error(transparent)]
    TooMuchWork(#[from] TooMuchWork),
    /// The cause of our own failure is not the client's business.
    #[error("not serving now; try again later")]
    Failure(#[from] Failure),
}

type Served = State<(Inventory, Arc<Semaphore>)>;

/// Serves until dropped.
pub(crate) async fn serve(inventory: Inventory, socket: &TcpListener) {
    let timeout = inventory.context.config.limits.timeout();
    let well_known = json!({ "protocol": "freedback/1", "version": env!("CARGO_PKG_VERSION"), "capabilities": [CAPABILITY] });
    let routes = Router::new()
        .route(WELL_KNOWN, get(Json(well_known)))
        .route(ROUND, post(|served: Served, request: Request| work(served, request, answer)))
        .route(BY_ID, post(|served: Served, request: Request| work(served, request, page)))
        .with_state((inventory, Arc::new(Semaphore::new(WORKERS))));
    crate::http::serve(routes, socket, CONNECTIONS, timeout).await
}

/// A request is parsed only once it has a worker, and off the network thread, since that takes many times its size.
///
/// Work on the store cannot be called off, so it keeps its worker even if the client goes away.
async fn work<R: DeserializeOwned + Send + 'static, T: Serialize + Send + 'static, F>(
    State((inventory, workers)): Served,
    request: Request,
    work: fn(Inventory, R) -> F,
) -> Response
where
    F: Future<Output = Result<T, Unserved>> + Send + 'static,
{
    let worker = workers.acquire_owned().await;
    let answer = tokio::spawn(async move {
        let _worker = worker;
        let parsed = PARSED_TIMES * request.body().size_hint().lower() as usize;
        let draw = inventory.context.memory.strangers.account().draw(LARGEST_ANSWER + parsed).await;
        // The body is in memory, so this waits for nothing.
        let work = match blocking(|| block_on(Json::from_request(request, &()))).await {
            Ok(Json(request)) => work(inventory, request),
            Err(rejection) => return rejection.into_response(),
        };
        let (status, error) = match work.await {
            Ok(answer) => {
                let body = blocking(move || serde_json::to_vec(&answer).unwrap_or_default()).await;
                return ([(CONTENT_TYPE, "application/json")], draw.hold(body.into())).into_response();
            }
            Err(error @ Unserved::TooMuchWork(_)) => (StatusCode::UNPROCESSABLE_ENTITY, error),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error),
        };
        (status, Json(json!({ "error": error.to_string() }))).into_response()
    });
    answer.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// Answers one round. A target that is not `news:` and a wildmat is an empty set.
async fn answer(inventory: Inventory, Round { target, message }: Round) -> Result<Message, Unserved> {
    let groups = target.strip_prefix("news:").filter(|groups| groups.len() <= LONGEST_TARGET);
    let Some(groups) = groups.and_then(|groups| groups.parse::<Wildmat>().ok()) else {
        return Ok(respond(&Timeline::default(), &message)?);
    };
    inventory.update(false).await?;
    let timeline = inventory.timeline(groups).await?;
    Ok(blocking(move || respond(&timeline.read(), &message)).await?)
}

/// The articles with the first of these ids. Unknown ones, and those of local groups, are left out.
async fn page(inventory: Inventory, ById { ids }: ById) -> Result<Page, Unserved> {
    inventory.update(false).await?;
    let records = inventory.records(ids.iter().take(PAGE_IDS).map(|id| Digest::parse(id)).collect()).await?;
    let (mut page, mut bytes) = (Page { articles: Vec::new(), answered: 0 }, 0);
    for records in records.chunks(READ_AT_ONCE) {
        let shared = records.iter().flatten().filter(|record| record.is_shared);
        let ids = released(&inventory.context, shared.map(|record| record.id.clone()).collect()).await?;
        let draw = inventory.context.memory.strangers.account().draw_at_once(PAGE_BYTES);
        let asked: Vec<_> = ids.iter().collect();
        let read = inventory.context.home.articles(&asked, Some(&draw)).await.map_err(Failure::Home)?;
        let is_unread =
            |record: &Option<Dated>| record.as_ref().is_some_and(|it| ids.get(read.len()) == Some(&it.id));
        let answered = records.iter().position(is_unread).unwrap_or(records.len());
        for (id, raw) in ids.into_iter().zip(read).filter_map(|(id, raw)| Some((id, raw.ok()?))) {
            bytes += raw.len();
            page.articles.push(Copy {
                id: Digest(id.digest()),
                message_id: id,
                article: BASE64.encode(&raw),
            });
        }
        page.answered += answered;
        if bytes >= PAGE_BYTES || answered < records.len() {
            break;
        }
    }
    Ok(page)
}
