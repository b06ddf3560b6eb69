//! Propagates what is known of records, such as their time zone and their fields' types, from node to node.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{ERRORS, Emits, LATE, MAIN, Node, Plan, Use};
use crate::column::{Column, ColumnType, ColumnTypes};
use crate::timestamp::TimeFormat;
use crate::watermark::TimeRange;

/// What the plan knows of the records that reach a node.
#[derive(Clone, Debug, Default)]
pub struct Upstream {
    /// The fields that operators have set or that a `time` has read, with their types as far as known.
    pub fields: Vec<Column>,
    /// The field that each record's event time was read from, if it still has that value.
    pub event_time: Option<String>,
    /// The form of each `time` on the way.
    pub time_formats: Vec<TimeFormat>,
    /// The zone of their last window or `time`, if all have the same and it was named.
    pub zone: Option<TimeZone>,
    /// Whether any are the results of windows that have bounds.
    pub has_windows: bool,
    /// Whether all are valid JSON.
    pub are_json: bool,
    /// Whether any are retractions.
    pub has_retractions: bool,
    /// Whether a restore may bring other records than those that came after its checkpoint.
    pub replays_differently: bool,
    /// What knows the types of their source's columns, if they all come from one.
    pub source_types: Option<Arc<dyn ColumnTypes>>,
    /// The fields that hold the key of their last keyed operator, if there is one. A record may lack them.
    pub key: Option<Vec<String>>,
    /// For a sink, the times that `time.start` and `time.end` have cut its records to.
    pub range: TimeRange,
}

/// How an operator's results follow from its input. By default they are its input's records.
#[derive(Clone, Debug, Default)]
pub struct Results {
    /// The fields that it sets.
    pub fields: Vec<Column>,
    /// Whether they have none of the input's fields.
    pub are_new: bool,
    /// Whether each belongs to a window that has bounds.
    pub have_window: bool,
    /// The zone of those windows. A session has none.
    pub zone: Option<TimeZone>,
}

impl Results {
    /// Those of windows that have bounds.
    pub fn of_windows(zone: Option<TimeZone>) -> Self {
        Self { fields: Vec::new(), are_new: true, have_window: true, zone }
    }

    /// Notes a field that the operator sets.
    pub fn set(&mut self, path: &str, kind: ColumnType) {
        self.fields.push(Column { name: path.to_owned(), kind });
    }
}

/// How the records that reach a node write their times.
#[derive(Clone, Debug)]
pub struct TimeForms {
    /// The field that their event time was read from, with its form.
    pub event_time: Option<(String, TimeFormat)>,
    /// That of any other field, which has the same zone.
    pub others: TimeFormat,
}

impl TimeForms {
    /// Those of records that have all had one `time`.
    pub fn of(upstream: &Upstream) -> Option<Self> {
        let [form] = &upstream.time_formats[..] else { return None };
        Some(Self {
            event_time: upstream.event_time.clone().map(|path| (path, form.clone())),
            others: form.usual(),
        })
    }
}

/// For a node, the field and the form of its `time`, if it reads one.
pub type TimeFields<'a> = &'a dyn Fn(usize) -> Option<&'a (String, TimeFormat)>;

impl Plan {
    /// For each node, what is known of the records that reach it.
    pub fn upstream(&self, times: TimeFields<'_>) -> Vec<Upstream> {
        let mut all = vec![Upstream::default(); self.nodes.len()];
        for &index in &self.order {
            let streams =
                self.edges_into(index).filter(|edge| !self.is_broadcast(edge)).map(|edge| edge.from);
            let known = streams
                .map(|from| output(&self.nodes[from.node], from.port, &all[from.node], times(from.node)));
            all[index] = known.reduce(union).unwrap_or_default();
        }
        all
    }
}

/// What is known of the records that leave `node` by `port`.
pub(super) fn output(
    node: &Node,
    port: u16,
    input: &Upstream,
    time: Option<&(String, TimeFormat)>,
) -> Upstream {
    let mut known = input.clone();
    let results = &node.shape.results;
    // A record that is not JSON does not reach a node that reads fields.
    known.are_json |= node.shape.inputs.iter().all(|input| !input.fields.is_empty());
    match port {
        ERRORS => return Upstream { are_json: true, ..Upstream::default() },
        LATE => return known,
        _ => {}
    }
    known.are_json = match node.shape.emits {
        Emits::Bytes => false,
        Emits::UncheckedJson | Emits::Json => true,
        Emits::AsInput => known.are_json,
    };
    // A guest may emit anything.
    let are_new = results.are_new || node.shape.schema.code.is_some();
    let is_kept = |path: &str| !are_new && !results.fields.iter().any(|set| set.covers(path));
    known.fields.retain(|field| is_kept(&field.name));
    known.fields.extend(results.fields.iter().cloned());
    known.event_time.take_if(|path| !is_kept(path));
    known.key = key_of_results(node, input);
    known.zone = results.zone.clone().or(known.zone);
    known.has_windows |= results.have_window;
    known.replays_differently |= node.shape.replays_differently;
    known.has_retractions = node.shape.retracts(port, input.has_retractions);
    if port == MAIN && node.stamps_time {
        known.has_windows = false;
        known.event_time = time.map(|(path, _)| path.clone());
        if let Some((path, format)) = time {
            known.fields.retain(|field| field.name != *path);
            known.fields.push(Column { name: path.clone(), kind: ColumnType::Time });
            known.zone = format.zone().cloned().or(known.zone);
            known.time_formats.push(format.clone());
        }
    }
    known
}

/// The fields of `node`'s results that hold its own key, or else its input's.
fn key_of_results(node: &Node, input: &Upstream) -> Option<Vec<String>> {
    if let Some(key) = node.key() {
        let side = if node.kind == "join" { "left." } else { "" };
        return Some(key.iter().map(|path| format!("{side}{path}")).collect());
    }
    let follow = |path: &String| {
        let copy = node.shape.inputs.iter().flat_map(|input| &input.uses).find_map(|used| match used {
            (original, Use::Copies(copy)) if original == path => Some(copy.clone()),
            _ => None,
        });
        let is_kept = !node.shape.results.fields.iter().any(|set| set.covers(path));
        copy.or_else(|| is_kept.then(|| path.clone()))
    };
    Some(input.key.as_ref()?.iter().filter_map(follow).collect())
}

fn union(mut one: Upstream, other: Upstream) -> Upstream {
    one.fields.retain(|field| other.fields.contains(field));
    one.event_time.take_if(|path| other.event_time.as_ref() != Some(path));
    one.zone.take_if(|zone| other.zone.as_ref() != Some(zone));
    // Branches that meet again bring the same forms.
    let new_formats =
        Vec::from_iter(other.time_formats.into_iter().filter(|form| !one.time_formats.contains(form)));
    one.time_formats.extend(new_formats);
    one.key = match (one.key, other.key) {
        (Some(key), Some(other)) => Some(key.into_iter().filter(|path| other.contains(path)).collect()),
        (key, other) => key.or(other),
    };
    one.are_json &= other.are_json;
    one.has_windows |= other.has_windows;
    one.replays_differently |= other.replays_differently;
    one.has_retractions |= other.has_retractions;
    one
}
