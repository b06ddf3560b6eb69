//! A replication connection, on which commands are sent as simple queries and the stream is then read.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend::{self, CopyData};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_postgres::fallible_iterator::FallibleIterator;
use wasmill_core::message::excerpt;
use wasmill_core::net;
use wasmill_core::retry::Failure;

use super::connect::{Transport, broken, connect};
use super::pgoutput::{self, Lsn, Tuple, Value};
use crate::base::remote::Timeout;
use crate::postgres::server::{Endpoint, Session, is_passing};

/// The longest that a read blocks.
const TURN: Duration = Duration::from_millis(200);
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// The server waits at least this long for a report, however short the `timeout` is.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 64 << 10;
/// The tag of `CopyBothResponse`, which `postgres-protocol` does not know.
const COPY_BOTH: u8 = b'W';

/// They fix the text of values, and keep the server from cutting a snapshot short or hiding rows from it.
const SETTINGS: [(&str, &str); 10] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "1"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_session_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
];

/// Is called about five times a second while the server is silent. An error ends the wait.
pub type Waiting<'a> = &'a mut dyn FnMut() -> Result<(), Failure>;

/// What the server sends.
struct Inbox {
    reader: ReadHalf<Box<dyn Transport>>,
    buffer: BytesMut,
}

impl Inbox {
    /// The next message that has been received whole. `CopyBothResponse` comes as an empty query's answer.
    fn take(&mut self) -> Result<Option<Message>, Failure> {
        if let Some(header) = Header::parse(&self.buffer).map_err(broken)?.filter(|it| it.tag() == COPY_BOTH)
        {
            let length = 1 + header.len() as usize;
            let is_whole = self.buffer.len() >= length;
            return Ok(is_whole.then(|| self.buffer.advance(length)).map(|()| Message::EmptyQueryResponse));
        }
        match Message::parse(&mut self.buffer).map_err(broken)? {
            Some(Message::ErrorResponse(error)) => Err(failure(&error)),
            message => Ok(message),
        }
    }

    /// Returns whether any bytes came within a [`TURN`].
    fn receive(&mut self) -> Result<bool, Failure> {
        self.buffer.reserve(READ_BYTES);
        let read = async { tokio::time::timeout(TURN, self.reader.read_buf(&mut self.buffer)).await };
        match net::runtime()?.block_on(read) {
            Ok(Ok(0)) => Err(Failure::Away(anyhow!("the server has closed the connection"))),
            Ok(read) => read.map(|_| true).map_err(broken),
            Err(_) => Ok(false),
        }
    }

    fn wait(&mut self, waiting: Waiting<'_>) -> Result<Message, Failure> {
        loop {
            match self.take()? {
                Some(message) => return Ok(message),
                None if self.receive()? => {}
                None => waiting()?,
            }
        }
    }
}

fn failure(error: &ErrorResponseBody) -> Failure {
    let field = |tag| {
        let found = error.fields().find(|field| Ok(field.type_() == tag)).ok().flatten();
        found.map(|field| excerpt(field.value_bytes()))
    };
    let code = field(b'C').unwrap_or_default();
    let cause = anyhow!(Vec::from_iter([b'M', b'D', b'H'].into_iter().filter_map(field)).join(": "));
    // A slot that is in use may still be held for a connection that has died.
    if is_passing(&code) || code == "55006" { Failure::Away(cause) } else { Failure::Fatal(cause) }
}

/// The values of a query's row.
pub fn tuple(row: &DataRowBody) -> Result<Tuple<'_>, Failure> {
    let value = |range: Option<_>| Ok(range.map_or(Value::Null, |range| Value::Text(&row.buffer()[range])));
    row.ranges().map(value).iterator().collect::<Result<_, _>>().map_err(broken)
}

/// A connection that takes commands.
pub struct Wire {
    inbox: Inbox,
    writer: WriteHalf<Box<dyn Transport>>,
    timeout: Timeout,
}

impl Wire {
    /// Connects to the database of `session`, as its user.
    pub fn open(endpoint: &Endpoint, session: &Session) -> Result<Self, Failure> {
        let (mut config, tls, timeout) =
            (endpoint.config.clone(), endpoint.trust.connector()?, endpoint.timeout);
        for row in session.query("SELECT session_user::text, current_database()::text", &[])? {
            config.user(row.get::<_, &str>(0)).dbname(row.get::<_, &str>(1));
        }
        let patience = timeout.0.max(LEAST_PATIENCE).as_millis().min(i32::MAX as u128).to_string();
        let settings = [&SETTINGS[..], &[("wal_sender_timeout", &patience)]].concat();
        let (reader, writer) = tokio::io::split(timeout.wait(connect(config, tls, &settings))?);
        Ok(Self { inbox: Inbox { reader, buffer: BytesMut::new() }, writer, timeout })
    }

    /// Sends a command, whose rows [`Wire::next_row`] gives.
    pub fn send(&mut self, command: &str) -> Result<(), Failure> {
        let mut message = BytesMut::new();
        frontend::query(command, &mut message).map_err(broken)?;
        self.timeout.wait(async { write(&mut self.writer, &message).await.map_err(broken) })
    }

