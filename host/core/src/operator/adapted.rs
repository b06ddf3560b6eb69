//! Fits a new version of an operator into a graph that was wired for the old one.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::{Context, Held, Instance, Operator, OperatorFactory, Progress};
use crate::batch::{BadRecord, Batch};
use crate::json::Scanner;
use crate::plan::{FIRST_SIDE_OUTPUT, Shape};
use crate::state::{OperatorStateEntry, State};

/// A component's bytes.
pub struct Component {
    /// Where they were read, for messages.
    pub path: PathBuf,
    /// The bytes.
    pub wasm: Vec<u8>,
}

/// What tells one component from another.
pub fn hash_of(wasm: &[u8]) -> String {
    blake3::hash(wasm).to_hex()[..32].to_owned()
}

/// An operator that selects other fields, or declares other outputs, than the graph has for it.
pub struct Adapted {
    factory: Box<dyn OperatorFactory>,
    /// For each input, the fields that it now reads, if any input's differ.
    fields: Option<Vec<Vec<String>>>,
    /// For each of its side outputs, the port in the graph. One that is new has a port that nothing reads.
    ports: Vec<u16>,
}

struct Adapter {
    operator: Box<dyn Operator>,
    /// For each input, what finds its fields.
    scanners: Option<Vec<Scanner>>,
    ports: Vec<u16>,
    /// The rest of the task's batch, with the new fields.
    rescanned: Batch,
    /// The place in the task's batch of each of those rows.
    places: Vec<usize>,
    /// The rows that cannot be scanned, with their places. Each is reported once the operator is past it.
    unreadable: VecDeque<(usize, BadRecord)>,
    /// Where in `rescanned` the operator paused.
    paused_at: Option<usize>,
}

impl Adapted {
    /// `factory`, whose shape is `new`, in the shape `old`.
    pub fn to(old: &Shape, new: &Shape, factory: Box<dyn OperatorFactory>) -> Arc<dyn OperatorFactory> {
        let fields =
            |shape: &Shape| shape.inputs.iter().map(|input| input.fields.clone()).collect::<Vec<_>>();
        let fields = Some(fields(new)).filter(|new| *new != fields(old));
        if fields.is_none() && new.side_outputs == old.side_outputs {
            return factory.into();
        }
        let port = |(own, name): (usize, &String)| {
            let known = old.side_outputs.iter().position(|known| known == name);
            FIRST_SIDE_OUTPUT + known.unwrap_or(old.side_outputs.len() + own) as u16
        };
        Arc::new(Self { factory, fields, ports: new.side_outputs.iter().enumerate().map(port).collect() })
    }

    fn wrap(&self, operator: Box<dyn Operator>) -> Box<dyn Operator> {
        let scanners = |inputs: &Vec<Vec<_>>| inputs.iter().map(|paths| Scanner::new(paths)).collect();
        Box::new(Adapter {
            operator,
            scanners: self.fields.as_ref().map(scanners),
            ports: self.ports.clone(),
            rescanned: Batch::default(),
            places: Vec::new(),
            unreadable: VecDeque::new(),
            paused_at: None,
        })
    }
}

impl OperatorFactory for Adapted {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        Ok(self.wrap(self.factory.open(instance)?))
    }

    fn open_shadow(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        Ok(self.wrap(self.factory.open_shadow(instance)?))
    }
}

impl Adapter {
    fn process_rescanned(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        let Some(scanners) = &mut self.scanners else { return self.operator.process(batch, from, cx) };
        if self.paused_at.is_none() {
            self.rescanned.clear();
            self.places.clear();
            self.rescanned.watermark = batch.watermark;
            for (place, row) in batch.rows().enumerate().skip(from) {
                match scanners[usize::from(row.header.port)].push_row(row, &mut self.rescanned) {
                    Ok(()) => self.places.push(place),
                    Err(bad) => self.unreadable.push_back((place, bad)),
                }
            }
        }
        let progress = self.operator.process(&self.rescanned, self.paused_at.take().unwrap_or(0), cx)?;
        if let Progress::Paused(next) = progress {
            self.paused_at = Some(next);
        }
        let reached = self.paused_at.and_then(|next| self.places.get(next).copied()).unwrap_or(batch.len());
        while let Some((_, bad)) = self.unreadable.pop_front_if(|(place, _)| *place < reached) {
            cx.out.batch.bad.push(bad);
        }
        Ok(self.paused_at.map_or(Progress::Done, |_| Progress::Paused(reached)))
    }
}

impl Operator for Adapter {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        let earlier = cx.out.batch.len();
        let progress = self.process_rescanned(batch, from, cx)?;
        for header in cx.out.batch.headers_mut().skip(earlier) {
            if let Some(side) = header.port.checked_sub(FIRST_SIDE_OUTPUT) {
                header.port = self.ports[usize::from(side)];
            }
        }
        Ok(progress)
    }

    fn is_mid_event(&self) -> bool {
        self.operator.is_mid_event()
    }

    fn is_waiting(&self) -> bool {
        self.operator.is_waiting()
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.operator.settle(state)
    }

    fn operator_state(&mut self) -> Result<Vec<OperatorStateEntry>> {
        self.operator.operator_state()
    }

    fn try_migration(&mut self, held: Held<'_>) -> Result<bool> {
        self.operator.try_migration(held)
    }
}
