//! `list-state`: the record interface's lists.

use wasmtime::Result;

use super::wit::list_state;
use crate::command::{Code, Command};
use crate::declared::Access;
use crate::host::Host;

impl list_state::Host for Host {
    fn append(&mut self, state: u32, value: Vec<u8>) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::Append, state, &value))?)
    }

    fn page(&mut self, state: u32, cursor: u64, limit: u32) -> Result<(Vec<Vec<u8>>, Option<u64>)> {
        let mut page = Vec::new();
        let next = self.transaction.list_page(state, 0, cursor, limit, |value| page.push(value.into()))?;
        Ok((page, next))
    }

    fn clear(&mut self, state: u32) -> Result<()> {
        Ok(self.transaction.clear(state, Access::List)?)
    }
}
