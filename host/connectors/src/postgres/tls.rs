//! TLS, with the meaning that `sslmode` has for other clients.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use wasmill_core::net::cryptography;

/// Who must vouch for the server.
pub enum Trust {
    /// Nobody: the connection is only encrypted.
    Anyone,
    /// One of this machine's authorities.
    System,
    /// One of the authorities in this PEM file.
    File { path: Box<Path>, checks_name: bool },
}

impl Trust {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = cryptography();
        let algorithms = provider.signature_verification_algorithms;
        let any_name = |roots| Arc::new(AnyName { roots, algorithms });
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = match self {
            Self::Anyone => builder.dangerous().with_custom_certificate_verifier(any_name(None)),
            Self::System => {
                let none =
                    |_| anyhow!("this machine trusts no authority; name one with `sslrootcert` in `url`");
                return MakeRustlsConnect::with_native_certs().map(|(connector, _)| connector).map_err(none);
            }
            Self::File { path, checks_name } => {
                let roots = authorities(path).with_context(|| format!("`sslrootcert` {}", path.display()))?;
                if *checks_name {
                    builder.with_root_certificates(roots)
                } else {
                    builder.dangerous().with_custom_certificate_verifier(any_name(Some(roots)))
                }
            }
        };
        Ok(MakeRustlsConnect::new(config.with_no_client_auth()))
    }
}

fn authorities(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "the file holds no certificate");
    Ok(roots)
}

/// Takes a certificate for any name, if the server has its key.
#[derive(Debug)]
struct AnyName {
    /// The authorities of which one must have signed it, if any must.
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, algorithms)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
