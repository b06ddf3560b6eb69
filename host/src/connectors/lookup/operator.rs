//! Asks for all of a batch's keys at once, and then emits its records in order.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use foldhash::HashMap;

use super::cache::Cache;
use super::{Answer, Directory, OnMiss, Settings};
use crate::batch::{Batch, Row};
use crate::connectors::link::Link;
use crate::log::excerpt;
use crate::metrics::{Counter, NodeMetrics};
use crate::operator::{Context, Reject, RowOperator};
use crate::time::Timestamp;

const KEYS_IN_A_REQUEST: usize = 1024;

pub struct Lookup<D: Directory> {
    directory: Arc<D>,
    link: Link<D>,
    settings: Arc<Settings>,
    cache: Cache,
    /// One for each row of the batch that is still to come.
    answers: VecDeque<Answer>,
    fetched: Arc<Counter>,
    misses: Arc<Counter>,
}

impl<D: Directory> Lookup<D> {
    pub fn new(directory: Arc<D>, link: Link<D>, settings: Arc<Settings>, metrics: &NodeMetrics) -> Self {
        Self {
            directory,
            link,
            cache: Cache::new(settings.cache),
            settings,
            answers: VecDeque::new(),
            fetched: metrics.counter("keys_fetched"),
            misses: metrics.counter("misses"),
        }
    }

    /// Fetches each key, and gives its answer to the rows of these numbers.
    fn fetch(&mut self, wanted: &[(Vec<u8>, Vec<usize>)], now: Timestamp) -> Result<()> {
        let mut refused = Vec::new();
        self.link.request(
            wanted,
            &mut |connection, wanted| {
                let keys: Vec<_> = wanted.iter().map(|(key, _)| &key[..]).collect();
                for ((key, rows), answer) in wanted.iter().zip(self.directory.fetch(connection, &keys)?) {
                    answer.iter().for_each(|found| self.cache.insert(key, found, now));
                    rows.iter().for_each(|&row| self.answers[row] = answer.clone());
                }
                Ok(())
            },
            &mut |(_, rows), cause| refused.extend(rows.iter().map(|&row| (row, cause.clone()))),
        )?;
        refused.into_iter().for_each(|(row, cause)| self.answers[row] = Err(cause));
        self.fetched.add(wanted.len() as u64);
        Ok(())
    }

    fn describe_miss(&self, row: Row<'_>) -> String {
        let key = self.directory.key(row).ok().flatten();
        let key = key.map_or_else(|| "a null key".to_owned(), |key| format!("the key {}", excerpt(&key)));
        format!("{} has nothing under {key}, and `on_miss` is \"error\"", self.directory.describe())
    }
}

impl<D: Directory> RowOperator for Lookup<D> {
    fn begin(&mut self, batch: &Batch, cx: &mut Context<'_>) -> Result<()> {
        self.cache.expire(cx.now.processing);
        self.answers.clear();
        let mut wanted = HashMap::<Vec<u8>, Vec<usize>>::default();
        for (number, row) in batch.rows().enumerate() {
            self.answers.push_back(self.directory.key(row).map(|key| {
                let key = key?;
                self.cache.get(&key).cloned().unwrap_or_else(|| {
                    wanted.entry(key).or_default().push(number);
                    None
                })
            }));
        }
        let mut wanted: Vec<_> = wanted.into_iter().collect();
        wanted.sort_unstable_by_key(|(_, rows)| rows[0]);
        wanted.chunks(KEYS_IN_A_REQUEST).try_for_each(|wanted| self.fetch(wanted, cx.now.processing))
    }

    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let found = self.answers.pop_front().context("a row was not looked up")?.map_err(Reject::Bad)?;
        if found.is_none() {
            self.misses.add(1);
            match self.settings.on_miss {
                OnMiss::Null => {}
                OnMiss::Drop => return Ok(()),
                OnMiss::Error => return Err(Reject::Bad(self.describe_miss(row))),
            }
        }
        let is_untouched = row.field(self.settings.target).is_none();
        self.settings.editor.emit(row, is_untouched, cx.out, &mut |_, out| {
            out.extend_from_slice(found.as_deref().unwrap_or(b"null"));
            Ok(())
        })
    }
}
