//! Captures a bounded copy of an operator instance's input and output, for the rehearsal of an upgrade or a trace.

use parking_lot::Mutex;
use wasmill_core::batch::{BadRecord, Batch, Row};
use wasmill_core::operator::Progress;
use wasmill_core::time::Timestamp;

/// The most that one capture holds.
const MOST_BYTES: usize = 64 << 20;
/// The approximate memory overhead of a row or a round.
const OVERHEAD_BYTES: usize = 128;

type RowFilter = Box<dyn Fn(Row<'_>) -> bool + Send + Sync>;

/// One batch, from its first row to its watermark.
pub struct Round {
    /// The rows and their watermark.
    pub input: Batch,
    /// The wall clock at its start.
    pub now: Timestamp,
    /// What the operator emitted and refused.
    pub output: Batch,
}

#[derive(Default)]
struct Captured {
    rounds: Vec<Round>,
    unfinished: Option<Round>,
    rows: usize,
    bytes: usize,
}

/// The complete rounds that an operator has processed, in order.
pub struct Capture {
    most_rows: usize,
    /// For a trace, the rows that it wants. It then keeps no output.
    only: Option<RowFilter>,
    captured: Mutex<Captured>,
}

impl Capture {
    /// A capture that takes no more rounds once it has `most_rows` of input.
    pub fn new(most_rows: usize) -> Self {
        Self { most_rows, only: None, captured: Mutex::default() }
    }

    /// A capture of the input rows that `is_wanted` accepts, and of the watermarks.
    pub fn of_input(is_wanted: impl Fn(Row<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self { only: Some(Box::new(is_wanted)), ..Self::new(usize::MAX) }
    }

    /// The rounds since the last call, unless it has been full and has missed some.
    pub fn drain(&self) -> Option<Vec<Round>> {
        let mut captured = self.captured.lock();
        (captured.bytes < MOST_BYTES).then(|| {
            captured.bytes = 0;
            std::mem::take(&mut captured.rounds)
        })
    }

    /// How many rows of input it has, and whether it is full.
    pub fn length(&self) -> (usize, bool) {
        let captured = self.captured.lock();
        (captured.rows, captured.rows >= self.most_rows || captured.bytes >= MOST_BYTES)
    }

    /// Ends the recording.
    pub fn take(&self) -> Vec<Round> {
        std::mem::replace(&mut *self.captured.lock(), Captured { bytes: MOST_BYTES, ..Captured::default() })
            .rounds
    }

    /// Records one call of the operator, which got as far as `progress`.
    pub(super) fn note(
        &self,
        (input, from): (&Batch, usize),
        now: Timestamp,
        (output, refused): (&Batch, &[BadRecord]),
        progress: Progress,
    ) {
        if self.length().1 {
            return;
        }
        let Captured { rounds, unfinished, rows, bytes } = &mut *self.captured.lock();
        let round = unfinished.get_or_insert_with(|| {
            let mut copy = Batch::at(input.watermark);
            let wanted =
                input.rows().skip(from).filter(|&row| self.only.as_ref().is_none_or(|only| only(row)));
            wanted.for_each(|row| copy.push_row(row));
            *bytes += copy.byte_len() + OVERHEAD_BYTES * (copy.len() + 2);
            Round { input: copy, now, output: Batch::default() }
        });
        if self.only.is_none() {
            output.rows().for_each(|row| round.output.push_row(row));
            round.output.bad.extend_from_slice(refused);
            *bytes += output.byte_len() + OVERHEAD_BYTES * output.len();
            *bytes += refused.iter().map(|bad| bad.raw.len() + bad.cause.len()).sum::<usize>();
        }
        if progress == Progress::Done {
            *rows += round.input.len();
            rounds.extend(unfinished.take());
        }
    }
}
