//! The accumulators, which hold the running state of the aggregates.

use std::cmp::Ordering;

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::prefetch::prefetch;
use wasmill_core::time::Timestamp;

use super::cardinality::Cardinality;
use super::codec::{Decoder, put_bytes, put_i64, put_u64};
use super::decimal::DecimalSum;
use super::distinct::Set;
use super::layout::Slot;
use super::quantiles::Quantiles;
use super::ranking::{Rank, Ranking};
use super::reader::{ArgumentReader, Value};
use super::spec::Function;
use super::sum::Sum;
use super::user::Parts;

/// The accumulators of one window, pane or bucket. They keep their memory when cleared or decoded into.
#[derive(Clone, Debug)]
pub struct Accumulators(pub(super) SmallVec<[Accumulator; 2]>);

/// The commonest take three words, so that the accumulators of many keys fit the processor's cache.
#[derive(Clone, Debug)]
pub(super) enum Accumulator {
    Count(u64),
    Sum(Sum),
    Decimal(Box<DecimalSum>),
    Ranking(Box<Ranking>),
    Pick(Box<Pick>),
    /// The least or the greatest value, and what goes with it.
    By(Box<Ranking>, Box<Pick>),
    Set(Box<Set>),
    Cardinality(Box<Cardinality>),
    Quantiles(Box<Quantiles>),
    User(Box<Parts>),
}

const _: () = assert!(size_of::<Accumulator>() == 24);

/// The JSON text of the earliest or latest value, which is empty until there is one.
#[derive(Clone, Debug, Default)]
pub(super) struct Pick {
    wants_last: bool,
    time: Timestamp,
    text: SmallVec<[u8; 24]>,
}

impl Pick {
    fn offer(&mut self, time: Timestamp, text: &[u8]) {
        if !text.is_empty() && (self.text.is_empty() || (time >= self.time) == self.wants_last) {
            self.set(time, text);
        }
    }

    fn set(&mut self, time: Timestamp, text: &[u8]) {
        self.time = time;
        self.text.clear();
        self.text.extend_from_slice(text);
    }

    /// Takes `text` if `rank` is the best. The earlier time breaks a tie, and then the lesser text.
    fn offer_by(&mut self, ranking: &Ranking, rank: Rank<'_>, time: Timestamp, text: &[u8]) {
        if ranking.standing(rank).then_with(|| (self.time, &self.text[..]).cmp(&(time, text)))
            == Ordering::Greater
        {
            self.set(time, text);
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.text.is_empty() { b"null" } else { &self.text });
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_i64(if self.text.is_empty() { 0 } else { self.time }, out);
        put_bytes(&self.text, out);
    }

    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.set(stored.i64()?, stored.bytes()?);
        Ok(())
    }
}

impl Accumulators {
    /// Adds the row that `row` has just read.
    #[inline(always)]
    pub fn add(&mut self, row: &ArgumentReader) {
        for (slot, (accumulator, value)) in self.0.iter_mut().zip(&row.values).enumerate() {
            match (accumulator, value) {
                (_, Value::Nothing) => {}
                (Accumulator::Count(count), _) => *count += 1,
                (Accumulator::Sum(sum), &Value::Fixed(number)) => sum.add_fixed(number),
                (accumulator, value) => Self::add_other(accumulator, value, slot, row),
            }
        }
    }

    #[inline(never)]
    fn add_other(accumulator: &mut Accumulator, value: &Value, slot: usize, row: &ArgumentReader) {
        use Accumulator as A;
        match (accumulator, value) {
            (A::Sum(sum), Value::Number(number)) => sum.add(number),
            (A::Decimal(sum), Value::Decimal(decimal)) => sum.merge(decimal),
            (A::Ranking(ranking), value) => ranking.add(row.rank(value)),
            (A::By(ranking, pick), value) => {
                pick.offer_by(ranking, row.rank(value), row.time, &row.picked[slot]);
                ranking.add(row.rank(value));
            }
            (A::Pick(pick), Value::Bytes(text)) => pick.offer(row.time, &row.bytes[text.clone()]),
            (A::Set(set), Value::Member(member, mask)) => set.add(*member, *mask),
            (A::Cardinality(sketch), Value::Member(member, _)) => sketch.add(*member),
            (A::Quantiles(sketch), Value::Float(float)) => sketch.add(*float),
            (A::User(parts), Value::Bytes(json)) => parts.add(&row.bytes[json.clone()]),
            _ => unreachable!("the reader is of other aggregates"),
        }
    }

