//! Drives one instance of an operator outside a job: in tests, `wasmill test` and the rehearsal of an upgrade.

use std::sync::Arc;

use anyhow::Result;

use super::{Context, Instance, Operator, OperatorFactory, Output, Progress};
use crate::batch::{Batch, Header, Row};
use crate::json::Scanner;
use crate::key::Key;
use crate::plan::{Input, Routing};
use crate::state::memory::MemoryState;
use crate::state::{OperatorStateEntry, State, Times};

const ROWS_IN_A_CALL: usize = 1024;

/// An operator with all that a task would keep for it.
pub struct Harness {
    /// The instance.
    pub operator: Box<dyn Operator>,
    /// Its keyed state.
    pub state: Box<dyn State>,
    /// Batches raise the watermark, and the caller sets the wall clock.
    pub now: Times,
    /// What the last call emitted.
    pub out: Output,
}

impl Harness {
    /// A harness for an instance that is open already.
    pub fn new(operator: Box<dyn Operator>, state: Box<dyn State>, now: Times) -> Self {
        Self { operator, state, now, out: Output::new(ROWS_IN_A_CALL, Arc::default()) }
    }

    /// Opens an instance with the state that [`Harness::snapshot`] gave. The default is no state.
    pub fn open(
        factory: &dyn OperatorFactory,
        name: &str,
        (keyed, operator_state): (MemoryState, Vec<OperatorStateEntry>),
        now: Times,
    ) -> Result<Self> {
        let instance = Instance { name: name.to_owned(), operator_state, ..Instance::default() };
        Ok(Self::new(factory.open(instance)?, factory.cached(Box::new(keyed)), now))
    }

    /// Calls the operator once, with the rows from number `from` on.
    pub fn call(&mut self, batch: &Batch, from: usize) -> Result<Progress> {
        self.out.batch.clear();
        let mut cx = Context { state: &mut self.state, out: &mut self.out, now: self.now };
        let progress = cx.call(&mut *self.operator, batch, from)?;
        self.now = cx.now;
        Ok(progress)
    }

    /// Has the operator handle all of `batch`, through its pauses. `take` gets the output of each call.
    pub fn process(&mut self, batch: &Batch, mut take: impl FnMut(&mut Batch) -> Result<()>) -> Result<()> {
        let mut progress = Progress::Paused(0);
        while let Progress::Paused(from) = progress {
            progress = self.call(batch, from)?;
            take(&mut self.out.batch)?;
        }
        Ok(())
    }

    /// Has the operator emit some of the results that it holds back, and returns whether it had any.
    pub fn release(&mut self) -> Result<bool> {
        self.out.batch.clear();
        let had_any = self.operator.holds_until().is_some();
        self.operator.release(&mut Context { state: &mut self.state, out: &mut self.out, now: self.now })?;
        Ok(had_any)
    }

    /// The keyed state, read back from a real snapshot's files, and the operator state.
    pub fn snapshot(&mut self) -> Result<(MemoryState, Vec<OperatorStateEntry>)> {
        self.operator.settle(&mut *self.state)?;
        let operator_state = self.operator.operator_state()?;
        let mut keyed = MemoryState::default();
        self.state.snapshot()?.read_entries(&mut |entry| <dyn State>::load(&mut keyed, entry))?;
        Ok((keyed, operator_state))
    }

    /// Adds a record to `batch` with the key and the fields that `input` asks for, or says why it is a bad one.
    pub fn push(batch: &mut Batch, input: &Input, header: Header, value: &[u8]) -> Result<(), String> {
        let mut key = Vec::new();
        if let Routing::Keyed(paths) = &input.routing
            && !paths.is_empty()
        {
            let mut scanner = Scanner::new(paths);
            let spans = scanner.scan(value).map_err(|error| error.to_string())?;
            let fields = paths.iter().zip(spans).map(|(path, span)| (path.as_str(), span.of(value)));
            input.null_key.write_key(fields, value, &mut key)?;
        }
        let row = Row { header: &header, key: Key::new(&key), value, fields: &[] };
        Scanner::new(&input.fields).push_row(row, batch).map_err(|bad| bad.cause)
    }
}
