//! Ordered maps, read by entry or a page at a time.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::Serialize;

use super::{Collection, Stored, map_key};
use crate::context::Context;
use crate::error::Result;
use crate::packed;
use crate::wire::code;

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
    maps: Rc<Collection>,
    entry: PhantomData<(K, V)>,
}

impl<K: Stored, V: Stored> MapState<K, V> {
    pub(crate) fn new(maps: Rc<Collection>) -> Self {
        Self { maps, entry: PhantomData }
    }

    /// The value under `key`, if there is one.
    #[inline]
    pub fn get<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        let decode = |value: Option<&[u8]>| value.map(|value| self.maps.handle.decode(value)).transpose();
        self.maps.with_entry(cx, |out| map_key::encode(key, out), decode)
    }

    /// Whether there is a value under `key`.
    pub fn contains_key<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.maps.with_entry(cx, |out| map_key::encode(key, out), |value| Ok(value.is_some()))
    }

    /// Sets the value under `key`.
    #[inline]
    pub fn insert<Q: Serialize + ?Sized>(&self, cx: &Context, key: &Q, value: &V) -> Result
    where
        K: Borrow<Q>,
    {
        self.maps.write(
            cx,
            code::MAP_SET,
            |out| map_key::encode(key, out),
            |out| packed::write_stored(out, value),
        )
    }

    /// Changes the value under `key`, starting from the default if there is none, and returns the
    /// new value.
    #[inline]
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
        self.maps.write(cx, code::MAP_REMOVE, |out| map_key::encode(key, out), |_| Ok(()))
    }

    /// Removes every entry.
    pub fn clear(&self, cx: &Context) {
        self.maps.clear(cx);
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
        map_key::encode(start, &mut encoded).map_err(|error| self.maps.handle.unwritable(error))?;
        Ok(self.entries(cx, encoded))
    }

    fn entries(&self, cx: &Context, start: Vec<u8>) -> impl Iterator<Item = Result<(K, V)>> {
        let handle = &self.maps.handle;
        let mut scan = self.maps.scan(cx, start);
        std::iter::from_fn(move || {
            scan.next(|key, value| {
                let key =
                    map_key::decode(key).map_err(|error| format!("a key of {}: {error}", handle.label))?;
                Ok((key, handle.decode(value)?))
            })
        })
    }
}
