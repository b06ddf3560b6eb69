//! One value for each key. Within a call it is parsed at most once and written at most once.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::{Handle, Stored};
use crate::context::Context;
use crate::error::Result;
use crate::wire::{Commands, code, next_item};

/// One value for each key, from [`Setup::value`](crate::Setup::value).
///
/// # Panics
/// Its methods panic if there is no key.
pub struct ValueState<T>(Rc<Values<T>>);

/// The values that a call holds, whatever their type.
pub(crate) trait Cache {
    /// Adds a command for each value that has changed.
    fn write(&self, commands: &mut Commands) -> Result;

    /// Drops everything, so that nothing outlives the call.
    fn forget(&self);
}

struct Values<T> {
    handle: Handle,
    held: RefCell<Held<T>>,
}

struct Held<T> {
    slots: Vec<Slot<T>>,
    /// The packed lists that the host has returned, one after another.
    fetched: Vec<u8>,
}

enum Slot<T> {
    Unknown,
    /// JSON in `fetched`, which is parsed only if the operator asks for it.
    Fetched(Range<usize>),
    Known(Entry<T>),
}

struct Entry<T> {
    value: Option<T>,
    /// The event that last wrote it, from whose time an expiry is counted.
    writer: Option<u32>,
}

impl<T> Held<T> {
    #[cold]
    fn fetch(&mut self, state: u16, first: usize, cx: &Context) {
        let mut offset = self.fetched.len();
        self.fetched.extend_from_slice(&cx.call.host.read_values(state, first as u32));
        for slot in &mut self.slots[first..] {
            let Some(item) = next_item(&self.fetched, &mut offset) else { break };
            if matches!(slot, Slot::Unknown) {
                *slot = item.map_or(Slot::Known(Entry { value: None, writer: None }), Slot::Fetched);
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
            entry.writer = Some(cx.index);
            change(entry.value.get_or_insert_default())
        })
    }

    /// Removes the value and returns it.
    #[inline]
    pub fn take(&self, cx: &Context) -> Result<Option<T>> {
        self.with_entry(cx, |entry| entry.value.take().inspect(|_| entry.writer = Some(cx.index)))
    }

    /// Removes the value.
    #[inline]
    pub fn clear(&self, cx: &Context) {
        self.store(cx, None);
    }

    #[inline]
    fn store(&self, cx: &Context, value: Option<T>) {
        self.with_held(cx, |held, slot| {
            held.slots[slot] = Slot::Known(Entry { value, writer: Some(cx.index) })
        });
    }

    #[inline]
    fn with_entry<R>(&self, cx: &Context, visit: impl FnOnce(&mut Entry<T>) -> R) -> Result<R> {
        let handle = &self.0.handle;
        self.with_held(cx, |held, slot| {
            if matches!(held.slots[slot], Slot::Unknown) {
                held.fetch(handle.id, slot, cx);
            }
            let slot = &mut held.slots[slot];
            if let Slot::Fetched(json) = slot {
                let value = Some(handle.decode(&held.fetched[json.clone()])?);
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
    fn write(&self, commands: &mut Commands) -> Result {
        let id = self.handle.id;
        for slot in &self.held.borrow().slots {
            let Slot::Known(Entry { value, writer: Some(event) }) = slot else { continue };
            match value {
                Some(value) => commands
                    .push_stored((code::SET_VALUE, id, *event), value)
                    .map_err(|error| self.handle.unwritable(error))?,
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
