//! Typed state. Values are stored as JSON, as in the SDKs of the other languages.

mod declaration;
mod folding;
mod list;
mod map;
pub(crate) mod map_key;
mod value;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use declaration::State;
pub(crate) use declaration::{Declaration, Domain, Kind};
pub use folding::{AggregatingState, ReducingState};
pub use list::ListState;
pub use map::MapState;
pub(crate) use value::Cache;
pub use value::ValueState;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::parse::parse;
use crate::wire::{code, kind};

/// How many entries or elements are asked for at once.
const PAGE: u32 = 256;

/// A type that can be kept in state. It must come back from JSON as it went in. Writing a float that
/// is NaN or infinite is therefore an error.
pub trait Stored: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Stored for T {}

/// What the handles of all kinds of state share.
pub(crate) struct Handle {
    id: u16,
    kind: Kind,
    /// How messages refer to it.
    label: String,
}

impl Handle {
    pub fn new(id: u16, declaration: &Declaration) -> Self {
        Self { id, kind: declaration.kind, label: format!("the state `{}`", declaration.name) }
    }

    #[inline]
    fn slot(&self, cx: &Context) -> u32 {
        if self.kind.is_keyed() { cx.slot(&self.label) } else { 0 }
    }

    fn before_read(&self, cx: &Context) {
        cx.call.before_read(self.id, self.slot(cx));
    }

    fn before_write(&self, cx: &Context) {
        assert!(
            self.kind != Kind::Broadcast || cx.event.kind == kind::BROADCAST,
            "{} is broadcast state, which only `on_broadcast` may write",
            self.label
        );
        cx.call.note_write(self.id, self.slot(cx));
    }

    /// Empties a map or list.
    fn clear(&self, cx: &Context) {
        self.before_write(cx);
        cx.command(code::CLEAR, self.id, &[]);
    }

    #[inline]
    fn decode<T: Stored>(&self, json: &[u8]) -> Result<T> {
        parse(json, || self.label.clone())
    }

    #[cold]
    fn unwritable(&self, error: serde_json::Error) -> Error {
        format!("{} cannot be written as JSON: {error}", self.label).into()
    }
}
