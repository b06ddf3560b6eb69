//! A bounded copy of what one instance of an operator is given and puts out.

use parking_lot::Mutex;

use crate::batch::{BadRecord, Batch};
use crate::operator::Progress;
use crate::time::Timestamp;

/// The most that one tape holds.
const MOST_BYTES: usize = 64 << 20;
/// What a row or a round takes beside its bytes, roughly.
const OVERHEAD_BYTES: usize = 128;

/// One batch, from its first row to its watermark.
#[derive(Default)]
pub struct Round {
    /// The rows and their watermark.
    pub input: Batch,
    /// The wall clock at its start.
    pub now: Timestamp,
    /// What the operator emitted and refused.
    pub output: Batch,
}

#[derive(Default)]
struct Reel {
    rounds: Vec<Round>,
    unfinished: Option<Round>,
    rows: usize,
    bytes: usize,
}

/// Whole rounds, in order.
pub struct Tape {
    most_rows: usize,
    reel: Mutex<Reel>,
}

impl Tape {
    /// A tape that takes no more rounds once it has `most_rows` of input.
    pub fn new(most_rows: usize) -> Self {
        Self { most_rows, reel: Mutex::default() }
    }

    /// How many rows of input it has, and whether it is full.
    pub fn length(&self) -> (usize, bool) {
        let reel = self.reel.lock();
        (reel.rows, reel.rows >= self.most_rows || reel.bytes >= MOST_BYTES)
    }

    /// Ends the recording.
    pub fn take(&self) -> Vec<Round> {
        std::mem::replace(&mut *self.reel.lock(), Reel { bytes: MOST_BYTES, ..Reel::default() }).rounds
    }

    /// Notes one call of the operator, which got as far as `progress`.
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
        let Reel { rounds, unfinished, rows, bytes } = &mut *self.reel.lock();
        let round = unfinished.get_or_insert_with(|| {
            let mut round = Round { now, ..Round::default() };
            input.rows().skip(from).for_each(|row| round.input.push_row(row));
            round.input.watermark = input.watermark;
            *bytes += input.byte_len() + OVERHEAD_BYTES * (input.len() + 2);
            round
        });
        output.rows().for_each(|row| round.output.push_row(row));
        round.output.bad.extend_from_slice(refused);
        *bytes += output.byte_len() + OVERHEAD_BYTES * output.len();
        *bytes += refused.iter().map(|bad| bad.raw.len() + bad.cause.len()).sum::<usize>();
        if progress == Progress::Done {
            *rows += round.input.len();
            rounds.extend(unfinished.take());
        }
    }
}
