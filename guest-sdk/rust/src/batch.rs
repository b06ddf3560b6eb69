//! An operator that takes many records at once, as columns.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::column::Item;
use crate::context::{Context, Output};
use crate::error::Result;
use crate::input::{Input, Key, Raw};
use crate::operator::{NO_ON_BROADCAST, Operator};
use crate::packed;
use crate::row::parse_item;
use crate::setup::Setup;
use crate::time::Timestamp;

/// An [`Operator`] with a method for a whole [`Batch`] in place of the one for a record.
///
/// The host decides where batches end, so the results must not depend on that, and it can use no timers.
/// After an error or a panic the host undoes the batch and tries its records one by one.
///
/// ```
/// use wasmill_sdk::{Batch, BatchOperator, Result, Setup, ValueState};
///
/// struct Totals(ValueState<i64>);
///
/// impl BatchOperator for Totals {
///     const FIELDS: &[&str] = &["cents"];
///
///     fn open(setup: &mut Setup) -> Result<Self> {
///         Ok(Self(setup.value("total")))
///     }
///
///     fn on_batch(&self, batch: &Batch) -> Result {
///         let cents: Vec<i64> = batch.column("cents")?;
///         let totals = self.0.update_each(batch, |row, total| {
///             *total += cents[row];
///             *total
///         })?;
///         batch.emit(&[("card", &batch.keys()), ("total", &totals)])
///     }
/// }
/// wasmill_sdk::export!(Totals);
/// ```
pub trait BatchOperator: Sized + 'static {
    /// The fields that it reads. A nested one is named `a.b`.
    const FIELDS: &'static [&'static str];

    /// Reads the config and declares state, outputs and metrics, the same ones every time.
    fn open(setup: &mut Setup) -> Result<Self>;

    /// Handles a run of records.
    fn on_batch(&self, batch: &Batch) -> Result;

    /// As [`Operator::on_broadcast`].
    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        let _ = (record, cx);
        Err(NO_ON_BROADCAST.into())
    }
}

/// The input of a `B`, which selects its fields and leaves them in their columns.
pub struct Selected<B>(PhantomData<B>);

impl<B: BatchOperator> Input<'_> for Selected<B> {
    fn decode(_: &[u8], _: bool) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn fields() -> Option<Vec<&'static str>> {
        Some(B::FIELDS.into())
    }
}

#[diagnostic::do_not_recommend]
impl<B: BatchOperator> Operator for B {
    type Input<'a> = Selected<B>;

    const ON_BATCH: Option<fn(&Self, &Batch) -> Result> = Some(B::on_batch);

    fn open(setup: &mut Setup) -> Result<Self> {
        BatchOperator::open(setup)
    }

    fn on_record(&self, _: Selected<B>, cx: &Context) -> Result {
        Batch::run(cx.call, cx.index, 1, |batch| self.on_batch(batch))
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        BatchOperator::on_broadcast(self, record, cx)
    }
}

/// A run of one or more records, in order. Each is a row, and rows count from 0.
pub struct Batch<'a> {
    call: &'a Call<'a>,
    /// The event of row 0.
    first: u32,
    len: usize,
}

/// A column for [`Batch::emit`]: a `Vec` of any type that serde can write.
pub trait Values {
    /// The number of values.
    #[doc(hidden)]
    fn rows(&self) -> usize;

    /// Appends one of them, packed.
    #[doc(hidden)]
    fn write(&self, row: usize, out: &mut Vec<u8>) -> serde_json::Result<()>;
}

impl<T: Serialize> Values for Vec<T> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> serde_json::Result<()> {
        packed::write_emitted(out, &self[row])
    }
}

impl<'a> Batch<'a> {
    /// Has `handle` handle `len` events from `first` on, which are all records.
    pub(crate) fn run(
        call: &'a Call<'a>,
        first: u32,
        len: usize,
        handle: impl FnOnce(&Self) -> Result,
    ) -> Result {
        let mark = call.output.borrow().0.len();
        call.is_in_batch.set(true);
        let handled = handle(&Self { call, first, len });
        call.is_in_batch.set(false);
        handled.map(|()| call.output.borrow_mut().sort_from(mark))
    }

    /// The number of rows.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// A field of every row, read as any serde type. With an `Option`, a record may lack it.
    pub fn column<T: Deserialize<'a>>(&self, name: &str) -> Result<Vec<T>> {
        let missing = || T::deserialize(Item::Null).ok();
        self.read_column(name, |item| parse_item(item, || format!("`{name}` in the record")), missing)
    }

    /// A text field of every row, borrowed from the record unless it has an escape.
    pub fn texts(&self, name: &str) -> Result<Vec<Cow<'a, str>>> {
        let read = |item| match item {
            Item::Text(text) => Ok(Cow::Borrowed(text)),
            _ => parse_item(item, || format!("`{name}` in the record")),
        };
        self.read_column(name, read, || None)
    }

    /// The key of every row.
    pub fn keys(&self) -> Vec<Key<'a>> {
        (0..self.len).map(|row| self.row(row).key()).collect()
    }

    /// The time of every row. It is an error if one has none.
    pub fn times(&self) -> Result<Vec<Timestamp>> {
        self.collect(|row| self.row(row).time())
    }

    /// Whether a row came from the `right` input of an operator with two.
    pub fn is_right(&self, row: usize) -> bool {
        self.call.request.event(self.row(row).index).input == 1
    }

    /// One row's context, through which to emit for that row alone, or to use any state of its key.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline]
    pub fn row(&self, row: usize) -> Context<'a> {
        assert!(row < self.len, "a batch of {} rows has no row {row}", self.len);
        let index = self.first + row as u32;
        Context { call: self.call, index, slot: self.call.request.event(index).slot }
    }

    /// Emits a record for each row, whose fields are these columns. The output is in the order of the rows,
    /// however many times a batch emits.
    pub fn emit(&self, fields: &[(&str, &dyn Values)]) -> Result {
        self.emit_to(Output::MAIN, fields)
    }

    /// As [`Batch::emit`], to a side output.
    pub fn emit_to(&self, output: Output, fields: &[(&str, &dyn Values)]) -> Result {
        if let Some((name, values)) = fields.iter().find(|(_, values)| values.rows() != self.len) {
            return Err(
                format!("the column `{name}` has {} values for {} rows", values.rows(), self.len).into()
            );
        }
        (0..self.len).try_for_each(|row| {
            self.row(row).emit_packed(output, |out| {
                packed::start_map(out, fields.len() as u32);
                fields.iter().try_for_each(|(name, values)| {
                    packed::write_text(out, name);
                    values.write(row, out)
                })
            })
        })
    }

    #[inline]
    fn read_column<T>(
        &self,
        name: &str,
        read: impl Fn(Item<'a>) -> Result<T>,
        missing: impl Fn() -> Option<T>,
    ) -> Result<Vec<T>> {
        let first = self.call.row(&self.call.request.event(self.first));
        let found = first.and_then(|row| Some((row, row.names.iter().position(|known| *known == name)?)));
        let (first, number) =
            found.ok_or_else(|| format!("`{name}` is not among the operator's `FIELDS`"))?;
        self.collect(|row| match first.columns[number].item(first.index + row) {
            Some(item) => read(item),
            None => missing().ok_or_else(|| format!("the record: missing field `{name}`").into()),
        })
    }

    /// A value for each row, with one allocation.
    #[inline]
    pub(crate) fn collect<T>(&self, mut value: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
        let mut values = Vec::with_capacity(self.len);
        for row in 0..self.len {
            values.push(value(row)?);
        }
        Ok(values)
    }
}
