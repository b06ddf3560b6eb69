//! The checked graph of a pipeline, and its division into tasks.

mod graph;
mod layout;
mod rules;
mod shape;
mod upstream;

pub use graph::{Edge, Node, Plan, Role, Stream};
pub use layout::{Layout, Link, Timeline};
pub use shape::{
    ERRORS, FIRST_SIDE_OUTPUT, Input, LATE, MAIN, Retractions, Routing, Shape, StandIn, TimeUse, Use,
};
pub use upstream::{Results, TimeForms};
