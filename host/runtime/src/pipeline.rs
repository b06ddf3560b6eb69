//! Reads a manifest into a checked pipeline.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use wasmill_core::manifest::{Document, Item, Problems, Statement, Table, Value};
use wasmill_core::plan::{Node, Plan, Role, TimeForms};
use wasmill_core::registry::Registry;
use wasmill_core::sink::{SinkFactory, Start};
use wasmill_core::time::NO_TIME;
use wasmill_core::watermark::TimeSpec;

use crate::event_time::sees_splits;
use crate::materialize::add_materializers;
use crate::node::{Part, SourcePart, define};
use crate::task::Cut;
use crate::wanted::wanted_from;
use crate::{Settings, cluster, time_range};

/// A manifest in which no mistake was found.
#[derive(Clone)]
pub struct Pipeline {
    /// The types of node that it was read with.
    pub registry: &'static Registry,
    /// What concerns the whole job.
    pub settings: Settings,
    /// The graph.
    pub plan: Plan,
    /// For each node of the plan, what makes its instances.
    pub parts: Vec<Part>,
    /// For each node of the plan, its `time`.
    pub times: Vec<Option<TimeSpec>>,
    /// For each node whose late records stop the job, the nodes whose `max_delay` would allow them.
    pub refuses_late: Vec<Option<String>>,
    /// The SQL that nodes were planned from.
    pub statements: Vec<Statement>,
    /// A hash of its text, its nodes' settings and its components.
    pub(super) fingerprint: u64,
    /// In a rebuild, for each node at the head of a task: where each instance stops, or where all do.
    pub(super) cuts: Vec<Vec<Cut>>,
}

impl Pipeline {
    /// Reads the manifest or script at `path`, with `--set` arguments, and loads its components.
    pub fn load(path: &Path, settings: &[String], registry: &'static Registry) -> Result<Self> {
        Self::from_document(&(registry.load)(path, settings)?, registry)
    }

    /// Checks a parsed manifest. The error shows every mistake.
    pub fn from_document(document: &Document, registry: &'static Registry) -> Result<Self> {
        // Databases, followed files and connections all stay open.
        wasmill_core::limits::open_files();
        let root = document.root();
        let settings = Settings::from_manifest(&root);
        let mut nodes = Vec::new();
        let mut parts = Vec::new();
        let mut times = Vec::new();
        for (key, role) in [("sources", Role::Source), ("operators", Role::Operator), ("sinks", Role::Sink)] {
            let section = root.table(key);
            if role != Role::Operator
                && section.as_ref().is_none_or(|section| section.keys().next().is_none())
            {
                let why = format!("the manifest needs a {role}: add a [{key}.NAME] table");
                document.problems.add(&root.location(key), why);
            }
            for table in
                section.iter().flat_map(|section| section.keys().filter_map(|name| section.table(name)))
            {
                let (node, part) = define(&table, role, registry);
                // A component that did not load is reported as that.
                let has_guest = (node.shape.schema.code.is_some()
                    && table.keys().any(|key| key == "component"))
                    || part.is_none();
                let time = (role != Role::Sink)
                    .then(|| TimeSpec::from_manifest(&table, role == Role::Source, has_guest))
                    .flatten();
                nodes.push(node);
                parts.push(part);
                times.push(time);
            }
        }
        add_materializers(&mut nodes, &mut parts, &mut times);
        let plan = Plan::new(nodes, &document.problems);
        check_parts(&plan, &parts, &document.problems);
        time_range::check(&plan, &parts, &times, &document.problems);
        for (id, node) in plan.nodes.iter().enumerate() {
            if times[id].as_ref().is_some_and(|time| time.idle_timeout.is_some()) && !sees_splits(&plan, id) {
                let why = "has no splits of its own to turn idle, since it comes after a key or a union";
                let fix = "set `idle_timeout` in the `time` of its source";
                document.problems.add(&node.location, format!("{node} {why}; {fix}"));
            }
        }
        if let Some(own) = &settings.cluster {
            cluster::check((own, &settings.checkpoint), (&plan, &parts, &times), &root, &document.problems);
        } else {
            plan.check_resuming(settings.checkpoint.storage.is_some(), &document.problems);
            for (node, part) in plan.nodes.iter().zip(&parts) {
                if let Some(Part::Source(source)) = part
                    && let Err(why) = source.factory.check_storage(settings.checkpoint.storage.as_deref())
                {
                    document.problems.add(&node.location, format!("{node} {why}"));
                }
            }
        }
        let fingerprint = fingerprint(document, &root, &plan);
        drop(root);
        document.problems.check()?;
        let parts: Option<_> = parts.into_iter().collect();
        let parts = parts.ok_or_else(|| anyhow::anyhow!("a node was refused with no reason given"))?;
        let statements = document.statements.clone();
        let cuts = vec![Vec::new(); plan.nodes.len()];
        let mut pipeline = Self {
            registry,
            settings,
            plan,
            parts,
            times,
            refuses_late: Vec::new(),
            statements,
            fingerprint,
            cuts,
        };
        pipeline.refuses_late = (0..pipeline.parts.len()).map(|id| pipeline.lacking_max_delay(id)).collect();
        for (id, source) in pipeline.sources() {
            source.factory.want(wanted_from(&pipeline.plan, &pipeline.times, id));
            if let Some(TimeSpec { field: Some((field, _)), range, .. }) = &pipeline.times[id]
                && range.start != NO_TIME
            {
                source.factory.skip_before(field, range.start);
            }
        }
        let upstream = pipeline.plan.upstream(&|node| pipeline.times[node].as_ref()?.field.as_ref());
        for (id, sink) in pipeline.sinks() {
            let mut known = upstream[id].clone();
            if let [source] = pipeline.plan.sources_of(id)[..]
                && let Part::Source(source) = &pipeline.parts[source]
            {
                known.source_types = source.factory.column_types();
            }
            known.range = pipeline.range_into(id);
            sink.expect(&known);
        }
        for (node, upstream) in pipeline.plan.nodes.iter().zip(&upstream) {
            for input in &node.shape.inputs {
                TimeForms::of(upstream).into_iter().for_each(|forms| _ = input.time_forms.set(forms));
            }
        }
        Ok(pipeline)
    }

