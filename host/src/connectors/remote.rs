//! What the connectors of PostgreSQL, Redis and webhooks share.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustls::crypto::CryptoProvider;
use tokio::runtime::Runtime;

use super::staged::Failure;
use crate::manifest::{Positive, Table};
use crate::time::Millis;

/// How long a server may take over one request: the key `timeout`.
#[derive(Clone, Copy)]
pub struct Timeout(pub Duration);

impl Timeout {
    pub fn from_manifest(table: &Table<'_>) -> Self {
        let given = table.optional("timeout").map(|Positive::<Millis>(timeout)| timeout.to_std());
        Self(given.unwrap_or(Duration::from_secs(10)))
    }

    /// The failure of a request that has run out of time.
    pub fn expired(self) -> Failure {
        let waited = Millis(self.0.as_millis() as i64);
        Failure::Away(anyhow!("no answer within {waited}; if the server is only slow, raise `timeout`"))
    }

    /// Blocks until `request` ends or runs out of time.
    pub fn wait<T>(self, request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(2).thread_name("stores").enable_all().build()
        });
        let runtime =
            RUNTIME.as_ref().map_err(|error| Failure::Fatal(anyhow!("cannot start a thread: {error}")))?;
        runtime.block_on(async { tokio::time::timeout(self.0, request).await }).map_err(|_| self.expired())?
    }
}

/// The process's cryptography, which clients need to be installed before they speak TLS.
pub fn cryptography() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is the provider that is linked")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if a provider is installed already.
    let _ = provider.clone().install_default();
    Arc::new(provider)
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

/// What a server's answer might repeat, and no message may.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Hiding shorter text would garble messages, and the gaps would give it away.
    const SHORTEST: usize = 4;

    pub fn add(&mut self, secret: &str) {
        if secret.len() >= Self::SHORTEST {
            self.0.push(secret.to_owned());
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}
