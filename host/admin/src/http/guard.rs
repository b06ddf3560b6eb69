//! Authorises requests. A client must show the token or, if the job has none, be the job's own user.
//!
//! A browser can be led to any address, so a request must also name this one as its own.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use wasmill_runtime::Listen;

use super::peer::Peer;

/// These say nothing of the job's data, and a supervisor's probe may not be able to send a token.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];
/// It holds counts and names from the manifest, and a scraper runs as a user of its own.
const METRICS: &str = "/metrics";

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

pub async fn admit(
    State(listen): State<Arc<Listen>>,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let is_for_owner = listen.token.is_none() && path != METRICS && !PROBES.contains(&path);
    let mut response = match refusal(&listen, path, request.headers()) {
        Some(refusal) => refusal,
        None if is_for_owner && !is_owner(peer).await => {
            let why = "only the user who runs this job may read this; to let others in, set `http.token`\n";
            (StatusCode::FORBIDDEN, why).into_response()
        }
        None => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// A client whose user cannot be told is not the owner.
async fn is_owner(peer: Arc<Peer>) -> bool {
    let user = tokio::task::spawn_blocking(move || peer.user()).await;
    user.is_ok_and(|user| user == Some(rustix::process::geteuid().as_raw()))
}

fn refusal(listen: &Listen, path: &str, headers: &HeaderMap) -> Option<Response> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let forbidden = |why: &'static str| Some((StatusCode::FORBIDDEN, why).into_response());
    let Some(host) = text("host").filter(|host| is_own(listen, host)) else {
        return forbidden(
            "the Host header does not name this job; to allow a name, add it to `http.hosts`\n",
        );
    };
    let is_same =
        |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
    // Another site may link to the page, and to nothing else.
    let is_foreign = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site")) && path != "/";
    if is_foreign || !text("origin").is_none_or(is_same) {
        return forbidden("requests from other sites are refused\n");
    }
    let token = listen.token.as_ref().filter(|_| !PROBES.contains(&path))?;
    // Hashes compare in constant time.
    let is_right = |shown: Vec<u8>| blake3::hash(&shown) == blake3::hash(token.as_bytes());
    if text("authorization").and_then(shown_token).is_some_and(is_right) {
        return None;
    }
    let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"wasmill\"")];
    let why = "send `http.token` as `Authorization: Bearer TOKEN`, or as the password of any user\n";
    Some((StatusCode::UNAUTHORIZED, challenge, why).into_response())
}

/// The port is not compared, since a tunnel or a container may map it.
fn is_own(listen: &Listen, host: &str) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
        return false;
    };
    let name = authority.host().to_lowercase();
    let bound = listen.address.ip();
    let is_bound = |ip: IpAddr| ip.is_loopback() || ip == bound || bound.is_unspecified();
    name == "localhost"
        || listen.hosts.contains(&name)
        || name.trim_matches(['[', ']']).parse().is_ok_and(is_bound)
}

fn shown_token(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_once(' ')?;
    match &*scheme.to_lowercase() {
        "bearer" => Some(value.trim().into()),
        "basic" => Some(BASE64_STANDARD.decode(value.trim()).ok()?.splitn(2, |&c| c == b':').nth(1)?.into()),
        _ => None,
    }
}
