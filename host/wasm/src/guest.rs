//! Calls a component under its limits, in an instance that is replaced when it is spent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use wasmill_core::operator::Reject;
use wasmill_core::time::Millis;
use wasmtime::Store;

use crate::declared::Declared;
use crate::exports::{Answer, Exports};
use crate::host::{Host, Reports};
use crate::imports::wit::log::Level;
use crate::program::{Program, Purpose};
use crate::settings::Limits;
use crate::trap::{self, Failure};
use crate::wasi::Moment;
use crate::{console, engine, signature};

/// The least time that a guest has to start, or to save or restore its memory.
const LEAST_SETUP_TIME: Millis = Millis(5_000);
/// A call of several events is given a tenth of `limits.call_time`, within these bounds. They are then tried alone.
const SHARED_CALL_TIME: (Millis, Millis) = (Millis(200), Millis(1000));
/// What the host lets a guest hand over beyond `limits.call_bytes`, such as a message.
const SPARE_BYTES: usize = 1 << 20;

/// After a call that is this short, only one in [`SHORT_CALL_STRIDE`] is timed.
const SHORT_CALL: Duration = Duration::from_micros(20);
const SHORT_CALL_STRIDE: u32 = 32;

/// One instance.
pub struct Live {
    store: Store<Host>,
    exports: Exports,
    /// Past this much memory it is replaced between calls.
    spent_at: usize,
    is_fresh: bool,
}

fn setup_limits(limits: Limits) -> Limits {
    Limits { call_time: limits.call_time.max(LEAST_SETUP_TIME), ..limits }
}

/// Makes a call under `limits`, and sorts out how it ended.
fn supervise<T>(
    store: &mut Store<Host>,
    program: &Program,
    limits: &Limits,
    moment: Moment,
    call: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<Answer<T>>,
) -> Result<T, Failure> {
    store.data_mut().wasi.enter(moment);
    store.set_hostcall_fuel(limits.call_bytes.saturating_add(SPARE_BYTES));
    store.set_epoch_deadline(engine::ticks(limits.call_time));
    let ticking = program.engine.ticking();
    let outcome = call(store);
    drop(ticking);
    let host = store.data_mut();
    let printed = host.wasi.console.take();
    let answer = outcome.map_err(|error| trap::explain(error, &printed, limits))?;
    console::lines(&printed).for_each(|line| host.log(Level::Info, line));
    host.figures.settle(answer.is_ok());
    answer.map_err(|message| Failure::Refused(trap::plain_lines(message.as_bytes())))
}

impl Live {
    /// Makes an instance and opens it.
    pub fn open(program: &Program, reports: Reports, moment: Moment) -> Result<(Self, Declared)> {
        let limits = setup_limits(program.settings.limits);
        let mut store = Store::new(
            &program.engine.wasmtime,
            Host::new(program.settings.clone(), program.attachment.clone(), reports)?,
        );
        store.limiter(|host| &mut host.memory);
        let instance = supervise(&mut store, program, &limits, moment, |store| {
            program.linked.instantiate(store).map(Ok)
        });
        let exports =
            Exports::find(&mut store, instance.map_err(Failure::into_error).context("it cannot start")?)?;
        let declared = match program.purpose {
            Purpose::Node => Self::open_node(&mut store, program, &exports, moment)?,
            Purpose::Functions => {
                store.data_mut().opening = None;
                let listed = supervise(&mut store, program, &limits, moment, |store| {
                    exports.signatures.call(store, ())
                });
                let listed = listed.map_err(Failure::into_error).context("it cannot start")?;
                Declared { functions: signature::checked(listed)?, ..Declared::default() }
            }
        };
        let spent_at = limits.memory - (limits.memory - store.data().memory.used) / 4;
        Ok((Self { store, exports, spent_at, is_fresh: true }, declared))
    }

    fn open_node(
        store: &mut Store<Host>,
        program: &Program,
        exports: &Exports,
        moment: Moment,
    ) -> Result<Declared> {
        let keeps_memory =
            supervise(store, program, &setup_limits(program.settings.limits), moment, |store| {
                let opened = exports.open.call(store, ())?;
                let keeps = opened.is_ok()
                    && exports.keeps_memory.exists()
                    && exports.keeps_memory.call(store, ())?;
                Ok(opened.map(|()| keeps))
            });
        let keeps_memory = keeps_memory.map_err(|failure| match failure {
            Failure::Refused(message) => anyhow!("it refuses its `config`: {message}"),
            other => other.into_error().context("its `open` failed"),
        })?;
        let mut declared = Declared { keeps_memory, ..store.data_mut().opening.take().unwrap_or_default() };
        exports.complete(&mut declared).map(|()| declared)
    }
}

