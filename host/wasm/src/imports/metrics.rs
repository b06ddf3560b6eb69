//! `metrics`: a guest's own figures, which change only when a call succeeds.

use std::sync::Arc;

use wasmill_core::metrics::{Counter, Gauge};
use wasmtime::{Result, bail, ensure};

use super::setup::check_name;
use super::wit::metrics;
use crate::declared::MetricSpec;
use crate::host::Host;

/// A guest's figures, each with what the present call has done to it.
#[derive(Default)]
pub struct Figures(Vec<Figure>);

enum Figure {
    Counter(Arc<Counter>, Option<u64>),
    Gauge(Arc<Gauge>, Option<f64>),
}

impl Figures {
    /// Ends a call, whose changes count only if it `succeeded`.
    pub fn settle(&mut self, succeeded: bool) {
        for figure in &mut self.0 {
            match figure {
                Figure::Counter(counter, added) => {
                    added.take().filter(|_| succeeded).into_iter().for_each(|amount| counter.add(amount));
                }
                Figure::Gauge(gauge, set) => {
                    set.take().filter(|_| succeeded).into_iter().for_each(|value| gauge.set(value));
                }
            }
        }
    }
}

impl Host {
    fn declare_metric(&mut self, new: MetricSpec) -> Result<u32> {
        let specs = &mut self.declaring()?.metrics;
        if let Some(index) = specs.iter().position(|old| old.name == new.name) {
            ensure!(specs[index] == new, "it declares `{}` as both a counter and a gauge", new.name);
            return Ok(index as u32);
        }
        check_name("metric", &new.name, specs.len())?;
        let name = new.name.clone();
        let is_gauge = new.is_gauge;
        specs.push(new);
        self.figures.0.push(match is_gauge {
            true => Figure::Gauge(self.reports.metrics.gauge(&name), None),
            false => Figure::Counter(self.reports.metrics.counter(&name), None),
        });
        Ok(self.figures.0.len() as u32 - 1)
    }
}

impl metrics::Host for Host {
    fn declare_counter(&mut self, name: String) -> Result<u32> {
        self.declare_metric(MetricSpec { name, is_gauge: false })
    }

    fn declare_gauge(&mut self, name: String) -> Result<u32> {
        self.declare_metric(MetricSpec { name, is_gauge: true })
    }

    fn add(&mut self, counter: u32, amount: u64) -> Result<()> {
        let Some(Figure::Counter(_, added)) = self.figures.0.get_mut(counter as usize) else {
            bail!("it named the unknown counter {counter}")
        };
        *added = Some(added.unwrap_or(0).saturating_add(amount));
        Ok(())
    }

    fn set(&mut self, gauge: u32, value: f64) -> Result<()> {
        let Some(Figure::Gauge(_, set)) = self.figures.0.get_mut(gauge as usize) else {
            bail!("it named the unknown gauge {gauge}")
        };
        *set = Some(value);
        Ok(())
    }
}
