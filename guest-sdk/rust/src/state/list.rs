//! Lists, read a page at a time.

use std::marker::PhantomData;

use super::{Handle, PAGE, Stored};
use crate::context::Context;
use crate::error::Result;
use crate::wire::{code, next_item};

/// A list for each key, from [`Setup::list`](crate::Setup::list), or for each instance, from
/// [`Setup::split_list`](crate::Setup::split_list) and [`Setup::union_list`](crate::Setup::union_list).
///
/// # Panics
/// The methods of a keyed list panic if there is no key.
pub struct ListState<T> {
    handle: Handle,
    element: PhantomData<T>,
}

impl<T: Stored> ListState<T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, element: PhantomData }
    }

    /// Adds an element at the end, without reading the list.
    pub fn push(&self, cx: &Context, element: &T) -> Result {
        self.handle.before_write(cx);
        let header = (code::LIST_APPEND, self.handle.id, cx.index);
        cx.call
            .commands
            .borrow_mut()
            .push_stored(header, element)
            .map_err(|error| self.handle.unwritable(error))
    }

    /// The elements in the order of adding, fetched a page at a time. Finish with it before you
    /// change the list.
    pub fn iter(&self, cx: &Context) -> impl Iterator<Item = Result<T>> {
        let mut page = Vec::new();
        let mut offset = 0;
        let mut cursor = Some(0);
        std::iter::from_fn(move || {
            while offset == page.len() {
                let start = cursor?;
                self.handle.before_read(cx);
                (page, cursor) = cx.call.host.list_page(self.handle.id, cx.index, start, PAGE);
                offset = 0;
            }
            Some(self.handle.decode(&page[next_item(&page, &mut offset)??]))
        })
    }

    /// All the elements at once.
    pub fn to_vec(&self, cx: &Context) -> Result<Vec<T>> {
        self.iter(cx).collect()
    }

    /// Replaces all the elements.
    pub fn replace<'a>(&self, cx: &Context, elements: impl IntoIterator<Item = &'a T>) -> Result {
        self.clear(cx);
        elements.into_iter().try_for_each(|element| self.push(cx, element))
    }

    /// Removes every element.
    pub fn clear(&self, cx: &Context) {
        self.handle.clear(cx);
    }
}
