//! The checked graph of a pipeline, and its division into tasks.

mod changelog;
mod graph;
mod layout;
mod refiring;
mod rules;
mod shape;
mod upstream;
mod versions;
mod wanted;

pub use graph::{Edge, Node, Plan, Role, Stream};
pub use layout::{Layout, Link, Timeline};
pub use shape::{
    Deletes, ERRORS, Emits, FIRST_SIDE_OUTPUT, GraphContext, Input, LATE, MAIN, Marks, Recall, Resuming,
    Retractions, Routing, Sees, Shape, StandIn, Streams, TimeUse, Use,
};
pub use upstream::{Results, TimeForms, Upstream};
pub use wanted::Wanted;
