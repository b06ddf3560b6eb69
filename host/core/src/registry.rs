//! The types of node that a manifest may name.

use crate::operator::DefineOperator;
use crate::sink::DefineSink;
use crate::source::DefineSource;

/// Every type of node.
pub struct Registry {
    /// The types under `sources`.
    pub sources: &'static [(&'static str, DefineSource)],
    /// The types under `operators`.
    pub operators: &'static [(&'static str, DefineOperator)],
    /// The types under `sinks`.
    pub sinks: &'static [(&'static str, DefineSink)],
}
