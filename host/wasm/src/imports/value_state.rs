//! `value-state`: the record interface's single values.

use wasmtime::Result;

use super::wit::value_state;
use crate::command::{Code, Command};
use crate::declared::Access;
use crate::host::Host;

impl value_state::Host for Host {
    fn get(&mut self, state: u32) -> Result<Option<Vec<u8>>> {
        Ok(self.transaction.get(state, Access::Value, 0, &[])?)
    }

    fn set(&mut self, state: u32, value: Vec<u8>) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::SetValue, state, &value))?)
    }

    fn clear(&mut self, state: u32) -> Result<()> {
        Ok(self.transaction.clear(state, Access::Value)?)
    }
}
