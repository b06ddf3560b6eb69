//! The values that could become an aggregate's result once others are retracted, kept one to a cell.
//!
//! A candidate's cell sorts by how good it is, and holds a count and the accumulator of that value alone. So the
//! accumulator of them all is made again by merging the first few, however many there are.
//!
//! Where arrival or time decides, each record has its own candidate, and a second cell under its value leads to that.

use anyhow::{Error, Result};
use smallvec::SmallVec;
use wasmill_core::state::Table;

use super::accumulator::Accumulator;
use super::area::Area;
use super::codec::{Decoder, put_u64};
use super::distinct::Member;
use super::layout::Slot;
use super::reader::{ArgumentReader, Value};
use super::spec::Function;
use crate::key_state::{join, sortable};
use crate::sort_key::{invert, put_bytes};

/// The name of their table, which is ordered.
pub const TABLE: &str = "candidates";
/// Marks the slot's number in the `sub` of a cell that leads to a candidate.
pub(super) const POINTER: u16 = 1 << 15;
/// A longer sort key is cut to this, and a hash tells those apart that are then equal.
const LONGEST_KEY: usize = 2048;
/// The bytes of a `sub` that hold the area and the slot.
const PREFIX: usize = 10;

type SortKey = SmallVec<[u8; 24]>;

/// Where the candidates of one slot and area start.
#[derive(Clone, Debug, Default)]
pub(super) struct Best {
    /// No candidate's key is before it. It is empty if there is no candidate.
    pub key: SortKey,
    /// Whether the accumulator may hold a value that is retracted. Nothing is stored so.
    pub is_stale: bool,
}

/// The candidates of one slot, in any area.
pub(super) struct Candidates {
    table: Table,
    slot: usize,
    function: Function,
    is_binary: bool,
    /// How many of the best make the result.
    limit: usize,
    /// The accumulator of one candidate.
    single: Accumulator,
    /// The sort key of the present record's candidate.
    key: Vec<u8>,
    encoded: Vec<u8>,
}

impl Candidates {
    /// Those of slot `number`, unless its accumulator can take a value back by itself.
    pub fn of(number: usize, slot: &Slot) -> Option<Self> {
        Some(Self {
            limit: slot.function.deciding_values()?,
            table: Table::ordered(TABLE),
            slot: number,
            function: slot.function,
            is_binary: slot.modifiers.is_binary,
            single: Accumulator::new(slot),
            key: Vec::new(),
            encoded: Vec::new(),
        })
    }

    /// Whether records with one value share a candidate.
    fn are_counted(&self) -> bool {
        matches!(self.single, Accumulator::Ranking(_))
    }

    fn sub(&self, mark: u16, rest: &[u8], area: &Area<'_, '_>) -> SmallVec<[u8; 32]> {
        let mut sub = join(area.number, &(self.slot as u16 | mark).to_be_bytes());
        sub.extend_from_slice(rest);
        sub
    }

    /// Starts the key with the rank of the record's value, if that is ranked.
    fn begin_key(&mut self, row: &ArgumentReader) {
        self.key.clear();
        if self.function.ranks() {
            let rank = row.rank(&row.values[self.slot]);
            rank.put_key(self.is_binary, &mut self.key);
            if self.are_counted() {
                rank.put_spelling(self.is_binary, &mut self.key);
            }
            if self.function != Function::Min {
                invert(&mut self.key);
            }
        }
    }

    fn shorten_key(&mut self) {
        if self.key.len() > LONGEST_KEY {
            let hash = Member::of(&self.key);
            self.key.truncate(LONGEST_KEY);
            self.key.extend(hash.0);
        }
    }

    /// What the subs of the cells that lead to the record's value start with. It follows `begin_key`.
    fn pointer_prefix(&mut self, row: &ArgumentReader, area: &Area<'_, '_>) -> SmallVec<[u8; 32]> {
        self.encoded.clone_from(&self.key);
        self.encoded.extend_from_slice(match &row.values[self.slot] {
            Value::Bytes(json) if !self.function.ranks() => &row.bytes[json.clone()],
            _ => &row.picked[self.slot],
        });
        self.sub(POINTER, &Member::of(&self.encoded).0, area)
    }

    /// Adds the record that `row` has read, which is the area's record number `arrival`.
    pub fn add(
        &mut self,
        row: &ArgumentReader,
        arrival: u64,
        best: &mut Best,
        area: &mut Area<'_, '_>,
    ) -> Result<()> {
        self.begin_key(row);
        if self.are_counted() {
            self.shorten_key();
        } else {
            let mut pointer = self.pointer_prefix(row, area);
            let time = sortable(row.time_for(self.slot));
            // The area keeps the keys apart when sessions merge.
            let place = [arrival.to_be_bytes(), sortable(area.number)];
            self.key.extend(time);
            put_bytes(&row.picked[self.slot], &mut self.key);
            self.key.extend(place.as_flattened());
            if self.function == Function::Last {
                invert(&mut self.key);
            }
            self.shorten_key();
            pointer.extend(time.into_iter().chain(place.into_iter().flatten()));
            area.put(self.table, &pointer, &self.key)?;
        }
        if best.key.is_empty() || self.key[..] <= best.key[..] {
            best.key = SortKey::from_slice(&self.key);
            // So an update that improves on the result that it has retracted needs no scan.
            best.is_stale &= !self.key_decides(row, &self.key);
        }
        let sub = self.sub(0, &self.key, area);
        let count = self.count_at(&sub, area)?;
        self.store(&sub, count + 1, row, area)
    }

