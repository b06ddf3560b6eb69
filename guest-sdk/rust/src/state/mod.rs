//! Typed state. Values are stored packed, as in the SDKs of the other languages.

mod collection;
mod declaration;
mod folding;
mod list;
mod log;
mod map;
pub(crate) mod map_key;
mod value;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use collection::Collection;
pub use declaration::State;
pub(crate) use declaration::{Declaration, Domain, Kind};
pub use folding::{AggregatingState, ReducingState};
pub use list::ListState;
pub use map::MapState;
pub use value::ValueState;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::packed;
use crate::wire::{Commands, Failure, kind};

/// A type that can be kept in state. It must come back from JSON as it went in. Writing a float that
/// is NaN or infinite is therefore an error.
pub trait Stored: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Stored for T {}

/// What a call holds of a state, whatever its kind and type.
pub(crate) trait Cache {
    /// Adds the commands that the host has yet to get.
    fn write(&self, commands: &mut Commands) -> Result<(), Failure>;

    /// Drops everything, so that nothing outlives the call.
    fn forget(&self);
}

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

    #[inline]
    fn slot_to_write(&self, cx: &Context) -> u32 {
        assert!(
            self.kind != Kind::Broadcast || cx.call.request.event(cx.index).kind == kind::BROADCAST,
            "{} is broadcast state, which only `on_broadcast` may write",
            self.label
        );
        cx.call.note_write(cx.index);
        self.slot(cx)
    }

    #[inline]
    fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map | Kind::Broadcast)
    }

    #[inline]
    fn decode<T: Stored>(&self, packed: &[u8]) -> Result<T> {
        packed::parse(packed, &self.label)
    }

    #[cold]
    fn unwritable(&self, error: serde_json::Error) -> Error {
        format!("{} cannot be written as JSON: {error}", self.label).into()
    }
}
