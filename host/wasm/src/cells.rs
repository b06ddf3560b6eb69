//! How a guest's values, maps and lists are kept in cells.
//!
//! A value is the cell with an empty `sub`, and a map entry the one whose `sub` is its key. A list
//! element's `sub` is its big-endian index, and the list's cell with an empty `sub` holds the next
//! index. States of an instance are kept the same way, in a small store of their own.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::operator::{Held, Reject};
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{Expiry, Stamp, Stored, Visit};

use crate::declared::{Access, Declared, Interface, StateSpec};
use crate::guest::Guest;
use crate::operator_state::Element;
use crate::owner::Owner;
use crate::packed;
use crate::plan::Plan;
use crate::undo::Undoable;
use crate::wasi::Moment;

/// The most items in a page. A page also ends once it holds [`BATCH_BYTES`].
const PAGE_ITEMS: usize = 4096;
/// The most cells that are noted for a replay.
const MOST_NOTED: usize = 10_000;

/// A stored value, at its state's present version.
pub struct Value<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub is_packed: bool,
}

impl<'a> Value<'a> {
    /// A value as it is stored.
    #[inline]
    pub fn of(stored: Stored<'a>) -> Self {
        Self { bytes: stored.value.into(), is_packed: stored.stamp.is_packed }
    }

    /// As JSON if it is packed, and otherwise as its writer gave it. So are bytes that were only said to be packed.
    #[inline]
    pub fn unpacked(self) -> Cow<'a, [u8]> {
        let mut json = Vec::new();
        match packed::unwrap(&self.bytes) {
            _ if !self.is_packed => self.bytes,
            Some(text) => text.to_vec().into(),
            None => packed::unpack(&self.bytes, &mut json).map_or(self.bytes, |()| json.into()),
        }
    }
}

/// All the states of one instance of an operator. Callers have checked the ids that they pass.
pub struct Cells {
    pub declared: Arc<Declared>,
    pub stores: Stores,
    decoder: ValueDecoder,
}

/// Where the cells are.
pub struct Stores {
    /// The task's state while it is lent, and otherwise an empty one.
    pub keyed: Undoable,
    pub instance: Undoable,
}

/// Turns what is stored into what the guest reads.
struct ValueDecoder {
    /// The first instance is in mid-call whenever a value is read, so migration has its own.
    migrator: Option<Guest>,
    /// The state and `sub` of the cells that were read, if they are wanted for a replay.
    noted: Option<BTreeSet<(usize, Vec<u8>)>>,
}

impl Stores {
    #[inline]
    pub fn of(&mut self, spec: &StateSpec) -> &mut Undoable {
        if spec.kind.is_keyed() { &mut self.keyed } else { &mut self.instance }
    }

    pub fn both(&mut self) -> [&mut Undoable; 2] {
        [&mut self.keyed, &mut self.instance]
    }
}

impl ValueDecoder {
    #[inline(always)]
    fn read<'a>(
        &mut self,
        id: usize,
        spec: &StateSpec,
        sub: &[u8],
        stored: Stored<'a>,
    ) -> Result<Value<'a>, Reject> {
        if let Some(noted) = self.noted.as_mut().filter(|noted| noted.len() < MOST_NOTED) {
            noted.insert((id, sub.to_vec()));
        }
        if stored.stamp.version == spec.version {
            Ok(Value::of(stored))
        } else {
            self.migrate(id, spec, stored).map(|json| Value { bytes: json.into(), is_packed: false })
        }
    }

    #[cold]
    fn migrate(&mut self, id: usize, spec: &StateSpec, stored: Stored<'_>) -> Result<Vec<u8>, Reject> {
        let version = stored.stamp.version;
        let old = Value::of(stored).unpacked();
        let migrated = match &mut self.migrator {
            Some(guest) if (spec.oldest..spec.version).contains(&version) => guest
                .call_alone(Moment::default(), |store, exports| {
                    exports.migrate.call(store, (id as u32, version.into(), &old))
                }),
            _ => Err(Reject::Bad("the guest has no migration for it".into())),
        };
        migrated.map_err(|reject| match reject {
            Reject::Bad(cause) => Reject::Bad(format!(
                "its state `{}` cannot be migrated from version {version}: {cause}",
                spec.name
            )),
            failed => failed,
        })
    }
}

