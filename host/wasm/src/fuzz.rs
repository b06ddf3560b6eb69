//! Whatever a guest hands over is either refused and undone, or carried out without a failure.

use std::sync::Arc;

use fastrand::Rng;
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::key::Key;
use wasmill_core::operator::{Output, Reject};
use wasmill_core::state::Times;
use wasmill_core::time::{NO_TIME, TimeDomain};
use wasmill_core::values::Values;
use wasmill_fuzz::{fuzz, mutate};

use crate::column::owned;
use crate::command::Command;
use crate::declared::{Access, Declared, Interface, StateKind, StateSpec};
use crate::imports::wit::columns::Commands;
use crate::plan::{Cursor, Planner, Wiring};
use crate::settings::Limits;
use crate::transaction::{Transaction, When};

const KINDS: [StateKind; 5] =
    [StateKind::Value, StateKind::Map, StateKind::List, StateKind::SplitList, StateKind::Broadcast];
/// Three records, and then one of the broadcast.
const KEYS: [&[u8]; 4] = [b"1", b"2", b"1", b""];
/// Each code with a target that it takes.
const VALID: [(u32, u32); 13] =
    [(0, 0), (0, 1), (1, 0), (2, 0), (2, 1), (2, 2), (3, 1), (4, 1), (5, 2), (5, 3), (6, 0), (7, 1), (8, 0)];

fn transaction(interface: Interface, out: &mut Output) -> Transaction {
    let mut states = Vec::from(KINDS.map(|kind| StateSpec::new(kind.name().to_owned(), kind)));
    states[1].ttl = Some((TimeDomain::Processing, 10));
    let declared =
        Arc::new(Declared { states, outputs: vec!["side".to_owned()], interface, ..Declared::default() });
    let mut batch = Batch::default();
    for key in KEYS {
        let header = Header { time: 5, port: key.is_empty().into(), ..Header::new(Origin::NONE) };
        batch.push_with(header, Key::new(key), [], |value| value.extend(b"{}"));
    }
    let mut planner = Planner::new(Wiring { is_keyed: true, broadcast_port: Some(1) }, &declared);
    let mut transaction = Transaction::new(declared, Limits::default(), None);
    let cursor = Cursor { batch: &batch, row: 0, due_by: 0 };
    let now = Times { event: NO_TIME, processing: 0 };
    let plan = Arc::make_mut(&mut transaction.plan);
    let state = &mut *transaction.cells.stores.keyed.state;
    planner.fill(plan, (KEYS.len(), KEYS.len()), &cursor, now, state, out).unwrap();
    transaction
}

fn valid_commands(rng: &mut Rng, buffer: &mut Vec<u8>) {
    for event in 0..KEYS.len() as u32 {
        for _ in 0..rng.u8(..3) {
            let (code, target) = if event == 3 { (3, 4) } else { rng.choice(VALID).unwrap() };
            let (a, b) = (if code >= 6 { 8 } else { rng.u32(..3) }, if code == 3 { rng.u32(..3) } else { 0 });
            buffer.extend([code | target << 16, event, a, b].map(u32::to_le_bytes).as_flattened());
            buffer.extend((0..a + b).map(|_| rng.u8(..2)));
        }
    }
}

/// All that a guest can read.
fn contents(transaction: &mut Transaction) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for event in 0..3 {
        found.extend(transaction.get(0, Access::Value, event, &[]).unwrap());
        for map in [1, 4] {
            transaction
                .map_page(map, event, &[], 100, |key, value| found.push([key, b"=", value].concat()))
                .unwrap();
        }
        for list in [2, 3] {
            transaction.list_page(list, event, 0, 100, |value| found.push(value.to_vec())).unwrap();
        }
    }
    found
}

fn assert_is_the_guests_fault<T>(result: Result<T, Reject>) -> bool {
    assert!(!matches!(result, Err(Reject::Failed(_))), "{:?}", result.err());
    result.is_ok()
}

