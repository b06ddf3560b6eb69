//! The two kinds of code that a window can run.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::context::Output;
use crate::error::Result;
use crate::input::{Input, Key, Raw};
use crate::setup::Setup;
use crate::state::Stored;
use crate::time::Timestamp;

/// An incremental aggregate: the window keeps an accumulator, never the records.
pub trait Aggregate: Sized + 'static {
    /// The form in which it takes records.
    type Input<'a>: Input<'a>;
    /// What the window keeps. Its default stands for no records.
    type Accumulator: Stored + Default;

    /// Reads the config.
    fn open(setup: &mut Setup) -> Result<Self>;

    /// Adds a record.
    fn add(&self, accumulator: &mut Self::Accumulator, record: Self::Input<'_>) -> Result;

    /// Adds the accumulator of a later part of the window.
    fn merge(&self, accumulator: &mut Self::Accumulator, later: Self::Accumulator) -> Result;

    /// A JSON object, whose fields join the key and the window's bounds in the result.
    fn result(&self, accumulator: Self::Accumulator) -> Result<impl Serialize>;
}

/// A function over all the records of a window.
pub trait WindowFunction: Sized + 'static {
    /// Reads the config and declares side outputs.
    fn open(setup: &mut Setup) -> Result<Self>;

    /// Called each time a window fires.
    fn on_window(&self, window: &Window) -> Result;
}

/// The imports of a window function.
pub(crate) trait WindowHost {
    fn next_page(&self) -> Vec<Vec<u8>>;
    fn emit(&self, output: Output, record: &[u8]);
}

/// A window that is firing.
pub struct Window<'a> {
    pub(crate) host: &'a dyn WindowHost,
    pub(crate) key: Key<'a>,
    pub(crate) bounds: Option<(Timestamp, Timestamp)>,
    pub(crate) page: std::cell::RefCell<std::vec::IntoIter<Vec<u8>>>,
}

impl<'a> Window<'a> {
    /// Its key.
    pub fn key(&self) -> Key<'a> {
        self.key
    }

    /// Its start and its exclusive end. A count window has none.
    pub fn bounds(&self) -> Option<(Timestamp, Timestamp)> {
        self.bounds
    }

    /// Its records in order of arrival, fetched a page at a time. Each is given only once.
    pub fn records<T: DeserializeOwned>(&self) -> impl Iterator<Item = Result<T>> {
        self.raw_records().map(|record| Raw(&record).parse())
    }

    /// As [`Window::records`], as the bytes that they arrived in.
    pub fn raw_records(&self) -> impl Iterator<Item = Vec<u8>> {
        std::iter::from_fn(|| {
            let mut page = self.page.borrow_mut();
            page.next().or_else(|| {
                *page = self.host.next_page().into_iter();
                page.next()
            })
        })
    }

    /// Emits a record as JSON. It carries the window's time.
    pub fn emit<T: Serialize + ?Sized>(&self, record: &T) -> Result {
        self.emit_to(Output::MAIN, record)
    }

    /// As [`Window::emit`], to a side output.
    pub fn emit_to<T: Serialize + ?Sized>(&self, output: Output, record: &T) -> Result {
        self.emit_raw(output, &serde_json::to_vec(record)?);
        Ok(())
    }

    /// Emits bytes as they are.
    pub fn emit_raw(&self, output: Output, record: &[u8]) {
        self.host.emit(output, record);
    }
}