/// A component as its callers see it. An instance is made when a call needs one.
pub struct Guest {
    pub program: Arc<Program>,
    pub reports: Reports,
    live: Option<Live>,
    /// The calls since the last that was timed, and after how many the next is.
    untimed: u32,
    stride: u32,
}

impl Guest {
    pub fn new(program: Arc<Program>, reports: Reports) -> Self {
        Self { program, reports, live: None, untimed: 0, stride: 1 }
    }

    /// Whether the next call is its instance's first, so that no earlier one can be to blame.
    pub fn is_fresh(&self) -> bool {
        self.live.as_ref().is_none_or(|live| live.is_fresh)
    }

    /// Makes one call for this many `events`. After a trap the instance is gone.
    pub fn call<T>(
        &mut self,
        events: usize,
        moment: Moment,
        call: impl FnOnce(&mut Store<Host>, &Exports) -> wasmtime::Result<Answer<T>>,
    ) -> Result<T, Failure> {
        let mut limits = self.program.settings.limits;
        if events > 1 {
            let (least, most) = SHARED_CALL_TIME;
            limits.call_time = Millis(limits.call_time.0 / 10).clamp(least, most).min(limits.call_time);
        }
        self.call_under(limits, moment, call)
    }

    /// Makes a call that saves or restores the guest's memory.
    pub fn call_on_memory<T>(
        &mut self,
        moment: Moment,
        call: impl FnOnce(&mut Store<Host>, &Exports) -> wasmtime::Result<Answer<T>>,
    ) -> Result<T> {
        let mut limits = setup_limits(self.program.settings.limits);
        // It may hand over all its memory, in entries that are larger on the host.
        limits.call_bytes = limits.memory.saturating_mul(2);
        self.call_under(limits, moment, call).map_err(Failure::into_error)
    }

    /// Makes a call that can be repeated. Its trap counts only in a fresh instance.
    pub fn call_alone<T>(
        &mut self,
        moment: Moment,
        mut call: impl FnMut(&mut Store<Host>, &Exports) -> wasmtime::Result<Answer<T>>,
    ) -> Result<T, Reject> {
        loop {
            let was_fresh = self.is_fresh();
            return match self.call(1, moment, &mut call) {
                Ok(value) => Ok(value),
                Err(Failure::Trapped(_)) if !was_fresh => continue,
                Err(Failure::Trapped(cause) | Failure::TimedOut(cause) | Failure::Refused(cause)) => {
                    Err(Reject::Bad(cause))
                }
                Err(Failure::Host(error)) => Err(Reject::Failed(error)),
            };
        }
    }

    fn call_under<T>(
        &mut self,
        limits: Limits,
        moment: Moment,
        call: impl FnOnce(&mut Store<Host>, &Exports) -> wasmtime::Result<Answer<T>>,
    ) -> Result<T, Failure> {
        let live = match &mut self.live {
            Some(live) => live,
            none => none.insert(reopen(&self.program, &self.reports, moment).map_err(Failure::Host)?),
        };
        live.is_fresh = false;
        self.untimed += 1;
        let stopwatch = &self.reports.metrics.in_guest;
        let start = (self.untimed >= self.stride).then(|| stopwatch.now());
        let outcome =
            supervise(&mut live.store, &self.program, &limits, moment, |store| call(store, &live.exports));
        if let Some(took) = start.map(|start| stopwatch.now() - start) {
            // The calls in between were taken to be short, so a long one stands only for itself.
            let others = took.min(SHORT_CALL) * (std::mem::take(&mut self.untimed) - 1);
            stopwatch.add(took + others);
            self.stride = if took < SHORT_CALL { SHORT_CALL_STRIDE } else { 1 };
        }
        let is_spent = live.store.data().memory.used > live.spent_at && !self.program.declared.keeps_memory;
        if is_spent || matches!(outcome, Err(Failure::Trapped(_) | Failure::TimedOut(_) | Failure::Host(_))) {
            self.live = None;
            self.reports.metrics.counter("instances_replaced").add(1);
        }
        outcome
    }
}

fn reopen(program: &Program, reports: &Reports, moment: Moment) -> Result<Live> {
    let path = program.settings.component.display();
    let (live, declared) =
        Live::open(program, reports.clone(), moment).with_context(|| format!("cannot start {path} again"))?;
    ensure!(
        declared == *program.declared,
        "{path} does not make the same declarations each time it is opened"
    );
    Ok(live)
}
