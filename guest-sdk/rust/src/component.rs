//! The component's exports and imports, in the world `sdk`.

use std::cell::RefCell;

use bindings::exports::wasmill::operator as exports;
use bindings::wasmill::operator::types::TimeDomain;
use bindings::wasmill::operator::{
    column_state, columns, log as host_log, metrics, output, setup, window_records,
};

use crate::column::{self, Column};
use crate::context::Output;
use crate::error::{Result, describe};
use crate::function::{self, Function, Type};
use crate::guest::{Guest, Played, Start};
use crate::state::{Declaration, Domain, Kind};
use crate::window::WindowHost;
use crate::wire::{Host, Page, Request};

#[allow(unsafe_code, reason = "generated code")]
mod bindings {
    use super::Component;

    wit_bindgen::generate!({ world: "sdk" });
    export!(Component);
}

/// Implements every export.
struct Component;

/// Something that the user's crate exports. The macros register each from a constructor, so that no list is needed.
pub enum Export {
    /// What `export!` names.
    Code(Start),
    /// A plain function.
    Function(Function),
}

struct Instance {
    guest: Guest,
    /// The host's ids, in the order of `guest.setup`.
    counters: Vec<u32>,
    gauges: Vec<u32>,
}

thread_local! {
    static INSTANCE: RefCell<Option<Instance>> = const { RefCell::new(None) };
    static EXPORTS: RefCell<Vec<&'static Export>> = const { RefCell::new(Vec::new()) };
    /// In the order of their numbers.
    static FUNCTIONS: RefCell<Vec<&'static Function>> = const { RefCell::new(Vec::new()) };
}

/// Adds an export, once however often the constructors run.
pub fn register(export: &'static Export) {
    EXPORTS.with_borrow_mut(|exports| {
        if !exports.iter().any(|&known| std::ptr::eq(known, export)) {
            exports.push(export);
        }
    });
}

/// Sets up panics and logs in a new instance.
fn prepare() {
    // The host shows standard error with a trap. The default hook would add advice that does not apply.
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    if log::set_logger(&Imports).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
}

/// Runs one call from the host, and hands over its metrics if it succeeds.
fn call<T>(body: impl FnOnce(&mut Guest) -> Result<T>) -> Result<T, String> {
    INSTANCE.with_borrow_mut(|instance| {
        let Instance { guest, counters, gauges } = instance.as_mut().ok_or("`open` has not succeeded")?;
        let result = body(guest);
        for ((_, counter), &id) in guest.setup.metrics.counters.iter().zip(&*counters) {
            if let (Some(amount), Ok(_)) = (counter.take(), &result) {
                metrics::add(id, amount);
            }
        }
        for ((_, gauge), &id) in guest.setup.metrics.gauges.iter().zip(&*gauges) {
            if let (Some(value), Ok(_)) = (gauge.take(), &result) {
                metrics::set(id, value);
            }
        }
        result.map_err(describe)
    })
}

fn declare_state(state: &Declaration) {
    let kind = match state.kind {
        Kind::Value => setup::StateKind::Value,
        Kind::List => setup::StateKind::List,
        Kind::Map => setup::StateKind::Map,
        Kind::Reducing => setup::StateKind::Reducing,
        Kind::Aggregating => setup::StateKind::Aggregating,
        Kind::SplitList => setup::StateKind::SplitList,
        Kind::UnionList => setup::StateKind::UnionList,
        Kind::Broadcast => setup::StateKind::Broadcast,
    };
    let id = setup::declare_state(&state.name, kind);
    match state.ttl {
        Some((millis, Domain::Event)) => setup::set_ttl(id, millis, TimeDomain::Event),
        Some((millis, Domain::Processing)) => setup::set_ttl(id, millis, TimeDomain::Processing),
        None => {}
    }
    if state.version > 0 {
        setup::set_version(id, state.version.into(), state.oldest().into());
    }
}

