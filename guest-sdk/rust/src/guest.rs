//! Users' typed code, behind the untyped calls that a host makes.

use std::cell::Cell;

use serde_json::{Map, Value};

use crate::call::Call;
use crate::context::Context;
use crate::error::Result;
use crate::finite;
use crate::input::{Input, Key, Raw};
use crate::operator::{Operator, Saved, Snapshot, SnapshotEntry};
use crate::parse::parse;
use crate::setup::Setup;
use crate::time::Timestamp;
use crate::window::{Aggregate, Window, WindowFunction, WindowHost};
use crate::wire::{Batch, Host, kind};

/// Opened code of any role.
pub struct Code(pub(crate) Played);

pub(crate) enum Played {
    Operator(Box<dyn AnyOperator>),
    Aggregate(Box<dyn AnyAggregate>),
    Function(AnyFunction),
}

type AnyFunction = Box<dyn Fn(&Window) -> Result>;

pub(crate) type Start = fn(&mut Setup) -> Result<Code>;

/// Code that can be exported. `Marker` only keeps the three implementations apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` must implement `Operator`, `Aggregate` or `WindowFunction` to be exported"
)]
pub trait Role<Marker> {
    /// Opens it.
    fn start(setup: &mut Setup) -> Result<Code>;
}

impl<O: Operator> Role<[(); 0]> for O {
    fn start(setup: &mut Setup) -> Result<Code> {
        setup.fields = O::Input::fields();
        Ok(Code(Played::Operator(Box::new(O::open(setup)?))))
    }
}

impl<A: Aggregate> Role<[(); 1]> for A {
    fn start(setup: &mut Setup) -> Result<Code> {
        Ok(Code(Played::Aggregate(Box::new(A::open(setup)?))))
    }
}

impl<F: WindowFunction> Role<[(); 2]> for F {
    fn start(setup: &mut Setup) -> Result<Code> {
        let function = F::open(setup)?;
        Ok(Code(Played::Function(Box::new(move |window| function.on_window(window)))))
    }
}

/// Opens the code that the config's `operator` names, with the rest of the config.
pub fn choose(setup: &mut Setup, choices: &[(&str, Start)]) -> Result<Code> {
    let mut config: Map<String, Value> = setup.config()?;
    let wanted = config.remove("operator").unwrap_or_default();
    let Some((_, start)) = choices.iter().find(|(name, _)| wanted == *name) else {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        return Err(format!("set `config.operator` to one of {}", names.join(", ")).into());
    };
    setup.config = serde_json::to_string(&config)?;
    start(setup)
}

pub(crate) trait AnyOperator {
    /// Returns how many events it handled.
    fn handle(&self, call: &Call) -> Result<u32>;
    fn snapshot(&self) -> Result<Snapshot>;
    fn take_back(&mut self, entry: Saved<'_>) -> Result;
}

impl<O: Operator> AnyOperator for O {
    fn handle(&self, call: &Call) -> Result<u32> {
        let mut index = 0;
        for event in call.batch.events() {
            if call.must_stop_before(&event) {
                break;
            }
            let cx = &Context { call, event, index };
            let record = || &call.batch.values[event.start as usize..][..event.length as usize];
            match (event.kind, event.timer()) {
                (kind::RECORD, _) => self.on_record(O::Input::decode(record(), event.input == 1)?, cx)?,
                (kind::BROADCAST, _) => self.on_broadcast(Raw(record()), cx)?,
                (_, Some(timer)) if call.has_cancelled(event.slot, timer) => {}
                (_, Some(timer)) => self.on_timer(timer, cx)?,
                (other, None) => return Err(format!("this SDK knows no event of kind {other}").into()),
            }
            index += 1;
        }
        Ok(index)
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot { entries: Vec::new(), unused: false };
        self.save(&mut snapshot).map(|()| snapshot)
    }

