//! Lists, read a page at a time.

use std::marker::PhantomData;
use std::rc::Rc;

use super::{Collection, Stored};
use crate::context::Context;
use crate::error::Result;
use crate::packed;
use crate::wire::code;

/// A list for each key, from [`Setup::list`](crate::Setup::list), or for each instance, from
/// [`Setup::split_list`](crate::Setup::split_list) and [`Setup::union_list`](crate::Setup::union_list).
///
/// # Panics
/// The methods of a keyed list panic if there is no key.
pub struct ListState<T> {
    lists: Rc<Collection>,
    element: PhantomData<T>,
}

impl<T: Stored> ListState<T> {
    pub(crate) fn new(lists: Rc<Collection>) -> Self {
        Self { lists, element: PhantomData }
    }

    /// Adds an element at the end, without reading the list.
    #[inline]
    pub fn push(&self, cx: &Context, element: &T) -> Result {
        self.lists.write(cx, code::LIST_APPEND, |out| packed::write_stored(out, element), |_| Ok(()))
    }

    /// The elements in the order of adding, fetched a page at a time. Finish with it before you
    /// change the list.
    pub fn iter(&self, cx: &Context) -> impl Iterator<Item = Result<T>> {
        let mut scan = self.lists.scan(cx, Vec::new());
        std::iter::from_fn(move || scan.next(|_, element| self.lists.handle.decode(element)))
    }

    /// All the elements at once.
    pub fn to_vec(&self, cx: &Context) -> Result<Vec<T>> {
        let mut scan = self.lists.scan(cx, Vec::new());
        let mut elements = Vec::with_capacity(scan.at_hand());
        while let Some(element) = scan.next(|_, element| self.lists.handle.decode(element)) {
            elements.push(element?);
        }
        Ok(elements)
    }

    /// Replaces all the elements.
    pub fn replace<'a>(&self, cx: &Context, elements: impl IntoIterator<Item = &'a T>) -> Result {
        self.clear(cx);
        elements.into_iter().try_for_each(|element| self.push(cx, element))
    }

    /// Removes every element.
    pub fn clear(&self, cx: &Context) {
        self.lists.clear(cx);
    }
}
