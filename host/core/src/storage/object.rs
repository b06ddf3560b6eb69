//! Storage under a prefix of an object store.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;

use super::remote::{Download, PART_BYTES, RENAME_NOTE, upload};
use super::s3_copy::Bucket;
use super::{Content, FileStore, Remote, RemoteFile, Storage};
use crate::error::ErrorClass;
use crate::message::{Secrets, excerpt};

const PARTS_IN_FLIGHT: usize = 3;
/// Tells who published an object.
const NONCE: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("nonce"));

/// Objects in a store that can create them conditionally.
#[derive(Clone)]
pub struct ObjectStorage {
    store: Arc<dyn ObjectStore>,
    bucket: Bucket,
    prefix: Path,
    url: String,
    secrets: Secrets,
    /// The manifest's table that has the keys.
    owner: String,
    runtime: &'static Runtime,
}

impl ObjectStorage {
    /// The objects under `prefix` in `bucket`, which users know by the URL `root`.
    pub fn new(bucket: Bucket, root: &str, prefix: &str, secrets: Secrets, owner: &str) -> Result<Self> {
        let prefix = Path::parse(prefix).context("the URL's path cannot be the prefix of objects")?;
        let url = format!("{root}/{prefix}").trim_end_matches('/').to_owned();
        let runtime = crate::net::runtime()?;
        let store = Arc::new(bucket.store.clone());
        Ok(Self { store, bucket, prefix, url, secrets, owner: owner.to_owned(), runtime })
    }

    fn path(&self, name: &str) -> Path {
        // Joining would escape the slashes and percent signs in the names of a sink's files.
        Path::parse(format!("{}/{name}", self.prefix)).unwrap_or_else(|_| self.prefix.clone().join(name))
    }

    /// Waits for a request that does `verb` to `name`.
    fn wait<T, E: Into<anyhow::Error>>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let answer = self.runtime.block_on(request).map_err(|error| self.describe(&error.into()));
        answer.with_context(|| format!("cannot {verb} {}", self.locate(name)))
    }

    /// The cause of a failure in a line without secrets, marked as retryable unless the server refused.
    fn describe(&self, error: &anyhow::Error) -> anyhow::Error {
        // The client keeps the status and the body of an answer only in its text.
        let text = error.to_string();
        let answer = text.split_once("status code: ").map(|(_, answer)| answer);
        let element = |name: &str| Some(answer?.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let cause = match answer.and_then(|answer| answer.split(':').next()) {
            Some(status) => {
                let mut parts = [Some(status), element("Code"), element("Message")].into_iter().flatten();
                format!("the server answered {}", parts.join(": "))
            }
            None if text.contains(&error.root_cause().to_string()) => text.clone(),
            None => format!("{text}: {}", error.root_cause()),
        };
        let cause = self.secrets.hide(&cause);
        let status = answer.and_then(|answer| answer.get(..3)?.parse().ok());
        let refused = matches!(status, Some(400..500))
            && !matches!(status, Some(408 | 409 | 429))
            && element("Code") != Some("RequestTimeout");
        let cause = excerpt(cause.as_bytes());
        if !refused {
            return ErrorClass::Retryable.mark(anyhow!(cause));
        }
        let hint = format!("check the bucket, and the keys and region in `[{}.s3]` or AWS_*", self.owner);
        ErrorClass::Fatal.mark(anyhow!("{cause}; {hint}"))
    }
}

