//! Computes a record's figures, and changes the state only once the record has been emitted.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::key::Key;
use wasmill_core::metrics::{Counter, NodeMetrics};
use wasmill_core::operator::{Context, Reject, RowOperator};
use wasmill_core::state::{State, Table};

use super::figures::Figures;
use super::history::{Bucket, Totals, bucket_of, sub_of};
use super::occurrences::Occurrences;
use super::{BUCKETS, RUNNING, SEEN};
use crate::aggregate::{Accumulators, ArgumentReader};
use crate::until;

/// A pass over fewer buckets than this costs less than storing its totals.
const WORTH_KEEPING: usize = 5;

/// What takes one set's value out of a record.
struct Set {
    reader: ArgumentReader,
    holder: Accumulators,
    occurrences: Occurrences,
}

pub struct Rolling {
    figures: Arc<Figures>,
    buckets_table: Table,
    running_table: Table,
    seen_table: Table,
    reader: ArgumentReader,
    sets: Vec<Set>,
    bucket: Bucket,
    /// The totals that the present key has stored.
    running: Totals,
    /// The totals that a pass over the buckets gave.
    gathered: Totals,
    encoded: Vec<u8>,
    /// Counts the buckets read since the last flush.
    reads: u64,
    buckets_read: Arc<Counter>,
    incomplete: Arc<Counter>,
}

impl Rolling {
    pub fn new(figures: Arc<Figures>, metrics: &NodeMetrics) -> Self {
        let sets = figures.sets.iter();
        Self {
            buckets_table: Table::ordered(BUCKETS),
            running_table: Table::point(RUNNING),
            seen_table: Table::point(SEEN),
            reader: figures.plain.reader(),
            sets: sets
                .map(|set| Set {
                    reader: set.reader(),
                    holder: set.accumulators(),
                    occurrences: Occurrences::default(),
                })
                .collect(),
            bucket: Bucket::new(&figures),
            running: Totals::new(&figures),
            gathered: Totals::new(&figures),
            encoded: Vec::new(),
            reads: 0,
            buckets_read: metrics.counter("buckets_read"),
            incomplete: metrics.counter("incomplete"),
            figures,
        }
    }

    /// Takes the values out of a record of bucket `number`, and looks up the distinct ones.
    fn read(&mut self, row: Row<'_>, number: i64, state: &mut dyn State) -> Result<(), Reject> {
        self.reader.read(row).map_err(Reject::Bad)?;
        for (index, Set { reader, holder, occurrences }) in self.sets.iter_mut().enumerate() {
            reader.read(row).map_err(Reject::Bad)?;
            holder.clear();
            holder.add(reader);
            match holder.sets().find_map(|set| set.members.keys().next()) {
                Some(&member) => {
                    occurrences.find(state, (self.seen_table, row.key), index, member, number)?
                }
                None => occurrences.new = None,
            }
        }
        Ok(())
    }

    /// Loads the key's running totals, if it has any, and returns their last bucket.
    fn load_running(&mut self, key: Key<'_>, cx: &mut Context<'_>) -> Result<Option<i64>> {
        match cx.state.get(self.running_table.cell(key, &[]))? {
            Some(stored) if !cx.now.has_expired(stored.stamp) => self.running.decode(stored.value)?,
            _ => return Ok(None),
        }
        Ok(Some(self.running.last))
    }

