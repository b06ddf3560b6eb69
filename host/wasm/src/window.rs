//! Guests inside a window: incremental aggregates, and functions over all its records.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;
use wasmill_core::message::excerpt;
use wasmill_core::operator::{
    Component, Context, Fold, Instance, Pages, Reject, WindowFunction, WindowGuest, WindowGuestFactory,
    WindowRole,
};
use wasmill_core::plan::Shape;
use wasmill_core::time::Timestamp;
use wasmtime::Store;

use crate::console::GuestLog;
use crate::define::{shape_guest, window_role};
use crate::exports::{Answer, Exports};
use crate::guest::Guest;
use crate::host::{Host, Reports};
use crate::program::Program;
use crate::transaction::Transaction;
use crate::wasi::Moment;

/// A window's component.
pub struct Factory {
    pub program: Arc<Program>,
    pub role: WindowRole,
    pub log: Arc<GuestLog>,
}

struct WindowCode {
    guest: Guest,
    transaction: Box<Transaction>,
}

impl WindowGuestFactory for Factory {
    fn role(&self) -> WindowRole {
        self.role
    }

    fn open(&self, instance: &Instance) -> Result<WindowGuest> {
        let reports = Reports { log: self.log.clone(), metrics: instance.metrics.clone() };
        let transaction = Transaction::new(self.program.declared.clone(), self.program.settings.limits, None);
        let guest = Guest::new(self.program.clone(), reports);
        let code = Box::new(WindowCode { guest, transaction: Box::new(transaction) });
        Ok(match self.role {
            WindowRole::Fold => WindowGuest::Fold(code),
            WindowRole::Function => WindowGuest::Function(code),
        })
    }

    fn component(&self) -> Option<&Path> {
        Some(&self.program.settings.component)
    }

    fn succeed(&self, component: &Component, shape: &mut Shape) -> Result<Arc<dyn WindowGuestFactory>> {
        let program = self.program.succeed(component)?;
        let role = if self.role == WindowRole::Fold { "an aggregate" } else { "a window function" };
        ensure!(window_role(&program.declared) == Ok(self.role), "it is not {role}, as the running one is");
        shape_guest(&program, shape);
        Ok(Arc::new(Self { program, role: self.role, log: self.log.clone() }))
    }
}

impl WindowCode {
    /// An aggregate is a function of its arguments alone, so its clock stands at zero.
    fn fold(
        &mut self,
        call: impl FnMut(&mut Store<Host>, &Exports) -> wasmtime::Result<Answer<Vec<u8>>>,
    ) -> Result<Vec<u8>, Reject> {
        let value = self.guest.call_alone(Moment::default(), call)?;
        self.transaction.check_size(&value).map(|()| value)
    }
}

impl Fold for WindowCode {
    fn add(&mut self, accumulator: Option<&[u8]>, records: &[&[u8]]) -> Result<Vec<u8>, Reject> {
        self.fold(|store, exports| match accumulator {
            Some(accumulator) => exports.add.call(store, (accumulator, records)),
            None => match exports.create.call(store, ())? {
                Ok(empty) => exports.add.call(store, (&empty, records)),
                refused => Ok(refused),
            },
        })
    }

    fn merge(&mut self, first: &[u8], second: &[u8]) -> Result<Vec<u8>, Reject> {
        self.fold(|store, exports| exports.merge.call(store, (first, second)))
    }

    fn result(&mut self, accumulator: &[u8]) -> Result<Vec<u8>, Reject> {
        let result = self.fold(|store, exports| exports.result.call(store, (accumulator,)))?;
        if result.trim_ascii_start().starts_with(b"{") && Scanner::new::<&str>(&[]).scan(&result).is_ok() {
            return Ok(result);
        }
        Err(Reject::Bad(format!("the aggregate's result is not a JSON object: {}", excerpt(&result))))
    }
}

impl WindowFunction for WindowCode {
    fn fire(
        &mut self,
        key: Key<'_>,
        bounds: Option<(Timestamp, Timestamp)>,
        records: &dyn Fn() -> Pages,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        let Self { guest, transaction } = self;
        Arc::make_mut(&mut transaction.plan).set_to_window(cx.out.cause, cx.now.processing);
        let moment = Moment { now: cx.now.processing, seed: key.hash ^ cx.out.cause.time.cast_unsigned() };
        let key = String::from_utf8_lossy(key.bytes);
        std::mem::swap(cx.state, &mut transaction.cells.stores.keyed.state);
        let outcome = guest.call_alone(moment, |store, exports| {
            transaction.begin();
            transaction.window = Some(records());
            Host::lend(store, transaction, |store| exports.on_window.call(store, (&key, bounds)))
        });
        std::mem::swap(cx.state, &mut transaction.cells.stores.keyed.state);
        outcome?;
        transaction.commit(cx.out)
    }
}
