//! What a guest does in one call, which takes effect as a whole or not at all.
//!
//! Writes that the guest may read back go to the state at once, and are undone if the call fails.
//! Output and timers wait for the commit. So does the buffer that a batch call returns, which is
//! checked whole and then needs no undo log.

use std::sync::Arc;

use wasmill_core::batch::Header;
use wasmill_core::limits::{BATCH_BYTES, MAX_KEY_BYTES};
use wasmill_core::operator::{Output, Pages, Reject};
use wasmill_core::plan::{FIRST_SIDE_OUTPUT, MAIN};
use wasmill_core::state::Timer;

use crate::cells::Cells;
use crate::command::{Code, Command, pack};
use crate::declared::{Access, Declared, StateKind, StateSpec};
use crate::guest::Guest;
use crate::plan::{Event, EventKind, NO_SLOT, Plan};
use crate::read_ahead::ReadAhead;
use crate::settings::{Limits, shown_size};
use crate::trap::too_much_output;

/// What a command counts towards `limits.call_bytes` beside its operands and its key. The host needs
/// about this much to keep even an empty row or cell.
const COMMAND_BYTES: usize = 64;

/// Refuses what a guest asked for.
macro_rules! misuse {
    ($($message:tt)*) => {
        return Err(bad(format_args!($($message)*)))
    };
}

#[cold]
fn bad(message: std::fmt::Arguments<'_>) -> Reject {
    Reject::Bad(message.to_string())
}

/// The state of an instance of an operator, and the call that is under way.
pub struct Transaction {
    pub cells: Cells,
    /// Shared only for the length of a call, whose arguments borrow from it.
    pub plan: Arc<Plan>,
    /// The records of the window that is being handled.
    pub window: Option<Pages>,
    limits: Limits,
    /// Checked commands that wait for the commit.
    deferred: Vec<u8>,
    /// What the commands so far count towards the limit.
    bytes: usize,
    /// The last event that gave a command, and the last that emitted.
    last_active: u32,
    last_emitting: u32,
    read_ahead: Vec<ReadAhead>,
}

impl Transaction {
    pub fn new(declared: Arc<Declared>, limits: Limits, migrator: Option<Guest>) -> Self {
        Self {
            read_ahead: vec![ReadAhead::default(); declared.states.len()],
            cells: Cells::new(declared, migrator),
            plan: Arc::default(),
            window: None,
            limits,
            deferred: Vec::new(),
            bytes: 0,
            last_active: 0,
            last_emitting: 0,
        }
    }

    /// Starts a call for the events of the plan.
    pub fn begin(&mut self) {
        self.deferred.clear();
        self.deferred.shrink_to(BATCH_BYTES);
        self.bytes = 0;
        self.last_active = 0;
        self.last_emitting = 0;
        self.read_ahead.iter_mut().for_each(ReadAhead::begin_call);
        for store in self.cells.stores.both() {
            store.remembers = true;
        }
    }

    /// The event of this index.
    #[inline]
    pub fn event(&self, index: u32) -> Result<&Event, Reject> {
        match self.plan.events.get(index as usize) {
            Some(event) => Ok(event),
            None if self.plan.events.is_empty() => {
                misuse!("it used state, timers or output outside a record or timer")
            }
            None => misuse!("it named event {index} in a call of {}", self.plan.events.len()),
        }
    }

    /// The state of this id, if an event with this slot may use it in this way.
    #[inline(always)]
    fn state(&self, id: u32, access: Option<Access>, slot: u32) -> Result<&StateSpec, Reject> {
        let Some(spec) = self.cells.declared.states.get(id as usize) else {
            misuse!("it named the unknown state {id}")
        };
        if access.is_some_and(|access| access != spec.kind.access()) {
            misuse!("it used its {} state `{}` as one of another kind", spec.kind.name(), spec.name);
        }
        if slot == NO_SLOT && spec.kind.is_keyed() {
            misuse!("it used its keyed state `{}` for a record that has no key", spec.name);
        }
        Ok(spec)
    }