    /// About how much memory they take outside themselves, if they are [small](super::Aggregates::are_small). Sums count as
    /// short.
    pub fn heap_bytes(&self) -> usize {
        let boxed = self.0.iter().map(|accumulator| match accumulator {
            Accumulator::Decimal(_) => 2 * size_of::<DecimalSum>(),
            Accumulator::Ranking(_) => 6 * size_of::<Ranking>(),
            _ => 0,
        });
        boxed.sum::<usize>() + if self.0.spilled() { self.0.capacity() * size_of::<Accumulator>() } else { 0 }
    }

    /// Prefetches those that lie outside it.
    #[inline]
    pub fn prefetch(&self) {
        if self.0.spilled() {
            return prefetch(&self.0[..]);
        }
        for accumulator in &self.0 {
            match accumulator {
                Accumulator::Decimal(sum) => prefetch(&**sum),
                Accumulator::Ranking(ranking) => prefetch(&**ranking),
                _ => {}
            }
        }
    }

    /// Adds the rows of `later`. Where their times tie with those here, they count as arriving later.
    pub fn merge(&mut self, later: &Self) {
        use Accumulator as A;
        for pair in self.0.iter_mut().zip(&later.0) {
            match pair {
                (A::Count(count), A::Count(later)) => *count += later,
                (A::Sum(sum), A::Sum(later)) => sum.merge(later),
                (A::Decimal(sum), A::Decimal(later)) => sum.merge(later),
                (A::Ranking(ranking), A::Ranking(later)) => ranking.merge(later),
                (A::Pick(pick), A::Pick(later)) => pick.offer(later.time, &later.text),
                (A::By(ranking, pick), A::By(later, picked)) => {
                    later
                        .best()
                        .into_iter()
                        .for_each(|best| pick.offer_by(ranking, best, picked.time, &picked.text));
                    ranking.merge(later);
                }
                (A::Set(set), A::Set(later)) => set.merge(later),
                (A::Cardinality(sketch), A::Cardinality(later)) => sketch.merge(later),
                (A::Quantiles(sketch), A::Quantiles(later)) => sketch.merge(later),
                (A::User(parts), A::User(later)) => parts.merge(later),
                _ => unreachable!("the accumulators are of other aggregates"),
            }
        }
    }

    /// Forgets every row.
    #[inline]
    pub fn clear(&mut self) {
        for accumulator in &mut self.0 {
            match accumulator {
                Accumulator::Count(count) => *count = 0,
                Accumulator::Sum(sum) => *sum = Sum::default(),
                Accumulator::Decimal(sum) => **sum = DecimalSum::default(),
                Accumulator::Ranking(ranking) => ranking.clear(),
                Accumulator::Pick(pick) => pick.text.clear(),
                Accumulator::By(ranking, pick) => {
                    ranking.clear();
                    pick.text.clear();
                }
                Accumulator::Set(set) => set.clear(),
                Accumulator::Cardinality(sketch) => sketch.clear(),
                Accumulator::Quantiles(sketch) => sketch.clear(),
                Accumulator::User(parts) => parts.clear(),
            }
        }
    }

