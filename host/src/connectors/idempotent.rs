//! Sinks that keep the latest record of each key, so that writing a record again does no harm.
//!
//! A batch is in the store before `write` returns. So a checkpoint needs nothing of such a sink, and
//! a record that the server refuses is an ordinary bad record.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};

use super::Failure;
use super::link::{Link, Server};
use crate::batch::{BadRecord, Batch, Row};
use crate::error::Mark;
use crate::sink::{Barrier, Prepared, Sink, SinkContext, SinkFactory, Start};

/// A server that holds one value for each key.
pub trait KeyedStore: Server {
    /// What a row does to its key.
    type Change<'a>;

    /// Reads a row. An error makes it a bad record.
    fn change<'a>(&self, row: Row<'a>) -> Result<Self::Change<'a>, String>;

    /// Has the effect of making the changes in order.
    fn apply<'a>(
        &self,
        connection: &mut Self::Connection,
        changes: &[(Row<'a>, Self::Change<'a>)],
    ) -> Result<(), Failure>;
}

/// The sink that writes to `store`.
pub fn sink(store: impl KeyedStore) -> Box<dyn SinkFactory> {
    Box::new(Factory { store: Arc::new(store), cx: OnceLock::new() })
}

struct Factory<S> {
    store: Arc<S>,
    cx: OnceLock<Arc<SinkContext>>,
}

impl<S: KeyedStore> SinkFactory for Factory<S> {
    fn attach(&self, cx: SinkContext) {
        self.cx.get_or_init(|| Arc::new(cx));
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        if !start.log.files.is_empty() {
            return Err(anyhow!(
                "it has rows staged from when it appended; run it without `key` until they are delivered, or give \
                 them up with `--drop-state`"
            ))
            .usage();
        }
        self.store.check()
    }

    fn open(&self, _: &str, _: usize) -> Result<Box<dyn Sink>> {
        let cx = self.cx.get().context("the sink is not attached to a job")?;
        let link = Link::new(self.store.clone(), format!("sink `{}`", cx.name), cx.clone());
        Ok(Box::new(Writer { store: self.store.clone(), link }))
    }

    fn is_transactional(&self) -> bool {
        false
    }
}

struct Writer<S: Server> {
    store: Arc<S>,
    link: Link<S>,
}

impl<S: KeyedStore> Sink for Writer<S> {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let mut set_aside = |row: &Row<'_>, cause| {
            bad.push(BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause });
        };
        let mut changes = Vec::with_capacity(batch.len());
        for row in batch.rows() {
            match self.store.change(row) {
                Ok(change) => changes.push((row, change)),
                Err(cause) => set_aside(&row, cause),
            }
        }
        self.link.request(
            &changes,
            &mut |connection, changes| self.store.apply(connection, changes),
            &mut |(row, _), cause| set_aside(row, cause),
        )
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        Ok(Prepared::default())
    }
}
