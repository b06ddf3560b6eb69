//! Makes the call for a plan through whichever interface the guest has, and takes its commands.

use wasmtime::Store;

use crate::column::lent;
use crate::declared::Interface;
use crate::exports::{Answer, EventFailure, Exports};
use crate::host::Host;
use crate::imports::wit::types::TimeDomain;
use crate::plan::{EventKind, Plan};
use crate::transaction::When;

/// Returns how many events the guest has handled. If it fails and names the event at fault, that goes to `culprit`.
pub fn call(
    store: &mut Store<Host>,
    exports: &Exports,
    plan: &Plan,
    culprit: &mut Option<usize>,
) -> wasmtime::Result<Answer<usize>> {
    let handled = match store.data().transaction.cells.declared.interface {
        Interface::Record => call_for_record(store, exports, plan)?.map(|()| 1),
        Interface::Batch => call_for_batch(store, exports, plan)?,
        Interface::Column => {
            call_for_columns(store, exports, plan)?.map_err(|EventFailure { event, message }| {
                *culprit = event.map(|event| event as usize).filter(|&event| event < plan.events.len());
                message
            })
        }
    };
    Ok(match handled {
        Ok(handled) => Ok(store.data_mut().transaction.check_handled(handled)?),
        Err(message) => Err(message),
    })
}

fn call_for_columns(
    store: &mut Store<Host>,
    exports: &Exports,
    plan: &Plan,
) -> wasmtime::Result<Result<u32, EventFailure>> {
    let fields = plan.fields.iter().map(lent).collect::<Result<Vec<_>, _>>()?;
    let arguments = (&plan.encoded_events[..], lent(&plan.keys)?, &fields[..], &plan.values[..], plan.now);
    let (handled, commands) = match exports.on_columns.call(store, arguments)? {
        Ok(outcome) => outcome,
        Err(failure) => return Ok(Err(failure)),
    };
    let transaction = &mut store.data_mut().transaction;
    commands.into_iter().try_for_each(|commands| transaction.take_all(commands, When::AtEnd))?;
    Ok(Ok(handled))
}

fn call_for_batch(store: &mut Store<Host>, exports: &Exports, plan: &Plan) -> wasmtime::Result<Answer<u32>> {
    let answer =
        exports.on_batch.call(store, (&plan.encoded_events, &plan.packed_keys(), &plan.values, plan.now))?;
    if let Ok((_, commands)) = &answer {
        store.data_mut().transaction.take_buffer(commands, When::AtEnd)?;
    }
    Ok(answer.map(|(handled, _)| handled))
}

fn call_for_record(store: &mut Store<Host>, exports: &Exports, plan: &Plan) -> wasmtime::Result<Answer<()>> {
    let event = &plan.events[0];
    let key = std::str::from_utf8(plan.owner(event.slot).key.bytes)?;
    match event.kind {
        EventKind::EventTimer => exports.on_timer.call(store, (key, TimeDomain::Event, event.time)),
        EventKind::ProcessingTimer => exports.on_timer.call(store, (key, TimeDomain::Processing, event.time)),
        EventKind::Broadcast => exports.on_broadcast.call(store, (&plan.values,)),
        EventKind::Record => {
            exports.on_record.call(store, (key, &plan.values, event.time, event.input.into()))
        }
    }
}