fn open() -> Result<(), String> {
    prepare();
    let code = |export: &Export| if let Export::Code(start) = export { Some(*start) } else { None };
    let start = match Vec::from_iter(EXPORTS.take().into_iter().filter_map(code))[..] {
        [start] => start,
        [] => return Err("it has no operator: its crate does not call `wasmill_sdk::export!`".to_owned()),
        _ => {
            return Err(
                "its crate calls `wasmill_sdk::export!` twice; name all operators in one call".to_owned()
            );
        }
    };
    let guest = Guest::open(start, setup::config()).map_err(describe)?;
    setup::declare_role(match guest.code {
        Played::Operator(_) => setup::Role::Operator,
        Played::Aggregate(_) => setup::Role::Aggregate,
        Played::Function(_) => setup::Role::WindowFunction,
    });
    let declared = &guest.setup;
    if let Played::Operator(_) = guest.code {
        setup::use_packed_values();
    }
    declared.states.iter().for_each(declare_state);
    for name in &declared.outputs {
        setup::declare_output(name);
    }
    if let Some(fields) = &declared.fields {
        setup::select_fields(&fields.iter().map(ToString::to_string).collect::<Vec<_>>());
    }
    let counters = declared.metrics.counters.iter().map(|(name, _)| metrics::declare_counter(name)).collect();
    let gauges = declared.metrics.gauges.iter().map(|(name, _)| metrics::declare_gauge(name)).collect();
    INSTANCE.set(Some(Instance { guest, counters, gauges }));
    Ok(())
}

impl exports::lifecycle::Guest for Component {
    fn open() -> Result<(), String> {
        open()
    }
}

const KINDS: [(column::Kind, columns::ColumnKind); 5] = [
    (column::Kind::Integer, columns::ColumnKind::Integer),
    (column::Kind::Float, columns::ColumnKind::Float),
    (column::Kind::Text, columns::ColumnKind::Text),
    (column::Kind::Json, columns::ColumnKind::Json),
    (column::Kind::Binary, columns::ColumnKind::Binary),
];

fn received(columns::Column { kind, gaps, data, text, ends }: columns::Column) -> Column {
    Column { kind: KINDS[kind as usize].0, gaps, data, text, ends }
}

fn sent(Column { kind, gaps, data, text, ends }: Column) -> columns::Column {
    columns::Column { kind: KINDS[kind as usize].1, gaps, data, text, ends }
}

fn commands(buffer: Vec<u8>) -> columns::Commands {
    columns::Commands { buffer, heads: Vec::new(), columns: Vec::new(), names: Vec::new() }
}

impl exports::column_handler::Guest for Component {
    fn on_columns(
        events: Vec<u8>,
        keys: columns::Column,
        fields: Vec<columns::Column>,
        records: Vec<u8>,
        now: i64,
    ) -> Result<(u32, Vec<columns::Commands>), exports::column_handler::Failure> {
        let keys = &received(keys);
        let fields = &Vec::from_iter(fields.into_iter().map(received));
        let request = Request { events: events.as_chunks().0, keys, fields, records: &records, now };
        let mut event = None;
        let outcome = call(|guest| {
            guest.on_columns(&Imports, request).map_err(|failure| {
                event = failure.event;
                failure.error
            })
        });
        let (handled, buffers) =
            outcome.map_err(|message| exports::column_handler::Failure { event, message })?;
        Ok((handled, buffers.map(|buffer| commands(buffer.0)).into()))
    }
}

fn signature(function: &Function) -> exports::functions::Signature {
    use exports::functions::{Field, FunctionKind, Signature, ValueType};
    let field = |(name, Type { kind, is_nullable }): (&&str, Type)| Field {
        name: (*name).to_owned(),
        value_type: match kind {
            function::ValueKind::Boolean => ValueType::Boolean,
            function::ValueKind::Integer => ValueType::Integer,
            function::ValueKind::Float => ValueType::Float,
            function::ValueKind::Text => ValueType::Text,
            function::ValueKind::Any => ValueType::Any,
        },
        nullable: is_nullable,
    };
    let [parameters, results] = (function.types)();
    Signature {
        name: function.name.to_owned(),
        kind: match function.kind {
            function::Kind::Scalar => FunctionKind::Scalar,
            function::Kind::Table => FunctionKind::Table,
            function::Kind::Aggregate(_) => FunctionKind::Aggregate,
        },
        parameters: function.parameters.iter().zip(parameters).map(field).collect(),
        results: function.results.iter().zip(results).map(field).collect(),
    }
}

