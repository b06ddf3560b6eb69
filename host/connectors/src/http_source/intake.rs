//! Answers a request: admits it, reads its body within the limits, and waits until the log has its records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmill_core::message::grouped;
use wasmill_core::metrics::{Counter, NodeMetrics};
use wasmill_core::time::Millis;
use wasmill_http::{Access, Listen, Server, Socket};

use super::Limits;
use super::decode::{Decoding, Fault, Framing, Records};
use super::entry::Item;
use super::log::{Log, Outcome};
use super::receipts::Receipt;

const DECODING_THREADS: usize = 4;

/// An answer that is no success.
struct Refusal(StatusCode, String);

impl Refusal {
    fn unavailable(why: &str) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; send the request again"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                Some([(header::RETRY_AFTER, "1")])
            }
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, "POST")]),
            _ => None,
        };
        (status, advice, Json(json!({ "error": error }))).into_response()
    }
}

pub struct Intake {
    listen: Listen,
    limits: Limits,
    decoding: Decoding,
    log: Arc<Log>,
    /// When the requests so far would have ended, had they come evenly at `max_rate`.
    paced_until: Mutex<Instant>,
    /// A permit for each byte that requests may hold until the log has them.
    memory: Arc<Semaphore>,
    refused: Arc<Counter>,
    repeated: Arc<Counter>,
}

impl Intake {
    pub fn new(
        listen: Listen,
        limits: Limits,
        decoding: Decoding,
        log: Arc<Log>,
        metrics: &NodeMetrics,
    ) -> Self {
        Self {
            listen,
            limits,
            decoding,
            log,
            paced_until: Mutex::new(Instant::now()),
            memory: Arc::new(Semaphore::new(limits.max_buffered.min(u32::MAX as usize))),
            refused: metrics.counter("refused_requests"),
            repeated: metrics.counter("repeated_requests"),
        }
    }

    pub fn serve(self, socket: Socket) -> Result<Server> {
        let Limits { max_connections: connections, timeout: idle, .. } = self.limits;
        let limits = wasmill_http::Limits { connections, idle, blocking_threads: DECODING_THREADS };
        Server::start(socket, Router::new().fallback(answer).with_state(Arc::new(self)), limits)
    }

