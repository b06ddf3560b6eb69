//! Fetches Avro schemas from a schema registry, off the tasks' threads.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::RwLock;
use reqwest::StatusCode;
use serde::Deserialize;
use url::Url;
use uuid::Uuid;
use wasmill_core::retry::{self, Backoff, Failure};
use wasmill_core::{net, warn};
use wasmill_formats::WriterSchema;
use wasmill_kafka::client::PATIENCE;

use super::worker::Worker;
use crate::base::remote::{Timeout, check_credentials};

/// The registry's own code for an id that it does not know. A plain 404 means a wrong URL.
const NO_SUCH_SCHEMA: i64 = 40403;
const MOST_REFERENCES: usize = 1000;
/// A new schema may take a moment to reach every node of a registry, so one that is unknown is asked for again
/// for this long.
const GRACE: Duration = Duration::from_secs(2);
/// A topic that is full of unknown ids gets that grace only this often.
const GRACE_EVERY: Duration = Duration::from_secs(30);

/// How a message names its schema.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl SchemaId {
    /// Takes the id off the start of `bytes`: a zero and four bytes, or a one and sixteen.
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => {
                rest.split_first_chunk().map(|(id, rest)| (Self::Number(u32::from_be_bytes(*id)), rest))
            }
            (1, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Guid(Uuid::from_bytes(*id)), rest)),
            _ => None,
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// Why a message makes no record yet, or at all.
#[derive(Clone)]
pub(super) enum DecodeError {
    /// Its schema is on its way, and the waker is woken when that has come.
    Pending,
    Bad(String),
    /// It ends the job.
    Fatal(String),
}

impl From<String> for DecodeError {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

enum Entry {
    Awaited(Vec<Waker>),
    /// The registry did not know it. That holds for one record, since the schema may be registered before the next.
    Unknown,
    Settled(Result<Arc<WriterSchema>, DecodeError>),
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize, PartialEq)]
struct Reference {
    subject: String,
    version: i64,
}

pub(super) struct Registry {
    server: Arc<Server>,
    worker: OnceLock<Result<Worker<SchemaId>>>,
}

struct Server {
    url: Url,
    /// The URL without its user and password.
    shown: String,
    has_answered: AtomicBool,
    schemas: RwLock<HashMap<SchemaId, Entry>>,
}

impl Registry {
    pub fn new(url: &str) -> Result<Self, &'static str> {
        check_credentials(url).map_err(|_| "percent-encode each `@`, `/`, `?` and `#` in the password")?;
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("expected a URL such as \"http://localhost:8081\"")?;
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        let server = Server { url, shown, has_answered: AtomicBool::new(false), schemas: RwLock::default() };
        Ok(Self { server: Arc::new(server), worker: OnceLock::new() })
    }

    /// The schema of a key or value, and its bytes without the schema's id. That is in `header`, or else before them.
    pub fn resolve<'a>(
        &self,
        bytes: &'a [u8],
        header: Option<&[u8]>,
        waker: &Waker,
    ) -> Result<(Arc<WriterSchema>, &'a [u8]), DecodeError> {
        let framed =
            header.map_or_else(|| SchemaId::split(bytes), |header| Some((SchemaId::split(header)?.0, bytes)));
        let (id, datum) = framed
            .ok_or_else(|| "not Avro in the schema registry's wire format; check `format`".to_owned())?;
        Ok((self.look_up(id, waker)?, datum))
    }

    fn look_up(&self, id: SchemaId, waker: &Waker) -> Result<Arc<WriterSchema>, DecodeError> {
        if let Some(Entry::Settled(settled)) = self.server.schemas.read().get(&id) {
            return settled.clone();
        }
        let server = self.server.clone();
        let worker =
            self.worker.get_or_init(|| Worker::spawn("kafka-registry", move |ids| server.serve(&ids)));
        let worker = worker.as_ref().map_err(|error| DecodeError::Fatal(format!("{error:#}")))?;
        let mut schemas = self.server.schemas.write();
        let ask = || {
            worker.send(id);
            Entry::Awaited(Vec::new())
        };
        match schemas.entry(id).or_insert_with(ask) {
            Entry::Awaited(wakers) if wakers.iter().any(|known| known.will_wake(waker)) => {}
            Entry::Awaited(wakers) => wakers.push(waker.clone()),
            Entry::Unknown => {
                schemas.remove(&id);
                return Err(format!("cannot use schema {id}: {} does not know it", self.server.shown).into());
            }
            Entry::Settled(_) => waker.wake_by_ref(),
        }
        Err(DecodeError::Pending)
    }
}

