//! Stops a job at a late record that the manifest has not agreed to lose.

use anyhow::anyhow;
use wasmill_core::batch::Header;
use wasmill_core::plan::Node;
use wasmill_core::source::Places;
use wasmill_core::time::{Millis, RECORD_TIMES, rfc3339};

/// The error for a late record of `node`. `timed` names the nodes whose `time` has no `max_delay`.
pub(super) fn failure(header: &Header, node: &Node, timed: &str, places: &Places) -> anyhow::Error {
    let behind = match RECORD_TIMES.contains(&header.watermark) && RECORD_TIMES.contains(&header.time) {
        true => format!(
            "its time, {}, is {} behind an earlier record's",
            rfc3339(header.time),
            Millis(header.watermark + 1 - header.time)
        ),
        false => "the watermark has passed its time".to_owned(),
    };
    anyhow!(
        "late record{}: {behind}\n  To wait for such records, set `max_delay` in the `time` of {timed}; those later \
         than that are dropped. Results that are already out stay as they are, unless you start over with --fresh.\n  \
         To set late records aside and go on, add a sink with `input = \"{}.late\"`.",
        super::bad::place(header.origin, places),
        node.name
    )
}
