//! Says who may read each path, and keeps a browser from showing the page to another site.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use wasmill_http::{Access, Listen};

/// On every response. The page may load and call only this server, and runs no inline script.
const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn admit(State(listen): State<Arc<Listen>>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let access = match head.uri.path() {
        // These say nothing of the job's data, and a supervisor's probe may not be able to send a token.
        "/healthz" | "/readyz" => Access::Anyone,
        // It holds counts and names from the manifest, and a scraper runs as a user of its own.
        "/metrics" => Access::TokenOrAnyone,
        _ => Access::TokenOrOwner,
    };
    let mut response = match listen.refusal(&head, access).await {
        Some(refusal) => refusal,
        None => next.run(Request::from_parts(head, body)).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
