//! `map-state`: the record interface's maps.

use wasmtime::Result;

use super::wit::map_state;
use crate::command::{Code, Command};
use crate::declared::Access;
use crate::host::Host;

impl map_state::Host for Host {
    fn get(&mut self, state: u32, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
        Ok(self.transaction.get(state, Access::Map, 0, &key)?)
    }

    fn set(&mut self, state: u32, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        Ok(self.transaction.give(Command { b: &value, ..Command::sole(Code::MapSet, state, &key) })?)
    }

    fn remove(&mut self, state: u32, key: Vec<u8>) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::MapRemove, state, &key))?)
    }

    fn page(&mut self, state: u32, start: Vec<u8>, limit: u32) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut page = Vec::new();
        self.transaction
            .map_page(state, 0, &start, limit, |key, value| page.push((key.into(), value.into())))?;
        Ok(page)
    }

    fn clear(&mut self, state: u32) -> Result<()> {
        Ok(self.transaction.clear(state, Access::Map)?)
    }
}