    /// The next row of the last command, if it has one more.
    pub fn next_row(&mut self, waiting: Waiting<'_>) -> Result<Option<DataRowBody>, Failure> {
        loop {
            match self.inbox.wait(waiting)? {
                Message::DataRow(row) => return Ok(Some(row)),
                Message::ReadyForQuery(_) => return Ok(None),
                _ => {}
            }
        }
    }

    /// Runs a command, and returns the values of its last row, with empty text for null.
    pub fn run(&mut self, command: &str, waiting: Waiting<'_>) -> Result<Vec<String>, Failure> {
        self.send(command)?;
        let mut values = Vec::new();
        while let Some(row) = self.next_row(waiting)? {
            let text =
                |value: &Value<'_>| String::from_utf8_lossy(value.text().unwrap_or_default()).into_owned();
            values = tuple(&row)?.iter().map(text).collect();
        }
        Ok(values)
    }

    /// Like [`Wire::run`], for a command that must end within the `timeout`.
    pub fn ask(&mut self, command: &str) -> Result<Vec<String>, Failure> {
        self.run(command, &mut deadline(self.timeout))
    }

    /// The id of the database cluster, and the end of its log.
    pub fn identify(&mut self) -> Result<(u64, Lsn), Failure> {
        let [system, _, end, ..] = &self.ask("IDENTIFY_SYSTEM")?[..] else {
            return Err(pgoutput::malformed());
        };
        Ok((system.parse().context("the server's id is not a number")?, end.parse()?))
    }

    /// Streams the transactions that commit at `from` or later, and tells the server each `confirmed` position.
    pub fn stream(
        mut self,
        slot: &str,
        publication: &str,
        from: Lsn,
        confirmed: watch::Receiver<Lsn>,
    ) -> Result<Feed, Failure> {
        let names = publication.replace('\'', "''");
        self.send(&format!(
            "START_REPLICATION SLOT {slot} LOGICAL {from} (proto_version '1', publication_names '{names}')"
        ))?;
        let Self { mut inbox, writer, timeout } = self;
        let waiting = &mut deadline(timeout);
        while !matches!(inbox.wait(waiting)?, Message::EmptyQueryResponse) {}
        let received = Arc::new(AtomicU64::new(from.0));
        let reporter = net::runtime()?.spawn(report(writer, received.clone(), confirmed)).abort_handle();
        // A server that is busy with other tables answers only after half of its own patience.
        let timeout = Timeout(timeout.0.max(LEAST_PATIENCE));
        Ok(Feed { inbox, received, reporter, timeout, silence: Duration::ZERO })
    }
}

fn deadline(timeout: Timeout) -> impl FnMut() -> Result<(), Failure> {
    let start = Instant::now();
    move || if start.elapsed() < timeout.0 { Ok(()) } else { Err(timeout.expired()) }
}

async fn write(writer: &mut WriteHalf<Box<dyn Transport>>, message: &[u8]) -> std::io::Result<()> {
    writer.write_all(message).await?;
    writer.flush().await
}

/// Sends status updates. It runs apart from the reader, so that the server hears of a job that is held back.
async fn report(
    mut writer: WriteHalf<Box<dyn Transport>>,
    received: Arc<AtomicU64>,
    mut confirmed: watch::Receiver<Lsn>,
) -> std::io::Result<()> {
    loop {
        let Lsn(flushed) = *confirmed.borrow_and_update();
        let mut status = vec![b'r'];
        // What is written, flushed and applied, a clock that is only shown, and the wish for an answer.
        [received.load(Relaxed), flushed, flushed, 0].into_iter().for_each(|number| status.put_u64(number));
        status.push(1);
        let mut message = BytesMut::new();
        CopyData::new(&status[..])?.write(&mut message);
        write(&mut writer, &message).await?;
        if let Ok(Err(_)) = tokio::time::timeout(REPORT_EVERY, confirmed.changed()).await {
            return Ok(());
        }
    }
}

/// A connection that streams.
pub struct Feed {
    inbox: Inbox,
    received: Arc<AtomicU64>,
    reporter: AbortHandle,
    timeout: Timeout,
    /// How long reads have waited since the last bytes.
    silence: Duration,
}

impl Feed {
    /// The next message of the stream that has been received whole.
    pub fn take(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            match self.inbox.take()? {
                Some(Message::CopyData(data)) => return Ok(Some(data.into_bytes())),
                Some(Message::CopyDone | Message::CommandComplete(_)) => {
                    return Err(Failure::Away(anyhow!("the server is shutting down")));
                }
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }

    /// Waits a moment for more, once all up to `reached` has been taken.
    pub fn receive(&mut self, reached: Lsn) -> Result<(), Failure> {
        self.received.store(reached.0, Relaxed);
        self.silence = if self.inbox.receive()? { Duration::ZERO } else { self.silence + TURN };
        if self.silence > self.timeout.0 { Err(self.timeout.expired()) } else { Ok(()) }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.reporter.abort();
    }
}
