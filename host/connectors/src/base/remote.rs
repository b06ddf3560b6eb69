//! What the connectors of PostgreSQL, Redis and HTTP servers share.

use std::time::Duration;

use anyhow::{Result, anyhow};
use wasmill_core::manifest::{Positive, Setting};
use wasmill_core::net;
use wasmill_core::retry::Failure;
use wasmill_core::time::Millis;

/// The keys that lead to a database.
#[derive(Setting)]
pub struct Login {
    /// Replaces the one in `url`, and needs no percent-encoding.
    pub password: Option<String>,
    #[setting(flatten)]
    pub timeout: Timeout,
    /// `postgres://` or `redis://`, and then `USER:PASSWORD@HOST:PORT/DATABASE`.
    #[setting(required)]
    pub url: Option<String>,
}

/// How long a server may take over one request: the key `timeout`.
#[derive(Clone, Copy, Setting)]
pub struct Timeout(
    /// How long a connection or a request may take.
    #[setting(name = "timeout", default = "10s", via = Positive<Millis>)]
    pub Duration,
);

impl Timeout {
    /// The failure of a request that has run out of time.
    pub fn expired(self) -> Failure {
        let waited = Millis(self.0.as_millis() as i64);
        Failure::Away(anyhow!("no answer within {waited}; if the server is only slow, raise `timeout`"))
    }

    /// Blocks until `request` ends or runs out of time.
    pub fn wait<T>(self, request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let runtime = net::runtime()?;
        runtime.block_on(async { tokio::time::timeout(self.0, request).await }).map_err(|_| self.expired())?
    }
}

/// Refuses a URL in which part of the password would be read, and then shown, as something else.
pub fn check_credentials(url: &str) -> Result<(), &'static str> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    match rest.rsplit_once('@') {
        Some((credentials, _)) if credentials.contains(['@', '/', '?', '#']) => {
            Err("percent-encode each `@`, `/`, `?` and `#` in the password, or give it as `password`")
        }
        _ => Ok(()),
    }
}
