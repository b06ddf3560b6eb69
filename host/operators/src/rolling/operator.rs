//! Computes a record's figures, and changes the state only once the record has been emitted.
//!
//! A retraction takes its record out of later figures. Those that were emitted in between stand.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Error, Result};
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::metrics::{Counter, NodeMetrics, Tally};
use wasmill_core::operator::{Context, Instance, Reject, RowOperator};
use wasmill_core::plan::MAIN;
use wasmill_core::state::{Table, Times};
use wasmill_core::time::TimeDomain;

use super::emitted::Emitted;
use super::figures::Figures;
use super::history::{Bucket, Totals, bucket_of, sub_of};
use super::occurrences::Occurrences;
use super::{BUCKETS, REPEATS, RUNNING, SEEN};
use crate::aggregate::{Aggregates, ArgumentReader, Coverage, Views, count_unmatched};
use crate::key_state::KeyState;

/// A pass over fewer buckets than this costs less than storing its totals.
const WORTH_KEEPING: usize = 5;

/// Sets, each with a later bucket and the old and the new gap of an occurrence in it.
type Moved = smallvec::SmallVec<[(usize, (i64, u32, u32)); 4]>;

pub struct Rolling {
    figures: Figures,
    is_changelog: bool,
    /// Present if a figure has ever lacked input.
    coverage: Option<Coverage>,
    buckets_table: Table,
    running_table: Table,
    seen_table: Table,
    repeats_table: Table,
    reader: ArgumentReader,
    /// Only a changelog uses them.
    views: Views,
    /// For each set, what takes its value out of a record, and that value's cell.
    sets: Vec<(ArgumentReader, Occurrences)>,
    /// The bucket that is being changed.
    bucket: Bucket,
    /// The bucket that a pass has got to.
    earlier: Bucket,
    /// The totals that the present key has stored.
    running: Totals,
    /// The totals that a pass over the buckets gave.
    gathered: Totals,
    encoded: Vec<u8>,
    buckets_read: Tally,
    incomplete: Arc<Counter>,
    metrics: Arc<NodeMetrics>,
}

impl Rolling {
    pub fn new(figures: Figures, is_changelog: bool, instance: &Instance) -> Self {
        let Instance { metrics, warm_up, .. } = instance;
        let names = figures.list.iter().map(|figure| figure.name.as_str());
        Self {
            coverage: (!warm_up.is_none()).then(|| Coverage::new(warm_up, TimeDomain::Event, names)),
            buckets_table: Table::ordered(BUCKETS),
            running_table: Table::point(RUNNING),
            seen_table: Table::point(SEEN),
            repeats_table: Table::point(REPEATS),
            reader: figures.plain.reader(),
            views: Views::new(&figures.plain, false),
            sets: figures.sets.iter().map(|set| (set.reader(), Occurrences::default())).collect(),
            bucket: Bucket::new(&figures),
            earlier: Bucket::new(&figures),
            running: Totals::new(&figures),
            gathered: Totals::new(&figures),
            encoded: Vec::new(),
            buckets_read: Tally::new(metrics, "buckets_read"),
            incomplete: metrics.counter("incomplete"),
            metrics: metrics.clone(),
            figures,
            is_changelog,
        }
    }

    fn readers(&mut self) -> impl Iterator<Item = &mut ArgumentReader> {
        self.sets.iter_mut().map(|(reader, _)| reader).chain([&mut self.reader])
    }

    /// Takes the values out of a record of bucket `number`, and looks up the distinct ones.
    fn read(&mut self, row: Row<'_>, number: i64, state: &mut KeyState<'_>) -> Result<(), Reject> {
        self.reader.read(row).map_err(Reject::Bad)?;
        for (index, (reader, occurrences)) in self.sets.iter_mut().enumerate() {
            reader.read(row).map_err(Reject::Bad)?;
            occurrences.find(state, self.seen_table, index, reader.member(), number)?;
        }
        Ok(())
    }

