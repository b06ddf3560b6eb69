//! A key's buckets, and their totals over each span.

use anyhow::Result;

use super::figures::{Figure, Figures, Source};
use super::occurrences::{FIRST, Occurrence};
use crate::aggregate::codec::{Decoder, damaged, put_i64, put_u64};
use crate::aggregate::remap::Remap;
use crate::aggregate::{Accumulators, ArgumentReader, Ledger};

/// In the place of a gap, marks a bucket that was there before the set was.
const UNKNOWN: u32 = FIRST - 1;
/// Set in a distinct count that covers such a bucket.
const PARTIAL: u64 = 1 << 63;

/// The `sub` of a bucket's cell. Newer buckets sort first, so a scan stops short of expired ones.
pub fn sub_of(bucket: i64) -> [u8; 8] {
    (bucket ^ i64::MAX).to_be_bytes()
}

/// The bucket whose cell has this `sub`.
pub fn bucket_of(sub: &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(sub.try_into().map_err(|_| damaged())?) ^ i64::MAX)
}

/// How many values of one set a bucket saw with one gap; see `occurrences`.
struct GapCount {
    set: usize,
    gap: u32,
    count: u64,
}

/// What one key's records of one bucket add up to.
pub struct Bucket {
    pub accumulators: Accumulators,
    /// Present if the input is a changelog, unless the state is plain.
    pub ledger: Option<Ledger>,
    gaps: Vec<GapCount>,
    sets: usize,
}

impl Bucket {
    pub fn new(figures: &Figures) -> Self {
        let ledger = figures.plain.take_retractions().then(Ledger::default);
        Self {
            accumulators: figures.plain.accumulators(),
            ledger,
            gaps: Vec::new(),
            sets: figures.sets.len(),
        }
    }

    pub fn clear(&mut self) {
        self.accumulators.clear();
        self.ledger.iter_mut().for_each(Ledger::clear);
        self.gaps.clear();
    }

    /// Makes it a bucket of other figures. `sets` has the stored one for each of their sets.
    pub fn remap(&mut self, plain: &Remap, sets: &[Option<usize>]) {
        self.accumulators = plain.accumulators(&self.accumulators);
        self.ledger.iter_mut().for_each(|ledger| plain.ledger(ledger));
        let stored = std::mem::take(&mut self.gaps);
        self.sets = sets.len();
        for (set, &origin) in sets.iter().enumerate() {
            self.gaps
                .extend(stored.iter().filter(|it| Some(it.set) == origin).map(|it| GapCount { set, ..*it }));
            self.gaps.extend(origin.is_none().then_some(GapCount { set, gap: UNKNOWN, count: 1 }));
        }
    }

    /// Whether it has counted the values of all its records for a set.
    pub fn knows(&self, set: usize) -> bool {
        !self.gaps.iter().any(|known| (known.set, known.gap) == (set, UNKNOWN))
    }

    /// Counts an occurrence with this gap.
    pub fn count(&mut self, set: usize, gap: u32) {
        match self.gaps.iter_mut().find(|known| (known.set, known.gap) == (set, gap)) {
            Some(known) => known.count += 1,
            None => self.gaps.push(GapCount { set, gap, count: 1 }),
        }
    }

    /// Undoes [`Bucket::count`].
    pub fn uncount(&mut self, set: usize, gap: u32) {
        self.gaps.retain_mut(|known| {
            known.count -= u64::from((known.set, known.gap) == (set, gap));
            known.count > 0
        });
    }

    /// Appends the ledger, the accumulators, and then each set, gap and count, with 0 for the gap [`FIRST`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.ledger.iter().for_each(|ledger| ledger.encode(out));
        self.accumulators.encode(out);
        for &GapCount { set, gap, count } in &self.gaps {
            for number in [set as u64, if gap == FIRST { 0 } else { gap.into() }, count] {
                put_u64(number, out);
            }
        }
    }

    pub fn decode(&mut self, stored: &[u8]) -> Result<()> {
        let mut stored = Decoder(stored);
        self.ledger.iter_mut().try_for_each(|ledger| ledger.decode(&mut stored))?;
        self.accumulators.decode(&mut stored)?;
        self.gaps.clear();
        while !stored.0.is_empty() {
            let set = stored.u64()? as usize;
            let gap = stored.u64()? as u32;
            let count = stored.u64()?;
            if set >= self.sets || count == 0 {
                return Err(damaged());
            }
            self.gaps.push(GapCount { set, gap: if gap == 0 { FIRST } else { gap }, count });
        }
        Ok(())
    }
}

/// The buckets of one span, added up.
struct Total {
    /// The first bucket that it covers.
    first: i64,
    accumulators: Accumulators,
    /// By set, the number of distinct values.
    distinct: Vec<u64>,
}

/// For each span, the total of the buckets that end with `last`.
pub struct Totals {
    pub last: i64,
    spans: Vec<i64>,
    totals: Vec<Total>,
}

