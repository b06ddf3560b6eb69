//! Connects a manifest's nodes by the names of their streams.

use serde::{Deserialize, Serialize};

use super::{ERRORS, FIRST_SIDE_OUTPUT, Input, LATE, MAIN, Routing, Shape, changelog, rules};
use crate::manifest::{Located, Location, Problems};
use crate::message::{alternatives, excerpt};

/// The section of the manifest that a node is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// `[sources]`.
    Source,
    /// `[operators]`.
    Operator,
    /// `[sinks]`.
    Sink,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Operator => "operator",
            Self::Sink => "sink",
        })
    }
}

/// A source, operator or sink.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name, by which its state is found again.
    pub name: String,
    /// Where the name was written.
    pub location: Location,
    /// Its section of the manifest.
    pub role: Role,
    /// Its `type`.
    pub kind: String,
    /// Its inputs, outputs and state.
    pub shape: Shape,
    /// Whether it has a `time`, which stamps its main output and starts new watermarks.
    pub stamps_time: bool,
    /// Whether its definition had mistakes, so that its outputs are not known.
    pub is_faulty: bool,
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} `{}`", self.role, self.name)
    }
}

impl Node {
    /// The port and the stream's name of each of its outputs.
    pub fn outputs(&self) -> Vec<(u16, String)> {
        let side = |port, suffix: &str| (port, format!("{}.{suffix}", self.name));
        let main = (self.role != Role::Sink).then(|| (MAIN, self.name.clone()));
        let late = self.shape.has_late.then(|| side(LATE, "late"));
        let declared =
            (FIRST_SIDE_OUTPUT..).zip(&self.shape.side_outputs).map(|(port, name)| side(port, name));
        main.into_iter().chain([side(ERRORS, "errors")]).chain(late).chain(declared).collect()
    }

    /// The fields of its first keyed input's key, if it has keyed state.
    pub fn key(&self) -> Option<&[String]> {
        self.shape.inputs.iter().find_map(|input| match &input.routing {
            Routing::Keyed(fields) => Some(fields.as_slice()),
            _ => None,
        })
    }
}

/// One output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The node's place in [`Plan::nodes`].
    pub node: usize,
    /// Which of its outputs.
    pub port: u16,
}

/// A stream that feeds an input.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The stream.
    pub from: Stream,
    /// The node that reads it.
    pub to: usize,
    /// Which of that node's inputs it feeds.
    pub input: u16,
    /// The stream's name, as and where it was written.
    pub written: Located<String>,
}

/// A graph of nodes. It is acyclic and sound if [`Plan::new`] reported no problem.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In the manifest's order.
    pub nodes: Vec<Node>,
    /// In the order of their readers and inputs.
    pub edges: Vec<Edge>,
    /// The nodes, each after all that feed it.
    pub order: Vec<usize>,
}

impl Plan {
    /// Joins `nodes`, and reports every mistake in the graph.
    pub fn new(nodes: Vec<Node>, problems: &Problems) -> Self {
        check_names(&nodes, problems);
        let mut plan = Self { edges: resolve(&nodes, problems), nodes, order: Vec::new() };
        plan.sort(problems);
        super::refiring::settle(&mut plan);
        changelog::settle(&mut plan, problems);
        rules::check(&plan, problems);
        plan
    }

    /// The node that a user has named.
    pub fn find(&self, name: &str) -> anyhow::Result<usize> {
        let names = Vec::from_iter(self.nodes.iter().map(|node| &node.name));
        let missing = || {
            anyhow::anyhow!(
                "the job has no node `{}`{}",
                excerpt(name.as_bytes()),
                alternatives(name, &names)
            )
        };
        names.iter().position(|known| *known == name).ok_or_else(missing)
    }

    /// The edges into a node.
    pub fn edges_into(&self, node: usize) -> impl Iterator<Item = &Edge> + Clone {
        self.edges.iter().filter(move |edge| edge.to == node)
    }

    /// The input that an edge feeds.
    pub fn input(&self, edge: &Edge) -> &Input {
        &self.nodes[edge.to].shape.inputs[usize::from(edge.input)]
    }

    /// Whether an edge goes to every instance of its reader.
    pub fn is_broadcast(&self, edge: &Edge) -> bool {
        matches!(self.input(edge).routing, Routing::Broadcast { .. })
    }

    /// Whether anything reads a stream.
    pub fn is_read(&self, stream: Stream) -> bool {
        self.edges.iter().any(|edge| edge.from == stream)
    }

    /// `start` and the nodes that `step` leads to from it, over any number of edges.
    pub(super) fn reach(&self, start: usize, step: impl Fn(&Edge) -> Option<(usize, usize)>) -> Vec<usize> {
        let mut found = vec![start];
        let mut next = 0;
        while let Some(&node) = found.get(next) {
            for (_, to) in self.edges.iter().filter_map(&step).filter(|&(from, _)| from == node) {
                if !found.contains(&to) {
                    found.push(to);
                }
            }
            next += 1;
        }
        found
    }

