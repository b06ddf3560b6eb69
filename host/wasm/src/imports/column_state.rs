//! `column-state`: the column interface's reads and writes in mid-call.

use wasmtime::Result;

use super::wit::column_state::{self, Page};
use super::wit::columns::{Column, Commands};
use crate::column::owned;
use crate::host::Host;
use crate::transaction::When;

impl column_state::Host for Host {
    fn read_values(&mut self, state: u32, slot: u32) -> Result<Column> {
        Ok(owned(self.transaction.value_column(state, slot)?)?)
    }

    fn read_entries(&mut self, state: u32, event: u32, key: Vec<u8>) -> Result<(Column, Column)> {
        let (keys, values) = self.transaction.entry_columns(state, event, &key)?;
        Ok((owned(keys)?, owned(values)?))
    }

    fn read_page(&mut self, state: u32, event: u32, start: Vec<u8>, limit: u32) -> Result<Page> {
        let page = self.transaction.page_columns(state, event, &start, limit)?;
        Ok(Page {
            groups: page.groups,
            keys: owned(page.keys)?,
            values: owned(page.values)?,
            next: page.next,
        })
    }

    fn apply(&mut self, commands: Vec<Commands>) -> Result<()> {
        Ok(commands
            .into_iter()
            .try_for_each(|commands| self.transaction.take_all(commands, When::MidCall))?)
    }
}
