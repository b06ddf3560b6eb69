//! Manifests, graphs and the command line.

mod graphs;
mod mistakes;
