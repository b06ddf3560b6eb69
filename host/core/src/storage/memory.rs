//! Storage that lasts as long as the process.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::{Content, Storage};

/// Objects in memory.
#[derive(Default)]
pub struct MemoryStorage(Mutex<BTreeMap<String, Arc<[u8]>>>);

impl Storage for MemoryStorage {
    fn put(&self, name: &str, content: Content<'_>) -> Result<()> {
        let mut bytes = Vec::new();
        content(&mut bytes)?;
        self.0.lock().insert(name.to_owned(), bytes.into());
        Ok(())
    }

    fn publish(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let mut objects = self.0.lock();
        Ok(!objects.contains_key(name) && objects.insert(name.to_owned(), bytes.into()).is_none())
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>> {
        Ok(self.0.lock().get(name).map(|bytes| Box::new(Cursor::new(bytes.clone())) as _))
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }

    fn lock(&self) -> Result<bool> {
        Ok(true)
    }

    fn locate(&self, name: &str) -> String {
        format!("memory:{name}")
    }
}