    async fn take(
        self: &Arc<Self>,
        method: &Method,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Response, Refusal> {
        if method != Method::POST {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "records are sent with POST".to_owned()));
        }
        let framing = framing(headers)?;
        let key = idempotency_key(headers)?.map(<[u8]>::to_vec);
        self.check_rate()?;
        let timeout = self.limits.timeout;
        let (body, memory) = tokio::time::timeout(timeout, self.read(body)).await.map_err(|_| {
            let why = format!("the body did not arrive within {}", Millis(timeout.as_millis() as i64));
            Refusal(StatusCode::REQUEST_TIMEOUT, why)
        })??;
        let intake = self.clone();
        let decoded =
            tokio::task::spawn_blocking(move || intake.decode(key.as_deref(), (body, framing), memory)).await;
        let failed = |_| Refusal(StatusCode::INTERNAL_SERVER_ERROR, "the body cannot be decoded".to_owned());
        let (Records { items, good, bad }, receipt, _memory) = decoded.map_err(failed)??;
        let mut response = Json(json!({ "records": good, "bad": bad })).into_response();
        match self.log.append(items, receipt).await {
            Outcome::Stored => {}
            Outcome::Repeated => {
                self.repeated.add(1);
                response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
            }
            Outcome::KeyReused => {
                let why = "this `Idempotency-Key` was used for a request with another body";
                return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, why.to_owned()));
            }
            Outcome::Full => return Err(Refusal::unavailable("the job is behind, and holds `max_buffered`")),
            Outcome::Failed => return Err(Refusal::unavailable("the job cannot store records for now")),
            Outcome::Closed => return Err(Refusal::unavailable("the job is stopping")),
        }
        Ok(response)
    }

    /// A second's worth of requests may come at once.
    fn check_rate(&self) -> Result<(), Refusal> {
        const BURST: Duration = Duration::from_secs(1);
        let Some(rate) = self.limits.max_rate else { return Ok(()) };
        let (mut paced_until, now) = (self.paced_until.lock(), Instant::now());
        let next = now.max(*paced_until) + Duration::from_nanos(BURST.as_nanos() as u64 / rate as u64);
        if next > now + BURST {
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, format!("`max_rate` is {rate} a second")));
        }
        *paced_until = next;
        Ok(())
    }

    /// Memory is taken as the bytes come, so a slow client holds only what it has sent.
    async fn read(&self, body: Body) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
        if body.size_hint().lower() > self.limits.max_body as u64 {
            return Err(self.refusal_of(Fault::LongText));
        }
        let (mut bytes, mut memory) = (Vec::new(), self.reserve(0)?);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk =
                chunk.map_err(|_| Refusal(StatusCode::BAD_REQUEST, "the body is cut short".to_owned()))?;
            if bytes.len() + chunk.len() > self.limits.max_body {
                return Err(self.refusal_of(Fault::LongText));
            }
            memory.merge(self.reserve(chunk.len())?);
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, memory))
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        let permit = self.memory.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
        permit.map_err(|_| Refusal::unavailable("too much is being sent at once"))
    }

    /// Also returns the request's receipt, and `memory` grown to the size of its records.
    fn decode(
        &self,
        key: Option<&[u8]>,
        (body, framing): (Vec<u8>, Framing),
        mut memory: OwnedSemaphorePermit,
    ) -> Result<(Records, Option<Receipt>, OwnedSemaphorePermit), Refusal> {
        let receipt = key.map(|key| Receipt::new(key, &body));
        let mut records = self.decoding.decode(body, framing).map_err(|fault| self.refusal_of(fault))?;
        memory.merge(self.reserve(records.items.len().saturating_sub(memory.num_permits()))?);
        receipt.iter().for_each(|receipt| Item::Receipt.write(&receipt.bytes(), &mut records.items));
        Ok((records, receipt, memory))
    }

    fn refusal_of(&self, fault: Fault) -> Refusal {
        let (what, limit) = match fault {
            Fault::Malformed(cause) => return Refusal(StatusCode::BAD_REQUEST, cause),
            Fault::LongText => ("the body is over `max_body`", self.limits.max_body),
            Fault::LargeRecords => {
                ("its records are over half of `max_buffered`", self.limits.largest_request())
            }
        };
        Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("{what}, which is {} bytes", grouped(limit as u64)))
    }
}

async fn answer(State(intake): State<Arc<Intake>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let response = match intake.listen.refusal(&head, Access::TokenOrOwner).await {
        Some(refusal) => refusal,
        None => intake.take(&head.method, &head.headers, body).await.into_response(),
    };
    intake.refused.add(u64::from(!response.status().is_success()));
    response
}

fn framing(headers: &HeaderMap) -> Result<Framing, Refusal> {
    let lower = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).to_lowercase();
    let encodings = Vec::from_iter(headers.get_all(header::CONTENT_ENCODING).iter().map(lower));
    let is_compressed = match Vec::from_iter(encodings.iter().map(String::as_str))[..] {
        [] | ["identity"] => false,
        ["gzip" | "x-gzip" | "zstd"] => true,
        _ => {
            let why = "this `Content-Encoding` is not supported; send the body plain, or in gzip or zstd";
            return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, why.to_owned()));
        }
    };
    let kind = headers.get(header::CONTENT_TYPE).map(lower).unwrap_or_default();
    let is_delimited = kind.split(';').any(|it| matches!(it.trim(), "delimited=true" | "encoding=delimited"));
    Ok(Framing { is_delimited, is_compressed })
}

/// The IETF's draft has the key in quotes, and most clients send it bare.
fn idempotency_key(headers: &HeaderMap) -> Result<Option<&[u8]>, Refusal> {
    let mut keys = headers.get_all("idempotency-key").iter().map(|key| match key.as_bytes() {
        [b'"', key @ .., b'"'] | key => key,
    });
    match (keys.next(), keys.next()) {
        (Some([]), _) | (_, Some(_)) => {
            let why = "a request may have one `Idempotency-Key`, which must not be empty";
            Err(Refusal(StatusCode::BAD_REQUEST, why.to_owned()))
        }
        (key, None) => Ok(key),
    }
}