    /// Refuses a start if a server that a node needs cannot be used. `start` gives that of each sink.
    pub(super) fn check_servers<'a>(&self, start: impl Fn(usize) -> Start<'a>) -> Result<()> {
        for (id, part) in self.parts.iter().enumerate() {
            let checked = match part {
                Part::Source(_) => Ok(()),
                Part::Operator(operator) => operator.check(),
                Part::Sink(sink) => sink.check(start(id)),
            };
            checked.with_context(|| self.plan.nodes[id].to_string())?;
        }
        Ok(())
    }

    /// The sources, with their places in the plan.
    pub fn sources(&self) -> impl Iterator<Item = (usize, &SourcePart)> {
        let parts = self.parts.iter().enumerate();
        parts.filter_map(|(id, part)| if let Part::Source(source) = part { Some((id, source)) } else { None })
    }

    /// The sinks, with their places in the plan.
    pub fn sinks(&self) -> impl Iterator<Item = (usize, &Arc<dyn SinkFactory>)> {
        let parts = self.parts.iter().enumerate();
        parts.filter_map(|(id, part)| if let Part::Sink(sink) = part { Some((id, sink)) } else { None })
    }
}

/// The text stands for a script's expressions, and the values for `--set` and variables. A `rate` changes no result.
fn fingerprint(document: &Document, root: &Table<'_>, plan: &Plan) -> u64 {
    fn write(item: &Item, out: &mut String) {
        *out += &item.key;
        match &item.value {
            Value::List(items) | Value::Table(items) => {
                items.iter().filter(|item| item.key != "rate").for_each(|item| write(item, out));
            }
            value => *out += &format!("{value:?}"),
        }
    }
    let mut text = document.problems.text().to_owned();
    ["sources", "operators"].into_iter().filter_map(|key| root.item(key)).for_each(|it| write(it, &mut text));
    text.extend(plan.nodes.iter().filter_map(|node| node.shape.schema.code.as_deref()));
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// The mistakes that only the nodes' own settings show.
fn check_parts(plan: &Plan, parts: &[Option<Part>], problems: &Problems) {
    let mut targets: Vec<(String, &Node)> = Vec::new();
    for (id, node) in plan.nodes.iter().enumerate() {
        if let Some(Part::Sink(sink)) = &parts[id]
            && let Some(target) = sink.exclusive_target()
        {
            if let Some((_, other)) = targets.iter().find(|(taken, _)| *taken == target) {
                let fix = "give each its own, or give one sink a list as its `input`";
                problems.add(&node.location, format!("{node} and {other} both write to {target}; {fix}"));
            }
            targets.push((target, node));
        }
        if let Some(Part::Source(source)) = &parts[id]
            && let Some(input) = source.factory.exclusive_input()
        {
            if let Some((_, other)) = targets.iter().find(|(taken, _)| *taken == input) {
                problems
                    .add(&node.location, format!("{node} and {other} both read {input}; give each its own"));
            }
            targets.push((input, node));
        }
        for source in plan.reading_order(id).into_iter().flat_map(|(first, _)| first) {
            if let Some(Part::Source(part)) = &parts[source]
                && (part.holds_at_end || part.factory.rediscover_every().is_some())
            {
                let message =
                    format!("{node} waits for the end of {}, which never comes", plan.nodes[source]);
                problems.add(&node.location, message);
            }
        }
    }
}
