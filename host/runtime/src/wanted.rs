//! Collects how the nodes downstream of a source use its fields.

use wasmill_core::plan::{Plan, Routing, Use, Wanted};
use wasmill_core::watermark::TimeSpec;

/// The fields that `source` and the nodes after it name. `times` has each node's `time`.
pub(super) fn wanted_from(plan: &Plan, times: &[Option<TimeSpec>], source: usize) -> Wanted {
    let mut wanted = Wanted::default();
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
