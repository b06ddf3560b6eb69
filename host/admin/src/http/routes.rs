//! The handler of each HTTP path.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use wasmill_core::error::ErrorClass;
use wasmill_http::Listen;
use wasmill_runtime::Phase;

use super::farewell::Farewell;
use super::{WAITING_THREADS, guard, prometheus};
use crate::inspect::read_live_key;
use crate::monitor::Monitor;

const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Each file of the page: its path, its type and its text.
const PAGE: [(&str, &str, &str); 16] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/figures.css", STYLE, include_str!("page/figures.css")),
    ("/inspector.css", STYLE, include_str!("page/inspector.css")),
    ("/page.css", STYLE, include_str!("page/page.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/charts.js", SCRIPT, include_str!("page/charts.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/errors.js", SCRIPT, include_str!("page/errors.js")),
    ("/format.js", SCRIPT, include_str!("page/format.js")),
    ("/graph.js", SCRIPT, include_str!("page/graph.js")),
    ("/inspector.js", SCRIPT, include_str!("page/inspector.js")),
    ("/layout.js", SCRIPT, include_str!("page/layout.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/state.js", SCRIPT, include_str!("page/state.js")),
    ("/summary.js", SCRIPT, include_str!("page/summary.js")),
    ("/ticker.js", SCRIPT, include_str!("page/ticker.js")),
];

const LONGEST_WAIT_MS: u64 = 10_000;

/// Requests that may wait for records or tasks get half the threads, so that the others never queue.
static SLOW_REQUESTS: Semaphore = Semaphore::const_new(WAITING_THREADS / 2);

type Watched = State<Arc<Monitor>>;

#[derive(Deserialize)]
struct Since {
    #[serde(default)]
    since: i64,
}

#[derive(Deserialize)]
struct Asker {
    /// A number that tells one open page from others.
    page: Option<u32>,
}

#[derive(Deserialize)]
struct Wait {
    wait_ms: Option<u64>,
}

#[derive(Deserialize)]
struct Key {
    key: String,
}

#[derive(Serialize)]
struct KeyState {
    /// Not parsed again, so that long numbers stay exact.
    state: Vec<Box<RawValue>>,
}

impl Wait {
    fn time(&self) -> Duration {
        Duration::from_millis(self.wait_ms.unwrap_or(1000).min(LONGEST_WAIT_MS))
    }
}

pub fn router(monitor: Arc<Monitor>, farewell: Arc<Farewell>, listen: Listen) -> Router {
    let file = |router: Router<_>, (path, kind, text)| {
        router.route(path, get(([(header::CONTENT_TYPE, kind)], text)))
    };
    PAGE.into_iter()
        .fold(Router::new(), file)
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/api/status", get(move |monitor, Query(Asker { page })| status(monitor, farewell, page)))
        .route(
            "/api/history",
            get(async |monitor: Watched, Query(Since { since })| Json(monitor.history(since))),
        )
        .route("/api/errors", get(async |monitor: Watched| Json(monitor.errors())))
        .route("/api/sample/{stream}", get(sample))
        .route("/api/hot-keys/{node}", get(hot_keys))
        .route("/api/state/{name}", get(|monitor, Path(name), Query(Key { key })| state(monitor, name, key)))
        .route("/api/state/{name}/{*key}", get(|monitor, Path((name, key))| state(monitor, name, key)))
        .fallback(async || failure(StatusCode::NOT_FOUND, "there is no such path"))
        .layer(middleware::from_fn_with_state(Arc::new(listen), guard::admit))
        .with_state(monitor)
}

fn failure(status: StatusCode, error: &str) -> Response {
    (status, Json(json!({ "error": error }))).into_response()
}

async fn off_thread<T: IntoResponse>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Response {
    let outcome = tokio::task::spawn_blocking(|| work().map(T::into_response)).await;
    outcome.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
        let status = match ErrorClass::of(&error) {
            ErrorClass::Usage => StatusCode::NOT_FOUND,
            ErrorClass::Retryable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorClass::Fatal | ErrorClass::OutputClosed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        failure(status, &format!("{error:#}"))
    })
}

async fn in_turn<T: IntoResponse>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Response {
    let turn = SLOW_REQUESTS.acquire().await;
    // The turn lasts as long as the work does, even if the client has gone.
    off_thread(move || turn.map_err(Into::into).and_then(|_turn| work())).await
}

async fn ready(monitor: Watched) -> (StatusCode, String) {
    let phase = monitor.live().phase();
    let status = if phase == Phase::Running { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, format!("{phase}\n"))
}

async fn status(monitor: Watched, farewell: Arc<Farewell>, page: Option<u32>) -> Response {
    match farewell.ask(page) {
        Some(last) => Json(last).into_response(),
        None => off_thread(move || Ok(Json(monitor.status()))).await,
    }
}

async fn metrics(monitor: Watched) -> Response {
    let kind = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    off_thread(move || Ok((kind, prometheus::render(&monitor.status())))).await
}

async fn sample(monitor: Watched, Path(stream): Path<String>, Query(wait): Query<Wait>) -> Response {
    in_turn(move || monitor.sample(&stream, wait.time()).map(Json)).await
}

async fn hot_keys(monitor: Watched, Path(node): Path<String>, Query(wait): Query<Wait>) -> Response {
    in_turn(move || monitor.hot_keys(&node, wait.time()).map(Json)).await
}

async fn state(monitor: Watched, name: String, key: String) -> Response {
    in_turn(move || {
        let lines = read_live_key(monitor.live(), &name, &key)?;
        Ok(Json(KeyState { state: lines.into_iter().map(RawValue::from_string).collect::<Result<_, _>>()? }))
    })
    .await
}
