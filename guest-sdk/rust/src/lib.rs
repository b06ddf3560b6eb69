//! Write wasmill operators in Rust.
//!
//! An operator is a struct, the state that it declares, a method for a record and one for a timer.
//! Build the crate as a `cdylib` for `wasm32-wasip2` and name the result as a `component` in the
//! manifest.
//!
//! ```
//! use wasmill_sdk::{Context, Ignored, Operator, Result, Setup, ValueState, json};
//!
//! struct Count(ValueState<u64>);
//!
//! impl Operator for Count {
//!     type Input<'a> = Ignored;
//!     fn open(setup: &mut Setup) -> Result<Self> {
//!         Ok(Self(setup.value("count")))
//!     }
//!     fn on_record(&self, _: Ignored, cx: &Context) -> Result {
//!         let count = self.0.get(cx)?.unwrap_or(0) + 1;
//!         self.0.set(cx, count);
//!         cx.emit(&json!({"word": cx.key(), "count": count}))
//!     }
//! }
//! wasmill_sdk::export!(Count);
//! ```
//!
//! Code in a window is an [`Aggregate`] or a [`WindowFunction`]. [`testing`] runs all three
//! natively, under `cargo test`.

mod call;
#[cfg(target_family = "wasm")]
mod component;
mod context;
mod error;
mod fields;
mod finite;
mod guest;
mod input;
mod metrics;
mod operator;
mod parse;
mod plain;
mod setup;
mod state;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod time;
mod window;
mod wire;
mod writer;

pub use context::{Context, Output};
pub use error::{Error, Result};
pub use input::{Ignored, Input, Key, Raw, Side};
pub use log;
pub use metrics::{Counter, Gauge};
pub use operator::{Operator, Saved, Snapshot};
pub use serde_json::{Value, json};
pub use setup::Setup;
pub use state::{AggregatingState, ListState, MapState, ReducingState, State, Stored, ValueState};
pub use time::{Millis, Timer, Timestamp};
pub use window::{Aggregate, Window, WindowFunction};

/// What [`export!`] expands to.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_family = "wasm")]
    pub use crate::component::{Component, Entry, bindings};
    pub use crate::guest::{Code, Role, choose};
}

/// Makes the crate a component that runs an [`Operator`], an [`Aggregate`] or a [`WindowFunction`].
///
/// `export!(Count)` exports one. `export!("split" => Split, "count" => Count)` exports several, and
/// the manifest picks one with `config = { operator = "split" }`.
#[macro_export]
macro_rules! export {
    ($($name:literal => $code:ty),+ $(,)?) => {
        $crate::__export!(|setup| $crate::__private::choose(
            setup,
            &[$(($name, <$code as $crate::__private::Role<_>>::start)),+],
        ));
    };
    ($code:ty) => {
        $crate::__export!(<$code as $crate::__private::Role<_>>::start);
    };
}

#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($start:expr) => {
        const _: () = {
            struct WasmillEntry;
            impl $crate::__private::Entry for WasmillEntry {
                const START: fn(&mut $crate::Setup) -> $crate::Result<$crate::__private::Code> = $start;
            }
            type WasmillComponent = $crate::__private::Component<WasmillEntry>;
            $crate::__private::bindings::export_sdk!(
                WasmillComponent with_types_in $crate::__private::bindings
            );
        };
    };
}

/// A native build exports nothing, and only checks the types.
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($start:expr) => {
        const _: fn(&mut $crate::Setup) -> $crate::Result<$crate::__private::Code> = $start;
    };
}
