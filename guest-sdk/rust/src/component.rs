//! The component's exports and imports, in the world `sdk`.

use std::cell::RefCell;
use std::marker::PhantomData;

use bindings::exports::wasmill::operator as exports;
use bindings::wasmill::operator::types::TimeDomain;
use bindings::wasmill::operator::{batch, log as host_log, metrics, output, setup, window_records};

use crate::context::Output;
use crate::error::{Result, describe};
use crate::guest::{Guest, Played, Start};
use crate::state::{Declaration, Domain, Kind};
use crate::window::WindowHost;
use crate::wire::{Batch, Host};

#[allow(missing_docs, unsafe_code, reason = "generated code")]
pub mod bindings {
    wit_bindgen::generate!({ world: "sdk", pub_export_macro: true, export_macro_name: "export_sdk" });
}

/// What `export!` says of the user's crate.
pub trait Entry {
    /// Opens the user's code.
    const START: Start;
}

/// Implements every export.
pub struct Component<E>(PhantomData<E>);

struct Instance {
    guest: Guest,
    /// The host's ids, in the order of `guest.setup`.
    counters: Vec<u32>,
    gauges: Vec<u32>,
}

thread_local! {
    static INSTANCE: RefCell<Option<Instance>> = const { RefCell::new(None) };
}

/// Runs one call from the host, and hands over its metrics if it succeeds.
fn call<T>(body: impl FnOnce(&mut Guest) -> Result<T>) -> Result<T, String> {
    INSTANCE.with_borrow_mut(|instance| {
        let Instance { guest, counters, gauges } = instance.as_mut().ok_or("`open` has not succeeded")?;
        let result = body(guest);
        for ((_, counter), &id) in guest.setup.counters.iter().zip(&*counters) {
            if let (Some(amount), Ok(_)) = (counter.take(), &result) {
                metrics::add(id, amount);
            }
        }
        for ((_, gauge), &id) in guest.setup.gauges.iter().zip(&*gauges) {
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

fn open(start: Start) -> Result<(), String> {
    // The host shows standard error with a trap. The default hook would add advice that does not apply.
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    if log::set_logger(&Imports).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let guest = Guest::open(start, setup::config()).map_err(describe)?;
    setup::declare_role(match guest.code {
        Played::Operator(_) => setup::Role::Operator,
        Played::Aggregate(_) => setup::Role::Aggregate,
        Played::Function(_) => setup::Role::WindowFunction,
    });
    let declared = &guest.setup;
    declared.states.iter().for_each(declare_state);
    for name in &declared.outputs {
        setup::declare_output(name);
    }
    if let Some(fields) = &declared.fields {
        setup::select_fields(&fields.iter().map(ToString::to_string).collect::<Vec<_>>());
    }
    let counters = declared.counters.iter().map(|(name, _)| metrics::declare_counter(name)).collect();
    let gauges = declared.gauges.iter().map(|(name, _)| metrics::declare_gauge(name)).collect();
    INSTANCE.set(Some(Instance { guest, counters, gauges }));
    Ok(())
}

impl<E: Entry> exports::lifecycle::Guest for Component<E> {
    fn open() -> Result<(), String> {
        open(E::START)
    }
}

impl<E> exports::batch_handler::Guest for Component<E> {
    fn on_batch(events: Vec<u8>, keys: Vec<u8>, values: Vec<u8>, now: i64) -> Result<(u32, Vec<u8>), String> {
        call(|guest| guest.on_batch(&Imports, Batch { events: &events, keys: &keys, values: &values, now }))
    }
}

impl<E> exports::snapshot::Guest for Component<E> {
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

impl<E> exports::migration::Guest for Component<E> {
    fn migrate(state: u32, version: u32, value: Vec<u8>) -> Result<Vec<u8>, String> {
        call(|guest| guest.setup.states[state as usize].migrate(version, &value))
    }
}

impl<E> exports::aggregate::Guest for Component<E> {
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

impl<E> exports::window_function::Guest for Component<E> {
    fn on_window(key: String, bounds: Option<(i64, i64)>) -> Result<(), String> {
        call(|guest| guest.on_window(&Imports, &key, bounds))
    }
}

/// The real host.
struct Imports;

impl Host for Imports {
    fn read_values(&self, state: u16, slot: u32) -> Vec<u8> {
        batch::read_values(state.into(), slot)
    }

    fn map_get(&self, state: u16, event: u32, key: &[u8]) -> Option<Vec<u8>> {
        batch::map_get(state.into(), event, key)
    }

    fn map_page(&self, state: u16, event: u32, start: &[u8], limit: u32) -> Vec<u8> {
        batch::map_page(state.into(), event, start, limit)
    }

    fn list_page(&self, state: u16, event: u32, cursor: u64, limit: u32) -> (Vec<u8>, Option<u64>) {
        batch::list_page(state.into(), event, cursor, limit)
    }

    fn apply(&self, commands: &[u8]) {
        batch::apply(commands);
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
