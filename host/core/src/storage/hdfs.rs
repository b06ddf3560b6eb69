//! Storage in an HDFS folder, through the native protocol and without a JVM.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use tokio::runtime::Runtime;

use super::remote::{Download, upload};
use super::{Content, DRAFT, FileStore, Remote, RemoteFile, Storage};
use crate::error::ErrorClass;
use crate::manifest::{FromManifest, Item, Json, Named, Positive, Setting, Value, schema};
use crate::message::excerpt;
use crate::time::Millis;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Until the first answer, silence most likely means a wrong address.
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
/// The client's own defaults keep trying for minutes, and only then say what is wrong.
const RETRIES: [(&str, &str); 2] =
    [("dfs.client.failover.max.attempts", "4"), ("dfs.client.failover.sleep.base.millis", "100")];
const EXPECTED: &str =
    "expected hdfs://HOST:PORT/FOLDER, with no user in it, and no `:` or `..` in the folder";
const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;
/// A sink's file, once it is committed.
const PUBLIC_FILE: u32 = 0o644;
const PUBLIC_FOLDER: u32 = 0o755;
/// What the NameNode throws for a request that no later try can help.
const REFUSALS: [&str; 5] =
    ["AccessControl", "Authorization", "ParentNotDirectory", "InvalidPath", "QuotaExceeded"];

/// What the manifest says. The client adds the files in `HADOOP_CONF_DIR`.
#[derive(Setting)]
pub struct Settings {
    /// Hadoop properties.
    config: Named<Property>,
    /// Whom the job acts as. Default: `HADOOP_USER_NAME`, or your own name.
    user: Option<String>,
    /// Bounds one request. Default `30s`.
    #[setting(via = Positive<Millis>)]
    timeout: Option<Duration>,
}

/// The value of a Hadoop property, which may be written without quotes.
struct Property(String);

impl FromManifest for Property {
    fn schema() -> Json {
        schema::any_of(["string", "integer", "boolean"].map(|name| serde_json::json!({ "type": name })))
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        match item.value {
            Value::Int(number) => Ok(Self(number.to_string())),
            Value::Bool(flag) => Ok(Self(flag.to_string())),
            _ => String::from_manifest(item, folder).map(Self),
        }
    }
}

impl Settings {
    /// The store at `AUTHORITY/PATH`. `owner` is the table that has these settings. No request is made yet.
    pub fn open(&self, place: &str, owner: &str) -> Result<HdfsStorage> {
        let (authority, path) = place.trim_end_matches('/').split_once('/').unwrap_or((place, ""));
        ensure!(
            path.split('/').all(|name| !matches!(name, "" | "." | "..") && !name.contains(':')),
            EXPECTED
        );
        self.connect(authority, &format!("/{path}"), owner)
    }

    /// The same for a `folder` that starts with a slash, or is empty for the root.
    pub fn connect(&self, authority: &str, folder: &str, owner: &str) -> Result<HdfsStorage> {
        ensure!(!authority.contains(['@', '?', '#']), EXPECTED);
        let runtime = crate::net::runtime()?;
        let properties = self.config.0.iter().filter_map(|(key, value)| Some((&**key, &*value.as_ref()?.0)));
        let mut builder = ClientBuilder::new()
            .with_url(format!("hdfs://{authority}/"))
            .with_config(RETRIES.into_iter().chain(properties))
            .with_io_runtime(runtime.handle().clone());
        if let Some(user) = &self.user {
            builder = builder.with_user(user);
        }
        let client = builder.build().map_err(|error| {
            anyhow!(
                "{error}; expected hdfs://HOST:PORT/FOLDER, or a name service that HADOOP_CONF_DIR or \
                 `{owner}.hdfs.config` defines"
            )
        })?;
        Ok(HdfsStorage {
            client,
            root: format!("hdfs://{authority}"),
            folder: folder.to_owned(),
            owner: owner.to_owned(),
            timeout: self.timeout,
            has_answered: AtomicBool::new(false),
            runtime,
        })
    }
}

/// Objects as the files of one folder, which is made when it is first written.
pub struct HdfsStorage {
    client: Client,
    root: String,
    folder: String,
    owner: String,
    timeout: Option<Duration>,
    has_answered: AtomicBool,
    runtime: &'static Runtime,
}

impl HdfsStorage {
    fn path(&self, name: &str) -> String {
        if name.is_empty() { self.folder.clone() } else { format!("{}/{name}", self.folder) }
    }