impl Totals {
    pub fn new(figures: &Figures) -> Self {
        let total = |_| Total {
            first: 0,
            accumulators: figures.plain.accumulators(),
            distinct: vec![0; figures.sets.len()],
        };
        Self { last: 0, spans: figures.spans.clone(), totals: figures.spans.iter().map(total).collect() }
    }

    fn end_at(&mut self, last: i64, oldest: i64) {
        self.last = last;
        for (total, span) in self.totals.iter_mut().zip(&self.spans) {
            total.first = (last - (span - 1)).max(oldest);
        }
    }

    /// Starts a pass over the buckets that end with `last`, of which none is before `oldest`.
    pub fn begin(&mut self, last: i64, oldest: i64) {
        self.end_at(last, oldest);
        for total in &mut self.totals {
            total.accumulators.clear();
            total.distinct.fill(0);
        }
    }

    /// Whether any span reaches back to bucket `number`.
    pub fn reaches(&self, number: i64) -> bool {
        self.totals.last().is_some_and(|longest| longest.first <= number)
    }

    /// Takes in a bucket. Its accumulators go only to the shortest span that covers it, for now.
    pub fn include(&mut self, number: i64, bucket: &Bucket) {
        let shortest = self.totals.partition_point(|total| total.first > number);
        let covering = &mut self.totals[shortest..];
        covering.iter_mut().take(1).for_each(|total| total.accumulators.merge(&bucket.accumulators));
        for gaps in &bucket.gaps {
            if gaps.gap == UNKNOWN {
                covering.iter_mut().for_each(|total| total.distinct[gaps.set] |= PARTIAL);
                continue;
            }
            let seen_before = number - i64::from(gaps.gap);
            for total in covering.iter_mut().take_while(|total| seen_before < total.first) {
                total.distinct[gaps.set] += gaps.count;
            }
        }
    }

    /// Ends the pass: each span takes in the one before it.
    pub fn finish(&mut self) {
        for longer in 1..self.totals.len() {
            let (shorter, rest) = self.totals.split_at_mut(longer);
            rest[0].accumulators.merge(&shorter[longer - 1].accumulators);
        }
    }

    /// Makes every span the total of this one bucket.
    pub fn show_only(&mut self, number: i64, bucket: &Bucket) {
        self.begin(number, number);
        self.include(number, bucket);
        self.finish();
    }

    /// Adds a record of bucket `number`, which is not after `last`, to the spans that cover it.
    pub fn add(
        &mut self,
        number: i64,
        record: &ArgumentReader,
        occurrences: impl Iterator<Item = Option<Occurrence>> + Clone,
    ) {
        let last = self.last;
        for Total { first, accumulators, distinct } in
            self.totals.iter_mut().filter(|total| total.first <= number)
        {
            accumulators.add(record);
            let is_outside =
                |bucket: Option<i64>| bucket.is_none_or(|bucket| bucket < *first || bucket > last);
            for (count, occurrence) in distinct.iter_mut().zip(occurrences.clone()) {
                *count +=
                    u64::from(occurrence.is_some_and(|new| is_outside(new.before) && is_outside(new.after)));
            }
        }
    }

    /// Whether a figure covers a bucket that was there before it was.
    #[inline]
    pub fn is_partial(&self, figures: &Figures, figure: &Figure) -> bool {
        let total = &self.totals[figure.span];
        match figure.source {
            Source::Plain(index) => figures.plain.is_partial(index, &total.accumulators),
            Source::Set(set) => total.distinct[set] & PARTIAL != 0,
        }
    }

    /// Appends a figure's value. An error says that it has none.
    pub fn write(&self, figures: &Figures, figure: &Figure, out: &mut Vec<u8>) -> Result<(), String> {
        let total = &self.totals[figure.span];
        match figure.source {
            Source::Plain(index) => figures.plain.write_value(index, &total.accumulators, out)?,
            Source::Set(_) if self.is_partial(figures, figure) => out.extend_from_slice(b"null"),
            Source::Set(set) => {
                out.extend_from_slice(itoa::Buffer::new().format(total.distinct[set]).as_bytes())
            }
        }
        Ok(())
    }

    /// Appends `last`, and then each span's accumulators and counts. No span may be cut short.
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_i64(self.last, out);
        for total in &self.totals {
            total.accumulators.encode(out);
            total.distinct.iter().for_each(|&count| put_u64(count, out));
        }
    }

    pub fn decode(&mut self, stored: &[u8]) -> Result<()> {
        let mut stored = Decoder(stored);
        self.end_at(stored.i64()?, i64::MIN);
        for total in &mut self.totals {
            total.accumulators.decode(&mut stored)?;
            for count in &mut total.distinct {
                *count = stored.u64()?;
            }
        }
        Ok(())
    }
}
