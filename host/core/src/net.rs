//! What all clients of other machines share.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use rustls::crypto::CryptoProvider;
use tokio::runtime::Runtime;
use url::{Host, Url};

/// Drives their connections, while their callers block.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(2).thread_name("net").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| anyhow!("cannot start a thread: {error}"))
}

/// The process's cryptography, which clients need to be installed before they speak TLS.
pub fn cryptography() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is the provider that is linked")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if a provider is installed already.
    let _ = provider.clone().install_default();
    Arc::new(provider)
}

/// Whether `url` is of this machine, which no proxy could reach.
pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The start of an HTTP client for the server of `url`.
pub fn http_client(url: &Url) -> reqwest::ClientBuilder {
    cryptography();
    let builder = reqwest::Client::builder();
    let builder = if is_local(url) { builder.no_proxy() } else { builder };
    // Or a machine with no authorities could not even speak plain HTTP.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}