    /// Waits for a request that does `verb` to `name`.
    fn wait<T>(
        &self,
        verb: &str,
        name: &str,
        request: impl Future<Output = Result<T, HdfsError>>,
    ) -> Result<T> {
        let has_answered = self.has_answered.load(Relaxed);
        let timeout = self.timeout.unwrap_or(if has_answered { DEFAULT_TIMEOUT } else { FIRST_TIMEOUT });
        let answer = self.runtime.block_on(async { tokio::time::timeout(timeout, request).await });
        let answer = answer.unwrap_or_else(|_| {
            let silence = format!("no answer within {}", Millis(timeout.as_millis() as i64));
            Err(io::Error::new(io::ErrorKind::TimedOut, silence).into())
        });
        self.has_answered.fetch_or(answer.is_ok(), Relaxed);
        let answer = answer.map_err(|error| self.describe(error));
        answer.with_context(|| format!("cannot {verb} {}", self.locate(name)))
    }

    /// The cause of a failure in one line, marked as retryable unless the server refused.
    fn describe(&self, error: HdfsError) -> anyhow::Error {
        let who =
            format!("; the user is `{}.hdfs.user`, or else HADOOP_USER_NAME, or else your own", self.owner);
        let (error_class, cause, hint) = match &error {
            HdfsError::IOError(cause) if !self.has_answered.load(Relaxed) => (
                ErrorClass::Retryable,
                cause.to_string(),
                "; check that this is the NameNode's RPC address, often port 8020",
            ),
            HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
                let is_refusal = REFUSALS.iter().any(|refusal| class.contains(refusal));
                let cause = format!("{}: {message}", class.rsplit('.').next().unwrap_or_default());
                let hint = if class.contains("AccessControl") { &who } else { "" };
                (if is_refusal { ErrorClass::Fatal } else { ErrorClass::Retryable }, cause, hint)
            }
            HdfsError::SASLError(_)
            | HdfsError::GSSAPIError(..)
            | HdfsError::NoSASLMechanism
            | HdfsError::UnsupportedFeature(_) => (ErrorClass::Fatal, error.to_string(), ""),
            _ => (ErrorClass::Retryable, error.to_string(), ""),
        };
        // The rest is the server's stack.
        let cause = excerpt(cause.lines().next().unwrap_or_default().as_bytes());
        error_class.mark(anyhow!("{cause}{hint}"))
    }

    /// What is in the subfolder `name`, or else the file of that name.
    fn statuses(&self, name: &str, recursive: bool) -> Result<Vec<FileStatus>> {
        let path = Some(self.path(name)).filter(|path| !path.is_empty());
        let listing = self.client.list_status_iter(path.as_deref().unwrap_or("/"), recursive);
        let mut files = Vec::new();
        while let Some(file) =
            self.wait("list", name, async { if_found(listing.next().await.transpose()) })?.flatten()
        {
            files.push(file);
        }
        Ok(files)
    }

    fn files(&self, recursive: bool) -> Result<Vec<FileStatus>> {
        let files = self.statuses("", recursive)?;
        ensure!(
            files.iter().all(|file| file.path != self.folder),
            "{} is a file, not a folder",
            self.locate("")
        );
        Ok(files)
    }

    fn names(&self, files: impl IntoIterator<Item = FileStatus>) -> Vec<String> {
        files.into_iter().map(|file| file.path[self.folder.len() + 1..].to_owned()).collect()
    }
}

fn if_found<T>(result: Result<T, HdfsError>) -> Result<Option<T>, HdfsError> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class.ends_with("FileNotFoundException") => Ok(None),
        other => other.map(Some),
    }
}

