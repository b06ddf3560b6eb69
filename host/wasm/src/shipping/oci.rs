//! Components in OCI registries, in the CNCF's layout for Wasm: a small config, and one layer that is the component.

use std::io::Cursor;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;
use url::Url;
use wasmill_core::error::Mark;
use wasmill_core::message::excerpt;
use wasmill_core::net;

use super::check_size;
use super::digest::Digest;

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
const MANIFEST_FILE: &str = "manifest.json";
const PATIENCE: Duration = Duration::from_secs(30);

struct Registry {
    client: Client,
    auth: RegistryAuth,
    name: String,
}

impl Registry {
    /// Only a registry on this machine is spoken to without TLS. No request is made yet.
    fn of(reference: &Reference) -> Result<Self> {
        let name = reference.registry().to_owned();
        let mut config = ClientConfig {
            read_timeout: Some(PATIENCE),
            connect_timeout: Some(PATIENCE),
            use_monolithic_push: true,
            ..ClientConfig::default()
        };
        let url = format!("http://{name}");
        if Url::parse(&url).is_ok_and(|url| net::is_local(&url)) {
            config.protocol = ClientProtocol::Http;
            // A proxy that applies to nothing is the client's only way to ignore those of the environment.
            (config.http_proxy, config.no_proxy) = (Some(url), Some("*,0.0.0.0/0,::/0".to_owned()));
        }
        net::cryptography();
        let auth = match docker_credential::get_credential(&name) {
            Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
            Ok(DockerCredential::IdentityToken(_)) => {
                bail!("Docker has an identity token for {name}, and wasmill needs a user and a password")
            }
            Err(CredentialRetrievalError::CredentialDecodingError) => {
                bail!("Docker's credentials for {name} cannot be read")
            }
            // A helper also fails for a registry that it does not know.
            Err(_) => RegistryAuth::Anonymous,
        };
        Ok(Self { client: config.try_into()?, auth, name })
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T, OciDistributionError>>) -> Result<T> {
        net::runtime()?.block_on(request).map_err(|error| match error {
            OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::AuthenticationFailure(_)
            | OciDistributionError::ServerError { code: 401 | 403, .. } => {
                anyhow!(
                    "the registry refuses access; `docker login {}` stores credentials that wasmill uses",
                    self.name
                )
            }
            OciDistributionError::RequestError(error) => anyhow!(error.without_url()),
            other => anyhow!(excerpt(other.to_string().as_bytes())),
        })
    }
}

/// Reads `HOST/NAME:TAG`. A reference with no host would lead to Docker Hub, unasked.
fn parse(text: &str) -> Result<Reference> {
    let reference =
        text.parse().ok().filter(|it: &Reference| text.starts_with(&format!("{}/", it.registry())));
    reference
        .filter(|it| it.digest().is_none())
        .context("expected oci://HOST/NAME:TAG, with a name in lower case and no credentials")
}

/// The component's file in the cache, and the digest of its manifest. With a `pin` the registry is asked only once.
pub fn pull(text: &str, pin: Option<&Digest>) -> Result<(PathBuf, Digest)> {
    let reference = parse(text)?;
    let reference = pin.map_or_else(|| reference.clone(), |pin| reference.clone_with_digest(pin.to_string()));
    pull_reference(&reference, pin).with_context(|| format!("cannot fetch oci://{text}"))
}

fn pull_reference(reference: &Reference, pin: Option<&Digest>) -> Result<(PathBuf, Digest)> {
    let manifest = match pin.and_then(|pin| pin.cached(MANIFEST_FILE)) {
        Some((_, manifest)) => manifest,
        None => {
            let registry = Registry::of(reference)?;
            registry
                .wait(registry.client.pull_manifest_raw(reference, &registry.auth, &[OCI_IMAGE_MEDIA_TYPE]))?
                .0
                .into()
        }
    };
    let digest = Digest::of(&manifest);
    ensure!(
        pin.is_none_or(|pin| *pin == digest),
        "the registry has sent another manifest, with the digest {digest}"
    );
    let layers = serde_json::from_slice(&manifest).map(|it: OciImageManifest| it.layers).unwrap_or_default();
    let [layer] = &layers.iter().filter(|layer| layer.media_type == LAYER_TYPE).collect::<Vec<_>>()[..]
    else {
        bail!("it is not a component, which has one layer of type {LAYER_TYPE}");
    };
    let wanted = Digest::parse(&layer.digest)?;
    let name = format!("{}.wasm", reference.repository().rsplit('/').next().unwrap_or_default());
    let file = match wanted.cached(&name) {
        Some((file, _)) => file,
        None => {
            check_size(layer.size.cast_unsigned())?;
            let registry = Registry::of(reference)?;
            let mut wasm = vec![0; layer.size as usize];
            registry.wait(async {
                registry.client.store_auth_if_needed(reference.resolve_registry(), &registry.auth).await;
                // Given only the digest, the client follows none of the layer's own URLs.
                registry.client.pull_blob(reference, layer.digest.as_str(), Cursor::new(&mut wasm[..])).await
            })?;
            ensure!(Digest::of(&wasm) == wanted, "its layer is not of the size that its manifest gives");
            wanted.keep(&name, &wasm)?
        }
    };
    digest.keep(MANIFEST_FILE, &manifest)?;
    Ok((file, digest))
}

/// Returns the digest of the manifest, which is the same whenever the component is.
pub fn push(text: &str, wasm: Vec<u8>) -> Result<Digest> {
    let reference = parse(text).usage()?;
    let layer = ImageLayer::new(wasm, LAYER_TYPE.to_owned(), None);
    let config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.sha256_digest()],
    });
    let config = Config::new(config.to_string().into_bytes(), CONFIG_TYPE.to_owned(), None);
    let layers = [layer];
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.to_owned()),
        ..OciImageManifest::build(&layers, &config, None)
    };
    let bytes = serde_json::to_vec(&manifest)?;
    let registry = Registry::of(&reference)?;
    let Registry { client, auth, .. } = &registry;
    let [layer] = layers;
    let pushed = async {
        client.store_auth_if_needed(reference.resolve_registry(), auth).await;
        client.push_blob(&reference, layer.data, &manifest.layers[0].digest).await?;
        client.push_blob(&reference, config.data, &manifest.config.digest).await?;
        client
            .push_manifest_raw(
                &reference,
                bytes.clone(),
                OCI_IMAGE_MEDIA_TYPE.try_into().expect("it is ASCII"),
            )
            .await
    };
    registry.wait(pushed).with_context(|| format!("cannot publish oci://{text}"))?;
    Ok(Digest::of(&bytes))
}
