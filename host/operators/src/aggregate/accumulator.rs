//! The accumulators, which hold the running state of the aggregates.

use anyhow::Result;
use smallvec::SmallVec;
use wasmill_core::prefetch::prefetch;

use super::cardinality::Cardinality;
use super::codec::{Decoder, put_u64};
use super::decimal::DecimalSum;
use super::distinct::Set;
use super::layout::Slot;
use super::list::List;
use super::modifiers::Modifiers;
use super::pick::Pick;
use super::quantiles::Quantiles;
use super::ranking::Ranking;
use super::reader::{ArgumentReader, Value};
use super::spec::Function;
use super::sum::Sum;
use super::user::Parts;

/// Starts the stored form of a partial accumulator. No other starts so: these bytes are neither the shortest form of an
/// integer nor a finite float.
const PARTIAL: [u8; 8] = [0x80, 0, 0, 0, 0, 0, 0xf8, 0x7f];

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
    List(Box<List>),
    Set(Box<Set>),
    Cardinality(Box<Cardinality>),
    Quantiles(Box<Quantiles>),
    User(Box<Parts>),
    /// It lacks some of the records, so it ignores the rest and gives null. It holds what it is once cleared. A set is
    /// never so, since it has a mark for each of its aggregates.
    Partial(Box<Accumulator>),
}

const _: () = assert!(size_of::<Accumulator>() == 24);

impl Accumulators {
    /// Adds the row that `row` has just read.
    #[inline(always)]
    pub fn add(&mut self, row: &ArgumentReader) {
        for (slot, (accumulator, value)) in self.0.iter_mut().zip(&row.values).enumerate() {
            match (accumulator, value) {
                (_, Value::Nothing) => {}
                (Accumulator::Count(count), _) => *count += 1,
                (Accumulator::Sum(sum), &Value::Fixed(number)) => sum.add_fixed(number),
                (accumulator, _) => accumulator.add(slot, row),
            }
        }
    }

    /// Whether that row may have been added, as far as they can tell with no [`Views`](super::Views).
    pub fn may_hold(&self, row: &ArgumentReader) -> bool {
        let mut slots = self.0.iter().enumerate();
        slots.all(|(slot, it)| !(it.needs_no_views() && row.has_value(slot)) || it.may_hold(slot, row))
    }

    /// Takes a row that they [may hold](Accumulators::may_hold) out of those that need no views. The others keep it.
    pub fn retract(&mut self, row: &ArgumentReader) {
        let slots = self.0.iter_mut().enumerate();
        slots.filter(|(_, it)| it.needs_no_views()).for_each(|(slot, it)| it.retract(slot, row));
    }

    /// About how much memory they take outside themselves, if they are [small](super::Aggregates::are_small). Sums count as
    /// short.
    pub fn heap_bytes(&self) -> usize {
        let boxed = self.0.iter().map(|accumulator| match accumulator {
            Accumulator::Decimal(_) => 2 * size_of::<DecimalSum>(),
            Accumulator::Ranking(_) => 2 * size_of::<Ranking>(),
            Accumulator::Pick(_) | Accumulator::By(..) | Accumulator::List(_) | Accumulator::Set(_) => 128,
            _ => 0,
        });
        boxed.sum::<usize>() + if self.0.spilled() { self.0.capacity() * size_of::<Accumulator>() } else { 0 }
    }

    /// Prefetches those that lie outside it.
    #[inline]
    pub fn prefetch(&self) {
        if self.0.spilled() { prefetch(&self.0[..]) } else { self.prefetch_boxed() }
    }

    /// Prefetches the small ones that have a box of their own.
    #[inline]
    pub fn prefetch_boxed(&self) {
        for accumulator in &self.0 {
            match accumulator {
                Accumulator::Decimal(sum) => prefetch(&**sum),
                Accumulator::Ranking(ranking) => prefetch(&**ranking),
                Accumulator::Set(set) => prefetch(&**set),
                _ => {}
            }
        }
    }

