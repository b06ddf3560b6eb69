//! What a connector implements so that the `lookup` operator can read its database.

use std::sync::Arc;

use wasmill_core::batch::Row;
use wasmill_core::retry::Failure;

use super::link::Server;

/// The JSON text that a store holds under a key, if any, or why records with that key are bad.
pub type Answer = Result<Option<Arc<[u8]>>, String>;

/// A store in which keys can be looked up.
pub trait LookupSource: Server {
    /// A row's key, or `None` if part of it is null. An error makes the row a bad record.
    fn key(&self, row: Row<'_>) -> Result<Option<Vec<u8>>, String>;

    /// The answer for each of `keys`, in their order.
    fn fetch(&self, connection: &mut Self::Connection, keys: &[&[u8]]) -> Result<Vec<Answer>, Failure>;
}