impl Server {
    fn serve(&self, inbox: &Receiver<SchemaId>) {
        let client = net::http_client(&self.url).timeout(PATIENCE).build();
        let mut last_grace: Option<Instant> = None;
        let mut wanted = Vec::new();
        let mut backoff = Backoff::default();
        while let Some(id) = wanted.pop().or_else(|| inbox.recv().ok()) {
            let fetch = || match &client {
                Ok(client) => self.fetch(client, id),
                Err(error) => Err(Failure::Fatal(anyhow!("cannot start an HTTP client: {error}"))),
            };
            let mut fetched = fetch();
            if matches!(fetched, Ok(None)) && last_grace.is_none_or(|time| time.elapsed() > GRACE_EVERY) {
                last_grace = Some(Instant::now());
                fetched = retry::until_found(GRACE, fetch);
            }
            let entry = match fetched {
                Ok(Some(schema)) => Entry::Settled(Ok(Arc::new(schema))),
                Ok(None) => Entry::Unknown,
                Err(Failure::Refused(error)) => {
                    Entry::Settled(Err(format!("cannot use schema {id}: {error:#}").into()))
                }
                // One that has never answered is more likely a wrong address.
                Err(Failure::Away(error)) if self.has_answered.load(Relaxed) => {
                    if backoff.failures() == 0 {
                        warn!("cannot fetch schema {id} from {}, and keeps trying: {error:#}", self.shown);
                    }
                    match inbox.recv_timeout(backoff.next_wait()) {
                        Err(RecvTimeoutError::Disconnected) => return,
                        other => wanted.extend(other.into_iter().chain([id])),
                    }
                    continue;
                }
                Err(failure) => Entry::Settled(Err(DecodeError::Fatal(format!(
                    "cannot fetch schema {id} from the `schema_registry` at {}: {:#}",
                    self.shown,
                    failure.into_error()
                )))),
            };
            backoff.reset();
            if let Some(Entry::Awaited(wakers)) = self.schemas.write().insert(id, entry) {
                wakers.into_iter().for_each(Waker::wake);
            }
        }
    }

    /// `None` if the registry does not know it.
    fn fetch(&self, client: &reqwest::Client, id: SchemaId) -> Result<Option<WriterSchema>, Failure> {
        let get = |path: &[&str], query| Timeout(2 * PATIENCE).wait(self.get(client, path, query));
        let folder = if let SchemaId::Guid(_) = id { "guids" } else { "ids" };
        let Some(Registered { schema, kind, references }) = get(&["schemas", folder, &id.to_string()], None)?
        else {
            return Ok(None);
        };
        let mut texts = Vec::new();
        // A version that was deleted softly still serves the schemas that refer to it.
        let get_version = |path: &[&str]| {
            get(path, Some("deleted=true"))?
                .ok_or_else(|| Failure::Fatal(anyhow!("it lacks a schema that this one refers to")))
        };
        gather(references, &get_version, &mut Vec::new(), &mut texts)?;
        WriterSchema::parse(id.to_string(), kind.as_deref().unwrap_or("AVRO"), &schema, &texts)
            .map(Some)
            .map_err(Failure::Refused)
    }

    async fn get(
        &self,
        client: &reqwest::Client,
        path: &[&str],
        query: Option<&str>,
    ) -> Result<Option<Registered>, Failure> {
        let mut url = self.url.clone();
        url.set_query(query.or(self.url.query()));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let away = |error: reqwest::Error| Failure::Away(error.without_url().into());
        let response = client.get(url).send().await.map_err(away)?;
        let status = response.status();
        let body = response.bytes().await.map_err(away)?;
        self.has_answered.store(true, Relaxed);
        let code = serde_json::from_slice::<serde_json::Value>(&body)
            .ok()
            .and_then(|body| body["error_code"].as_i64());
        match status {
            StatusCode::OK => serde_json::from_slice(&body)
                .map(Some)
                .context("its answer is no schema")
                .map_err(Failure::Fatal),
            _ if code == Some(NO_SUCH_SCHEMA) => Ok(None),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Failure::Away(anyhow!("it answered {status}")))
            }
            _ => Err(Failure::Fatal(anyhow!("it answered {status}"))),
        }
    }
}

/// Adds the texts of `references` to `texts`, each after those that it refers to.
fn gather(
    references: Vec<Reference>,
    get: &impl Fn(&[&str]) -> Result<Registered, Failure>,
    seen: &mut Vec<Reference>,
    texts: &mut Vec<String>,
) -> Result<(), Failure> {
    for reference in references {
        if seen.len() >= MOST_REFERENCES {
            return Err(Failure::Refused(anyhow!("it refers to over {MOST_REFERENCES} others")));
        }
        if !seen.contains(&reference) {
            let found = get(&["subjects", &reference.subject, "versions", &reference.version.to_string()])?;
            seen.push(reference);
            gather(found.references, get, seen, texts)?;
            // Several subjects may hold one schema.
            if !texts.contains(&found.schema) {
                texts.push(found.schema);
            }
        }
    }
    Ok(())
}
