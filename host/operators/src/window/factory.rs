//! Makes the instances of a window operator.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::{
    Combiner, Component, Context, Instance, Operator, OperatorFactory, Reject, RowOperator, Run, WindowGuest,
    WindowGuestFactory, WithTimers,
};
use wasmill_core::plan::{GraphContext, MAIN, Shape};
use wasmill_core::state::{HeldTimers, State, Timer, Times};
use wasmill_core::time::TimeDomain;

use super::combiner::{Global, Local};
use super::contents::{Builtin, Contents, Folding, Recording};
use super::grid::Grid;
use super::kinds::{Core, CountWindows, SessionWindows, SlidingWindows, WholeWindows};
use super::migration::WindowCoverage;
use super::settings::{Kind, Settings};
use crate::aggregate::Aggregates;

/// What a window computes.
#[derive(Clone)]
pub enum Computation {
    Aggregates(Aggregates),
    Guest(Arc<dyn WindowGuestFactory>),
}

#[derive(Clone)]
pub struct Factory {
    pub settings: Settings,
    pub computation: Computation,
    /// The fields that the input declares.
    pub fields: Vec<String>,
    pub graph_context: Arc<OnceLock<GraphContext>>,
    pub changelog_port: Arc<OnceLock<u16>>,
}

impl Factory {
    fn has_retractions(&self) -> bool {
        self.graph_context.get().is_some_and(|it| it.has_retractions)
    }

    /// What local-global aggregation works with, unless it is off or the order of rows could matter.
    fn combinable(&self) -> Option<(&Grid, &Aggregates)> {
        let Settings { kind: Kind::Grid(grid), optimize: true, early: None, timing, .. } = &self.settings
        else {
            return None;
        };
        let Computation::Aggregates(aggregates) = &self.computation else { return None };
        (timing.domain == TimeDomain::Event && Local::can_combine(aggregates)).then_some((grid, aggregates))
    }

    fn windows_of<C: Contents>(&self, contents: C, instance: &Instance) -> Box<dyn Operator> {
        let metrics = &instance.metrics;
        let changelog_port = self.settings.changelog.then_some(MAIN).or(self.changelog_port.get().copied());
        // A guest's result has no figures to leave null, so it is given whole or not at all.
        let of_guest = matches!(self.computation, Computation::Guest(_)).then_some("");
        let coverage = WindowCoverage::new(&instance.warm_up, &self.settings, of_guest.into_iter());
        let core = Core::new((contents, coverage), &self.settings, changelog_port, metrics);
        match &self.settings.kind {
            Kind::Grid(grid) if self.settings.uses_panes() => {
                self.front(SlidingWindows::new(core, grid, metrics), instance)
            }
            Kind::Grid(grid) => self.front(WholeWindows::new(core, grid, metrics), instance),
            Kind::Session(gap) => self.front(SessionWindows::new(core, gap, metrics), instance),
            Kind::Count { size, slide } => {
                self.front(CountWindows::new(core, *size, *slide, metrics), instance)
            }
        }
    }

    fn front(&self, windows: impl RowOperator + 'static, instance: &Instance) -> Box<dyn Operator> {
        // Plain state may come with combined rows that were on their way.
        let global = self
            .combinable()
            .filter(|_| !self.has_retractions() || instance.has_plain_state)
            .map(|(grid, aggregates)| Global::new(grid, aggregates, &self.fields, instance.metrics.clone()));
        let calls_guest = !matches!(&self.computation, Computation::Aggregates(all) if !all.call_user());
        let mini_batch = self.settings.optimize;
        let takes_runs = mini_batch && !instance.has_plain_state;
        WithTimers::boxed(Front { windows, global, mini_batch, takes_runs, calls_guest })
    }
}

impl OperatorFactory for Factory {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        Ok(match &self.computation {
            Computation::Aggregates(aggregates) => {
                let aggregates = aggregates.over(self.has_retractions() && !instance.has_plain_state);
                self.windows_of(Builtin::new(&aggregates, &self.settings, &instance), &instance)
            }
            Computation::Guest(guest) => match guest.open(&instance)? {
                WindowGuest::Fold(guest) => {
                    self.windows_of(Folding { guest, own_fields: self.settings.own_fields() }, &instance)
                }
                WindowGuest::Function(guest) => self.windows_of(Recording::new(guest), &instance),
            },
        })
    }

    fn combiner(&self, senders: usize, metrics: &NodeMetrics) -> Option<Box<dyn Combiner>> {
        let (grid, aggregates) = self.combinable().filter(|_| !self.has_retractions())?;
        Local::if_it_pays(Some(grid), aggregates, senders, metrics)
    }

    fn cached(&self, state: Box<dyn State>) -> Box<dyn State> {
        // A count window's timer comes due only at the end of input.
        let holds_timers = self.settings.optimize && !matches!(self.settings.kind, Kind::Count { .. });
        if holds_timers { HeldTimers::before(state) } else { state }
    }

    fn component(&self) -> Option<&Path> {
        let Computation::Guest(guest) = &self.computation else { return None };
        guest.component()
    }

    fn succeed(&self, component: &Component, shape: &mut Shape) -> Result<Box<dyn OperatorFactory>> {
        let Computation::Guest(guest) = &self.computation else { bail!("it has no component") };
        let computation = Computation::Guest(guest.succeed(component, shape)?);
        Ok(Box::new(Self { computation, ..self.clone() }))
    }
}

/// Applies the optimisations that are the same for every kind of window.
struct Front<O> {
    windows: O,
    global: Option<Global>,
    mini_batch: bool,
    takes_runs: bool,
    calls_guest: bool,
}

impl<O: RowOperator> RowOperator for Front<O> {
    #[inline]
    fn takes_runs(&self) -> bool {
        self.takes_runs && self.windows.takes_runs()
    }

    fn on_run(&mut self, run: Run<'_>, state: &mut dyn State) -> Result<usize> {
        self.windows.on_run(run, state)
    }

    #[inline(always)]
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        if !self.mini_batch {
            self.windows.settle(&mut **cx.state)?;
        }
        match &mut self.global {
            Some(global) if row.header.kind == RowKind::Partial => global.deliver(row, &mut self.windows, cx),
            _ => self.windows.on_row(row, cx),
        }
    }

    fn on_timer(&mut self, domain: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        self.windows.on_timer(domain, timer, cx)
    }

    #[inline]
    fn is_mid_row(&self) -> bool {
        self.global.as_ref().is_some_and(Global::is_mid_row)
    }

    fn calls_guest(&self) -> bool {
        self.calls_guest
    }

    fn expect_rows(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<()> {
        self.windows.expect_rows(batch, rows, cx)
    }

    fn expect_timers(&mut self, until: Times, state: &mut dyn State) -> Result<()> {
        self.windows.expect_timers(until, state)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.windows.flush(cx)
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.windows.settle(state)
    }
}