    /// Adds up the buckets from `oldest` to `last` that figures cover, and returns how many there are.
    fn gather(&mut self, key: Key<'_>, last: i64, oldest: i64, state: &mut dyn State) -> Result<usize> {
        let mut count = 0;
        let mut outcome = Ok(true);
        self.gathered.begin(last, oldest);
        state.scan(self.buckets_table.cell(key, &sub_of(last)), &mut |sub, stored| {
            outcome = bucket_of(sub).and_then(|number| {
                let is_covered = self.gathered.reaches(number);
                if is_covered {
                    self.bucket.decode(stored.value)?;
                    self.gathered.include(number, &self.bucket);
                    count += 1;
                }
                Ok(is_covered)
            });
            if matches!(outcome, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if count > 0 {
            self.gathered.finish();
        }
        self.reads += count as u64;
        outcome.map(|_| count)
    }

    fn load_bucket(&mut self, key: Key<'_>, number: i64, state: &mut dyn State) -> Result<()> {
        match state.get(self.buckets_table.cell(key, &sub_of(number)))? {
            Some(stored) => self.bucket.decode(stored.value)?,
            None => self.bucket.clear(),
        }
        Ok(())
    }

    fn store_bucket(&mut self, key: Key<'_>, number: i64, state: &mut dyn State) -> Result<()> {
        self.encoded.clear();
        self.bucket.encode(&mut self.encoded);
        state.put(
            self.buckets_table.cell(key, &sub_of(number)),
            until(self.figures.expiry(number), &self.encoded),
        )
    }

    /// Adds the record to bucket `number`, and its distinct values to their cells.
    fn remember(&mut self, key: Key<'_>, number: i64, oldest: i64, state: &mut dyn State) -> Result<()> {
        let mut moved = smallvec::SmallVec::<[_; 4]>::new();
        self.load_bucket(key, number, state)?;
        self.bucket.accumulators.add(&self.reader);
        for (index, set) in self.sets.iter_mut().enumerate() {
            if let Some(recount) =
                set.occurrences.store(state, (self.seen_table, key), &self.figures, number, oldest)?
            {
                self.bucket.count(index, recount.gap);
                moved.extend(recount.next.map(|next| (index, next)));
            }
        }
        self.store_bucket(key, number, state)?;
        for (set, (later, old_gap, new_gap)) in moved {
            self.load_bucket(key, later, state)?;
            self.bucket.uncount(set, old_gap);
            self.bucket.count(set, new_gap);
            self.store_bucket(key, later, state)?;
        }
        Ok(())
    }
}

impl RowOperator for Rolling {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let time = wasmill_core::time::usable(row.header.time).map_err(Reject::Bad)?;
        let number = time.div_euclid(self.figures.width_ms);
        let oldest = self.figures.oldest_kept(cx.now.event);
        if number < oldest {
            cx.out.late(row);
            return Ok(());
        }
        self.read(row, number, &mut **cx.state)?;
        let running_last = self.load_running(row.key, cx)?;
        let is_running = running_last == Some(number);
        let buckets = if is_running { 0 } else { self.gather(row.key, number, oldest, &mut **cx.state)? };

        let occurrences = self.sets.iter().map(|set| set.occurrences.new);
        let totals = if is_running { &mut self.running } else { &mut self.gathered };
        totals.add(number, &self.reader, occurrences.clone());
        let figures = &*self.figures;
        figures
            .editor
            .emit(row, false, cx.out, &mut |index, out| totals.write(figures, &figures.list[index], out))?;

        // Once the watermark has passed a bucket, the oldest that its figures cover has expired.
        let is_complete = figures.last_moment(number) > cx.now.event;
        if !is_complete {
            self.incomplete.add(1);
        }
        let to_store = match running_last {
            Some(last) if last == number => Some(&self.running),
            Some(last) if last > number => {
                self.running.add(number, &self.reader, occurrences);
                Some(&self.running)
            }
            _ => (is_complete && buckets >= WORTH_KEEPING).then_some(&self.gathered),
        };
        if let Some(totals) = to_store {
            self.encoded.clear();
            totals.encode(&mut self.encoded);
            cx.state.put(
                self.running_table.cell(row.key, &[]),
                until(figures.last_moment(totals.last), &self.encoded),
            )?;
        }
        Ok(self.remember(row.key, number, oldest, &mut **cx.state)?)
    }

    fn flush(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        self.buckets_read.add(std::mem::take(&mut self.reads));
        Ok(())
    }
}
