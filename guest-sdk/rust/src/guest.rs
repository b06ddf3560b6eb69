//! Users' typed code, behind the untyped calls that a host makes.

use std::cell::Cell;
use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::batch::Batch;
use crate::call::Call;
use crate::context::Context;
use crate::error::Result;
use crate::finite;
use crate::input::{Input, Key, Raw};
use crate::operator::{Operator, Saved, Snapshot, SnapshotEntry};
use crate::parse::parse;
use crate::row::Row;
use crate::setup::Setup;
use crate::time::Timestamp;
use crate::window::{Aggregate, Window, WindowFunction, WindowHost};
use crate::wire::{Commands, Event, Failure, Host, Request, kind};

/// Opened code of any role.
pub struct Code(pub(crate) Played);

pub(crate) enum Played {
    Operator(Box<dyn AnyOperator>),
    Aggregate(Box<dyn AnyAggregate>),
    Function(AnyFunction),
}

type AnyFunction = Box<dyn Fn(&Window) -> Result>;

/// Opens some code.
pub type Start = fn(&mut Setup) -> Result<Code>;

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
        setup.fields = O::Input::fields().map(|mut names| {
            // The host gives a name one column, however often it is asked for.
            let mut seen = BTreeSet::new();
            names.retain(|&name| seen.insert(name));
            names
        });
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
    fn handle(&self, call: &Call) -> Result<u32, Failure>;
    fn snapshot(&self) -> Result<Snapshot>;
    fn take_back(&mut self, entry: Saved<'_>) -> Result;
}

/// `json` is room for the selected fields, if they must be read as JSON.
#[inline(always)]
fn handle_record<O: Operator>(operator: &O, event: &Event, cx: &Context, json: &mut Vec<u8>) -> Result {
    let right = event.input == 1;
    let record = match cx.call.row(event) {
        Some(row) => match O::Input::from_row(row, right) {
            Some(record) => record,
            None => decode_row(row, right, json)?,
        },
        None => O::Input::decode(cx.call.record(event), right)?,
    };
    operator.on_record(record, cx)
}

#[inline(never)]
fn decode_row<'a, I: Input<'a>>(row: Row<'_>, right: bool, json: &'a mut Vec<u8>) -> Result<I> {
    row.write_json(json);
    I::decode(json, right)
}

#[inline(never)]
fn handle_other<O: Operator>(operator: &O, cx: &Context) -> Result {
    let event = cx.call.request.event(cx.index);
    match (event.kind, event.timer()) {
        (kind::BROADCAST, _) => operator.on_broadcast(Raw(cx.call.record(&event)), cx),
        (_, Some(timer)) if cx.call.has_cancelled(event.slot, timer) => Ok(()),
        (_, Some(timer)) => operator.on_timer(timer, cx),
        (other, None) => Err(format!("this SDK knows no event of kind {other}").into()),
    }
}

impl<O: Operator> AnyOperator for O {
    fn handle(&self, call: &Call) -> Result<u32, Failure> {
        let mut json = Vec::new();
        let mut index = 0;
        while (index as usize) < call.request.events.len() {
            let event = call.request.event(index);
            if call.must_stop_before(&event) {
                break;
            }
            if let (Some(on_batch), kind::RECORD) = (O::ON_BATCH, event.kind) {
                let records =
                    call.request.events().skip(index as usize).take_while(|it| it.kind == kind::RECORD);
                let count = records.count();
                Batch::run(call, index, count, |batch| on_batch(self, batch))?;
                index += count as u32;
                continue;
            }
            let mark = call.begin_event();
            let cx = &Context { call, index, slot: event.slot };
            let handled = match event.kind {
                kind::RECORD => handle_record(self, &event, cx, &mut json),
                _ => handle_other(self, cx),
            };
            handled.or_else(|error| call.fail(index, mark, error))?;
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
    /// The sizes of the last command buffers for each event, as a guess at the next.
    bytes_per_event: Cell<[usize; 2]>,
}

impl Guest {
    pub fn open(start: Start, config: String) -> Result<Self> {
        let mut setup = Setup::new(config);
        let Code(code) = start(&mut setup)?;
        setup.states.iter().try_for_each(|state| state.check())?;
        Ok(Self { setup, code, bytes_per_event: Cell::default() })
    }

    fn operator(&self) -> Result<&dyn AnyOperator> {
        let Played::Operator(operator) = &self.code else { return Err("it is not an `Operator`".into()) };
        Ok(&**operator)
    }

    pub fn aggregate(&self) -> Result<&dyn AnyAggregate> {
        let Played::Aggregate(aggregate) = &self.code else { return Err("it is not an `Aggregate`".into()) };
        Ok(&**aggregate)
    }

    /// Returns how many events it handled, and the commands for its output and for its writes.
    pub fn on_columns(&self, host: &dyn Host, request: Request<'_>) -> Result<(u32, [Commands; 2]), Failure> {
        const MOST_BYTES_PER_EVENT: usize = 1024;
        let Setup { fields, metrics, caches, .. } = &self.setup;
        let room = self.bytes_per_event.get().map(|bytes| bytes * request.events.len());
        let call = Call::new(host, request, fields.as_deref(), metrics, room);
        let handled = self.operator()?.handle(&call);
        let mut writes = call.writes.into_inner();
        let written = handled.and_then(|handled| {
            caches.iter().try_for_each(|cache| cache.write(&mut writes)).map(|()| handled)
        });
        caches.iter().for_each(|cache| cache.forget());
        let handled = written?;
        let commands = [call.output.into_inner(), writes];
        let share =
            |commands: &Commands| MOST_BYTES_PER_EVENT.min(commands.0.len() / handled.max(1) as usize + 8);
        self.bytes_per_event.set(commands.each_ref().map(share));
        Ok((handled, commands))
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
        function(&Window { host, key: Key(key), bounds, page: Default::default() })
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
