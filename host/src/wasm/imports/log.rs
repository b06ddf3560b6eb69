//! `log`: lines for the job's log.

use std::sync::LazyLock;

use super::wit::log::{self, Level};
use crate::wasm::host::Host;

static SHOWS_DEBUG: LazyLock<bool> =
    LazyLock::new(|| std::env::var("WASMILL_LOG").is_ok_and(|it| it == "debug"));

impl log::Host for Host {
    fn write(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let label = match level {
            Level::Debug if !*SHOWS_DEBUG => return Ok(()),
            Level::Debug => "debug: ",
            Level::Info => "",
            Level::Warn => "warning: ",
            Level::Error => "error: ",
        };
        self.log(label, message.as_bytes());
        Ok(())
    }
}