impl Cells {
    pub fn new(declared: Arc<Declared>, migrator: Option<Guest>) -> Self {
        let empty = || Undoable::new(Box::<MemoryState>::default());
        let stores = Stores { keyed: empty(), instance: empty() };
        Self { declared, stores, decoder: ValueDecoder { migrator, noted: None } }
    }

    /// Starts or stops noting which cells are read, and returns those so far.
    pub fn note_reads(&mut self, on: bool) -> BTreeSet<(usize, Vec<u8>)> {
        std::mem::replace(&mut self.decoder.noted, on.then(BTreeSet::new)).unwrap_or_default()
    }

    /// See [`wasmill_core::operator::Operator::try_migration`].
    pub fn try_migration(&mut self, held: Held<'_>) -> Result<bool> {
        let mut states = self.declared.states.iter().enumerate();
        let found = match held {
            Held::Cell(cell, stored) => states
                .find(|(_, spec)| spec.table == cell.table)
                .filter(|(_, spec)| spec.kind.access() != Access::List || !cell.sub.is_empty())
                .zip(Some(stored)),
            Held::OperatorState(entry) => states.find(|(_, spec)| spec.name == entry.name).zip(
                Element::decode(&entry.value).map(|Element { version, value, .. }| Stored {
                    value,
                    stamp: Stamp { version, ..Stamp::default() },
                }),
            ),
        };
        let Some(((id, spec), stored)) =
            found.filter(|((_, spec), stored)| spec.version != stored.stamp.version)
        else {
            return Ok(false);
        };
        self.decoder.migrate(id, spec, stored).map(|_| true).map_err(Reject::into_error)
    }

