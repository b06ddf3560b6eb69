//! Divides a plan into chains, each of which runs in one task for each of its instances.

use std::ops::Range;

use super::{Edge, MAIN, Node, Plan, Role, Routing, Stream};

/// Names a sequence of watermarks within a chain: `None` for that of its head, or the node whose
/// `time` starts a new one. Streams of one timeline can be merged row by row, in source order.
pub type Timeline = Option<usize>;

/// Nodes with no shuffle between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// The head, which is a source or reads links, and then each node after all that feed it.
    pub nodes: Vec<usize>,
    /// How many tasks run it.
    pub instances: usize,
}

/// The edges that share their channels from one chain to the head of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The sending chain.
    pub from: usize,
    /// The receiving chain.
    pub to: usize,
    /// The watermarks that it carries.
    pub timeline: Timeline,
    /// Whether every receiver gets every row.
    pub is_broadcast: bool,
    /// Places in [`Plan::edges`].
    pub edges: Vec<usize>,
}

/// A plan's chains and the links between them.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Each after all that feed it.
    pub chains: Vec<Chain>,
    /// Every edge between two chains is in one of these.
    pub links: Vec<Link>,
    /// For each node, its chain and the timeline on which it is fed.
    pub places: Vec<(usize, Timeline)>,
}

impl Layout {
    /// `splits` gives the number of splits of each source, which bounds its instances.
    ///
    /// A barrier can overtake only the rows at the head of a chain. So if barriers `overtake`, a node that
    /// [waits long](super::Shape::waits_long) heads one. It has one instance, which keeps those rows in order
    /// through a rescale.
    pub fn new(plan: &Plan, parallelism: usize, overtake: bool, splits: impl Fn(usize) -> usize) -> Self {
        let mut layout =
            Self { chains: Vec::new(), links: Vec::new(), places: vec![(0, None); plan.nodes.len()] };
        for &index in &plan.order {
            let node = &plan.nodes[index];
            let mut feeds: Vec<_> =
                plan.edges_into(index).map(|edge| layout.place_of(plan, edge.from)).collect();
            feeds.dedup();
            let is_apart = overtake && node.shape.waits_long && !leads_to_time(plan, index);
            if let [place] = feeds[..]
                && takes_any(node)
                && !is_apart
            {
                layout.places[index] = place;
                layout.chains[place.0].nodes.push(index);
                continue;
            }
            let instances = match (node.role, node.key()) {
                _ if is_apart => 1,
                (Role::Source, _) => splits(index).clamp(1, parallelism),
                (_, Some([])) => 1,
                (_, Some(_)) => parallelism,
                // As many as its widest input, so that each sender's order is kept.
                (_, None) => {
                    let edges = plan.edges_into(index).filter(|edge| !plan.is_broadcast(edge));
                    edges.map(|edge| layout.instances(edge.from.node)).max().unwrap_or(1)
                }
            };
            layout.places[index] = (layout.chains.len(), None);
            layout.chains.push(Chain { nodes: vec![index], instances });
            layout.link_into(plan, index);
        }
        layout
    }

    /// How many instances a node has.
    pub fn instances(&self, node: usize) -> usize {
        self.chains[self.places[node].0].instances
    }

    /// Whether a link sends each row to the owner of its key.
    pub fn is_keyed(&self, plan: &Plan, link: &Link) -> bool {
        !link.is_broadcast && plan.nodes[self.chains[link.to].nodes[0]].key().is_some()
    }

    /// The instances that instance number `sender` sends to over a link.
    pub fn receivers(&self, plan: &Plan, link: &Link, sender: usize) -> Range<usize> {
        if link.is_broadcast || self.is_keyed(plan, link) || self.chains[link.to].instances == 1 {
            0..self.chains[link.to].instances
        } else {
            sender..sender + 1
        }
    }

    fn place_of(&self, plan: &Plan, stream: Stream) -> (usize, Timeline) {
        let (chain, fed_on) = self.places[stream.node];
        let node = &plan.nodes[stream.node];
        let restamps = node.role == Role::Operator && node.stamps_time && stream.port == MAIN;
        (chain, if restamps { Some(stream.node) } else { fed_on })
    }

    fn link_into(&mut self, plan: &Plan, head: usize) {
        let to = self.places[head].0;
        for (index, edge) in plan.edges.iter().enumerate().filter(|(_, edge)| edge.to == head) {
            let (from, timeline) = self.place_of(plan, edge.from);
            let is_broadcast = plan.is_broadcast(edge);
            let same = |link: &&mut Link| {
                (link.from, link.to, link.timeline, link.is_broadcast) == (from, to, timeline, is_broadcast)
            };
            match self.links.iter_mut().find(same) {
                Some(link) => link.edges.push(index),
                None => self.links.push(Link { from, to, timeline, is_broadcast, edges: vec![index] }),
            }
        }
    }
}

fn takes_any(node: &Node) -> bool {
    node.shape.inputs.iter().all(|input| input.routing == Routing::Any)
}

/// Whether a `time` follows with no shuffle before it. That keeps a watermark for each split only in a source's chain.
fn leads_to_time(plan: &Plan, node: usize) -> bool {
    let step = |edge: &Edge| takes_any(&plan.nodes[edge.to]).then_some((edge.from.node, edge.to));
    plan.reach(node, step).into_iter().any(|node| plan.nodes[node].stamps_time)
}
