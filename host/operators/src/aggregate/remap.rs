//! Moves stored accumulators, and the cells beside them, from one list of aggregates to another.
//!
//! An accumulator that the stored list lacks is marked as partial in each cell that is moved. Merging spreads the
//! mark, and it gives null. So a result is whole as soon as none of the cells that it is made of was there before.

use anyhow::Result;
use wasmill_core::function::Functions;
use wasmill_core::plan::Input;
use wasmill_core::state::{Cell, Entry, Lineage, Schema, Stored, Table, VisitEntry};

use super::accumulator::{Accumulator, Accumulators};
use super::candidates::{self, POINTER};
use super::codec::{Decoder, damaged, put_u64};
use super::layout::{Aggregates, Slot};
use super::ledger::Ledger;
use super::members::{self, Counts, TERMS};
use super::spec::{Aggregate, Function};

/// The bytes of a `sub` that hold its overflow area or its bucket.
pub const AREA_BYTES: usize = 8;

/// The schemas before and after a change.
#[derive(Clone, Copy)]
pub struct Schemas<'a> {
    pub stored: &'a Schema,
    pub new: &'a Schema,
}

impl Schemas<'_> {
    /// Whether the fields that two definitions name stand for the same.
    pub fn mean_the_same(self, stored: &str, new: &str) -> bool {
        self.stored.arguments_in(stored).eq(self.new.arguments_in(new))
    }

    /// The figures of `old` whose accumulator answers number `index` of `new`.
    fn answering(self, old: &Aggregates, new: &Aggregates, index: usize) -> Vec<usize> {
        let (wanted, condition) = new.slot_of(index);
        let answers = |&candidate: &usize| {
            let (slot, own_condition) = old.slot_of(candidate);
            // A sum counts its terms.
            let is_counted = (slot.function, wanted.function) == (Function::Sum, Function::Count);
            (slot.function == wanted.function || is_counted)
                && (&slot.argument, &slot.picked, slot.modifiers, own_condition)
                    == (&wanted.argument, &wanted.picked, wanted.modifiers, condition)
                && self.mean_the_same(&old.list()[candidate].to_string(), &new.list()[index].to_string())
        };
        (0..old.list().len()).filter(answers).collect()
    }
}

/// The lineage of `aggregate`.
pub fn lineage(aggregate: &Aggregate, answered_by: Vec<String>) -> Lineage {
    let mut input = Input { functions: Functions::Unloaded, ..Input::default() };
    // It was parsed from this text.
    let _ = Aggregate::parse(&aggregate.name, &aggregate.to_string(), &mut input);
    let fields = input.fields.into_iter().enumerate().filter(|(number, _)| !input.probes.contains(number));
    Lineage { name: aggregate.name.clone(), answered_by, fields: fields.map(|(_, path)| path).collect() }
}

/// The stored slot that a new one is made of.
#[derive(Clone)]
struct Origin {
    slot: usize,
    /// For each bit of the new slot, the stored one, if any.
    bits: Vec<Option<usize>>,
}

impl Origin {
    fn mask(&self, stored: u64) -> u64 {
        self.bits.iter().rev().fold(0, |mask, bit| mask << 1 | bit.map_or(0, |bit| stored >> bit & 1))
    }
}

/// Where the accumulators of one list of aggregates are in those of another.
pub struct Remap {
    pub old: Aggregates,
    pub new: Aggregates,
    /// By new slot.
    origins: Vec<Option<Origin>>,
    /// By new aggregate, the stored ones that answer it.
    answers: Vec<Vec<usize>>,
    members: Table,
    candidates: Table,
}

impl Remap {
    pub fn new(old: &Aggregates, new: &Aggregates, schemas: Schemas<'_>) -> Self {
        let mut origins = vec![None::<Origin>; new.0.slots.len()];
        let mut answers = Vec::from_iter((0..new.list().len()).map(|it| schemas.answering(old, new, it)));
        for (source, answering) in new.0.sources.iter().zip(&mut answers) {
            let Some(first) = answering.first().map(|&first| old.0.sources[first].slot) else { continue };
            let bits = vec![None; new.0.slots[source.slot].conditions.len()];
            let origin = origins[source.slot].get_or_insert(Origin { slot: first, bits });
            answering.retain(|&stored| old.0.sources[stored].slot == origin.slot);
            origin.bits[source.bit] = answering.first().map(|&stored| old.0.sources[stored].bit);
        }
        let [members, candidates] = [members::TABLE, candidates::TABLE].map(Table::ordered);
        Self { old: old.clone(), new: new.clone(), origins, answers, members, candidates }
    }

    /// For each of `new`, which are distinct counts that stand alone, the one of `old` that it goes on from.
    pub fn of_sets(old: &[Aggregates], new: &[Aggregates], schemas: Schemas<'_>) -> Vec<Option<usize>> {
        let origin = |new| old.iter().position(|old| !schemas.answering(old, new, 0).is_empty());
        new.iter().map(origin).collect()
    }

    /// That of each new aggregate.
    pub fn lineages(&self) -> Vec<Lineage> {
        let names = |stored: &[usize]| stored.iter().map(|&it| self.old.list()[it].name.clone()).collect();
        self.new.list().iter().zip(&self.answers).map(|(new, stored)| lineage(new, names(stored))).collect()
    }

