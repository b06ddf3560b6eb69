//! The `http` source, which takes the records that clients POST to it.
//!
//! A request is admitted and read by `intake`, and cut into records by `decode`. `log` adds them to a write-ahead log
//! in `checkpoint.dir`, whose objects `store` names, and only then is the request answered. The one `split` reads the
//! log, which is trimmed as checkpoints complete. `receipts` remembers the idempotency keys.

mod decode;
mod entry;
mod intake;
mod log;
mod receipts;
mod split;
mod store;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tracing::info;
use wasmill_core::checkpoint::SplitState;
use wasmill_core::manifest::{Bytes, Count, Positive, Setting, Table};
use wasmill_core::plan::{Shape, Wanted};
use wasmill_core::registry::Define;
use wasmill_core::source::{self, SourceContext, SourceFactory, Split, SplitContext};
use wasmill_core::storage::Storage;
use wasmill_core::time::Millis;
use wasmill_formats::read::{self, StreamFormat};
use wasmill_formats::{Content, STREAMS};
use wasmill_http::{Listen, ListenSettings, Server, Socket};

use self::decode::Decoding;
use self::intake::Intake;
use self::log::{Keeper, Log};
use self::receipts::Receipts;
use self::split::{LogReader, Position};
use self::store::Store;

/// Takes POSTed records, and answers once they are stored.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten, check = ListenSettings)]
    listen: Option<Listen>,
    #[setting(flatten)]
    format: StreamFormat<STREAMS>,
    #[setting(flatten)]
    limits: Limits,
}

/// What clients may ask of the source.
#[derive(Clone, Copy, Setting)]
struct Limits {
    /// The largest body of a request, before and after it is decompressed.
    #[setting(default = "16MiB", via = Positive<Bytes>)]
    max_body: usize,
    /// The most that is kept of acknowledged records until a checkpoint covers them.
    #[setting(default = "128MiB", via = Positive<Bytes>)]
    max_buffered: usize,
    /// Requests a second, from all clients together. Left out, there is no limit.
    #[setting(via = Positive<usize>)]
    max_rate: Option<usize>,
    /// How many connections may be open at once.
    #[setting(default = 1024, via = Count<100_000>)]
    max_connections: usize,
    /// How many of the latest idempotency keys are remembered.
    #[setting(default = 250_000, via = Count<10_000_000>)]
    max_keys: usize,
    /// How long a client may take over the head of a request, and again over its body.
    #[setting(default = "30s", via = Positive<Millis>)]
    timeout: Duration,
}

impl Limits {
    /// The most that the records of one request may take in the log, which then has room after each checkpoint.
    fn largest_request(&self) -> usize {
        self.max_buffered / 2
    }
}

impl Define for Settings {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        let Self { listen, format, limits } = self;
        table.require("listen");
        if limits.max_buffered < log::LEAST_CAPACITY {
            table.problem("max_buffered", format!("must be at least {}KiB", log::LEAST_CAPACITY >> 10));
        } else if limits.max_body > limits.largest_request() && table.has("max_body") {
            table.problem("max_body", "must be at most half of `max_buffered`");
        }
        let format = format.without_sample().define(Some(Content::Json), table, shape);
        let listen = listen?;
        shape.summary = listen.address.to_string();
        Some(Box::new(HttpSource {
            name: table.name().to_owned(),
            format,
            limits: Limits { max_body: limits.max_body.min(limits.largest_request()), ..limits },
            job: OnceLock::new(),
            port: Mutex::new(Port { listen, socket: None, running: None, is_draining: false }),
        }))
    }
}

struct HttpSource {
    name: String,
    format: Arc<read::Settings>,
    limits: Limits,
    job: OnceLock<Arc<SourceContext>>,
    port: Mutex<Port>,
}

/// It lasts through restarts within the process, so requests are answered meanwhile.
struct Port {
    listen: Listen,
    /// From before the job changes anything, until its split is opened.
    socket: Option<Socket>,
    running: Option<Running>,
    is_draining: bool,
}

/// The keeper is dropped first, so that the server is there to answer what it stores last.
struct Running {
    keeper: Keeper,
    _server: Server,
}

impl HttpSource {
    fn job(&self) -> Result<&Arc<SourceContext>> {
        self.job.get().context("an `http` source has records only in a running job")
    }

    fn store(&self) -> Result<Store> {
        Store::of(&self.name, self.job()?.checkpoints.as_deref())
    }

    fn start(&self, port: &mut Port, position: Option<&[u8]>, cx: &SplitContext) -> Result<Running> {
        let (position, stored) = position.map(Position::decode).transpose()?.unzip();
        let receipts = Receipts::restore(self.limits.max_keys, stored.unwrap_or_default());
        let start = position.map(|position| position.start);
        let keeper = Log::open(self.store()?, start, receipts, self.limits.max_buffered, &cx.metrics)?;
        let keeps_bad = self.job()?.keeps_bad_records;
        let decoding = Decoding::new(self.format.clone(), self.limits, keeps_bad, cx.times.clone());
        let socket = port.socket.take().map_or_else(|| port.listen.bind(), Ok)?;
        let intake =
            Intake::new(port.listen.clone(), self.limits, decoding, keeper.log().clone(), &cx.metrics);
        let server = intake.serve(socket)?;
        info!("source `{}` takes POST requests at {}", self.name, port.listen.address);
        Ok(Running { keeper, _server: server })
    }
}

impl SourceFactory for HttpSource {
    fn want(&self, wanted: Wanted) {
        self.format.want(wanted);
    }

    fn check_storage(&self, checkpoints: Option<&dyn Storage>) -> Result<()> {
        Store::of(&self.name, checkpoints).map(drop)
    }

    fn attach(&self, cx: SourceContext) {
        self.job.get_or_init(|| Arc::new(cx));
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.format.describe()
    }

    fn splits(&self) -> Result<Vec<String>> {
        Ok(vec!["requests".to_owned()])
    }

    fn resume(&self, name: &str, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
        let splits = source::match_splits(name, self.splits()?, stored)?;
        let store = self.store()?;
        let port = &mut *self.port.lock();
        if port.running.is_none() {
            let position = splits[0].position.as_deref().map(Position::decode).transpose()?;
            store.find(position.map(|(position, _)| position.start))?;
            if port.socket.is_none() {
                port.socket = Some(port.listen.bind()?);
            }
        }
        Ok(splits)
    }

    /// No other split appears, but this is how a source says that it never ends.
    fn rediscover_every(&self) -> Option<Duration> {
        Some(Duration::from_secs(3600))
    }

    fn open(&self, _: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        let port = &mut *self.port.lock();
        let running = port.running.take().map_or_else(|| self.start(port, position, cx), Ok)?;
        let log = port.running.insert(running).keeper.log().clone();
        if port.is_draining {
            log.close();
        }
        let position = position.map(Position::decode).transpose()?.map(|(position, _)| position);
        Ok(Box::new(LogReader::new(log, position, self.job()?.clone(), cx)))
    }

    fn checkpointed(&self, _: &str, position: &[u8]) {
        if let (Some(running), Ok((position, _))) = (&self.port.lock().running, Position::decode(position)) {
            running.keeper.trim(position.start.entry);
        }
    }

    fn drain(&self) -> bool {
        let port = &mut *self.port.lock();
        port.is_draining = true;
        port.running.iter().for_each(|running| running.keeper.log().close());
        true
    }
}
