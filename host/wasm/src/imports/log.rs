//! `log`: lines for the job's log.

use std::sync::LazyLock;

use super::wit::log::{self, Level};
use crate::host::Host;

static SHOWS_DEBUG: LazyLock<bool> =
    LazyLock::new(|| std::env::var("WASMILL_LOG").is_ok_and(|it| it == "debug"));

impl log::Host for Host {
    fn write(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        if level != Level::Debug || *SHOWS_DEBUG {
            self.log(level, message.as_bytes());
        }
        Ok(())
    }
}
