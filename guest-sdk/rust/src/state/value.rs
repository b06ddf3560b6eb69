//! One value for each key. Within a call it is parsed at most once and written at most once.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::{Cache, Handle, Stored};
use crate::batch::Batch;
use crate::call::Call;
use crate::context::Context;
use crate::error::Result;
use crate::packed;
use crate::wire::{Commands, Failure, code};

/// One value for each key, from [`Setup::value`](crate::Setup::value).
///
/// # Panics
/// Its methods panic if there is no key.
pub struct ValueState<T>(Rc<Values<T>>);

struct Values<T> {
    handle: Handle,
    held: RefCell<Held<T>>,
}

struct Held<T> {
    slots: Vec<Slot<T>>,
    /// The packed values that the host has returned, one after another.
    fetched: Vec<u8>,
}

enum Slot<T> {
    Unknown,
    /// A place in `fetched`, which is parsed only if the operator asks for it.
    Fetched(Range<usize>),
    Known(Entry<T>),
}

struct Entry<T> {
    value: Option<T>,
    /// The event that last wrote it, from whose time an expiry is counted.
    writer: Option<u32>,
}

/// Notes that the event writes, and names it.
#[inline(always)]
fn writer(cx: &Context) -> Option<u32> {
    cx.call.note_write(cx.index);
    Some(cx.index)
}

impl<T> Held<T> {
    #[cold]
    fn fetch(&mut self, state: u16, first: usize, call: &Call) {
        let offset = self.fetched.len();
        let column = call.host.read_values(state, first as u32);
        self.fetched.extend_from_slice(&column.data);
        for (row, slot) in self.slots[first..][..column.len()].iter_mut().enumerate() {
            if matches!(slot, Slot::Unknown) {
                *slot = match column.place(row) {
                    Some(place) => Slot::Fetched(offset + place.start..offset + place.end),
                    None => Slot::Known(Entry { value: None, writer: None }),
                };
            }
        }
    }
}

impl<T: Stored> ValueState<T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self(Rc::new(Values { handle, held: RefCell::new(Held { slots: Vec::new(), fetched: Vec::new() }) }))
    }

    pub(crate) fn cache(&self) -> Rc<dyn Cache> {
        self.0.clone()
    }

    /// A copy of the value, if one is set and has not expired.
    #[inline]
    pub fn get(&self, cx: &Context) -> Result<Option<T>>
    where
        T: Clone,
    {
        self.with_entry(cx, |entry| entry.value.clone())
    }

    /// Sets the value.
    #[inline]
    pub fn set(&self, cx: &Context, value: T) {
        self.store(cx, Some(value));
    }

    /// Changes the value in place, starting from the default if there is none, and returns what
    /// `change` does. `change` must not use this same state.
    #[inline]
    pub fn update<R>(&self, cx: &Context, change: impl FnOnce(&mut T) -> R) -> Result<R>
    where
        T: Default,
    {
        self.with_entry(cx, |entry| {
            entry.writer = writer(cx);
            change(entry.value.get_or_insert_default())
        })
    }

    /// As [`ValueState::get`], for each row of a batch.
    pub fn get_each(&self, batch: &Batch) -> Result<Vec<Option<T>>>
    where
        T: Clone,
    {
        batch.collect(|row| self.get(&batch.row(row)))
    }

    /// As [`ValueState::update`], for each row of a batch in turn. `change` also gets the row's number, and
    /// sees what earlier rows of the same key have done.
    pub fn update_each<R>(&self, batch: &Batch, mut change: impl FnMut(usize, &mut T) -> R) -> Result<Vec<R>>
    where
        T: Default,
    {
        batch.collect(|row| self.update(&batch.row(row), |value| change(row, value)))
    }

    /// Removes the value and returns it.
    #[inline]
    pub fn take(&self, cx: &Context) -> Result<Option<T>> {
        self.with_entry(cx, |entry| entry.value.take().inspect(|_| entry.writer = writer(cx)))
    }

    /// Removes the value.
    #[inline]
    pub fn clear(&self, cx: &Context) {
        self.store(cx, None);
    }

    #[inline]
    fn store(&self, cx: &Context, value: Option<T>) {
        self.with_held(cx, |held, slot| held.slots[slot] = Slot::Known(Entry { value, writer: writer(cx) }));
    }

    #[inline]
    fn with_entry<R>(&self, cx: &Context, visit: impl FnOnce(&mut Entry<T>) -> R) -> Result<R> {
        let handle = &self.0.handle;
        self.with_held(cx, |held, slot| {
            if matches!(held.slots[slot], Slot::Unknown) {
                held.fetch(handle.id, slot, cx.call);
            }
            let slot = &mut held.slots[slot];
            if let Slot::Fetched(place) = slot {
                let value = Some(handle.decode(&held.fetched[place.clone()])?);
                *slot = Slot::Known(Entry { value, writer: None });
            }
            let Slot::Known(entry) = slot else { unreachable!("the host returns at least one value") };
            Ok(visit(entry))
        })
    }

    #[inline]
    fn with_held<R>(&self, cx: &Context, visit: impl FnOnce(&mut Held<T>, usize) -> R) -> R {
        let Values { handle, held } = &*self.0;
        let slot = cx.slot(&handle.label) as usize;
        let Ok(mut held) = held.try_borrow_mut() else {
            panic!("{} is used inside its own update", handle.label)
        };
        if held.slots.is_empty() {
            held.slots.resize_with(cx.call.slots(), || Slot::Unknown);
        }
        visit(&mut held, slot)
    }
}

impl<T: Stored> Cache for Values<T> {
    fn write(&self, commands: &mut Commands) -> Result<(), Failure> {
        let id = self.handle.id;
        for slot in &self.held.borrow().slots {
            let Slot::Known(Entry { value, writer: Some(event) }) = slot else { continue };
            match value {
                Some(value) => commands
                    .push((code::SET_VALUE, id, *event), |out| packed::write_stored(out, value), |_| Ok(()))
                    .map_err(|error| Failure { event: Some(*event), error: self.handle.unwritable(error) })?,
                None => commands.push_bytes((code::CLEAR, id, *event), &[]),
            }
        }
        Ok(())
    }

    fn forget(&self) {
        let mut held = self.held.borrow_mut();
        held.slots.clear();
        held.fetched.clear();
    }
}