    fn take_back(&mut self, entry: Saved<'_>) -> Result {
        self.restore(entry)
    }
}

pub(crate) trait AnyAggregate {
    fn empty(&self) -> Result<Vec<u8>>;
    fn add_all(&self, accumulator: &[u8], records: &[Vec<u8>]) -> Result<Vec<u8>>;
    fn combine(&self, first: &[u8], second: &[u8]) -> Result<Vec<u8>>;
    fn finish(&self, accumulator: &[u8]) -> Result<Vec<u8>>;
}

fn accumulator_of<A: Aggregate>(json: &[u8]) -> Result<A::Accumulator> {
    parse(json, || "the accumulator".to_owned())
}

impl<A: Aggregate> AnyAggregate for A {
    fn empty(&self) -> Result<Vec<u8>> {
        Ok(finite::to_vec(&A::Accumulator::default())?)
    }

    fn add_all(&self, accumulator: &[u8], records: &[Vec<u8>]) -> Result<Vec<u8>> {
        let mut accumulator = accumulator_of::<A>(accumulator)?;
        for record in records {
            self.add(&mut accumulator, A::Input::decode(record, false)?)?;
        }
        Ok(finite::to_vec(&accumulator)?)
    }

    fn combine(&self, first: &[u8], second: &[u8]) -> Result<Vec<u8>> {
        let mut accumulator = accumulator_of::<A>(first)?;
        self.merge(&mut accumulator, accumulator_of::<A>(second)?)?;
        Ok(finite::to_vec(&accumulator)?)
    }

    fn finish(&self, accumulator: &[u8]) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&self.result(accumulator_of::<A>(accumulator)?)?)?)
    }
}

/// An opened component.
pub(crate) struct Guest {
    pub setup: Setup,
    pub code: Played,
    /// The size of the last command buffer for each event, as a guess at the next.
    bytes_per_event: Cell<usize>,
}

impl Guest {
    pub fn open(start: Start, config: String) -> Result<Self> {
        let mut setup = Setup::new(config);
        let Code(code) = start(&mut setup)?;
        setup.states.iter().try_for_each(|state| state.check())?;
        Ok(Self { setup, code, bytes_per_event: Cell::new(0) })
    }

    fn operator(&self) -> Result<&dyn AnyOperator> {
        let Played::Operator(operator) = &self.code else { return Err("it is not an `Operator`".into()) };
        Ok(&**operator)
    }

    pub fn aggregate(&self) -> Result<&dyn AnyAggregate> {
        let Played::Aggregate(aggregate) = &self.code else { return Err("it is not an `Aggregate`".into()) };
        Ok(&**aggregate)
    }

    pub fn on_batch(&self, host: &dyn Host, batch: Batch<'_>) -> Result<(u32, Vec<u8>)> {
        const MOST_BYTES_PER_EVENT: usize = 1024;
        let call = Call::new(host, batch, self.bytes_per_event.get() * batch.events().size_hint().0);
        let handled = self.operator()?.handle(&call);
        let mut commands = call.commands.into_inner();
        let caches = &self.setup.caches;
        let written = handled.and_then(|handled| {
            caches.iter().try_for_each(|cache| cache.write(&mut commands)).map(|()| handled)
        });
        caches.iter().for_each(|cache| cache.forget());
        let handled = written?;
        self.bytes_per_event.set(MOST_BYTES_PER_EVENT.min(commands.0.len() / handled.max(1) as usize + 8));
        Ok((handled, commands.0))
    }

    pub fn on_window(
        &self,
        host: &dyn WindowHost,
        key: &str,
        bounds: Option<(Timestamp, Timestamp)>,
    ) -> Result {
        let Played::Function(function) = &self.code else {
            return Err("it is not a `WindowFunction`".into());
        };
        function(&Window { host, key: Key(key.as_bytes()), bounds, page: Default::default() })
    }

    pub fn keeps_memory(&self) -> bool {
        self.operator().is_ok_and(|operator| !operator.snapshot().is_ok_and(|snapshot| snapshot.unused))
    }

    pub fn save(&self) -> Result<Vec<SnapshotEntry>> {
        Ok(self.operator()?.snapshot()?.entries)
    }

    pub fn restore(&mut self, entries: &[SnapshotEntry]) -> Result {
        let Played::Operator(operator) = &mut self.code else { return Err("it is not an `Operator`".into()) };
        entries.iter().try_for_each(|entry| operator.take_back(Saved(entry)))
    }
}
