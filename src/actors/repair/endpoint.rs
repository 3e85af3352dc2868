//! A peer's repair endpoint: its paths, its bodies, and the client for it.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::Url;
use crate::nntp::{NntpError, Traffic, escaped};
use crate::protocol::MessageId;
use crate::repair::Digest;

/// The document that tells what an endpoint can do.
pub const WELL_KNOWN: &str = "/.well-known/freedback";
pub const CAPABILITY: &str = "negentropy";
pub const ROUND: &str = "/negentropy";
pub const BY_ID: &str = "/articles/by-id";

const LARGEST_ANSWER: usize = 64 << 20;
/// A request may take this many timeouts, since the first request makes the peer's engine read all of its home.
const TIMEOUTS: u32 = 10;

#[derive(Serialize, Deserialize)]
pub struct ById {
    pub ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    /// The articles, in the order asked for.
    pub articles: Vec<Copy>,
    /// How many of the ids this page deals with. The rest must be asked for again.
    pub answered: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Copy {
    /// The SHA-256 of its Message-ID.
    pub id: Digest,
    pub message_id: MessageId,
    /// The article in base64.
    pub article: String,
}

#[derive(Deserialize)]
struct WellKnown {
    capabilities: Vec<String>,
}

pub(super) struct EndpointClient<'a> {
    pub url: &'a Url,
    pub timeout: std::time::Duration,
    pub traffic: &'a Traffic,
    pub connection: Option<SendRequest<Full<Bytes>>>,
}

impl EndpointClient<'_> {
    /// Whether the endpoint is there and advertises reconciliation.
    pub async fn is_offered(&mut self) -> Result<bool, NntpError> {
        match self.send::<WellKnown>(Method::GET, WELL_KNOWN, Vec::new()).await {
            Ok(document) => Ok(document.capabilities.iter().any(|capability| capability == CAPABILITY)),
            Err(NntpError::Unexpected { .. } | NntpError::Malformed(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub async fn post<T: DeserializeOwned>(
        &mut self,
        path: &'static str,
        body: &impl Serialize,
    ) -> Result<T, NntpError> {
        self.send(Method::POST, path, serde_json::to_vec(body).unwrap_or_default()).await
    }

    async fn send<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &'static str,
        body: Vec<u8>,
    ) -> Result<T, NntpError> {
        self.traffic.sent.inc_by(body.len() as u64);
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url.base_path))
            .header(header::HOST, self.url.address.authority())
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(body.into()))
            .map_err(|error| NntpError::Malformed(error.to_string()))?;
        let deadline = self.timeout * if path == WELL_KNOWN { 1 } else { TIMEOUTS };
        let (status, answer) = tokio::time::timeout(deadline, self.exchange(request))
            .await
            .map_err(|_| NntpError::Timeout)??;
        self.traffic.received.inc_by(answer.len() as u64);
        if status != StatusCode::OK {
            return Err(NntpError::Unexpected { command: path, reply: status.to_string() });
        }
        serde_json::from_slice(&answer).map_err(|error| NntpError::Malformed(escaped(error.to_string())))
    }

    async fn exchange(&mut self, request: Request<Full<Bytes>>) -> Result<(StatusCode, Bytes), NntpError> {
        // The server may close a kept connection at any moment, and every request is safe to repeat.
        if self.connection.is_some() {
            match self.exchange_once(request.clone()).await {
                Err(NntpError::Closed) => {}
                result => return result,
            }
        }
        self.exchange_once(request).await
    }

    async fn exchange_once(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), NntpError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let (connection, driver) =
                    handshake(TokioIo::new(self.url.address.connect(self.url.proxy.as_ref()).await?))
                        .await
                        .map_err(|_| NntpError::Closed)?;
                tokio::spawn(driver);
                connection
            }
        };
        connection.ready().await.map_err(|_| NntpError::Closed)?;
        let (head, body) =
            connection.send_request(request).await.map_err(|_| NntpError::Closed)?.into_parts();
        let too_large = |error: Box<dyn std::error::Error + Send + Sync>| {
            if error.is::<http_body_util::LengthLimitError>() {
                NntpError::TooLarge(LARGEST_ANSWER)
            } else {
                NntpError::Closed
            }
        };
        let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(too_large)?.to_bytes();
        self.connection = Some(connection);
        Ok((head.status, body))
    }
}
