//! `window-records`: the records of the window that a function handles.

use wasmill_core::operator::Reject;
use wasmtime::{Result, bail};

use super::wit::window_records;
use crate::host::Host;

impl window_records::Host for Host {
    fn next_page(&mut self) -> Result<Vec<Vec<u8>>> {
        let transaction = &mut *self.transaction;
        let Some(next_page) = &mut transaction.window else {
            bail!("it read a window's records outside `on-window`")
        };
        Ok(next_page(&mut *transaction.cells.stores.keyed.state).map_err(Reject::Failed)?)
    }
}
