//! Times, and the watermarks that follow them.

mod disorder;
mod range;
mod splits;
mod watermarks;

use wasmill_tests::{Project, Value, json, to_lines};

/// Counts the records of `input` in windows of 10 ms, and prints the counts and the late records.
fn counting(sources: &str, input: &str) -> Project {
    Project::new(&format!(
        r#"
        checkpoint = {{ dir = "checkpoints", interval = "20ms" }}
        {sources}
        operators.counts = {{ type = "window", input = {input}, window = {{ type = "tumbling", size = "10ms" }}, aggregate = {{ n = "count()", first = "min(ts)" }} }}
        sinks.out = {{ type = "stdout", input = ["counts", "counts.late"] }}
        "#
    ))
}

fn at(times: impl IntoIterator<Item = i64>) -> String {
    to_lines(times.into_iter().map(|ts| json!({"ts": ts})))
}

/// The times of the late records among `rows`.
fn late(rows: &[Value]) -> Vec<i64> {
    rows.iter().filter_map(|row| row["ts"].as_i64()).collect()
}

/// The first time and the count of each window among `rows`.
fn windows(rows: &[Value]) -> Vec<(i64, i64)> {
    rows.iter().filter_map(|row| row["first"].as_i64().zip(row["n"].as_i64())).collect()
}
