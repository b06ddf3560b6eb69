//! The operator that a case tests, as the project's manifest defines it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use wasmill_core::batch::{Batch, Header, Origin, Row};
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;
use wasmill_core::manifest::Table;
use wasmill_core::message::alternatives;
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Node, Role};
use wasmill_core::registry::{NodeType, Registry};
use wasmill_core::time::{NO_TIME, Timestamp};
use wasmill_core::watermark::{InputTime, Stamper, Stamping, TimeSpec};
use wasmill_runtime::{Part, Pipeline};

/// The project's pipeline. Its sources and sinks are never opened.
pub struct Manifest {
    path: PathBuf,
    pipeline: Pipeline,
}

/// One operator of it.
pub struct Subject {
    pub node: Node,
    pub node_type: &'static NodeType<dyn OperatorFactory>,
    pub factory: Arc<dyn OperatorFactory>,
    /// For each input, the `time` of the nearest node upstream that has one.
    times: Vec<Option<TimeSpec>>,
    /// Its own `time`.
    output_time: Option<TimeSpec>,
}

impl Manifest {
    pub fn load(path: PathBuf, registry: &'static Registry) -> Result<Self> {
        Ok(Self { pipeline: Pipeline::load(&path, &[], registry)?, path })
    }

    /// Reads a case's `operator` and `config`. It returns `None` only after it has reported a problem.
    pub fn subject(&self, case: &Table<'_>) -> Option<Subject> {
        let config = case.table("config");
        let entries =
            config.iter().flat_map(|config| config.keys().map(|key| (key, config.optional::<Value>(key))));
        let entries: Vec<_> = entries.collect();
        let id = self.choose(case)?;
        if entries.is_empty() {
            return Subject::new(&self.pipeline, id);
        }
        let name = &self.pipeline.plan.nodes[id].name;
        let setting = |(key, value): (&str, Option<Value>)| {
            anyhow::ensure!(!key.contains('"'), "the key {key:?} can be set only in the manifest");
            let value = toml::Value::try_from(value)?.to_string().replace("${", "$${");
            Ok(format!("operators.{name}.config.\"{key}\"={value}"))
        };
        let settings: Result<Vec<_>> = entries.into_iter().map(setting).collect();
        let pipeline =
            settings.and_then(|settings| Pipeline::load(&self.path, &settings, self.pipeline.registry));
        Subject::new(&case.report("config", pipeline)?, id)
    }

    fn choose(&self, case: &Table<'_>) -> Option<usize> {
        let operators =
            self.pipeline.plan.nodes.iter().enumerate().filter(|(_, node)| node.role == Role::Operator);
        let options: Vec<_> = operators.clone().map(|(id, node)| (node.name.as_str(), id)).collect();
        if case.has("operator") {
            return case.choice("operator", &options);
        }
        let guests: Vec<_> = operators.filter(|(_, node)| node.shape.schema.code.is_some()).collect();
        if let [(only, _)] = guests[..] {
            return Some(only);
        }
        let names: Vec<_> = options.iter().map(|(name, _)| name).collect();
        let why = format!("{} operators have a component, so name the one to test", guests.len());
        case.problem("operator", why + &alternatives("", &names));
        None
    }
}

impl Subject {
    fn new(pipeline: &Pipeline, id: usize) -> Option<Self> {
        let Part::Operator(factory) = &pipeline.parts[id] else { return None };
        let plan = &pipeline.plan;
        let time_of = |input| {
            let first = plan.edges_into(id).find(|edge| usize::from(edge.input) == input);
            let mut upstream = std::iter::successors(first, |edge| plan.edges_into(edge.from.node).next());
            upstream.find_map(|edge| pipeline.times[edge.from.node].clone())
        };
        let node = plan.nodes[id].clone();
        Some(Self {
            times: (0..node.shape.inputs.len()).map(time_of).collect(),
            output_time: pipeline.times[id].clone(),
            node_type: pipeline.registry.operator(&node.kind)?,
            node,
            factory: factory.clone(),
        })
    }

    /// The time that the pipeline would give a record of this input, or [`NO_TIME`].
    pub fn time_of(&self, input: usize, record: &[u8], clock: Timestamp) -> Result<Timestamp, String> {
        let Some(spec) = &self.times[input] else { return Ok(NO_TIME) };
        let mut scanner = Scanner::new(&Vec::from_iter(spec.fields()));
        let lacks_time =
            spec.field.is_some() && !scanner.scan(record).is_ok_and(|fields| !fields[0].is_missing());
        if lacks_time { Ok(NO_TIME) } else { stamp(spec, record, clock) }
    }

    /// Why a job would make a bad record of this row of the main output, if it would.
    pub fn check_output(&self, row: &[u8], clock: Timestamp) -> Result<(), String> {
        let Some(spec) = &self.output_time else { return Ok(()) };
        stamp(spec, row, clock).map(drop)
    }
}

fn stamp(spec: &TimeSpec, value: &[u8], now: Timestamp) -> Result<Timestamp, String> {
    let mut batch = Batch::default();
    let row = Row { header: &Header::new(Origin::NONE), key: Key::NONE, value, fields: &[] };
    Scanner::new(&Vec::from_iter(spec.fields())).push_row(row, &mut batch).map_err(|bad| bad.cause)?;
    // A case's wall clock is made up, so no record is too far ahead of it.
    let stamping = &mut Stamping::new(TimeSpec { max_ahead: None, ..spec.clone() }, InputTime::default());
    let mut refusal = None;
    Stamper { stamping, keeps_times: false, now }
        .stamp_rows(&mut batch, &mut vec![0], |_, cause| refusal = Some(cause));
    refusal.map_or(Ok(batch.headers()[0].time), Err)
}
