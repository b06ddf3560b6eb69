//! Ordered maps, read by entry or a page at a time.

use std::borrow::Borrow;
use std::marker::PhantomData;

use serde::Serialize;

use super::{Handle, PAGE, Stored, map_key};
use crate::context::Context;
use crate::error::Result;
use crate::wire::{code, next_item};
use crate::writer;

/// An ordered map for each key, from [`Setup::map`](crate::Setup::map), or one that all instances
/// hold, from [`Setup::broadcast`](crate::Setup::broadcast).
///
/// Map keys that are integers within an `i64` sort by value, and text by its bytes. A float with such a
/// value is that integer's key. Any other key sorts by its JSON, after the integers.
///
/// # Panics
/// The methods of a keyed map panic if there is no key. Writing to a broadcast map panics outside
/// [`Operator::on_broadcast`](crate::Operator::on_broadcast).
pub struct MapState<K, V> {
    handle: Handle,
    entry: PhantomData<(K, V)>,
}

impl<K: Stored, V: Stored> MapState<K, V> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, entry: PhantomData }
    }

    /// The value under `key`, if there is one.
    pub fn get<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        self.fetch(cx, key)?.map(|json| self.handle.decode(&json)).transpose()
    }

    /// Whether there is a value under `key`.
    pub fn contains_key<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        Ok(self.fetch(cx, key)?.is_some())
    }

    /// Sets the value under `key`.
    pub fn insert<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q, value: &V) -> Result
    where
        K: Borrow<Q>,
    {
        self.write(cx, code::MAP_SET, key, Some(value))
    }

    /// Changes the value under `key`, starting from the default if there is none, and returns the
    /// new value.
    pub fn update<Q: Serialize + ?Sized>(
        &self,
        cx: &Context,
        key: &Q,
        change: impl FnOnce(&mut V),
    ) -> Result<V>
    where
        K: Borrow<Q>,
        V: Default,
    {
        let mut value = self.get(cx, key)?.unwrap_or_default();
        change(&mut value);
        self.insert(cx, key, &value)?;
        Ok(value)
    }

    /// Removes the entry under `key`, if there is one.
    pub fn remove<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q) -> Result
    where
        K: Borrow<Q>,
    {
        self.write(cx, code::MAP_REMOVE, key, None)
    }

    /// Removes every entry.
    pub fn clear(&self, cx: &Context) {
        self.handle.clear(cx);
    }

    /// The entries in order, fetched a page at a time. Entries that it has given may be changed or
    /// removed meanwhile.
    pub fn iter(&self, cx: &Context) -> impl Iterator<Item = Result<(K, V)>> {
        self.entries(cx, Vec::new())
    }

    /// As [`MapState::iter`], from the first key that is not below `start`.
    pub fn iter_from<Q: Serialize + ?Sized>(
        &self,
        cx: &Context,
        start: &Q,
    ) -> Result<impl Iterator<Item = Result<(K, V)>>>
    where
        K: Borrow<Q>,
    {
        let mut encoded = Vec::new();
        map_key::encode(start, &mut encoded).map_err(|error| self.handle.unwritable(error))?;
        Ok(self.entries(cx, encoded))
    }

    fn entries(&self, cx: &Context, mut start: Vec<u8>) -> impl Iterator<Item = Result<(K, V)>> {
        // Pages grow from a small one, since many loops want only the first few entries.
        let mut page = Vec::new();
        let mut offset = 0;
        let mut limit = PAGE / 16;
        std::iter::from_fn(move || {
            if offset == page.len() {
                self.handle.before_read(cx);
                page = cx.call.host.map_page(self.handle.id, cx.index, &start, limit);
                offset = 0;
                limit = PAGE.min(limit * 4);
            }
            let key = &page[next_item(&page, &mut offset)??];
            let value = &page[next_item(&page, &mut offset)??];
            if offset == page.len() {
                start = [key, &[0]].concat();
            }
            let key = map_key::decode(key)
                .map_err(|error| format!("a key of {}: {error}", self.handle.label).into());
            Some(key.and_then(|key| Ok((key, self.handle.decode(value)?))))
        })
    }

    fn fetch<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q) -> Result<Option<Vec<u8>>> {
        self.handle.before_read(cx);
        let mut encoded = cx.call.scratch.borrow_mut();
        encoded.clear();
        map_key::encode(key, &mut encoded).map_err(|error| self.handle.unwritable(error))?;
        Ok(cx.call.host.map_get(self.handle.id, cx.index, &encoded))
    }

    fn write<Q: Serialize + ?Sized>(&self, cx: &Context, code: u16, key: &Q, value: Option<&V>) -> Result {
        self.handle.before_write(cx);
        let pushed = cx.call.commands.borrow_mut().push(
            (code, self.handle.id, cx.index),
            |out| map_key::encode(key, out),
            |out| value.map_or(Ok(()), |value| writer::write_stored(out, value)),
        );
        pushed.map_err(|error| self.handle.unwritable(error))
    }
}