    /// The slot of an event that is about to read a state at `sub`.
    fn reader(&self, id: u32, access: Access, event: u32, sub: &[u8]) -> Result<u32, Reject> {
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
        Ok(self.cells.get(id as usize, &self.plan.owner(slot), sub)?.map(Into::into))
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
        visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), Reject> {
        let owner = self.plan.owner(self.reader(id, Access::Map, event, start)?);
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
            visit(value);
        })?;
        Ok(next.filter(|_| has_more))
    }

    /// The values of `slot` and of some slots after it, as a packed list.
    pub fn read_values(&mut self, id: u32, slot: u32) -> Result<Vec<u8>, Reject> {
        self.event(0)?;
        let table = self.state(id, Some(Access::Value), slot)?.table;
        let plan = &*self.plan;
        if slot as usize >= plan.slot_count() {
            misuse!("it named key slot {slot} in a call of {}", plan.slot_count());
        }
        let ahead = &mut self.read_ahead[id as usize];
        let slots = ahead.range(slot as usize, plan.slot_count());
        let mut cells = slots.clone().map(|slot| table.cell(plan.owner(slot as u32).key, &[]));
        self.cells.stores.keyed.state.prefetch(&mut cells)?;
        let mut list = Vec::with_capacity(16 * slots.len());
        for slot in slots {
            pack(self.cells.get(id as usize, &plan.owner(slot as u32), &[])?.as_deref(), &mut list);
            ahead.ended_at(slot + 1);
            if list.len() >= BATCH_BYTES {
                break;
            }
        }
        Ok(list)
    }

    /// Carries out a command in mid-call.
    pub fn give(&mut self, command: Command<'_>) -> Result<(), Reject> {
        self.check(&command)?;
        if command.code.writes_state() {
            self.write_state(&command)?;
        } else {
            command.write(&mut self.deferred);
        }
        Ok(())
    }

    /// Empties a state for the only event of a call.
    pub fn clear(&mut self, id: u32, access: Access) -> Result<(), Reject> {
        self.reader(id, access, 0, &[])?;
        self.give(Command::sole(Code::Clear, id, &[]))
    }

    /// Checks what a batch call returned.
    pub fn check_result(&mut self, handled: u32, mut commands: &[u8]) -> Result<(), Reject> {
        if handled == 0 || handled as usize > self.plan.events.len() {
            misuse!("it claims to have handled {handled} events of {}", self.plan.events.len());
        }
        while let Some(command) = Command::read(&mut commands)? {
            self.check(&command)?;
        }
        if self.last_active >= handled {
            misuse!("it gave a command for event {}, which it did not handle", self.last_active);
        }
        Ok(())
    }

    #[inline(always)]
    fn check(&mut self, command: &Command<'_>) -> Result<(), Reject> {
        let &Event { slot, kind, .. } = self.event(command.event)?;
        self.last_active = self.last_active.max(command.event);
        self.bytes += COMMAND_BYTES + self.plan.key_len(slot) + command.a.len() + command.b.len();
        if self.bytes > self.limits.call_bytes {
            return Err(Reject::Bad(too_much_output(&self.limits)));
        }
        let (access, value) = match command.code {
            Code::Emit | Code::EmitWatermark => return self.check_output(command),
            Code::SetTimer | Code::CancelTimer if slot == NO_SLOT => {
                misuse!("it used a timer for a record that has no key; timers need `key` in the manifest")
            }
            Code::SetTimer | Code::CancelTimer => return command.domain().and(command.time()).map(drop),
            Code::SetValue => (Some(Access::Value), command.a),
            Code::Append => (Some(Access::List), command.a),
            Code::Clear => (None, command.a),
            Code::MapSet | Code::MapRemove => {
                (check_map_key(command.a).map(|()| Some(Access::Map))?, command.b)
            }
        };
        let spec = self.state(command.target, access, slot)?;
        if spec.kind == StateKind::Broadcast && kind != EventKind::Broadcast {
            misuse!("it wrote its broadcast state `{}` outside a record of the `broadcast` input", spec.name);
        }
        self.check_size(value)
    }

    #[inline(always)]
    fn check_output(&mut self, command: &Command<'_>) -> Result<(), Reject> {
        if command.event < std::mem::replace(&mut self.last_emitting, command.event) {
            misuse!("it emitted for event {} after a later one", command.event);
        }
        if command.target as usize > self.cells.declared.outputs.len() {
            misuse!("it named the unknown output {}", command.target);
        }
        if command.code == Code::EmitWatermark {
            command.time().map(drop)
        } else {
            self.check_size(command.a)
        }
    }

    /// Refuses a value that is too large.
    #[inline]
    pub fn check_size(&self, value: &[u8]) -> Result<(), Reject> {
        if value.len() > self.limits.value_bytes {
            let most = shown_size(self.limits.value_bytes);
            misuse!("it made a value of {} bytes, which is over {most} (`limits.value_bytes`)", value.len());
        }
        Ok(())
    }

    #[inline(always)]
    fn write_state(&mut self, command: &Command<'_>) -> anyhow::Result<()> {
        let id = command.target as usize;
        let owner = self.plan.owner(self.plan.events[command.event as usize].slot);
        match command.code {
            Code::SetValue => self.cells.set(id, &owner, &[], Some(command.a)),
            Code::MapSet => self.cells.set(id, &owner, command.a, Some(command.b)),
            Code::MapRemove => self.cells.set(id, &owner, command.a, None),
            Code::Append => self.cells.append(id, &owner, command.a, None),
            _ => self.cells.clear(id, &owner),
        }
    }

    /// Lets the call take effect, with the checked `commands` that it returned.
    pub fn commit(&mut self, commands: &[u8], out: &mut Output) -> Result<(), Reject> {
        self.cells.stores.both().into_iter().try_for_each(|store| store.keep())?;
        let deferred = std::mem::take(&mut self.deferred);
        for mut buffer in [&deferred, commands] {
            while let Some(command) = Command::read(&mut buffer)? {
                self.perform(&command, out)?;
            }
        }
        self.deferred = deferred;
        Ok(())
    }

    #[inline(always)]
    fn perform(&mut self, command: &Command<'_>, out: &mut Output) -> Result<(), Reject> {
        let event = &self.plan.events[command.event as usize];
        let timer = || command.time().map(|time| Timer::new(time, self.plan.owner(event.slot).key, &[]));
        let state = &mut self.cells.stores.keyed.state;
        match command.code {
            Code::Emit => {
                let port =
                    if command.target == 0 { MAIN } else { FIRST_SIDE_OUTPUT - 1 + command.target as u16 };
                out.emit_with(Header { port, ..event.cause }, |bytes| bytes.extend_from_slice(command.a));
            }
            Code::EmitWatermark => {
                out.cause = event.cause;
                out.emit_watermark(command.time()?);
            }
            Code::SetTimer if self.plan.is_ending => {}
            Code::SetTimer => state.set_timer(command.domain()?, timer()?)?,
            Code::CancelTimer => state.delete_timer(command.domain()?, &timer()?)?,
            _ => self.write_state(command)?,
        }
        Ok(())
    }

    /// Takes back what the call wrote.
    pub fn roll_back(&mut self) -> anyhow::Result<()> {
        self.cells.stores.both().into_iter().try_for_each(|store| store.undo())
    }
}

#[inline]
fn check_map_key(key: &[u8]) -> Result<(), Reject> {
    if key.len() > MAX_KEY_BYTES {
        misuse!("it used a map key of over {}", shown_size(MAX_KEY_BYTES));
    }
    Ok(())
}
