//! Sends a sink's write-ahead log to the server, starting from the position in the server's marker.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use wasmill_core::error::ErrorClass;
use wasmill_core::message::grouped;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{LogFile, Start, WriteAheadLog, split_records};
use wasmill_core::storage::Storage;

use super::records::FILE_BYTES;
use super::sending::{Run, Sender, Setup};
use super::{Chunk, Connection, LogName};
use crate::base::link::unusable;

/// Checkpoints are written by the thread that delivers, which starts no chunk after this long.
const TURN: Duration = Duration::from_millis(500);

/// Sends the log over the attempt's one connection.
pub(super) struct Committer {
    sender: Sender,
    name: LogName,
    connection: Option<Box<dyn Connection>>,
    /// Set until the marker has first been read.
    restored: Option<Restored>,
    loaded: Loaded,
}

/// The files that are being sent, which are kept from turn to turn.
#[derive(Default)]
struct Loaded {
    bytes: Vec<u8>,
    /// The numbers of their records.
    numbers: Range<u64>,
}

impl Loaded {
    /// Reads the first of `files`, and those after it that are small enough to share its transaction.
    fn read(files: &[LogFile], storage: &dyn Storage) -> Result<Self> {
        let mut loaded = Self { bytes: Vec::new(), numbers: files[0].first..files[0].first };
        for LogFile { file, records, .. } in files {
            if !loaded.bytes.is_empty() && loaded.bytes.len() + file.size as usize > FILE_BYTES {
                break;
            }
            file.copy_to(storage, &mut loaded.bytes)?;
            loaded.numbers.end += records;
        }
        Ok(loaded)
    }
}

/// What the restored checkpoint says of the marker.
struct Restored {
    possible: RangeInclusive<u64>,
    is_new: bool,
    overwrite: bool,
}

impl Restored {
    fn new(start: Start<'_>) -> Self {
        let possible = start.log.delivered..=start.log.end();
        Self { possible, is_new: start.anew, overwrite: start.overwrite }
    }

    /// Why going on from `marker` could repeat or lose records.
    fn objection(&self, marker: Option<u64>, setup: &Setup) -> Option<anyhow::Error> {
        let delivered = *self.possible.start();
        let end = *self.possible.end();
        let target = setup.target.describe();
        let before = (delivered > 0).then(|| format!(", or the {} before them", grouped(delivered)));
        let why = match marker {
            Some(marker) if marker > end => format!(
                "{target} has {} records that were sent after this checkpoint, and going on would send them again. \
                 Start from a newer checkpoint, or accept the repeats with `--overwrite`",
                grouped(marker - end)
            ),
            Some(marker) if marker < delivered => format!(
                "{target} lacks {} records that were sent before this checkpoint; was it restored from a backup? \
                 Start from an older checkpoint, or go on without them with `--overwrite`",
                grouped(delivered - marker)
            ),
            None if delivered > 0 && delivered == end => format!(
                "{target} has no marker of this run, so it may lack the {} records that were sent before this \
                 checkpoint; was it restored from a backup, or is it another server? Send them all again with \
                 `--fresh`, or go on without them with `--overwrite`",
                grouped(delivered)
            ),
            None if delivered < end => format!(
                "{target} has no marker of this run, so there is no telling whether it has the {} records that are \
                 staged in the checkpoint{}. Point the sink back at its server, or send what is staged with \
                 `--overwrite`",
                grouped(end - delivered),
                before.unwrap_or_default()
            ),
            _ => return None,
        };
        (!self.overwrite).then(|| ErrorClass::Usage.mark(anyhow!(why)))
    }
}

fn log_name(setup: &Setup, start: Start<'_>) -> LogName {
    LogName { run: start.run.to_owned(), sink: setup.cx.name.clone() }
}