    /// Whether the first key alone gives the result. A key may be cut, and does not order all text as a ranking does.
    fn key_decides(&self, row: &ArgumentReader, key: &[u8]) -> bool {
        let may_be_time =
            self.function.ranks() && !self.is_binary && matches!(row.values[self.slot], Value::Bytes(_));
        self.limit == 1 && key.len() <= LONGEST_KEY && !may_be_time
    }

    fn count_at(&self, sub: &[u8], area: &mut Area<'_, '_>) -> Result<u64> {
        area.state.get(self.table, sub)?.map_or(Ok(0), |stored| Decoder(stored).u64())
    }

    fn store(&mut self, sub: &[u8], count: u64, row: &ArgumentReader, area: &mut Area<'_, '_>) -> Result<()> {
        self.single.clear();
        self.single.add(self.slot, row);
        self.encoded.clear();
        put_u64(count, &mut self.encoded);
        self.single.encode(&mut self.encoded);
        area.put(self.table, sub, &self.encoded)
    }

    /// Looks for the candidate of the record that `row` has read, and returns it if there is one. Of several with
    /// its value, that is the first with its time, or else the first of all.
    pub fn find(&mut self, row: &ArgumentReader, area: &mut Area<'_, '_>) -> Result<Option<Found>> {
        self.begin_key(row);
        if self.are_counted() {
            self.shorten_key();
            let count = self.count_at(&self.sub(0, &self.key, area), area)?;
            return Ok((count > 0).then(|| Found { key: self.key[..].into(), count, pointer: None }));
        }
        let any_time = self.pointer_prefix(row, area);
        let mut at_time = any_time.clone();
        at_time.extend(sortable(row.time_for(self.slot)));
        let mut found = None;
        for prefix in [at_time, any_time] {
            if found.is_none() {
                area.scan(self.table, &prefix, prefix.len(), |sub, key| {
                    found = Some(Found { key: key.into(), count: 1, pointer: Some(sub.into()) });
                    Ok(false)
                })?;
            }
        }
        Ok(found)
    }

    /// Takes away what was `found` for that record.
    pub fn retract(
        &mut self,
        row: &ArgumentReader,
        found: Found,
        best: &mut Best,
        area: &mut Area<'_, '_>,
    ) -> Result<()> {
        let sub = self.sub(0, &found.key, area);
        if found.count > 1 {
            self.store(&sub, found.count - 1, row, area)?;
        } else {
            found.pointer.iter().chain([&sub]).try_for_each(|sub| area.state.delete(self.table, sub))?;
        }
        best.is_stale |= !self.key_decides(row, &found.key) || (found.count == 1 && found.key == best.key);
        Ok(())
    }

    /// Makes `accumulator` that of the best candidates, if it is stale.
    ///
    /// Starting at `best`, the scan passes none of the deletions that RocksDB still has of earlier results.
    pub fn refresh(
        &mut self,
        accumulator: &mut Accumulator,
        best: &mut Best,
        area: &mut Area<'_, '_>,
    ) -> Result<()> {
        if !best.is_stale || matches!(accumulator, Accumulator::Partial(_)) {
            return Ok(());
        }
        let from = self.sub(0, &best.key, area);
        let mut left = self.limit;
        // What is left of the last key, if it was cut. Others that start so may be better.
        let mut cut = Vec::new();
        accumulator.clear();
        *best = Best::default();
        area.scan(self.table, &from, PREFIX, |sub, value| {
            let key = &sub[PREFIX..];
            if left == 0 && !key.starts_with(&cut) {
                return Ok(false);
            }
            if best.key.is_empty() {
                best.key = key.into();
            }
            let mut stored = Decoder(value);
            let count = (stored.u64()? as usize).min(self.limit);
            self.single.decode(&mut stored)?;
            (0..count).for_each(|_| accumulator.merge(&self.single));
            left = left.saturating_sub(count);
            key.get(..LONGEST_KEY).unwrap_or_default().clone_into(&mut cut);
            Ok::<_, Error>(left > 0 || !cut.is_empty())
        })
    }
}

/// The candidate of a record that is to be retracted.
pub(super) struct Found {
    key: SortKey,
    count: u64,
    /// The `sub` of the cell that leads to it.
    pointer: Option<SmallVec<[u8; 32]>>,
}

/// The value of a candidate's cell with the records of another cell of the same candidate added.
pub(super) fn merge_cells(one: &[u8], other: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let mut one = Decoder(one);
    put_u64(one.u64()? + Decoder(other).u64()?, out);
    out.extend_from_slice(one.0);
    Ok(())
}

/// A cell as `wasmill state` shows it. `sub` is what follows the area.
pub fn describe(aggregates: &super::Aggregates, sub: &[u8], value: &[u8]) -> Result<serde_json::Value> {
    let number = u16::from_be_bytes(Decoder(sub).array()?);
    let slot = aggregates.0.slots.get(usize::from(number & !POINTER)).ok_or_else(super::codec::damaged)?;
    if number & POINTER != 0 {
        return Ok(serde_json::json!({ "index_of": slot.call }));
    }
    let (mut stored, mut single, mut json) = (Decoder(value), Accumulator::new(slot), Vec::new());
    let records = stored.u64()?;
    single.decode(&mut stored)?;
    // An aggregate that has no value is shown as null.
    let _ = single.write(slot.function, 0, &mut json);
    Ok(
        serde_json::json!({ "of": slot.call, "value": wasmill_core::json::as_json(&json), "records": records }),
    )
}