    /// Loads the key's running totals, if it has any, and returns their last bucket.
    fn load_running(&mut self, now: Times, state: &mut KeyState<'_>) -> Result<Option<i64>> {
        match state.state.get(self.running_table.cell(state.key, &[]))? {
            Some(stored) if !now.has_expired(stored.stamp) => self.running.decode(stored.value)?,
            _ => return Ok(None),
        }
        Ok(Some(self.running.last))
    }

    /// Adds up the buckets from `oldest` to `last` that figures cover, and returns how many there are.
    /// It loads the bucket `last` on the way.
    fn gather(&mut self, last: i64, oldest: i64, state: &mut KeyState<'_>) -> Result<usize> {
        let mut count = 0;
        self.bucket.clear();
        self.gathered.begin(last, oldest);
        state.state.scan_while::<Error>(
            self.buckets_table.cell(state.key, &sub_of(last)),
            |sub, stored| {
                let number = bucket_of(sub)?;
                let is_covered = self.gathered.reaches(number);
                if is_covered {
                    let bucket = if number == last { &mut self.bucket } else { &mut self.earlier };
                    bucket.decode(stored.value)?;
                    self.gathered.include(number, bucket);
                    count += 1;
                }
                Ok(is_covered)
            },
        )?;
        if count > 0 {
            self.gathered.finish();
        }
        self.buckets_read.pending += count as u64;
        Ok(count)
    }

    fn load_bucket(&mut self, number: i64, state: &mut KeyState<'_>) -> Result<()> {
        match state.get(self.buckets_table, &sub_of(number))? {
            Some(stored) => self.bucket.decode(stored)?,
            None => self.bucket.clear(),
        }
        Ok(())
    }

    fn store_bucket(&mut self, number: i64, state: &mut KeyState<'_>) -> Result<()> {
        self.encoded.clear();
        self.bucket.encode(&mut self.encoded);
        state.put_until(self.figures.expiry(number), self.buckets_table, &sub_of(number), &self.encoded)
    }

    /// Adds the record to bucket `number`, which is loaded, and its distinct values to their cells.
    fn remember(&mut self, number: i64, oldest: i64, state: &mut KeyState<'_>) -> Result<()> {
        let mut moved = Moved::new();
        match &mut self.bucket.ledger {
            Some(ledger) => {
                (ledger.area, self.views.expiry) = (number, Some(self.figures.expiry(number)));
                self.views.add((&mut self.bucket.accumulators, ledger), &self.reader, state)?;
            }
            None => self.bucket.accumulators.add(&self.reader),
        }
        for (index, (_, occurrences)) in self.sets.iter_mut().enumerate() {
            if self.bucket.ledger.is_some() {
                occurrences.count(state, self.repeats_table, &self.figures, number, 1)?;
            }
            if let Some(recount) = occurrences.store(state, self.seen_table, &self.figures, number, oldest)? {
                self.bucket.count(index, recount.gap);
                moved.extend(recount.next.map(|next| (index, next)));
            }
        }
        self.store_with_later(number, moved, state)
    }

    /// Takes a record out of bucket `number`, and returns what was emitted for it, unless the bucket lacks it.
    fn forget(
        &mut self,
        row: Row<'_>,
        number: i64,
        oldest: i64,
        state: &mut KeyState<'_>,
    ) -> Result<Option<Vec<u8>>> {
        let Some(result) = Emitted::of(row.value, number).take(state)? else { return Ok(None) };
        self.load_bucket(number, state)?;
        self.views.expiry = Some(self.figures.expiry(number));
        state.delete(self.running_table, &[])?;
        let Bucket { accumulators, ledger, .. } = &mut self.bucket;
        let Some(ledger) = ledger else {
            if accumulators.may_hold(&self.reader) {
                accumulators.retract(&self.reader);
            }
            return self.store_bucket(number, state).map(|()| Some(result));
        };
        if self.views.holds((accumulators, ledger), &self.reader, state)? {
            self.views.retract((accumulators, ledger), &self.reader, state)?;
            self.views.refresh((accumulators, ledger), state)?;
        }
        let mut moved = Moved::new();
        for (index, (_, occurrences)) in self.sets.iter_mut().enumerate() {
            if self.bucket.knows(index)
                && occurrences.count(state, self.repeats_table, &self.figures, number, -1)?
            {
                let recount = occurrences.remove(state, self.seen_table, &self.figures, number, oldest)?;
                self.bucket.uncount(index, recount.gap);
                moved.extend(recount.next.map(|next| (index, next)));
            }
        }
        self.store_with_later(number, moved, state).map(|()| Some(result))
    }

