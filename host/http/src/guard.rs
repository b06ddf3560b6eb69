//! Authorises requests. A client must show the token or, if there is none, be the job's own user.
//!
//! A browser can be led to any address, so a request must also name this one as its own.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Listen;
use crate::peer::Peer;

/// Who may make a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Anyone who reaches the address.
    Anyone,
    /// Those with the token, or anyone if there is none.
    TokenOrAnyone,
    /// Those with the token, or the job's own user if there is none.
    TokenOrOwner,
}

impl Listen {
    /// The answer to a request of a [`Server`](crate::Server), unless it is let in.
    pub async fn refusal(&self, request: &Parts, access: Access) -> Option<Response> {
        let table = &self.table;
        let forbidden = |why: String| Some((StatusCode::FORBIDDEN, why).into_response());
        let Some(host) = text(request, "host").filter(|host| is_own(self, host)) else {
            return forbidden(format!(
                "the Host header does not name this job; to allow a name, add it to `{table}.hosts`\n"
            ));
        };
        if is_from_other_site(request, host) {
            return forbidden("requests from other sites are refused\n".to_owned());
        }
        let peer: &Arc<Peer> = request.extensions.get().expect("the server adds the peer");
        match (&self.token, access) {
            (_, Access::Anyone) | (None, Access::TokenOrAnyone) => return None,
            (Some(token), _) if !shows(request, token) => {
                let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"wasmill\"")];
                let how = "as `Authorization: Bearer TOKEN`, or as the password of any user";
                let why = format!("send `{table}.token` {how}\n");
                return Some((StatusCode::UNAUTHORIZED, challenge, why).into_response());
            }
            (None, _) if !peer.clone().is_owner().await => {
                return forbidden(format!(
                    "only the user who runs this job is let in; to let others in, set `{table}.token`\n"
                ));
            }
            _ => peer.admit(),
        }
        None
    }
}

fn text<'a>(request: &'a Parts, header: &str) -> Option<&'a str> {
    request.headers.get(header).map(|value| value.to_str().unwrap_or_default())
}

fn is_from_other_site(request: &Parts, host: &str) -> bool {
    let is_same =
        |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
    // Another site may link to the front page, and to nothing else.
    let is_link = request.method.is_safe() && request.uri.path() == "/";
    (matches!(text(request, "sec-fetch-site"), Some("cross-site" | "same-site")) && !is_link)
        || !text(request, "origin").is_none_or(is_same)
}

fn shows(request: &Parts, token: &str) -> bool {
    // Hashes compare in constant time.
    let is_right = |shown: Vec<u8>| blake3::hash(&shown) == blake3::hash(token.as_bytes());
    text(request, "authorization").and_then(shown_token).is_some_and(is_right)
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
