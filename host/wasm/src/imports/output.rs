//! `output`: what the record interface and window functions emit.

use wasmtime::Result;

use super::wit::output;
use crate::command::{Code, Command};
use crate::host::Host;

impl output::Host for Host {
    fn emit(&mut self, output: u32, value: Vec<u8>) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::Emit, output, &value))?)
    }

    fn emit_watermark(&mut self, time: i64) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::EmitWatermark, 0, &time.to_le_bytes()))?)
    }
}