impl exports::functions::Guest for Component {
    fn signatures() -> Result<Vec<exports::functions::Signature>, String> {
        prepare();
        let function =
            |export: &'static Export| if let Export::Function(it) = export { Some(it) } else { None };
        let mut functions =
            EXPORTS.with_borrow(|all| Vec::from_iter(all.iter().copied().filter_map(function)));
        functions.sort_by_key(|function| function.place);
        let signatures = functions.iter().copied().map(signature).collect();
        FUNCTIONS.set(functions);
        Ok(signatures)
    }

    fn call(
        function: u32,
        rows: u32,
        arguments: Vec<columns::Column>,
    ) -> Result<exports::functions::Returned, String> {
        let function = FUNCTIONS.with_borrow(|functions| functions[function as usize]);
        let function::Returned { counts, columns, failures } =
            function.call(rows as usize, arguments.into_iter().map(received).collect());
        Ok(exports::functions::Returned {
            counts,
            columns: columns.into_iter().map(sent).collect(),
            failures,
        })
    }

    fn merge(function: u32, accumulators: String, finish: bool) -> Result<String, String> {
        FUNCTIONS
            .with_borrow(|functions| functions[function as usize])
            .merge(&accumulators, finish)
            .map_err(describe)
    }
}

impl exports::snapshot::Guest for Component {
    fn keeps_memory() -> bool {
        INSTANCE
            .with_borrow(|instance| instance.as_ref().is_some_and(|instance| instance.guest.keeps_memory()))
    }

    fn save() -> Result<Vec<exports::snapshot::Entry>, String> {
        let entries = call(|guest| guest.save())?;
        Ok(entries.into_iter().map(|(key, value)| exports::snapshot::Entry { key, value }).collect())
    }

    fn restore(entries: Vec<exports::snapshot::Entry>) -> Result<(), String> {
        let entries: Vec<_> = entries.into_iter().map(|entry| (entry.key, entry.value)).collect();
        call(|guest| guest.restore(&entries))
    }
}

impl exports::migration::Guest for Component {
    fn migrate(state: u32, version: u32, value: Vec<u8>) -> Result<Vec<u8>, String> {
        call(|guest| guest.setup.states[state as usize].migrate(version, &value))
    }
}

impl exports::aggregate::Guest for Component {
    fn create() -> Result<Vec<u8>, String> {
        call(|guest| guest.aggregate()?.empty())
    }

    fn add(accumulator: Vec<u8>, records: Vec<Vec<u8>>) -> Result<Vec<u8>, String> {
        call(|guest| guest.aggregate()?.add_all(&accumulator, &records))
    }

    fn merge(first: Vec<u8>, second: Vec<u8>) -> Result<Vec<u8>, String> {
        call(|guest| guest.aggregate()?.combine(&first, &second))
    }

    fn result(accumulator: Vec<u8>) -> Result<Vec<u8>, String> {
        call(|guest| guest.aggregate()?.finish(&accumulator))
    }
}

impl exports::window_function::Guest for Component {
    fn on_window(key: String, bounds: Option<(i64, i64)>) -> Result<(), String> {
        call(|guest| guest.on_window(&Imports, &key, bounds))
    }
}

/// The real host.
struct Imports;

impl Host for Imports {
    fn read_values(&self, state: u16, slot: u32) -> Column {
        received(column_state::read_values(state.into(), slot))
    }

    fn read_entries(&self, state: u16, event: u32, key: &[u8]) -> (Column, Column) {
        let (keys, values) = column_state::read_entries(state.into(), event, key);
        (received(keys), received(values))
    }

    fn read_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Page {
        let page = column_state::read_page(state.into(), event, start, limit);
        Page {
            groups: page.groups,
            keys: received(page.keys),
            values: received(page.values),
            next: page.next,
        }
    }

    fn apply(&self, buffer: &[u8]) {
        column_state::apply(&[commands(buffer.to_vec())]);
    }
}

impl WindowHost for Imports {
    fn next_page(&self) -> Vec<Vec<u8>> {
        window_records::next_page()
    }

    fn emit(&self, output: Output, record: &[u8]) {
        output::emit(output.0.into(), record);
    }
}

impl log::Log for Imports {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, line: &log::Record<'_>) {
        let level = match line.level() {
            log::Level::Error => host_log::Level::Error,
            log::Level::Warn => host_log::Level::Warn,
            log::Level::Info => host_log::Level::Info,
            log::Level::Debug | log::Level::Trace => host_log::Level::Debug,
        };
        host_log::write(level, &line.args().to_string());
    }

    fn flush(&self) {}
}
