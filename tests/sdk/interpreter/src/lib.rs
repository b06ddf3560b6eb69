//! Plays the cases of `tests/sdk/semantics.toml`, as a component and in the native harness.
//! `tests/sdk/README.md` gives its config and its calls.

mod config;
mod operator;
mod window;

pub use operator::{Interpreter, Remembering, select_fields};
pub use window::{Collect, Show};

use wasmill_sdk::__private::{Code, Role};
use wasmill_sdk::{Result, Setup, Value};

/// Opens the code that the config asks for. `export!` alone would ask for the fields before the config is read.
struct Chosen;

impl Role<()> for Chosen {
    fn start(setup: &mut Setup) -> Result<Code> {
        let config: Value = setup.config()?;
        select_fields(&config);
        match config["role"].as_str() {
            Some("aggregate") => Collect::start(setup),
            Some("function") => Show::start(setup),
            _ if config["memory"] == true => Remembering::start(setup),
            _ => Interpreter::start(setup),
        }
    }
}

wasmill_sdk::export!(Chosen);
