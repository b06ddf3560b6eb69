//! How to reach an S3 bucket: a table `s3` in the manifest, and behind it the `AWS_*` variables.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig, StaticCredentialProvider};
use url::Url;

use super::object::ObjectStorage;
use super::s3_copy::Bucket;
use crate::manifest::{Positive, Setting};
use crate::message::Secrets;
use crate::time::Millis;

/// What the manifest says.
#[derive(Setting)]
pub struct Settings {
    /// The server's URL. Default: `AWS_ENDPOINT_URL`, or AWS.
    endpoint: Option<String>,
    /// Default: `AWS_REGION`, or `us-east-1`.
    region: Option<String>,
    /// Default: `AWS_ACCESS_KEY_ID`.
    access_key_id: Option<String>,
    /// Default: `AWS_SECRET_ACCESS_KEY`.
    secret_access_key: Option<String>,
    /// Default: `AWS_SESSION_TOKEN`.
    session_token: Option<String>,
    /// Allows an endpoint that is not encrypted.
    allow_http: Option<bool>,
    /// With no keys, asks the cloud for this machine's role.
    instance_credentials: bool,
    /// Bounds one request.
    #[setting(default = "30s", via = Positive<Millis>)]
    timeout: Duration,
}

impl Settings {
    /// The store at `BUCKET/PREFIX`. `owner` is the table that has these settings. No request is made yet.
    pub fn open(&self, place: &str, owner: &str) -> Result<ObjectStorage> {
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        ensure!(is_name(bucket), "expected s3://BUCKET/PREFIX, with no keys or port in it");
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_disable_bulk_delete(true)
            .with_config(Key::Client(ClientConfigKey::Timeout), format!("{}ms", self.timeout.as_millis()))
            .with_retry(RetryConfig { backoff, max_retries: 5, retry_timeout: self.timeout });
        if let Some(region) = self.region.clone().or(builder.get_config_value(&Key::Region)) {
            ensure!(is_name(&region), "`{owner}.s3.region` (or AWS_REGION) is not the name of a region");
            builder = builder.with_region(region);
        }
        builder = self.with_endpoint(builder, owner)?;
        let mut secrets = Secrets::default();
        // Given no credentials, the client would ask the cloud's metadata service for some.
        if let Some(credential) = self.credential(&builder, owner)? {
            secrets.add(&credential.secret_key);
            secrets.add(credential.token.as_deref().unwrap_or_default());
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
        }
        crate::net::cryptography();
        let store = Bucket::new(builder, bucket).context("cannot set up the S3 client")?;
        ObjectStorage::new(store, &format!("s3://{bucket}"), prefix, secrets, owner)
    }

    fn with_endpoint(&self, builder: AmazonS3Builder, owner: &str) -> Result<AmazonS3Builder> {
        let from_env = |key| builder.get_config_value(&key);
        let Some(endpoint) = self.endpoint.clone().or(from_env(Key::S3Endpoint)).or(from_env(Key::Endpoint))
        else {
            return Ok(builder);
        };
        let endpoint = Url::parse(&endpoint).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.host().is_some_and(|host| !matches!(host, url::Host::Domain(name) if !is_name(name)))
                && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
        });
        let endpoint = endpoint.with_context(|| {
            format!("`{owner}.s3.endpoint` (or AWS_ENDPOINT_URL) must be like https://HOST:PORT, with no keys in it")
        })?;
        let allowed_by_env = from_env(Key::Client(ClientConfigKey::AllowHttp))
            .is_some_and(|flag| flag == "1" || flag.eq_ignore_ascii_case("true"));
        let allow_http = self.allow_http.unwrap_or(allowed_by_env);
        ensure!(
            allow_http || endpoint.scheme() == "https",
            "the S3 endpoint {endpoint} is not encrypted; to use it, set `{owner}.s3.allow_http = true` (or \
             AWS_ALLOW_HTTP=true)"
        );
        Ok(builder.with_config(Key::S3Endpoint, endpoint).with_allow_http(allow_http))
    }

    /// The keys to sign with. `None` only if the user wants the cloud to be asked for them.
    fn credential(&self, builder: &AmazonS3Builder, owner: &str) -> Result<Option<AwsCredential>> {
        let mut parts = [&self.access_key_id, &self.secret_access_key, &self.session_token].map(Clone::clone);
        if parts.iter().all(Option::is_none) {
            parts = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token]
                .map(|key| builder.get_config_value(&key));
        }
        ensure!(
            parts.iter().flatten().all(|part| part.bytes().all(|byte| byte.is_ascii_graphic())),
            "an S3 key or token holds a space, a line break or another character that cannot be sent"
        );
        match parts.map(|part| part.filter(|part| !part.is_empty())) {
            [Some(key_id), Some(secret_key), token] => Ok(Some(AwsCredential { key_id, secret_key, token })),
            [None, None, None] if self.instance_credentials => Ok(None),
            _ => bail!(
                "S3 needs credentials: set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or both \
                 `access_key_id` and `secret_access_key` in `[{owner}.s3]`, or there set \
                 `instance_credentials = true` to ask the cloud that this machine runs in"
            ),
        }
    }
}

/// Whether `text` can stand in a URL as a host, a bucket or a region.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