    /// Stores bucket `number`, which is loaded, and recounts the later occurrences whose gaps have changed.
    fn store_with_later(&mut self, number: i64, moved: Moved, state: &mut KeyState<'_>) -> Result<()> {
        self.store_bucket(number, state)?;
        for (set, (later, old_gap, new_gap)) in moved {
            self.load_bucket(later, state)?;
            self.bucket.uncount(set, old_gap);
            self.bucket.count(set, new_gap);
            self.store_bucket(later, state)?;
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
        let state = &mut KeyState::new(cx.state, row.key);
        self.read(row, number, state)?;
        if row.header.kind == RowKind::Retract {
            match self.forget(row, number, oldest, state)? {
                Some(result) => cx.out.emit(MAIN, &result),
                None => count_unmatched(&self.metrics),
            }
            return Ok(());
        }
        let running_last = self.load_running(cx.now, state)?;
        let is_running = running_last == Some(number);
        let buckets = if is_running {
            self.load_bucket(number, state).map(|()| 0)?
        } else {
            self.gather(number, oldest, state)?
        };

        let occurrences = self.sets.iter().map(|(_, occurrences)| occurrences.new);
        let totals = if is_running { &mut self.running } else { &mut self.gathered };
        totals.add(number, &self.reader, occurrences.clone());
        let figures = &self.figures;
        let mut is_warming_up = false;
        let write = &mut |index: usize, out: &mut Vec<u8>| {
            let figure = &figures.list[index];
            let is_null = self.coverage.as_ref().is_some_and(|coverage| {
                let start = (number + 1 - figures.spans[figure.span]) * figures.width_ms;
                !coverage.covers(index, start) || totals.is_partial(figures, figure)
            });
            if !is_null {
                return totals.write(figures, figure, out);
            }
            is_warming_up = true;
            out.extend_from_slice(b"null");
            Ok(())
        };
        figures.editor.emit(row, cx.out, write).map_err(Reject::Bad)?;
        if self.is_changelog {
            let arrival = self.bucket.ledger.as_ref().map(|ledger| ledger.arrivals);
            let result = cx.out.batch.row(cx.out.batch.len() - 1).value;
            Emitted::of(row.value, number).keep(arrival, result, figures.expiry(number), state)?;
        }

        // Once the watermark has passed a bucket, the oldest that its figures cover has expired.
        let is_complete = figures.last_moment(number) > cx.now.event;
        if !is_complete || is_warming_up {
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
            state.put_until(figures.last_moment(totals.last), self.running_table, &[], &self.encoded)?;
        }
        Ok(self.remember(number, oldest, state)?)
    }

    fn calls_guest(&self) -> bool {
        self.figures.sets.iter().chain([&self.figures.plain]).any(Aggregates::call_user)
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        batch.prefetch_records(rows.clone());
        self.readers().for_each(|reader| reader.expect(batch, rows.clone()));
        let cells = |table: Table| rows.clone().map(move |index| table.cell(batch.key(index), &[]));
        cx.state.prefetch(&mut cells(self.running_table))?;
        cx.state.prefetch_scans(&mut cells(self.buckets_table))
    }

    fn flush(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        self.buckets_read.publish();
        self.readers().for_each(ArgumentReader::forget);
        Ok(())
    }
}