    /// Appends the stored form, which shows its own end.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        for accumulator in &self.0 {
            match accumulator {
                Accumulator::Count(count) => put_u64(*count, out),
                Accumulator::Sum(sum) => sum.encode(out),
                Accumulator::Decimal(sum) => sum.encode(out),
                Accumulator::Ranking(ranking) => ranking.encode(out),
                Accumulator::Pick(pick) => pick.encode(out),
                Accumulator::By(ranking, pick) => {
                    ranking.encode(out);
                    pick.encode(out);
                }
                Accumulator::Set(set) => set.encode(out),
                Accumulator::Cardinality(sketch) => sketch.encode(out),
                Accumulator::Quantiles(sketch) => sketch.encode(out),
                Accumulator::User(parts) => parts.encode(out),
            }
        }
    }

    /// Replaces the contents by what [`Accumulators::encode`] wrote.
    #[inline]
    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        for accumulator in &mut self.0 {
            match accumulator {
                Accumulator::Count(count) => *count = stored.u64()?,
                Accumulator::Sum(sum) => sum.decode(stored)?,
                Accumulator::Decimal(sum) => **sum = DecimalSum::decode(stored)?,
                Accumulator::Ranking(ranking) => ranking.decode(stored)?,
                Accumulator::Pick(pick) => pick.decode(stored)?,
                Accumulator::By(ranking, pick) => {
                    ranking.decode(stored)?;
                    pick.decode(stored)?;
                }
                Accumulator::Set(set) => set.decode(stored)?,
                Accumulator::Cardinality(sketch) => sketch.decode(stored)?,
                Accumulator::Quantiles(sketch) => sketch.decode(stored)?,
                Accumulator::User(parts) => parts.decode(stored)?,
            }
        }
        Ok(())
    }

    /// The sets of the exact distinct counts, always in the same order.
    pub fn sets(&mut self) -> impl Iterator<Item = &mut Set> {
        self.0.iter_mut().filter_map(|accumulator| match accumulator {
            Accumulator::Set(set) => Some(&mut **set),
            _ => None,
        })
    }
}

impl Accumulator {
    pub fn new(slot: &Slot) -> Self {
        match slot.function {
            Function::Count => Self::Count(0),
            Function::Sum | Function::Avg => Self::Sum(Sum::default()),
            Function::SumDecimal => Self::Decimal(Box::default()),
            Function::Min if slot.picked.is_some() => Self::By(Ranking::least().into(), Box::default()),
            Function::Max if slot.picked.is_some() => Self::By(Ranking::greatest(1).into(), Box::default()),
            Function::Min => Self::Ranking(Ranking::least().into()),
            Function::Max => Self::Ranking(Ranking::greatest(1).into()),
            Function::Top(count) => Self::Ranking(Ranking::greatest(count).into()),
            Function::First => Self::Pick(Box::default()),
            Function::Last => Self::Pick(Pick { wants_last: true, ..Pick::default() }.into()),
            Function::CountDistinct => Self::Set(Box::new(Set::new(slot.conditions.len()))),
            Function::ApproxDistinct => Self::Cardinality(Box::default()),
            Function::ApproxPercentile(_) => Self::Quantiles(Box::default()),
            Function::User => match slot.argument.as_ref().and_then(|call| call.aggregate.clone()) {
                Some(function) => Self::User(Parts::new(function).into()),
                None => unreachable!("the argument of a user's aggregate is its call"),
            },
        }
    }

    /// Appends what `function` gives. An error says why that is null.
    #[inline]
    pub fn write(&self, function: Function, bit: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let mut write_count =
            |count: u64| out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        match (self, function) {
            (Self::Count(count), _) => write_count(*count),
            (Self::Set(set), _) => write_count(set.count(bit)),
            (Self::Cardinality(sketch), _) => write_count(sketch.estimate()),
            (Self::Sum(sum), Function::Avg) => sum.write_mean(out),
            (Self::Sum(sum), _) => sum.write_total(out),
            (Self::Decimal(sum), _) => sum.write(out),
            (Self::Ranking(ranking) | Self::By(ranking, _), _) if ranking.is_mixed => {
                out.extend_from_slice(b"null");
                return Err(
                    "has met both numbers and text, which have no order; leave one kind out with `where`"
                        .to_owned(),
                );
            }
            (Self::Ranking(ranking), Function::Top(_)) => ranking.write_all(out),
            (Self::Ranking(ranking), _) => ranking.write_best(out),
            (Self::Pick(pick), _) => pick.write(out),
            (Self::By(_, pick), _) => pick.write(out),
            (Self::Quantiles(sketch), Function::ApproxPercentile(rank)) => sketch.write(rank, out),
            (Self::User(parts), _) => parts.write(out)?,
            (Self::Quantiles(_), _) => out.extend_from_slice(b"null"),
        }
        Ok(())
    }
}
