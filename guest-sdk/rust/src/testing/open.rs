//! Opens code, and refuses the declarations that the host would.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::guest::{Guest, Played, Start};
use crate::metrics::Metrics;
use crate::setup::Setup;

/// The most states, outputs, metrics or fields.
const MOST_DECLARED: usize = 1000;
const MOST_NAME_BYTES: usize = 200;

pub(super) fn open(start: Start, config: String) -> Result<Guest> {
    let guest = Guest::open(start, config)?;
    if !matches!(guest.code, Played::Operator(_)) && !guest.setup.states.is_empty() {
        return Err("it declares state, which a guest inside a window cannot".into());
    }
    check_counts(&guest.setup)?;
    check_names(&guest.setup)?;
    check_states(&guest.setup)?;
    Ok(guest)
}

fn check_counts(Setup { states, outputs, metrics, fields, .. }: &Setup) -> Result<(), String> {
    let counts = [
        ("states", states.len()),
        ("outputs", outputs.len()),
        ("metrics", metrics.counters.len() + metrics.gauges.len()),
        ("fields", BTreeSet::from_iter(fields.iter().flatten()).len()),
    ];
    match counts.iter().find(|(_, count)| *count > MOST_DECLARED) {
        Some((what, _)) => Err(format!("it declares more than {MOST_DECLARED} {what}")),
        None => Ok(()),
    }
}

fn check_names(Setup { states, outputs, metrics, fields, .. }: &Setup) -> Result<(), String> {
    let Metrics { counters, gauges, .. } = metrics;
    let metrics = counters.iter().map(|(name, _)| name).chain(gauges.iter().map(|(name, _)| name));
    let names = (states.iter().map(|state| ("state", &*state.name)))
        .chain(outputs.iter().map(|name| ("output", &**name)))
        .chain(metrics.map(|name| ("metric", &**name)))
        .chain(fields.iter().flatten().map(|name| ("field", *name)));
    for (what, name) in names {
        let problem = match (what, name) {
            ("state", "@memory") | ("output", "errors" | "late") => "is reserved".to_owned(),
            ("output", _) if name.contains('.') => "must have no dot".to_owned(),
            _ if (1..=MOST_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) => continue,
            _ => format!("must be 1 to {MOST_NAME_BYTES} bytes with no control characters"),
        };
        return Err(format!("the {what} name `{name}` {problem}"));
    }
    match counters.iter().find(|(name, _)| gauges.iter().any(|(other, _)| other == name)) {
        Some((name, _)) => Err(format!("it declares `{name}` as both a counter and a gauge")),
        None => Ok(()),
    }
}

fn check_states(Setup { states, .. }: &Setup) -> Result<(), String> {
    for (index, state) in states.iter().enumerate() {
        let name = &state.name;
        return Err(match state.ttl {
            _ if states[..index].iter().any(|earlier| earlier.name == *name) => {
                format!("it declares the state `{name}` twice")
            }
            Some(_) if !state.kind.is_keyed() => {
                format!("its state `{name}` is not keyed, so it cannot expire")
            }
            Some((0, _)) => format!("the time to live of its state `{name}` must be greater than zero"),
            _ => continue,
        });
    }
    Ok(())
}
