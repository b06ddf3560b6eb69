//! Sources that cannot be replayed: standard input and TCP sockets.
//!
//! A thread waits on each connection and queues what it reads. The queues and their readers belong
//! to the source and not to its split, so a restart within the process loses nothing that they hold.

mod pipe;
mod socket;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use wasmill_core::batch::{BadRecord, Batch, Origin};
use wasmill_core::error::ErrorClass;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::{Shape, Wanted};
use wasmill_core::registry::Define;
use wasmill_core::source::{Remaining, SourceFactory, Split, SplitContext};
use wasmill_core::warn;
use wasmill_formats::read::{RecordReader, Settings, Step, StreamFormat};
use wasmill_formats::{Content, STREAMS};

use self::pipe::Inbox;
use self::socket::{Endpoint, EndpointSettings};

/// Reads standard input.
#[derive(Setting)]
pub struct Stdin(#[setting(flatten)] StreamFormat<STREAMS>);

impl Define for Stdin {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        Some(Live::factory(None, self.0.define(Some(Content::Json), table, shape)))
    }
}

/// Reads a TCP socket, as a client or a server.
#[derive(Setting)]
pub struct Socket {
    #[setting(flatten, check = EndpointSettings)]
    endpoint: Option<Endpoint>,
    #[setting(flatten)]
    format: StreamFormat<STREAMS>,
}

impl Define for Socket {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        let settings = self.format.define(Some(Content::Json), table, shape);
        shape.summary = self.endpoint.as_ref()?.address().to_owned();
        Some(Live::factory(self.endpoint, settings))
    }
}

#[derive(Clone)]
struct Live {
    /// `None` for standard input.
    endpoint: Option<Arc<Endpoint>>,
    settings: Arc<Settings>,
    /// `None` until the first split is opened.
    inbox: Arc<Mutex<Option<Arc<Inbox>>>>,
    /// One for each connection, in the order of their turns.
    readers: Arc<Mutex<std::collections::VecDeque<RecordReader>>>,
}

impl Live {
    fn factory(endpoint: Option<Endpoint>, settings: Arc<Settings>) -> Box<dyn SourceFactory> {
        Box::new(Self {
            endpoint: endpoint.map(Arc::new),
            settings,
            inbox: Arc::default(),
            readers: Arc::default(),
        })
    }

    fn name(&self) -> &str {
        self.endpoint.as_deref().map_or("standard input", Endpoint::address)
    }

    fn start(&self) -> Result<Arc<Inbox>> {
        static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
        let inbox = Arc::new(Inbox::new(self.settings.has_columns(self.settings.format_or_json())));
        match &self.endpoint {
            Some(endpoint) => endpoint.start(&inbox)?,
            None => {
                ensure!(!STDIN_TAKEN.swap(true, Relaxed), "only one source can read standard input");
                inbox.pump_in_thread(std::io::stdin())?;
            }
        }
        Ok(inbox)
    }
}

impl SourceFactory for Live {
    fn want(&self, wanted: Wanted) {
        self.settings.want(wanted);
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.settings.describe()
    }

    fn splits(&self) -> Result<Vec<String>> {
        Ok(vec!["input".to_owned()])
    }

    fn open(&self, _: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        self.settings.restore(position.unwrap_or_default())?;
        let mut started = self.inbox.lock();
        let inbox = started.clone().map_or_else(|| self.start(), Ok)?;
        *started = Some(inbox.clone());
        inbox.wake(cx.waker.clone());
        let place = cx.places.add(self.name());
        self.readers.lock().iter_mut().for_each(|reader| reader.set_name(self.name(), place));
        Ok(Box::new(Connections { source: self.clone(), inbox, place }))
    }

    fn caveat(&self) -> Option<String> {
        Some(format!(
            "{} cannot rewind, so its records count at most once: after a crash or a restart, those that came \
             since the last checkpoint are lost",
            self.name()
        ))
    }
}

struct Connections {
    source: Live,
    inbox: Arc<Inbox>,
    place: u32,
}

impl Split for Connections {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        let source = &self.source;
        let has_one_connection = source.endpoint.as_deref().is_none_or(Endpoint::has_one_connection);
        let mut readers = source.readers.lock();
        for bytes in self.inbox.arrivals() {
            let mut reader =
                RecordReader::new(bytes, source.settings.format_or_json(), source.settings.clone());
            reader.set_name(source.name(), self.place);
            readers.push_back(reader);
        }
        let mut remaining = Remaining::Later(None);
        for _ in 0..readers.len() {
            let Some(mut reader) = readers.pop_front() else { break };
            match reader.read(batch, max_rows, false) {
                Ok(Step::End) => {}
                Ok(step) => {
                    remaining = if step == Step::More { Remaining::More } else { remaining };
                    readers.push_back(reader);
                }
                Err(error) if has_one_connection => {
                    return Err(ErrorClass::Fatal.mark(error))
                        .with_context(|| format!("cannot read {}", source.name()));
                }
                Err(error) if ErrorClass::of(&error) == ErrorClass::Retryable && !reader.is_in_record() => {
                    warn!("a connection to {} broke: {error:#}", source.name());
                }
                // One client's fault need not stop the others.
                Err(error) => batch.bad.push(BadRecord {
                    raw: reader.unread().to_vec(),
                    origin: Origin { place: self.place, position: reader.progress().line() },
                    cause: format!("a connection was dropped: {error:#}"),
                }),
            }
            if batch.is_full(max_rows) {
                return Ok(Remaining::More);
            }
        }
        Ok(if has_one_connection && readers.is_empty() { Remaining::End } else { remaining })
    }

    /// There is no place to go back to, so this holds only the columns' types.
    fn position(&self) -> Result<Vec<u8>> {
        Ok(self.source.settings.stored())
    }
}
