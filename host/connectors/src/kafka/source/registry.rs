//! Keeps the schemas that messages name, and fetches them off the tasks' threads.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::RwLock;
use wasmill_core::retry::{self, Backoff, Failure};
use wasmill_core::warn;
use wasmill_formats::schema::{Language, WriterSchema};

use super::worker::Worker;
use crate::kafka::registry::{Registry, SchemaId};

/// A new schema may take a moment to reach every node of a registry, so one that is unknown is asked for again
/// for this long.
const GRACE: Duration = Duration::from_secs(2);
/// A topic that is full of unknown ids gets that grace only this often.
const GRACE_EVERY: Duration = Duration::from_secs(30);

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

pub(super) struct Schemas {
    server: Arc<Server>,
    worker: OnceLock<Result<Worker<SchemaId>>>,
}

struct Server {
    registry: Registry,
    schemas: RwLock<HashMap<SchemaId, Entry>>,
}

impl Schemas {
    pub fn new(registry: Registry) -> Self {
        Self { server: Arc::new(Server { registry, schemas: RwLock::default() }), worker: OnceLock::new() }
    }

    /// The schema of a key or value, and its bytes after the schema's id. That is in `header`, or else before them.
    pub fn resolve<'a>(
        &self,
        language: Language,
        bytes: &'a [u8],
        header: Option<&[u8]>,
        waker: &Waker,
    ) -> Result<(Arc<WriterSchema>, Cow<'a, [u8]>), DecodeError> {
        let (id, rest) = SchemaId::split(header.unwrap_or(bytes)).ok_or_else(|| {
            format!("not {} in the schema registry's wire format; check `format`", language.name())
        })?;
        let datum = match header {
            None => bytes[bytes.len() - rest.len()..].into(),
            Some(_) if rest.is_empty() => bytes.into(),
            // Protobuf's message indexes follow the id, wherever that is.
            Some(_) => [rest, bytes].concat().into(),
        };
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
                return Err(
                    format!("cannot use schema {id}: {} does not know it", self.server.registry).into()
                );
            }
            Entry::Settled(_) => waker.wake_by_ref(),
        }
        Err(DecodeError::Pending)
    }
}

impl Server {
    fn serve(&self, inbox: &Receiver<SchemaId>) {
        let mut last_grace: Option<Instant> = None;
        let mut wanted = Vec::new();
        let mut backoff = Backoff::default();
        while let Some(id) = wanted.pop().or_else(|| inbox.recv().ok()) {
            let fetch = || self.fetch(id);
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
                Err(Failure::Away(error)) if self.registry.has_answered() => {
                    if backoff.failures() == 0 {
                        warn!("cannot fetch schema {id} from {}, and keeps trying: {error:#}", self.registry);
                    }
                    match inbox.recv_timeout(backoff.next_wait()) {
                        Err(RecvTimeoutError::Disconnected) => return,
                        other => wanted.extend(other.into_iter().chain([id])),
                    }
                    continue;
                }
                Err(failure) => Entry::Settled(Err(DecodeError::Fatal(format!(
                    "cannot fetch schema {id} from the `schema_registry` at {}: {:#}",
                    self.registry,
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
    fn fetch(&self, id: SchemaId) -> Result<Option<WriterSchema>, Failure> {
        let parse = |(language, definitions): (_, Vec<_>)| {
            WriterSchema::registered(&id.to_string(), language, &definitions).map_err(Failure::Refused)
        };
        self.registry.fetch(id)?.map(parse).transpose()
    }
}