/// Fails if the server cannot be reached, or has records from after the checkpoint. It changes nothing.
pub(super) fn check(setup: &Setup, start: Start<'_>) -> Result<()> {
    let has_log = setup.settings.uses_log(start);
    let name = has_log.then(|| log_name(setup, start));
    let mut connection =
        setup.target.connect(name.as_ref()).map_err(|failure| unusable(failure, &setup.target.describe()))?;
    if !has_log || start.anew {
        return Ok(());
    }
    let ahead = connection.marker()?.filter(|&marker| marker > start.log.end());
    ahead.and_then(|marker| Restored::new(start).objection(Some(marker), setup)).map_or(Ok(()), Err)
}

impl Committer {
    /// Fences out the attempt before, and makes sure that there is a marker before anything is staged.
    /// It waits for a server that is away, until the job is told to stop.
    pub fn start(setup: Arc<Setup>, start: Start<'_>) -> Result<Self> {
        let name = log_name(&setup, start);
        let restored = Some(Restored::new(start));
        let sender = Sender::new(setup, start.log.delivered);
        let mut committer = Self { sender, name, connection: None, restored, loaded: Loaded::default() };
        loop {
            match committer.connect() {
                Ok(connection) => {
                    committer.sender.outage.note_answer();
                    return Ok(Self { connection: Some(connection), ..committer });
                }
                Err(failure) => committer.sender.wait_out(failure)?,
            }
        }
    }

    fn connect(&mut self) -> Result<Box<dyn Connection>, Failure> {
        let setup = self.sender.setup.clone();
        let mut connection = setup.target.connect(Some(&self.name))?;
        if setup.target.is_idempotent() {
            return Ok(connection);
        }
        connection.fence()?;
        let is_new = self.restored.as_ref().is_some_and(|restored| restored.is_new);
        let marker = if is_new { None } else { connection.marker()? };
        if let Some(restored) = &self.restored {
            restored.objection(marker, &setup).map_or(Ok(()), |error| Err(Failure::Fatal(error)))?;
            match marker.filter(|marker| restored.possible.contains(marker)) {
                Some(marker) => self.sender.next = marker,
                None => connection.send(&Chunk { records: &[], marker: Some(self.sender.next) })?,
            }
            self.restored = None;
        } else {
            let is_ours = |marker: &u64| *marker == self.sender.next || Some(*marker) == self.sender.in_doubt;
            self.sender.next = marker.filter(is_ours).ok_or_else(|| {
                Failure::Fatal(anyhow!(
                    "the marker in {} is not where this job left it: another job from the same checkpoint writes \
                     there, or the server has lost data",
                    setup.target.describe()
                ))
            })?;
        }
        self.sender.in_doubt = None;
        Ok(connection)
    }

    /// See [`SinkFactory::deliver`](wasmill_core::sink::SinkFactory::deliver).
    pub fn deliver(&mut self, log: &mut WriteAheadLog, storage: &dyn Storage) -> Result<Option<Duration>> {
        log.advance(self.sender.next);
        let until = Instant::now() + TURN;
        while !log.files.is_empty() {
            if Instant::now() >= until {
                return Ok(Some(Duration::ZERO));
            }
            let sent = self.send_some(&log.files, storage, until);
            log.advance(self.sender.next);
            match sent {
                Ok(()) => self.sender.outage.note_answer(),
                Err(Failure::Away(error)) => return Ok(Some(self.sender.outage.back_off(&error))),
                Err(failure) => return Err(failure.into_error()),
            }
        }
        self.loaded = Loaded::default();
        Ok(None)
    }

    fn send_some(&mut self, files: &[LogFile], storage: &dyn Storage, until: Instant) -> Result<(), Failure> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        if !self.loaded.numbers.contains(&self.sender.next) {
            self.loaded = Loaded::read(files, storage)?;
        }
        let records = &split_records(&self.loaded.bytes)?;
        let run = Run { records, first: self.loaded.numbers.start, has_marker: true };
        self.sender.send(&mut *connection, &run, Some(until))?;
        self.connection = Some(connection);
        Ok(())
    }
}
