//! The functions that a guest imports: one file for each interface of the WIT.
//!
//! An error from any of them traps the guest.

mod attachment;
mod batch;
mod column_state;
mod list_state;
mod log;
mod map_state;
mod metrics;
mod output;
mod setup;
mod timers;
mod value_state;
mod window_records;

use wasmtime::component::{HasSelf, Linker};

pub use self::bindings::wasmill::operator as wit;
pub use self::metrics::Figures;

use crate::host::Host;

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "
            package wasmill:host;
            world imports {
                import wasmill:operator/attachment@0.1.0;
                import wasmill:operator/batch@0.1.0;
                import wasmill:operator/column-state@0.1.0;
                import wasmill:operator/list-state@0.1.0;
                import wasmill:operator/log@0.1.0;
                import wasmill:operator/map-state@0.1.0;
                import wasmill:operator/metrics@0.1.0;
                import wasmill:operator/output@0.1.0;
                import wasmill:operator/setup@0.1.0;
                import wasmill:operator/timers@0.1.0;
                import wasmill:operator/value-state@0.1.0;
                import wasmill:operator/window-records@0.1.0;
            }
        ",
        world: "wasmill:host/imports",
        imports: { default: trappable },
    });
}

/// Links every interface. A guest's role decides only which of them it can use without a trap.
pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    bindings::Imports::add_to_linker::<Host, HasSelf<Host>>(linker, |host| host)
}

impl wit::types::Host for Host {}

impl wit::columns::Host for Host {}