impl Storage for HdfsStorage {
    fn put(&self, name: &str, content: Content<'_>) -> Result<()> {
        let options = WriteOptions::default().overwrite(true).permission(PRIVATE_FILE);
        let mut file = self.wait("write", name, self.client.create(&self.path(name), options))?;
        upload(content, |piece| self.wait("write", name, file.write_bytes(piece)).map(drop))?;
        self.wait("write", name, async {
            // Closing alone leaves the data in the DataNodes' caches.
            match file.hsync().await {
                Err(HdfsError::OperationFailed(cause)) if cause.contains("erasure-coded") => {}
                synced => synced?,
            }
            file.close().await
        })
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let draft = format!("{DRAFT}-{:016x}", fastrand::u64(..));
        let outcome = self.put(&draft, &mut |out| Ok(out.write_all(bytes)?)).and_then(|()| {
            self.wait("write", name, async {
                // The client never sends a rename twice, so a name that is taken is not by this request.
                match self.client.rename(&self.path(&draft), &self.path(name), false).await {
                    Err(HdfsError::AlreadyExists(_)) => Ok(false),
                    other => other.map(|()| true),
                }
            })
        });
        if matches!(outcome, Ok(false)) {
            // One that stays is removed by the next job.
            let _ = self.delete(&draft);
        }
        outcome
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        let found = self.wait("read", name, async { if_found(self.client.read(&self.path(name)).await) })?;
        let name = name.to_owned();
        Ok(found.map(|file| {
            Box::new(Download::new(file.file_length() as u64, move |range| {
                let part = file.read_range(range.start as usize, (range.end - range.start) as usize);
                self.wait("read", &name, part).map(Vec::from)
            })) as _
        }))
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.names(self.files(false)?))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.wait("remove", name, self.client.delete(&self.path(name), false)).map(drop)
    }

    fn remove_if_empty(&self) {
        let _ = self.delete("");
    }

    fn lock(&self) -> Result<bool> {
        // A job that still needs its draft fails one checkpoint, and is about to be fenced out anyway.
        let names = self.list()?;
        names.iter().filter(|name| name.starts_with(DRAFT)).try_for_each(|name| self.delete(name))?;
        // A folder that exists stays as it is. Those above it may lead to output too, so they are not private.
        if let Some((parent, _)) = self.folder.rsplit_once('/').filter(|(parent, _)| !parent.is_empty()) {
            self.wait("create", "", self.client.mkdirs(parent, PUBLIC_FOLDER, true))?;
        }
        self.wait("create", "", self.client.mkdirs(&self.folder, PRIVATE_FOLDER, true))?;
        Ok(false)
    }

    fn make_private(&self, is_ours: &dyn Fn(&str) -> bool) -> Result<()> {
        let open = self.files(false)?.into_iter().filter(|file| !file.isdir && file.permission & 0o077 != 0);
        for name in self.names(open).iter().filter(|name| is_ours(name)) {
            self.wait("change the mode of", name, async {
                if_found(self.client.set_permission(&self.path(name), PRIVATE_FILE).await)
            })?;
        }
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        format!("{}{}", self.root, self.path(name))
    }
}

impl Remote for HdfsStorage {
    fn length(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.find_file(name)?.map(|file| file.len))
    }

    fn list_all(&self) -> Result<Vec<String>> {
        Ok(self.names(self.files(true)?.into_iter().filter(|file| !file.isdir)))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        if let Some((subfolder, _)) = to.rsplit_once('/') {
            self.wait("create", subfolder, self.client.mkdirs(&self.path(subfolder), PUBLIC_FOLDER, true))?;
        }
        self.wait("rename", from, self.client.set_permission(&self.path(from), PUBLIC_FILE))?;
        self.wait("rename", from, self.client.rename(&self.path(from), &self.path(to), false))
    }
}

fn remote_file(file: FileStatus) -> RemoteFile {
    let path = file.path.trim_start_matches('/').to_owned();
    RemoteFile { path, len: file.length as u64, modified_ns: file.modification_time * 1_000_000, tag: None }
}

impl FileStore for HdfsStorage {
    fn can_append(&self) -> bool {
        true
    }

    fn list_files(&self, folder: &str, enters: &dyn Fn(&str) -> bool) -> Result<Vec<RemoteFile>> {
        // The client's own walk ends at a subfolder that has gone meanwhile, as those of work in progress do.
        let mut folders = vec![folder.to_owned()];
        let mut files = Vec::new();
        while let Some(folder) = folders.pop() {
            for status in self.statuses(&folder, false)? {
                match (status.isdir, remote_file(status)) {
                    (true, RemoteFile { path, .. }) => folders.extend(enters(&path).then_some(path)),
                    (false, file) => files.push(file),
                }
            }
        }
        Ok(files)
    }

    fn find_file(&self, path: &str) -> Result<Option<RemoteFile>> {
        let found =
            self.wait("read", path, async { if_found(self.client.get_file_info(&self.path(path)).await) })?;
        Ok(found.filter(|status| !status.isdir).map(remote_file))
    }

    fn read_range(&self, file: &RemoteFile, range: Range<u64>) -> Result<Option<Bytes>> {
        let (start, end) = (range.start as usize, range.end as usize);
        self.wait("read", &file.path, async {
            match if_found(self.client.read(&self.path(&file.path)).await)? {
                Some(reader) if end <= reader.file_length() => {
                    reader.read_range(start, end - start).await.map(Some)
                }
                _ => Ok(None),
            }
        })
    }
}