    /// Adds the rows of `later`. Where their times tie with those here, they count as arriving later.
    pub fn merge(&mut self, later: &Self) {
        self.0.iter_mut().zip(&later.0).for_each(|(accumulator, later)| accumulator.merge(later));
    }

    /// Forgets every row.
    #[inline]
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(Accumulator::clear);
    }

    /// Appends the stored form, which shows its own end.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|accumulator| accumulator.encode(out));
    }

    /// Replaces the contents by what [`Accumulators::encode`] wrote.
    #[inline]
    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.0.iter_mut().try_for_each(|accumulator| accumulator.decode(stored))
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
        let Modifiers { is_binary, is_distinct, .. } = slot.modifiers;
        let ranked = |ranking: Ranking| match slot.picked {
            Some(_) => Self::By(ranking.into(), Box::default()),
            None => Self::Ranking(ranking.into()),
        };
        match slot.function {
            Function::Count => Self::Count(0),
            Function::Sum | Function::Avg => Self::Sum(Sum::default()),
            // A `DecimalSum` does not count its terms, so it cannot tell when the last is retracted.
            Function::SumDecimal if slot.takes_retractions => Self::Sum(Sum::default()),
            Function::SumDecimal => Self::Decimal(Box::default()),
            Function::Min => ranked(Ranking::least(is_binary)),
            Function::Max => ranked(Ranking::greatest(1, is_binary)),
            Function::Top(count) => ranked(Ranking::greatest(count, is_binary)),
            Function::List | Function::SumDistinct => Self::List(List::new(is_distinct).into()),
            Function::First => Self::Pick(Box::default()),
            Function::Last => Self::Pick(Pick::last().into()),
            Function::CountDistinct => Self::Set(Box::new(Set::new(slot.conditions.len()))),
            Function::ApproxDistinct => Self::Cardinality(Box::default()),
            Function::ApproxPercentile(_) => Self::Quantiles(Box::default()),
            Function::User => match slot.argument.as_ref().and_then(|call| call.aggregate.clone()) {
                Some(function) => Self::User(Parts::new(function).into()),
                None => unreachable!("the argument of a user's aggregate is its call"),
            },
        }
    }

    /// Adds what the row that `row` has just read gives to this `slot`.
    #[inline(never)]
    pub fn add(&mut self, slot: usize, row: &ArgumentReader) {
        let time = row.time_for(slot);
        match (self, &row.values[slot]) {
            (_, Value::Nothing) | (Self::Partial(_), _) => {}
            (Self::Count(count), _) => *count += 1,
            (Self::Sum(sum), &Value::Fixed(number)) => sum.add_fixed(number),
            (Self::Sum(sum), Value::Term(term)) => sum.merge(term),
            (Self::Decimal(sum), Value::Decimal(decimal)) => sum.merge(decimal),
            (Self::Ranking(ranking), value) => ranking.add(row.rank(value)),
            (Self::By(ranking, pick), value) => {
                pick.offer_by(ranking, row.rank(value), time, &row.picked[slot]);
                ranking.add(row.rank(value));
            }
            (Self::Pick(pick), Value::Bytes(text)) => pick.offer(time, &row.bytes[text.clone()]),
            (Self::List(list), Value::Bytes(json)) => list.add(time, &row.bytes[json.clone()], 1),
            (Self::Set(set), Value::Member(member, mask)) => set.add(*member, *mask),
            (Self::Cardinality(sketch), Value::Member(member, _)) => sketch.add(*member),
            (Self::Quantiles(sketch), Value::Float(float)) => sketch.add(*float),
            (Self::User(parts), Value::Bytes(json)) => parts.add(&row.bytes[json.clone()]),
            _ => unreachable!("the reader is of other aggregates"),
        }
    }

    /// Notes that it lacks some records.
    #[cold]
    pub fn mark_partial(&mut self) {
        match self {
            Self::Partial(_) => {}
            Self::Set(set) => set.partial = u64::MAX,
            _ => {
                self.clear();
                *self = Self::Partial(std::mem::replace(self, Self::Count(0)).into());
            }
        }
    }

    /// A bit for each of its aggregates that lacks some records.
    #[inline]
    pub fn partial_bits(&self) -> u64 {
        match self {
            Self::Partial(_) => u64::MAX,
            Self::Set(set) => set.partial,
            _ => 0,
        }
    }

    #[cold]
    fn clear_partial(&mut self) {
        if let Self::Partial(blank) = self {
            *self = std::mem::replace(blank, Self::Count(0));
        }
    }

    /// Decodes into a partial accumulator, or from the stored form of one.
    #[cold]
    #[inline(never)]
    fn decode_partial(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        self.clear_partial();
        let Some(rest) = stored.0.strip_prefix(&PARTIAL) else { return self.decode(stored) };
        stored.0 = rest;
        match self {
            Self::Set(set) => {
                set.partial = stored.u64()?;
                set.decode(stored)?;
            }
            _ => self.mark_partial(),
        }
        Ok(())
    }

    /// Whether it can take a value back by itself, even if it was not made for a changelog.
    fn needs_no_views(&self) -> bool {
        matches!(self, Self::Count(_) | Self::Sum(_) | Self::Decimal(_) | Self::Quantiles(_))
    }

    /// Whether that may have been added to one that needs no cells to take it back.
    pub fn may_hold(&self, slot: usize, row: &ArgumentReader) -> bool {
        match (self, &row.values[slot]) {
            (Self::Count(count), _) => *count > 0,
            (Self::Sum(sum), &Value::Fixed(number)) => sum.may_hold(&number.into()),
            (Self::Sum(sum), Value::Term(term)) => sum.may_hold(term),
            (Self::Decimal(sum), _) => sum.has_terms(),
            (Self::List(list), Value::Bytes(json)) => {
                list.find(row.time_for(slot), &row.bytes[json.clone()]).is_some()
            }
            (Self::Quantiles(sketch), Value::Float(float)) => sketch.find(*float).is_some(),
            _ => unreachable!("it needs cells"),
        }
    }

    /// Takes back what it [may hold](Accumulator::may_hold).
    pub fn retract(&mut self, slot: usize, row: &ArgumentReader) {
        match (self, &row.values[slot]) {
            (_, Value::Nothing) | (Self::Partial(_), _) => {}
            (Self::Count(count), _) => *count -= 1,
            (Self::Sum(sum), &Value::Fixed(number)) => sum.subtract(&number.into()),
            (Self::Sum(sum), Value::Term(term)) => sum.subtract(term),
            (Self::Decimal(sum), Value::Decimal(term)) => sum.subtract(term),
            (Self::List(list), Value::Bytes(json)) => {
                list.retract(row.time_for(slot), &row.bytes[json.clone()])
            }
            (Self::Quantiles(sketch), Value::Float(float)) => sketch.retract(*float),
            _ => unreachable!("it needs cells"),
        }
    }

    #[inline(always)]
    pub fn merge(&mut self, later: &Self) {
        match (self, later) {
            (Self::Count(count), Self::Count(later)) => *count += later,
            (Self::Sum(sum), Self::Sum(later)) => sum.merge(later),
            (Self::Decimal(sum), Self::Decimal(later)) => sum.merge(later),
            (Self::Ranking(ranking), Self::Ranking(later)) => ranking.merge(later),
            (Self::Pick(pick), Self::Pick(later)) => pick.merge(later),
            (Self::By(ranking, pick), Self::By(later, picked)) => {
                later.best().into_iter().for_each(|best| pick.merge_by(ranking, best, picked));
                ranking.merge(later);
            }
            (Self::List(list), Self::List(later)) => list.merge(later),
            (Self::Set(set), Self::Set(later)) => set.merge(later),
            (Self::Cardinality(sketch), Self::Cardinality(later)) => sketch.merge(later),
            (Self::Quantiles(sketch), Self::Quantiles(later)) => sketch.merge(later),
            (Self::User(parts), Self::User(later)) => parts.merge(later),
            (own @ Self::Partial(_), _) | (own, Self::Partial(_)) => own.mark_partial(),
            _ => unreachable!("the accumulators are of other aggregates"),
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        match self {
            Self::Count(count) => *count = 0,
            Self::Sum(sum) => *sum = Sum::default(),
            Self::Decimal(sum) => **sum = DecimalSum::default(),
            Self::Ranking(ranking) => ranking.clear(),
            Self::Pick(pick) => pick.clear(),
            Self::By(ranking, pick) => {
                ranking.clear();
                pick.clear();
            }
            Self::List(list) => list.clear(),
            Self::Set(set) => {
                set.clear();
                set.partial = 0;
            }
            Self::Cardinality(sketch) => sketch.clear(),
            Self::Quantiles(sketch) => sketch.clear(),
            Self::User(parts) => parts.clear(),
            Self::Partial(_) => self.clear_partial(),
        }
    }

    #[inline(always)]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => put_u64(*count, out),
            Self::Sum(sum) => sum.encode(out),
            Self::Decimal(sum) => sum.encode(out),
            Self::Ranking(ranking) => ranking.encode(out),
            Self::Pick(pick) => pick.encode(out),
            Self::By(ranking, pick) => {
                ranking.encode(out);
                pick.encode(out);
            }
            Self::List(list) => list.encode(out),
            Self::Set(set) => {
                if set.partial != 0 {
                    out.extend(PARTIAL);
                    put_u64(set.partial, out);
                }
                set.encode(out);
            }
            Self::Cardinality(sketch) => sketch.encode(out),
            Self::Quantiles(sketch) => sketch.encode(out),
            Self::User(parts) => parts.encode(out),
            Self::Partial(_) => out.extend(PARTIAL),
        }
    }

    #[inline(always)]
    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        if stored.0.starts_with(&PARTIAL) {
            return self.decode_partial(stored);
        }
        match self {
            Self::Count(count) => stored.u64().map(|stored| *count = stored),
            Self::Sum(sum) => sum.decode(stored),
            Self::Decimal(sum) => DecimalSum::decode(stored).map(|stored| **sum = stored),
            Self::Ranking(ranking) => ranking.decode(stored),
            Self::Pick(pick) => pick.decode(stored),
            Self::By(ranking, pick) => ranking.decode(stored).and_then(|()| pick.decode(stored)),
            Self::List(list) => list.decode(stored),
            Self::Set(set) => {
                set.partial = 0;
                set.decode(stored)
            }
            Self::Cardinality(sketch) => sketch.decode(stored),
            Self::Quantiles(sketch) => sketch.decode(stored),
            Self::User(parts) => parts.decode(stored),
            Self::Partial(_) => self.decode_partial(stored),
        }
    }

    /// Appends what `function` gives. An error says why that is null.
    #[inline]
    pub fn write(&self, function: Function, bit: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let mut write_count =
            |count: u64| out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        match (self, function) {
            (Self::Count(count), _) => write_count(*count),
            (Self::Set(set), _) if set.partial >> bit & 1 == 0 => write_count(set.count(bit)),
            (Self::Cardinality(sketch), _) => write_count(sketch.estimate()),
            (Self::Sum(sum), Function::Avg) => sum.write_mean(out),
            (Self::Sum(sum), _) => sum.write_total(out),
            (Self::List(list), Function::Avg) => list.sum().write_mean(out),
            (Self::List(list), Function::Sum) => list.sum().write_total(out),
            (Self::List(list), _) => list.write(out)?,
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
            (Self::Quantiles(_) | Self::Set(_) | Self::Partial(_), _) => out.extend_from_slice(b"null"),
        }
        Ok(())
    }
}
