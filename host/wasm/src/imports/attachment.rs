//! `attachment`: the bytes at the end of the component.

use super::wit::attachment;
use crate::host::Host;

impl attachment::Host for Host {
    fn read(&mut self) -> wasmtime::Result<Vec<u8>> {
        Ok(self.attachment.to_vec())
    }
}
