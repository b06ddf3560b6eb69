//! `batch`: the batch interface's reads and writes in mid-call.

use wasmtime::Result;

use super::wit::batch;
use crate::command::pack;
use crate::declared::Access;
use crate::host::Host;
use crate::transaction::When;

impl batch::Host for Host {
    fn read_values(&mut self, state: u32, slot: u32) -> Result<Vec<u8>> {
        Ok(self.transaction.read_values(state, slot)?)
    }

    fn map_get(&mut self, state: u32, event: u32, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
        Ok(self.transaction.get(state, Access::Map, event, &key)?)
    }

    fn map_page(&mut self, state: u32, event: u32, start: Vec<u8>, limit: u32) -> Result<Vec<u8>> {
        let mut page = Vec::new();
        self.transaction.map_page(state, event, &start, limit, |key, value| {
            pack(Some(key), &mut page);
            pack(Some(value), &mut page);
        })?;
        Ok(page)
    }

    fn list_page(
        &mut self,
        state: u32,
        event: u32,
        cursor: u64,
        limit: u32,
    ) -> Result<(Vec<u8>, Option<u64>)> {
        let mut page = Vec::new();
        let next =
            self.transaction.list_page(state, event, cursor, limit, |value| pack(Some(value), &mut page))?;
        Ok((page, next))
    }

    fn apply(&mut self, commands: Vec<u8>) -> Result<()> {
        Ok(self.transaction.take_buffer(&commands, When::MidCall)?)
    }
}
