//! The changes that one row makes to the leading records.
//!
//! The changes of one rank are a retraction and then an insert. They come in an order in which no rank and no record
//! is ever there twice, so that a sink may use either as its key.

use std::collections::VecDeque;
use std::ops::Range;

use wasmill_core::batch::RowKind;
use wasmill_core::operator::Output;
use wasmill_core::time::Timestamp;

use super::Rank;
use crate::key_state::record::Timed;

/// Copies of records, in one buffer.
#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    spans: Vec<(Timestamp, Range<usize>)>,
}

impl Records {
    pub fn push(&mut self, Timed { time, record }: Timed<'_>) {
        self.spans.push((time, self.bytes.len()..self.bytes.len() + record.len()));
        self.bytes.extend_from_slice(record);
    }

    pub fn extend(&mut self, record: Option<Timed<'_>>) {
        record.into_iter().for_each(|record| self.push(record));
    }

    pub fn get(&self, index: usize) -> Timed<'_> {
        let (time, span) = &self.spans[index];
        Timed { time: *time, record: &self.bytes[span.clone()] }
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }
}

/// The changes that have not been emitted yet.
#[derive(Default)]
pub struct Changes {
    /// The records that move by one rank, the worst first, and last the one that comes or goes.
    pub moved: Records,
    /// Each has a record's number in `moved`, and its rank.
    queue: VecDeque<(RowKind, usize, u64)>,
}

impl Changes {
    /// Works out the changes. `worst` is the rank of the first of `moved` while the record that comes or goes is there.
    /// If only the last rank that is emitted matters, `moved` may leave out all records between its first and its last.
    pub fn plan(&mut self, cause: RowKind, worst: u64, rank: &Rank) {
        let best = worst + 1 - self.moved.len() as u64;
        let (first, last) = (best.max(rank.offset + 1), worst.min(rank.end));
        if first > last {
            return;
        }
        // Which of `moved` has a rank while that record is there, and while it is not.
        let with = |at: u64| Some(((worst - at) as usize, at));
        let without = |at: u64| (at < worst).then(|| ((worst - at - 1) as usize, at));
        match (cause, rank.label.is_some()) {
            (RowKind::Retract, true) => {
                (first..=last).rev().for_each(|at| self.replace(with(at), without(at)))
            }
            (RowKind::Retract, false) => self.replace(with(first), without(last)),
            (_, true) => (first..=last).for_each(|at| self.replace(without(at), with(at))),
            (_, false) => self.replace(without(last), with(first)),
        }
    }

    fn replace(&mut self, old: Option<(usize, u64)>, new: Option<(usize, u64)>) {
        let record = |(index, _)| self.moved.get(index);
        if old.map(record) != new.map(record) {
            self.queue.extend(old.map(|(index, at)| (RowKind::Retract, index, at)));
            self.queue.extend(new.map(|(index, at)| (RowKind::Insert, index, at)));
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Emits them until the output is full, but never pauses between a retraction and its insert.
    pub fn emit(&mut self, rank: &Rank, out: &mut Output) {
        while let Some((kind, index, at)) = self.queue.pop_front() {
            rank.emit(kind, self.moved.get(index), at, out);
            if kind == RowKind::Insert && out.is_full() {
                break;
            }
        }
    }
}
