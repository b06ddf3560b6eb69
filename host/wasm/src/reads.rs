//! What a guest reads of its state during a call, and what is read ahead for its later events.

use wasmill_core::limits::{BATCH_BYTES, MAX_KEY_BYTES};
use wasmill_core::operator::Reject;
use wasmill_core::values::{Item, Kind, Values};

use crate::cells::Value;
use crate::command::pack;
use crate::declared::{Access, StateSpec};
use crate::plan::{Event, NO_SLOT};
use crate::transaction::{Transaction, check_map_key, misuse};
use crate::{map_key, packed};

/// A map or list of more items than this is not read ahead.
const MOST_AHEAD: u32 = 64;

/// `column-state.page`.
pub struct Page {
    pub groups: Vec<u8>,
    pub keys: Values,
    pub values: Values,
    pub next: Option<Vec<u8>>,
}

/// Map keys and values, in the form that the guest has asked for.
struct Entries {
    uses_packed: bool,
    keys: Values,
    values: Values,
    json: Vec<u8>,
}

impl Entries {
    fn new(uses_packed: bool) -> Self {
        let column = || Values::new(if uses_packed { Kind::Binary } else { Kind::Integer });
        Self { uses_packed, keys: column(), values: column(), json: Vec::new() }
    }

    fn is_full(&self) -> bool {
        self.keys.byte_len() + self.values.byte_len() >= BATCH_BYTES
    }

    #[inline]
    fn push_key(&mut self, key: &[u8], spec: &StateSpec) -> Result<(), Reject> {
        match if self.uses_packed { Some(Item::Bytes(key)) } else { map_key::decode(key) } {
            Some(item) => self.keys.push(item),
            None => misuse!("a key of its state `{}` is not in the form that the SDKs share", spec.name),
        }
        Ok(())
    }

    #[inline(always)]
    fn push_value(&mut self, value: Option<Value<'_>>, spec: &StateSpec) -> Result<(), Reject> {
        match value {
            None => self.values.push(Item::Missing),
            Some(Value { bytes, is_packed: true }) if self.uses_packed => {
                self.values.push(Item::Bytes(&bytes))
            }
            Some(Value { bytes, .. }) if self.uses_packed => {
                self.values.push_with(|out| packed::wrap(&bytes, out))
            }
            Some(Value { ref bytes, is_packed: true })
                if let Some(item) = packed::item(bytes, &mut self.json) =>
            {
                self.values.push(item);
            }
            Some(Value { bytes, is_packed: false }) if wasmill_core::json::is_json(&bytes) => {
                self.values.push_json(bytes.trim_ascii(), None);
            }
            Some(_) => misuse!("the state `{}` is not JSON", spec.name),
        }
        Ok(())
    }
}

impl Transaction {
    /// The slot of an event that is about to read a state at `sub`.
    pub(super) fn reader(&self, id: u32, access: Access, event: u32, sub: &[u8]) -> Result<u32, Reject> {
        let slot = self.event(event)?.slot;
        self.state(id, Some(access), slot)?;
        // The start of a page may be a key with one byte added.
        check_map_key(sub.get(1..).unwrap_or_default())?;
        Ok(slot)
    }

    /// A value, or with a `sub` a map's entry.
    pub fn get(
        &mut self,
        id: u32,
        access: Access,
        event: u32,
        sub: &[u8],
    ) -> Result<Option<Vec<u8>>, Reject> {
        let slot = self.reader(id, access, event, sub)?;
        if access == Access::Map {
            self.prefetch_maps(id as usize, slot as usize)?;
        }
        Ok(self.cells.get(id as usize, &self.plan.owner(slot), sub)?.map(|value| value.unpacked().into()))
    }

    /// Announces the maps of `slot` and of some slots after it, unless that was done.
    #[inline]
    fn prefetch_maps(&mut self, id: usize, slot: usize) -> anyhow::Result<()> {
        let spec = &self.cells.declared.states[id];
        let plan = &*self.plan;
        let ahead = &mut self.read_ahead[id];
        if ahead.has_passed(slot) || plan.slot_count() < 2 || !spec.kind.is_keyed() {
            return Ok(());
        }
        let slots = ahead.range(slot, plan.slot_count());
        ahead.ended_at(slots.end);
        let mut cells = slots.map(|slot| spec.table.cell(plan.owner(slot as u32).key, &[]));
        self.cells.stores.keyed.state.prefetch(&mut cells)
    }