    /// The new accumulators of the same records.
    pub fn accumulators(&self, stored: &Accumulators) -> Accumulators {
        let moved = |(slot, origin): (&Slot, &Option<Origin>)| {
            let Some(origin) = origin else {
                let mut blank = Accumulator::new(slot);
                blank.mark_partial();
                return blank;
            };
            match (&stored.0[origin.slot], slot.function) {
                (Accumulator::Set(set), _) => {
                    Accumulator::Set(set.with_bits(&origin.bits, |mask| origin.mask(mask)).into())
                }
                (Accumulator::Sum(sum), Function::Count) => Accumulator::Count(sum.terms()),
                (Accumulator::Partial(_), _) => Accumulator::Partial(Accumulator::new(slot).into()),
                (same, _) => same.clone(),
            }
        };
        Accumulators(self.new.0.slots.iter().zip(&self.origins).map(moved).collect())
    }

    /// Reads stored accumulators, and returns the new ones.
    pub fn decode(&self, stored: &mut Decoder<'_>) -> Result<Accumulators> {
        let mut old = self.old.accumulators();
        old.decode(stored).map(|()| self.accumulators(&old))
    }

    /// Brings a stored ledger into the new layout.
    pub fn ledger(&self, ledger: &mut Ledger) {
        let has_candidates = |slot: &Slot| slot.function.deciding_values().is_some();
        let best = |(_, origin): (&Slot, &Option<Origin>)| {
            let place =
                self.old.0.slots[..origin.as_ref()?.slot].iter().filter(|it| has_candidates(it)).count();
            ledger.best.get(place).cloned()
        };
        let slots = self.new.0.slots.iter().zip(&self.origins);
        let slots = slots.filter(|(slot, _)| slot.takes_retractions && has_candidates(slot));
        ledger.best = slots.map(best).map(Option::unwrap_or_default).collect();
    }

    /// Visits what takes the place of a member or a candidate. Any other entry stays as it is.
    pub fn view(&self, entry: Entry<'_>, visit: VisitEntry<'_>) -> Result<()> {
        let is_member = entry.cell.table == self.members;
        if !is_member && entry.cell.table != self.candidates {
            return visit(entry);
        }
        let number = number_in(entry.cell.sub, AREA_BYTES)?;
        let mark = number & if is_member { TERMS } else { POINTER.into() };
        // A set's members are under its number among the sets, and all else under its slot's.
        let is_of_set = is_member && mark == 0;
        let number_of = |aggregates: &Aggregates, slot: usize| match is_of_set {
            true => aggregates.set_of(slot),
            false => slot | mark,
        };
        for (slot, origin) in self.origins.iter().enumerate() {
            let is_set = self.new.0.slots[slot].function == Function::CountDistinct;
            let is_its = |it: &&Origin| is_set == is_of_set && number_of(&self.old, it.slot) == number;
            let Some(origin) = origin.as_ref().filter(is_its) else { continue };
            let sub = renumbered(entry.cell.sub, AREA_BYTES, number_of(&self.new, slot));
            let entry = Entry { cell: Cell { sub: &sub, ..entry.cell }, ..entry };
            match entry.stored.filter(|_| is_of_set) {
                Some(stored) => {
                    let value = self.member(origin, stored.value)?;
                    visit(Entry { stored: value.as_ref().map(|value| Stored { value, ..stored }), ..entry })?;
                }
                None => visit(entry)?,
            }
        }
        Ok(())
    }

    /// The value of a member's cell, unless no new aggregate counts it.
    fn member(&self, origin: &Origin, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        let mask = origin.mask(members::mask_of(Some(stored))?);
        let mut value = Vec::new();
        match self.new.take_retractions() {
            true => Counts::decode(Some(stored))?.with_bits(&origin.bits).encode(&mut value),
            false => put_u64(mask, &mut value),
        }
        Ok((mask != 0).then_some(value))
    }
}

/// Visits `entry` with the value that `rewrite` appends, given the stored one. A deletion stays one.
pub fn rewrite_value(
    entry: Entry<'_>,
    visit: VisitEntry<'_>,
    rewrite: impl FnOnce(&mut Decoder<'_>, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let Some(stored) = entry.stored else { return visit(entry) };
    let mut value = Vec::with_capacity(2 * stored.value.len());
    rewrite(&mut Decoder(stored.value), &mut value)?;
    visit(Entry { stored: Some(Stored { value: &value, ..stored }), ..entry })
}

/// The `sub` under each new set that goes on from the one whose number is `at` that place in `sub`.
pub fn subs_of_sets(sets: &[Option<usize>], sub: &[u8], at: usize) -> Result<Vec<Vec<u8>>> {
    let stored = Some(number_in(sub, at)?);
    Ok((0..sets.len()).filter(|&set| sets[set] == stored).map(|set| renumbered(sub, at, set)).collect())
}

/// Visits `entry` under each of those.
pub fn move_to_sets(
    sets: &[Option<usize>],
    entry: Entry<'_>,
    at: usize,
    visit: VisitEntry<'_>,
) -> Result<()> {
    let subs = subs_of_sets(sets, entry.cell.sub, at)?;
    subs.iter().try_for_each(|sub| visit(Entry { cell: Cell { sub, ..entry.cell }, ..entry }))
}

fn number_in(sub: &[u8], at: usize) -> Result<usize> {
    Ok(u16::from_be_bytes(Decoder(sub.get(at..).ok_or_else(damaged)?).array()?).into())
}

fn renumbered(sub: &[u8], at: usize, number: usize) -> Vec<u8> {
    [&sub[..at], &(number as u16).to_be_bytes(), &sub[at + 2..]].concat()
}
