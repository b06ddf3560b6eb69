//! Copies an object within S3 so that the copy appears only once, however often that is tried.
//!
//! A plain copy can be repeated after a consumer has taken the first. So the copy is made as a multipart
//! upload, whose id is noted beside the original before it is completed. An upload completes only once.

use std::time::{Duration, SystemTime};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::{HeaderName, Method, SignedUrlOptions, Signer};
use object_store::{ClientConfigKey, ClientOptions, Error, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use crate::warn;

/// A bucket's rule aborts no upload that is younger than this.
const SHORTEST_EXPIRY: Duration = Duration::from_secs(86_400);
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);
/// What the store's own client is told of the way to the server.
const CLIENT_KEYS: [ClientConfigKey; 6] = [
    ClientConfigKey::AllowHttp,
    ClientConfigKey::AllowInvalidCertificates,
    ClientConfigKey::ProxyCaCertificate,
    ClientConfigKey::ProxyExcludes,
    ClientConfigKey::ProxyUrl,
    ClientConfigKey::Timeout,
];

/// An upload that has all its data. It is stored as JSON.
#[derive(Serialize, Deserialize)]
struct Upload {
    id: String,
    /// The ETag of its one part.
    part: String,
    started: SystemTime,
}

/// A bucket, with a client for the one request that the library does not offer.
#[derive(Clone)]
pub struct Bucket {
    pub store: AmazonS3,
    name: String,
    http: HttpClient,
}

fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "S3", source: cause.into() }
}

impl Bucket {
    pub fn new(builder: AmazonS3Builder, name: &str) -> Result<Self, Error> {
        let given = |key| Some((key, builder.get_config_value(&AmazonS3ConfigKey::Client(key))?));
        let given = CLIENT_KEYS.into_iter().filter_map(given);
        let options =
            given.fold(ClientOptions::new(), |options, (key, value)| options.with_config(key, value));
        let http = ReqwestConnector::default().connect(&options)?;
        Ok(Self { store: builder.build()?, name: name.to_owned(), http })
    }

    /// Copies `from` to `to`, unless the object `note` shows that this was done. It leaves `note` behind.
    pub async fn copy_once(&self, from: &Path, to: &Path, note: &Path) -> Result<(), Error> {
        match self.store.get(note).await {
            Ok(noted) => {
                let upload: Upload = serde_json::from_slice(&noted.bytes().await?).map_err(failure)?;
                let may_have_expired = upload.started.elapsed().is_ok_and(|age| age > SHORTEST_EXPIRY);
                match self.complete(to, upload).await {
                    Err(Error::NotFound { .. }) if may_have_expired => warn!(
                        "it is too long ago to tell whether a consumer has taken {to}, so it is committed again"
                    ),
                    Err(Error::NotFound { .. }) => return Ok(()),
                    other => return other,
                }
            }
            Err(Error::NotFound { .. }) => {}
            Err(error) => return Err(error),
        }
        let started = SystemTime::now();
        let id = self.store.create_multipart(to).await?;
        let upload = Upload { part: self.copy_part(from, to, &id).await?, id, started };
        self.store.put(note, serde_json::to_vec(&upload).map_err(failure)?.into()).await?;
        match self.complete(to, upload).await {
            // The library has sent the request again, after the answer to the first was lost.
            Err(Error::NotFound { .. }) => Ok(()),
            other => other,
        }
    }

    async fn complete(&self, to: &Path, upload: Upload) -> Result<(), Error> {
        let parts = vec![PartId { content_id: upload.part }];
        self.store.complete_multipart(to, &upload.id, parts).await.map(drop)
    }

    /// Makes all of `from` the first part of the upload `id`, and returns the part's ETag.
    async fn copy_part(&self, from: &Path, to: &Path, id: &str) -> Result<String, Error> {
        let source = String::from_iter(url::form_urlencoded::byte_serialize(from.as_ref().as_bytes()));
        let source = format!("{}/{}", self.name, source.replace('+', "%20").replace("%2F", "/"));
        let options =
            SignedUrlOptions::new().with_query([("partNumber", "1"), ("uploadId", id)]).with_signed_header(
                HeaderName::from_static("x-amz-copy-source"),
                source.parse().map_err(failure)?,
            );
        let url = self.store.signed_url_opts(Method::PUT, to, SIGNATURE_LIFE, &options).await?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = Method::PUT;
        *request.uri_mut() = url.as_str().parse().map_err(failure)?;
        *request.headers_mut() = options.signed_headers;
        request.headers_mut().insert("content-length", 0.into());
        let (answer, body) = self.http.execute(request).await.map_err(failure)?.into_parts();
        let body = body.bytes().await.map_err(failure)?;
        let body = String::from_utf8_lossy(&body);
        // A copy that fails halfway has the status 200, and an error in the place of its result.
        let tag = body.split_once("<ETag>").and_then(|(_, rest)| rest.split_once('<'));
        let (tag, _) = tag.ok_or_else(|| failure(format!("status code: {}: {body}", answer.status)))?;
        Ok(tag.replace("&quot;", "\"").replace("&#34;", "\""))
    }
}