    /// Visits a page of a map.
    pub fn map_page(
        &mut self,
        id: u32,
        event: u32,
        start: &[u8],
        limit: u32,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), Reject> {
        let owner = self.plan.owner(self.reader(id, Access::Map, event, start)?);
        let visit = |key: &[u8], value: Value<'_>| {
            visit(key, &value.unpacked());
            Ok(())
        };
        self.cells.page(id as usize, &owner, start, limit, visit).map(drop)
    }

    /// Visits a page of a list, and returns the next page's cursor if there is one.
    pub fn list_page(
        &mut self,
        id: u32,
        event: u32,
        cursor: u64,
        limit: u32,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<Option<u64>, Reject> {
        let owner = self.plan.owner(self.reader(id, Access::List, event, &[])?);
        let mut next = None;
        let has_more = self.cells.page(id as usize, &owner, &cursor.to_be_bytes(), limit, |sub, value| {
            next = sub.try_into().ok().map(|index| u64::from_be_bytes(index) + 1);
            visit(&value.unpacked());
            Ok(())
        })?;
        Ok(next.filter(|_| has_more))
    }

    /// Visits the values of `slot` and of some slots after it, until `visit` says that it has enough.
    #[inline(always)]
    fn visit_values(
        &mut self,
        id: u32,
        slot: u32,
        mut visit: impl FnMut(Option<Value<'_>>, &StateSpec) -> Result<bool, Reject>,
    ) -> Result<(), Reject> {
        self.event(0)?;
        self.state(id, Some(Access::Value), slot)?;
        let plan = &*self.plan;
        if slot as usize >= plan.slot_count() {
            misuse!("it named key slot {slot} in a call of {}", plan.slot_count());
        }
        let ahead = &mut self.read_ahead[id as usize];
        let slots = ahead.range(slot as usize, plan.slot_count());
        let mut next = slots.start;
        let wanted: Vec<_> = slots.map(|slot| (slot as u32, &[][..])).collect();
        self.cells.get_each(
            id as usize,
            plan,
            &wanted,
            #[inline(always)]
            |value, spec| {
                next += 1;
                visit(value, spec).map(|has_enough| !has_enough)
            },
        )?;
        ahead.ended_at(next);
        Ok(())
    }

    /// The values of `slot` and of some slots after it, as a packed list.
    pub fn read_values(&mut self, id: u32, slot: u32) -> Result<Vec<u8>, Reject> {
        let mut list = Vec::new();
        self.visit_values(id, slot, |value, _| {
            pack(value.map(Value::unpacked).as_deref(), &mut list);
            Ok(list.len() >= BATCH_BYTES)
        })?;
        Ok(list)
    }

    /// The same as a column.
    pub fn value_column(&mut self, id: u32, slot: u32) -> Result<Values, Reject> {
        let mut entries = Entries::new(self.cells.declared.uses_packed);
        entries.values.reserve(self.plan.slot_count());
        self.visit_values(
            id,
            slot,
            #[inline(always)]
            |value, spec| entries.push_value(value, spec).map(|()| entries.is_full()),
        )?;
        Ok(entries.values)
    }

    /// An entry of an event's map, and those that later events have under the same field, if `key` is one of its fields.
    pub fn entry_columns(&mut self, id: u32, event: u32, key: &[u8]) -> Result<(Values, Values), Reject> {
        let slot = self.reader(id, Access::Map, event, key)?;
        let (id, event) = (id as usize, event as usize);
        let declared = self.cells.declared.clone();
        let spec = &declared.states[id];
        let plan = self.plan.clone();
        let mut guess = Vec::new();
        let is_key = |&field: &usize| {
            let item = plan.field(event, field);
            guess.clear();
            map_key::encode(item, &mut guess);
            item != Item::Missing && guess == key
        };
        let field = (0..plan.fields.len()).find(is_key);
        let events = match field {
            Some(_) => self.entries_ahead[id].range(event, plan.events.len()),
            None => self.prefetch_maps(id, slot as usize).map(|()| event..event + 1)?,
        };
        let mut keys = Values::new(Kind::Binary);
        keys.reserve(events.len());
        keys.push(Item::Bytes(key));
        for later in events.clone().skip(1) {
            let has_state = plan.events[later].slot != NO_SLOT || !spec.kind.is_keyed();
            match field.filter(|_| has_state).map_or(Item::Missing, |field| plan.field(later, field)) {
                Item::Missing => keys.push(Item::Missing),
                Item::Text(text) | Item::Json(text) if text.len() >= MAX_KEY_BYTES => {
                    keys.push(Item::Missing)
                }
                item => keys.push_with(|out| map_key::encode(item, out)),
            }
        }
        let slot_and_key = |(row, event): (usize, &Event)| match keys.get(row) {
            Item::Bytes(key) => Some((event.slot, key)),
            _ => None,
        };
        let wanted: Vec<_> = plan.events[events].iter().enumerate().filter_map(slot_and_key).collect();
        let mut entries = Entries::new(declared.uses_packed);
        entries.values.reserve(keys.len());
        self.cells.get_each(
            id,
            &plan,
            &wanted,
            #[inline(always)]
            |value, spec| {
                while matches!(keys.get(entries.values.len()), Item::Missing) {
                    entries.values.push(Item::Missing);
                }
                entries.push_value(value, spec).map(|()| !entries.is_full())
            },
        )?;
        keys.truncate(entries.values.len());
        self.entries_ahead[id].ended_at(event + keys.len());
        if declared.uses_packed {
            return Ok((keys, entries.values));
        }
        for row in 0..keys.len() {
            match keys.get(row) {
                Item::Bytes(key) => entries.push_key(key, spec)?,
                missing => entries.keys.push(missing),
            }
        }
        Ok((entries.keys, entries.values))
    }

    /// A page of an event's map or list. A first page comes with the small maps or lists of some other slots.
    pub fn page_columns(&mut self, id: u32, event: u32, start: &[u8], limit: u32) -> Result<Page, Reject> {
        let is_list = self.state(id, None, self.event(event)?.slot)?.kind.access() == Access::List;
        let slot = self.reader(id, if is_list { Access::List } else { Access::Map }, event, start)?;
        let declared = self.cells.declared.clone();
        let spec = &declared.states[id as usize];
        let plan = &*self.plan;
        // What a timer reads, other timers are likely to, and what a record reads, other records.
        let is_timer = plan.events[event as usize].kind.domain().is_some();
        let ahead = &mut self.pages_ahead[id as usize][usize::from(is_timer)];
        let (first, count) = match is_timer {
            true => (plan.timer_slots.partition_point(|&(first, _)| first < event), plan.timer_slots.len()),
            false => (slot as usize, plan.slot_count()),
        };
        let slot_at = |place: usize| if is_timer { plan.timer_slots[place].1 } else { place as u32 };
        let reads_ahead = start.is_empty() && spec.kind.is_keyed() && !ahead.has_passed(first);
        let places = if reads_ahead { ahead.range(first, count) } else { first..first + 1 };
        if places.len() > 1 {
            let mut cells = places.clone().map(|place| spec.table.cell(plan.owner(slot_at(place)).key, &[]));
            self.cells.stores.keyed.state.prefetch_scans(&mut cells)?;
        }
        // A list's own counter has the empty `sub`.
        let start = if is_list && start.is_empty() { &[0] } else { start };
        let mut entries = Entries::new(declared.uses_packed);
        let mut last = Vec::new();
        let mut groups = Vec::new();
        let mut next = None;
        let mut has_group = vec![false; if places.len() > 1 { plan.slot_count() } else { 0 }];
        for (index, slot) in [slot].into_iter().chain(places.skip(1).map(slot_at)).enumerate() {
            if has_group.get_mut(slot as usize).is_some_and(|has| std::mem::replace(has, true)) {
                continue;
            }
            let before = entries.values.len();
            let limit = if index == 0 { limit } else { limit.min(MOST_AHEAD) };
            let has_more = self.cells.page(id as usize, &plan.owner(slot), start, limit, |sub, value| {
                if index == 0 {
                    sub.clone_into(&mut last);
                }
                if !is_list {
                    entries.push_key(sub, spec)?;
                }
                entries.push_value(Some(value), spec)
            })?;
            if has_more && index > 0 {
                entries.keys.truncate(before);
                entries.values.truncate(before);
                break;
            }
            next = next.or(has_more.then(|| [&last[..], &[0]].concat()));
            groups.extend_from_slice(
                [slot, (entries.values.len() - before) as u32].map(u32::to_le_bytes).as_flattened(),
            );
            if reads_ahead {
                ahead.ended_at(first + index + 1);
            }
            if has_more || entries.is_full() {
                break;
            }
        }
        Ok(Page { groups, keys: entries.keys, values: entries.values, next })
    }
}