    /// A node and all that its records reach.
    pub fn downstream(&self, node: usize) -> Vec<usize> {
        self.reach(node, |edge| Some((edge.from.node, edge.to)))
    }

    /// The sources whose records reach a node.
    pub fn sources_of(&self, node: usize) -> Vec<usize> {
        let mut found = self.reach(node, |edge| Some((edge.to, edge.from.node)));
        found.retain(|&node| self.nodes[node].role == Role::Source);
        found
    }

    /// The keyed operators whose watermark depends on a source's.
    pub fn followers(&self, source: usize) -> Vec<usize> {
        let mut found =
            self.reach(source, |edge| (!self.is_broadcast(edge)).then_some((edge.from.node, edge.to)));
        found.retain(|&node| self.nodes[node].key().is_some());
        found
    }

    /// The sources of a node's broadcast input and of its other inputs, if the former is read first.
    pub fn reading_order(&self, node: usize) -> Option<(Vec<usize>, Vec<usize>)> {
        let sources = |broadcast| -> Vec<_> {
            let edges = self.edges_into(node).filter(|edge| self.is_broadcast(edge) == broadcast);
            edges.flat_map(|edge| self.sources_of(edge.from.node)).collect()
        };
        let is_first = |input: &Input| input.routing == Routing::Broadcast { first: true };
        self.nodes[node].shape.inputs.iter().any(is_first).then(|| (sources(true), sources(false)))
    }

    fn sort(&mut self, problems: &Problems) {
        let is_ready = |plan: &Self, node: &usize| {
            !plan.order.contains(node)
                && plan.edges_into(*node).all(|edge| plan.order.contains(&edge.from.node))
        };
        while let Some(node) = (0..self.nodes.len()).find(|node| is_ready(self, node)) {
            self.order.push(node);
        }
        let mut reported = Vec::new();
        for edge in self.edges.iter().filter(|edge| !self.order.contains(&edge.to)) {
            let reached = self.downstream(edge.to);
            if reached.contains(&edge.from.node) && !reported.contains(&edge.to) {
                let Located(stream, location) = &edge.written;
                let reader = &self.nodes[edge.to].name;
                let why = format!("a cycle: `{reader}` reads `{stream}`, which comes from `{reader}` itself");
                problems.add(location, why);
                reported.extend(reached.into_iter().filter(|&node| self.downstream(node).contains(&edge.to)));
            }
        }
    }
}

fn check_names(nodes: &[Node], problems: &Problems) {
    for (index, node) in nodes.iter().enumerate() {
        if node.name.is_empty() || !node.name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
            problems
                .add(&node.location, format!("{:?} is no name; use letters, digits, `_` and `-`", node.name));
        }
        if let Some(first) = nodes[..index].iter().find(|other| other.name == node.name) {
            problems.add(&node.location, format!("{node} has the same name as {first}; each needs its own"));
        }
    }
}

fn resolve(nodes: &[Node], problems: &Problems) -> Vec<Edge> {
    let mut streams = Vec::new();
    for (node, outputs) in nodes.iter().map(Node::outputs).enumerate() {
        streams.extend(outputs.into_iter().map(|(port, name)| (name, Stream { node, port })));
    }
    let mut edges: Vec<Edge> = Vec::new();
    for (to, node) in nodes.iter().enumerate() {
        for (input, declared) in (0..).zip(&node.shape.inputs) {
            for written @ Located(name, location) in &declared.streams {
                match streams.iter().find(|(known, _)| known == name) {
                    Some(&(_, from)) => edges.push(Edge { from, to, input, written: written.clone() }),
                    None => why_unknown(name, nodes).into_iter().for_each(|why| problems.add(location, why)),
                }
            }
        }
    }
    edges
}

/// What is wrong with a stream's name, unless its node's own mistakes hide the answer.
fn why_unknown(name: &str, nodes: &[Node]) -> Option<String> {
    let (owner, suffix) = name.split_once('.').map_or((name, None), |(owner, suffix)| (owner, Some(suffix)));
    let shown = name.escape_debug();
    match (nodes.iter().find(|node| node.name == owner), suffix) {
        (Some(sink), None) => Some(format!("{sink} has no output to read")),
        (Some(node), _) if node.is_faulty => None,
        (Some(node), Some(suffix)) => {
            let outputs = node.outputs();
            let suffixes: Vec<_> =
                outputs.iter().filter_map(|(_, name)| Some(name.split_once('.')?.1)).collect();
            let hint = alternatives(suffix, &suffixes);
            Some(format!("unknown stream `{shown}`: {node} has no such output{hint}"))
        }
        (None, _) => {
            let names = nodes.iter().flat_map(Node::outputs).map(|(_, name)| name);
            let alike: Vec<_> = names.filter(|known| known.contains('.') == suffix.is_some()).collect();
            Some(format!("unknown stream `{shown}`{}", alternatives(name, &alike)))
        }
    }
}
