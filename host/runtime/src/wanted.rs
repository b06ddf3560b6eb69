//! Collects how the nodes downstream of a source use its fields.

use std::collections::BTreeMap;

use wasmill_core::plan::{ERRORS, MAIN, Plan, Routing, Sees, Stream, Use, Wanted};
use wasmill_core::watermark::TimeSpec;

/// The fields that `source` and the nodes after it name. `times` has each node's `time`.
pub(super) fn wanted_from(plan: &Plan, times: &[Option<TimeSpec>], source: usize) -> Wanted {
    let mut wanted = Wanted { only: only_read(plan, times, source), ..Wanted::default() };
    let mut copies = Vec::new();
    for id in plan.downstream(source) {
        if let Some(time) = &times[id] {
            wanted.fields.extend(time.fields().map(str::to_owned));
            wanted.times.extend(time.field.iter().map(|(path, _)| path.clone()));
        }
        for input in &plan.nodes[id].shape.inputs {
            wanted.fields.extend(input.fields[..input.fields.len() - input.only_set].iter().cloned());
            wanted.numbers.extend(input.numbers.iter().cloned());
            for (path, what) in &input.uses {
                let (paths, call) = match what {
                    Use::Adds(call) => (&mut wanted.numbers, Some(call)),
                    Use::Ranks(call) => (&mut wanted.ranked, Some(call)),
                    Use::Distinguishes => (&mut wanted.distinct, None),
                    Use::Compares => (&mut wanted.ranked, None),
                    Use::Copies(copy) => {
                        copies.push((path, copy));
                        continue;
                    }
                };
                paths.insert(path.clone());
                wanted.aggregates.extend(call.map(|call| (path.clone(), call.clone())));
            }
            if let Routing::Keyed(key) = &input.routing {
                wanted.fields.extend(key.iter().cloned());
                wanted.keys.extend(key.iter().cloned());
            }
        }
    }
    // What is done with a copy is done with its original, through any number of steps.
    let Wanted { keys, distinct, times, numbers, ranked, .. } = &mut wanted;
    for uses in [keys, distinct, times, numbers, ranked] {
        for _ in 0..copies.len() {
            let originals = copies.iter().filter(|(_, copy)| uses.contains(*copy));
            let originals: Vec<_> = originals.map(|&(original, _)| original.clone()).collect();
            uses.extend(originals);
        }
    }
    wanted
}

/// See [`Wanted::only`].
fn only_read(plan: &Plan, times: &[Option<TimeSpec>], source: usize) -> Option<BTreeMap<String, bool>> {
    let mut read = BTreeMap::new();
    let mut note = |path: &str, is_expected: bool| *read.entry(path.to_owned()).or_default() |= is_expected;
    let mut reached = vec![source];
    let mut next = 0;
    while let Some(&id) = reached.get(next) {
        next += 1;
        // A bad record is set aside whole.
        if plan.is_read(Stream { node: id, port: ERRORS }) {
            return None;
        }
        let passes_on = id == source || plan.nodes[id].shape.sees == Sees::FieldsAndPassesOn;
        times[id].iter().filter(|_| passes_on).flat_map(TimeSpec::fields).for_each(|path| note(path, true));
        for edge in plan.edges.iter().filter(|it| it.from.node == id && (passes_on || it.from.port != MAIN)) {
            let input = plan.input(edge);
            // The empty path is the record itself.
            if plan.nodes[edge.to].shape.sees == Sees::Records || input.fields.iter().any(String::is_empty) {
                return None;
            }
            input
                .fields
                .iter()
                .zip(0..)
                .for_each(|(path, number)| note(path, !input.probes.contains(&number)));
            if let Routing::Keyed(key) = &input.routing {
                key.iter().for_each(|path| note(path, true));
            }
            if !reached.contains(&edge.to) {
                reached.push(edge.to);
            }
        }
    }
    let on_the_way = reached.iter().map(|&id| &plan.nodes[id].shape);
    for set in on_the_way.filter(|it| it.sees == Sees::FieldsAndPassesOn).flat_map(|it| &it.results.fields) {
        read.iter_mut().for_each(|(path, is_expected)| *is_expected &= !set.covers(path));
    }
    Some(read)
}