/// Reads with arguments that are mostly near the valid ones.
fn read_wildly(transaction: &mut Transaction, rng: &mut Rng) {
    let mut number = || rng.choice([0, 0, 1, 1, 2, 2, 3, 4, 5, u32::MAX]).unwrap();
    let state = number();
    let event = number();
    let limit = number();
    let cursor = u64::from(number()) * 0x1_0000_0001;
    let key = vec![0xff; (number() as usize).min(70_000)];
    assert_is_the_guests_fault(transaction.read_values(state, event));
    assert_is_the_guests_fault(transaction.value_column(state, event));
    assert_is_the_guests_fault(transaction.entry_columns(state, event, &key));
    assert_is_the_guests_fault(transaction.page_columns(state, event, &key, limit));
    assert_is_the_guests_fault(transaction.get(state, Access::Map, event, &key));
    assert_is_the_guests_fault(transaction.map_page(state, event, &key, limit, |_, _| {}));
    assert_is_the_guests_fault(transaction.list_page(state, event, cursor, limit, |_| {}));
}

#[test]
fn fuzz_command_buffers() {
    fuzz("command buffers", 5000, |rng, buffer| {
        let out = &mut Output::new(1024, Arc::default());
        let transaction = &mut transaction(Interface::Batch, out);
        valid_commands(rng, buffer);
        transaction.begin();
        transaction.take_buffer(buffer, When::AtEnd).and_then(|()| transaction.commit(out)).unwrap();
        let before = contents(transaction);

        buffer.clear();
        valid_commands(rng, buffer);
        mutate(buffer, &[], rng);
        transaction.begin();
        // The start of the buffer is applied in mid-call, and the rest is the call's result.
        let mut rest = &buffer[..];
        let applied = rng.u8(..4);
        let handled = rng.choice([4, 4, 4, 4, 3, 0, 5]).unwrap();
        let given = (0..applied)
            .try_for_each(|_| Command::read(&mut rest)?.map_or(Ok(()), |it| transaction.give(it)));
        read_wildly(transaction, rng);
        let taken = given.and_then(|()| transaction.take_buffer(rest, When::AtEnd));
        let is_accepted = assert_is_the_guests_fault(taken.and_then(|()| transaction.check_handled(handled)));
        if is_accepted {
            transaction.commit(out).unwrap();
            contents(transaction);
        } else {
            transaction.roll_back().unwrap();
            assert_eq!(contents(transaction), before);
        }
        is_accepted
    });
}

/// Commands by column, mostly valid ones.
fn table(rng: &mut Rng, heads: &mut Vec<u8>) -> Commands {
    let mut columns = [Values::default(), Values::default()];
    for event in 0..3 {
        for _ in 0..rng.u8(..3) {
            let (code, target) = rng.choice([&VALID[..], &[(9, 1), (10, 0)]].concat()).unwrap();
            heads.extend([code | target << 16, event].map(u32::to_le_bytes).as_flattened());
            let texts: &[&str] =
                if (6..=8).contains(&code) { &["5"] } else { &["5", "null", "0.5", "\"a\"", "[{}]"] };
            columns
                .iter_mut()
                .for_each(|column| column.push_json(rng.choice(texts).unwrap().as_bytes(), None));
        }
    }
    let mut columns = Vec::from(columns.map(|column| owned(column).unwrap()));
    match rng.u8(..6) {
        0 => mutate(heads, &[], rng),
        1 => mutate(&mut columns[0].ends, &[], rng),
        2 => columns.truncate(rng.usize(..2)),
        3 => columns[1].text = columns[1].text.replace('5', "\""),
        _ => {}
    }
    Commands {
        buffer: Vec::new(),
        heads: heads.clone(),
        columns,
        names: vec!["n".to_owned(); rng.usize(..7) / 3],
    }
}

#[test]
fn fuzz_commands_by_column() {
    fuzz("commands by column", 5000, |rng, heads| {
        let out = &mut Output::new(1024, Arc::default());
        let transaction = &mut transaction(Interface::Column, out);
        transaction.begin();
        let when = if rng.bool() { When::MidCall } else { When::AtEnd };
        let taken = transaction.take_all(table(rng, heads), when);
        read_wildly(transaction, rng);
        let is_accepted = assert_is_the_guests_fault(taken.and_then(|()| transaction.check_handled(4)));
        if is_accepted {
            transaction.commit(out).unwrap();
            // Whatever was stored can be read as a column again.
            transaction.value_column(0, 0).unwrap();
            transaction.page_columns(2, 0, &[], 100).map(drop).unwrap();
        } else {
            transaction.roll_back().unwrap();
            assert!(contents(transaction).is_empty());
        }
        is_accepted
    });
}
