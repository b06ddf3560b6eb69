//! Puts the operator that a source needs between it and its readers.

use wasmill_core::manifest::Located;
use wasmill_core::plan::{Node, Role};
use wasmill_core::watermark::TimeSpec;

use crate::node::Part;

/// Adds the [materializer](wasmill_core::source::SourceFactory::materializer) of each source that has one, as the
/// operator `NAME-copy`. Those who read `NAME` then read that, and `NAME.errors` has the bad records of both.
pub(super) fn add_materializers(
    nodes: &mut Vec<Node>,
    parts: &mut Vec<Option<Part>>,
    times: &mut Vec<Option<TimeSpec>>,
) {
    for id in 0..nodes.len() {
        let Some(Part::Source(part)) = &parts[id] else { continue };
        let Some((mut shape, factory)) = part.factory.materializer() else { continue };
        let (source, location) = (nodes[id].name.clone(), nodes[id].location.clone());
        let name = format!("{source}-copy");
        for input in nodes.iter_mut().flat_map(|node| &mut node.shape.inputs) {
            let errors = input.streams.iter().find(|stream| stream.0 == format!("{source}.errors"));
            input.streams.extend(errors.map(|stream| Located(format!("{name}.errors"), stream.1.clone())));
            input.streams.iter_mut().filter(|it| it.0 == source).for_each(|it| it.0.clone_from(&name));
        }
        shape.inputs[0].streams = vec![Located(source, location.clone())];
        let (role, kind) = (Role::Operator, "copy".to_owned());
        nodes.push(Node { name, location, role, kind, shape, stamps_time: false, is_faulty: false });
        parts.push(Some(Part::Operator(factory.into())));
        times.push(None);
    }
}