    /// A value, or a map's entry.
    #[inline(always)]
    pub fn get(&mut self, id: usize, owner: &Owner<'_>, sub: &[u8]) -> Result<Option<Value<'_>>, Reject> {
        let spec = &self.declared.states[id];
        let stored = self.stores.of(spec).get(owner.cell(spec, sub))?;
        let live = stored.filter(|stored| !owner.now.has_expired(stored.stamp));
        live.map(|stored| self.decoder.read(id, spec, sub, stored)).transpose()
    }

    /// Visits the values or map entries that are `wanted`, each by a plan's slot and a `sub`, for as long as `visit` returns
    /// true. At least one is wanted.
    #[inline(always)]
    pub fn get_each(
        &mut self,
        id: usize,
        plan: &Plan,
        wanted: &[(u32, &[u8])],
        mut visit: impl FnMut(Option<Value<'_>>, &StateSpec) -> Result<bool, Reject>,
    ) -> Result<(), Reject> {
        let spec = &self.declared.states[id];
        let cells: Vec<_> = wanted.iter().map(|&(slot, sub)| plan.owner(slot).cell(spec, sub)).collect();
        let mut next = 0;
        let mut failure = None;
        self.stores.of(spec).get_each(&cells, &mut |stored| {
            next += 1;
            let outcome = match stored {
                None => visit(None, spec),
                Some(&Stored { value, stamp: Stamp { version, expiry: None, is_packed } })
                    if version == spec.version && self.decoder.noted.is_none() =>
                {
                    visit(Some(Value { bytes: value.into(), is_packed }), spec)
                }
                Some(&stored) => {
                    let (slot, sub) = wanted[next - 1];
                    let is_live = !plan.owner(slot).now.has_expired(stored.stamp);
                    let value = is_live.then(|| self.decoder.read(id, spec, sub, stored)).transpose();
                    value.and_then(|value| visit(value, spec))
                }
            };
            outcome.map_err(|reject| failure = Some(reject)) == Ok(true)
        })?;
        failure.map_or(Ok(()), Err)
    }

    /// Sets a value or a map's entry, or with `None` removes it.
    #[inline(always)]
    pub fn set(&mut self, id: usize, owner: &Owner<'_>, sub: &[u8], value: Option<&[u8]>) -> Result<()> {
        let spec = &self.declared.states[id];
        let stamp = Stamp { is_packed: self.declared.interface == Interface::Column, ..owner.stamp(spec) };
        let stored = value.map(|value| Stored { value, stamp });
        self.stores.of(spec).write(owner.cell(spec, sub), stored)
    }

    /// Adds to the end of a list. A value that comes with a `version` is from a checkpoint, and is not packed.
    pub fn append(&mut self, id: usize, owner: &Owner<'_>, value: &[u8], version: Option<u16>) -> Result<()> {
        let spec = &self.declared.states[id];
        let store = self.stores.of(spec);
        let counter = owner.cell(spec, &[]);
        let is_packed = version.is_none() && self.declared.interface == Interface::Column;
        let stamp = Stamp { version: version.unwrap_or(spec.version), is_packed, ..owner.stamp(spec) };
        let old = store.get(counter)?.filter(|old| !owner.now.has_expired(old.stamp));
        let index = old.and_then(|old| old.value.try_into().ok()).map_or(0, u64::from_be_bytes);
        // The counter has to outlive every element.
        let expiry = old.map_or(stamp.expiry, |old| later(old.stamp.expiry, stamp.expiry));
        let next = (index + 1).to_be_bytes();
        store.write(counter, Some(Stored { value: &next, stamp: Stamp { expiry, ..Stamp::default() } }))?;
        store.write(owner.cell(spec, &index.to_be_bytes()), Some(Stored { value, stamp }))
    }

    /// Empties a state of any kind.
    pub fn clear(&mut self, id: usize, owner: &Owner<'_>) -> Result<()> {
        let spec = &self.declared.states[id];
        let store = self.stores.of(spec);
        if spec.kind.access() == Access::Value {
            return store.write(owner.cell(spec, &[]), None);
        }
        store.clear(owner.cell(spec, &[]))
    }

    /// Visits the `sub` and value of a page of cells from `start` on, and returns whether more follow.
    pub fn page(
        &mut self,
        id: usize,
        owner: &Owner<'_>,
        start: &[u8],
        limit: u32,
        mut visit: impl FnMut(&[u8], Value<'_>) -> Result<(), Reject>,
    ) -> Result<bool, Reject> {
        let spec = &self.declared.states[id];
        let mut room = (limit as usize).clamp(1, PAGE_ITEMS);
        let mut bytes = 0;
        let mut outcome = Ok(false);
        self.stores.of(spec).scan(owner.cell(spec, start), &mut |sub, stored| {
            if owner.now.has_expired(stored.stamp) {
                return ControlFlow::Continue(());
            }
            if room == 0 || bytes >= BATCH_BYTES {
                outcome = Ok(true);
                return ControlFlow::Break(());
            }
            room -= 1;
            bytes += sub.len() + stored.value.len();
            outcome =
                self.decoder.read(id, spec, sub, stored).and_then(|value| visit(sub, value)).map(|()| false);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    /// Visits a state's live cells as they are stored, bookkeeping included.
    pub fn visit_stored(&mut self, id: usize, owner: &Owner<'_>, visit: Visit<'_>) -> Result<()> {
        let spec = &self.declared.states[id];
        let state = &mut self.stores.of(spec).state;
        let first = owner.cell(spec, &[]);
        let mut live = |sub: &[u8], stored: Stored<'_>| {
            if owner.now.has_expired(stored.stamp) { ControlFlow::Continue(()) } else { visit(sub, stored) }
        };
        if spec.table.is_ordered() {
            return state.scan(first, &mut live);
        }
        let _ = state.get(first)?.map(|stored| live(&[], stored));
        Ok(())
    }
}

/// An expiry that is before neither of two.
fn later(first: Option<Expiry>, second: Option<Expiry>) -> Option<Expiry> {
    let (first, second) = first.zip(second).filter(|(first, second)| first.domain == second.domain)?;
    Some(if first.time > second.time { first } else { second })
}
