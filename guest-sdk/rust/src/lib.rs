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
//! A [`BatchOperator`] takes many records at once, as columns. Code in a window is an [`Aggregate`] or a
//! [`WindowFunction`]. [`testing`] runs all of them natively, under `cargo test`.
//!
//! The attributes [`macro@scalar`], [`macro@table`] and [`macro@aggregate`] export plain functions, for the
//! manifest's expressions and aggregates.

mod batch;
mod bytes;
mod call;
mod column;
#[cfg(target_family = "wasm")]
mod component;
mod context;
mod error;
mod fields;
mod finite;
mod function;
mod guest;
mod input;
mod metrics;
mod operator;
mod packed;
mod parse;
mod plain;
mod quick;
mod row;
mod setup;
mod state;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod time;
mod window;
mod wire;

pub use batch::{Batch, BatchOperator, Values};
pub use context::{Context, Output};
pub use error::{Error, Result};
pub use function::Json;
pub use input::{Ignored, Input, Key, Raw, Side};
pub use log;
pub use metrics::{Counter, Gauge};
pub use operator::{Operator, Saved, Snapshot};
pub use serde_json::{Value, json};
pub use setup::Setup;
pub use state::{AggregatingState, ListState, MapState, ReducingState, State, Stored, ValueState};
pub use time::{Millis, Timer, Timestamp};
pub use wasmill_sdk_macros::{aggregate, scalar, table};
pub use window::{Aggregate, Window, WindowFunction};

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_family = "wasm")]
    pub use crate::component::{Export, register};
    pub use crate::function::{Function, Kind, aggregate, merge, scalar, table, types};
    pub use crate::guest::{Code, Role, Start, choose};
}

/// Makes the crate a component that runs an [`Operator`], an [`Aggregate`] or a [`WindowFunction`].
///
/// `export!(Count)` exports one. `export!("split" => Split, "count" => Count)` exports several, and
/// the manifest picks one with `config = { operator = "split" }`.
#[macro_export]
macro_rules! export {
    ($($name:literal => $code:ty),+ $(,)?) => {
        $crate::__export!(Code, $crate::__private::Start, |setup| $crate::__private::choose(
            setup,
            &[$(($name, <$code as $crate::__private::Role<_>>::start)),+],
        ));
    };
    ($code:ty) => {
        $crate::__export!(Code, $crate::__private::Start, <$code as $crate::__private::Role<_>>::start);
    };
}

#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($variant:ident, $kind:ty, $value:expr) => {
        const _: () = {
            static WASMILL_EXPORT: $crate::__private::Export = $crate::__private::Export::$variant($value);
            extern "C" fn wasmill_register() {
                $crate::__private::register(&WASMILL_EXPORT);
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static WASMILL_CONSTRUCTOR: extern "C" fn() = wasmill_register;
        };
    };
}

/// A native build exports nothing, and only checks the types.
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($variant:ident, $kind:ty, $value:expr) => {
        const _: $kind = $value;
    };
}
