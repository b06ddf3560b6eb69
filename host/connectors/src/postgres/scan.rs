//! The `postgres` source without `follow`, which reads a table once.
//!
//! A snapshot does not outlast its connection. So the rows are sorted, and a job that resumes reads those before
//! its position again, only to see that they are the same.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{BadRecord, Batch, Header, Origin};
use wasmill_core::error::ErrorClass;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::plan::{Emits, Shape};
use wasmill_core::retry::Failure;
use wasmill_core::source::{Remaining, SourceFactory, Split, SplitContext};
use wasmill_formats::read::oversized;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::catalog::{Place, Selection, list, quoted};
use crate::base::link::unusable;

/// The source of this name that reads the table at `place`, sorted by the columns in `order`.
pub fn source(
    name: &str,
    (place, selection, order): (Place, Selection, Vec<String>),
    shape: &mut Shape,
) -> Box<dyn SourceFactory> {
    shape.emits = Emits::UncheckedJson;
    shape.summary = place.describe();
    Box::new(Scan(Arc::new(Query { source: name.to_owned(), place, selection, order })))
}

struct Query {
    source: String,
    place: Place,
    selection: Selection,
    order: Vec<String>,
}

/// Some rows, or none at the end.
type Page = Result<Vec<String>, Failure>;

impl Query {
    /// Sends pages until the last, or until nobody takes them.
    fn run(&self, pages: &SyncSender<Page>, waker: &Waker) -> Result<(), Failure> {
        let (session, relation) = self.place.connect()?;
        let order =
            self.order.iter().map(|name| relation.find(name, "order").map(|_| format!("t.{}", quoted(name))));
        let order = order.chain([Ok("1".to_owned())]).collect::<Result<Vec<_>, _>>()?;
        let cursor = format!(
            "DECLARE scan NO SCROLL CURSOR FOR SELECT row_to_json(found.*)::text COLLATE \"C\" \
             FROM {} t, LATERAL (SELECT {}) found ORDER BY {}",
            relation.name,
            self.selection.to_sql(&relation)?,
            list(order)
        );
        for statement in ["BEGIN READ ONLY", "SET LOCAL TIME ZONE 'UTC'", &cursor] {
            session.query(statement, &[])?;
        }
        loop {
            let rows =
                Vec::from_iter(session.query("FETCH 1024 FROM scan", &[])?.iter().map(|row| row.get(0)));
            let is_last = rows.is_empty();
            if pages.send(Ok(rows)).is_err() || is_last {
                return Ok(());
            }
            waker.wake_by_ref();
        }
    }
}

struct Scan(Arc<Query>);

impl SourceFactory for Scan {
    fn splits(&self) -> Result<Vec<String>> {
        self.0.place.connect().map_err(|failure| unusable(failure, &self.0.place.describe()))?;
        Ok(vec!["rows".to_owned()])
    }

    fn open(&self, _: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        let resumed =
            position.map(postcard::from_bytes).transpose().context("its stored position is damaged")?;
        let (sender, pages) = sync_channel(2);
        let (query, waker) = (self.0.clone(), cx.waker.clone());
        let fetch = move || {
            if let Err(failure) = query.run(&sender, &waker) {
                drop(sender.send(Err(failure)));
            }
            waker.wake();
        };
        std::thread::Builder::new().name("store".to_owned()).spawn(fetch).context("cannot start a thread")?;
        Ok(Box::new(Cursor {
            query: self.0.clone(),
            pages,
            page: Vec::new().into_iter(),
            read: Position::default(),
            resumed: resumed.unwrap_or_default(),
            place: cx.places.add_partition(&self.0.place.describe()),
        }))
    }
}

/// A number of rows, and a checksum of them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Position {
    rows: u64,
    checksum: u64,
}

struct Cursor {
    query: Arc<Query>,
    pages: Receiver<Page>,
    page: std::vec::IntoIter<String>,
    read: Position,
    /// What earlier attempts have handed on.
    resumed: Position,
    place: u32,
}

impl Cursor {
    fn check_resumed(&self) -> Result<()> {
        let Query { source, place, .. } = &*self.query;
        ensure!(
            self.read == self.resumed,
            "the rows that it had read of {} have changed; start over with `--fresh`, or read them all again with \
             `--drop-state {source}`",
            place.describe()
        );
        Ok(())
    }

    fn take(&mut self, row: &str, batch: &mut Batch) -> Result<()> {
        let header = Header::new(Origin { place: self.place, position: self.read.rows });
        let checksum = xxh3_64_with_seed(row.as_bytes(), self.read.checksum);
        self.read = Position { rows: self.read.rows + 1, checksum };
        match self.read.rows.cmp(&self.resumed.rows) {
            std::cmp::Ordering::Less => {}
            std::cmp::Ordering::Equal => self.check_resumed()?,
            _ if row.len() > MAX_RECORD_BYTES => {
                let raw = row.as_bytes()[..1 << 10].to_vec();
                batch.bad.push(BadRecord { raw, origin: header.origin, cause: oversized() });
            }
            _ => batch.push(header, row.as_bytes()),
        }
        Ok(())
    }
}

impl Split for Cursor {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        if self.page.as_slice().is_empty() {
            self.page = match self.pages.try_recv() {
                Ok(Ok(rows)) if !rows.is_empty() => rows.into_iter(),
                Ok(Ok(_)) if self.read.rows < self.resumed.rows => {
                    return self.check_resumed().map(|()| Remaining::End);
                }
                Ok(Ok(_)) => return Ok(Remaining::End),
                Ok(Err(failure)) => {
                    let class = if let Failure::Away(_) = failure {
                        ErrorClass::Retryable
                    } else {
                        ErrorClass::Fatal
                    };
                    return Err(class.mark(unusable(failure, &self.query.place.describe())));
                }
                Err(TryRecvError::Empty) => return Ok(Remaining::Delayed(None)),
                Err(TryRecvError::Disconnected) => bail!("its thread has panicked"),
            };
        }
        while !batch.is_full(max_rows)
            && let Some(row) = self.page.next()
        {
            self.take(&row, batch)?;
        }
        Ok(Remaining::More)
    }

    fn position(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(if self.read.rows > self.resumed.rows { &self.read } else { &self.resumed })?)
    }
}