fn if_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Storage for ObjectStorage {
    fn put(&self, name: &str, content: Content<'_>) -> Result<()> {
        // An object that is smaller than a part is sent in one request.
        let writer = BufWriter::with_capacity(self.store.clone(), self.path(name), PART_BYTES);
        let mut writer = writer.with_max_concurrency(PARTS_IN_FLIGHT);
        if let Err(error) = upload(content, |piece| self.wait("write", name, writer.put(piece))) {
            // Nobody waits for this, since the store may well be down.
            self.runtime.spawn(async move { writer.abort().await });
            return Err(error);
        }
        self.wait("write", name, writer.shutdown())
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let path = self.path(name);
        let nonce = format!("{:032x}", fastrand::u128(..));
        let attributes = Attributes::from_iter([(NONCE, nonce.clone())]);
        let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
        self.wait("write", name, async {
            match self.store.put_opts(&path, bytes.to_vec().into(), options).await {
                // The object may be from an earlier try of this very request, whose answer was lost.
                Err(taken @ Error::AlreadyExists { .. }) => {
                    let head = GetOptions { head: true, ..GetOptions::default() };
                    match if_found(self.store.get_opts(&path, head).await)? {
                        Some(found) => {
                            Ok(found.attributes.get(&NONCE).is_some_and(|found| **found == *nonce))
                        }
                        // Two writers collided, and it is open which of them wins.
                        None if taken.to_string().contains("status code: 409") => Err(taken),
                        None => Ok(false),
                    }
                }
                other => other.map(|_| true),
            }
        })
    }

    fn check_conditional_writes(&self, name: &str, bytes: &[u8]) -> Result<()> {
        if !self.publish(name, bytes)? {
            return Ok(());
        }
        Err(ErrorClass::Usage.mark(anyhow!(
            "the store of {} ignores `If-None-Match`, so two jobs could overwrite each other's checkpoints there; \
             set `checkpoint.dir` to a folder, to HDFS, or to a store that has conditional writes",
            self.url
        )))
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        let length = self.length(name)?;
        let path = self.path(name);
        let name = name.to_owned();
        let fetch = move |range| self.wait("read", &name, self.store.get_range(&path, range)).map(Vec::from);
        Ok(length.map(|length| Box::new(Download::new(length, fetch)) as _))
    }

    fn list(&self) -> Result<Vec<String>> {
        let listing = self.wait("list", "", self.store.list_with_delimiter(Some(&self.prefix)))?;
        // Some tools stand an empty object at the prefix itself, for a folder.
        let objects = listing.objects.iter().filter(|object| object.location != self.prefix);
        Ok(objects.filter_map(|object| object.location.filename()).map(str::to_owned).collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.wait("remove", name, async { if_found(self.store.delete(&self.path(name)).await).map(drop) })
    }

    fn lock(&self) -> Result<bool> {
        Ok(false)
    }

    fn within(&self, name: &str) -> Option<Arc<dyn Storage>> {
        Some(Arc::new(Self { prefix: self.path(name), url: self.locate(name), ..self.clone() }))
    }

    fn locate(&self, name: &str) -> String {
        if name.is_empty() { self.url.clone() } else { format!("{}/{name}", self.url) }
    }
}

impl Remote for ObjectStorage {
    fn length(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.find_file(name)?.map(|file| file.len))
    }

    fn list_all(&self) -> Result<Vec<String>> {
        let paths = self.store.list(Some(&self.prefix)).map_ok(|object| object.location);
        let paths: Vec<_> = self.wait("list", "", paths.try_collect())?;
        let name = |path: &Path| Some(path.prefix_match(&self.prefix)?.collect::<Path>().to_string());
        Ok(paths.iter().filter_map(name).collect())
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let note = format!("{from}{RENAME_NOTE}");
        self.wait("copy", from, self.bucket.copy_once(&self.path(from), &self.path(to), &self.path(&note)))?;
        self.delete(from)?;
        self.delete(&note)
    }
}

fn remote_file(object: ObjectMeta) -> RemoteFile {
    let modified_ns = object.last_modified.timestamp_nanos_opt().unwrap_or_default() as u64;
    RemoteFile { path: object.location.into(), len: object.size, modified_ns, tag: object.e_tag }
}

impl FileStore for ObjectStorage {
    fn can_append(&self) -> bool {
        false
    }

    fn list_files(&self, folder: &str, _: &dyn Fn(&str) -> bool) -> Result<Vec<RemoteFile>> {
        let objects: Vec<_> =
            self.wait("list", folder, self.store.list(Some(&self.path(folder))).try_collect())?;
        // An empty object may stand for a folder, and the client drops the slash that would tell.
        Ok(objects.into_iter().filter(|object| object.size > 0).map(remote_file).collect())
    }

    fn find_file(&self, path: &str) -> Result<Option<RemoteFile>> {
        let found = self.wait("read", path, async { if_found(self.store.head(&self.path(path)).await) })?;
        Ok(found.map(remote_file))
    }

    fn read_range(&self, file: &RemoteFile, range: Range<u64>) -> Result<Option<Bytes>> {
        let options =
            GetOptions { if_match: file.tag.clone(), range: Some(range.into()), ..GetOptions::default() };
        self.wait("read", &file.path, async {
            match self.store.get_opts(&self.path(&file.path), options).await {
                Err(Error::NotFound { .. } | Error::Precondition { .. }) => Ok(None),
                found => found?.bytes().await.map(Some),
            }
        })
    }
}
