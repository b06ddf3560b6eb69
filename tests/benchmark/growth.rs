//! Benchmark: work that must grow no faster than its results, each at one size and at ten times that size.
//!
//! `SLIDES`, `PAIRS` and `RECORDS` in the environment set the smaller sizes.

use wasmill_tests::{Cost, Project, Value, guest, json, size, to_lines};

/// Runs `operators`, the last of which is `op`, and prints the cost. Results are only counted.
fn measure(case: &str, operators: &str, records: impl Iterator<Item = Value>) {
    let project = Project::new(&format!(
        "parallelism = 1\n\
         sources.in = {{ type = 'file', path = 'in.jsonl', time = {{ field = 't', unit = 'ms', max_delay = '0s' }} }}\n\
         sinks.out = {{ type = 'stdout', input = 'op' }}\n{operators}\n"
    ));
    project.write("in.jsonl", to_lines(records)).check().succeeds();
    let cost = Cost::of(project.command(&["run", "pipeline.toml"]));
    let cpu = cost.cpu.as_secs_f64();
    let wall = cost.wall.as_secs_f64();
    println!("{case:<64} {cpu:>7.2} {wall:>7.2} {:>8.0}", cost.peak_bytes as f64 / 1e6);
}

fn interval_join(pairs: u64) {
    let operators = "operators.small = { type = 'filter', input = 'in', where = 't == 0' }\n\
                     operators.large = { type = 'filter', input = 'in', where = 't == 1' }\n\
                     operators.op = { type = 'join', left = 'small', right = 'large', key = 'k', \
                     interval = { lower = '0s', upper = '1s' } }";
    let small = (0..pairs).map(|id| json!({ "k": 0, "t": 0, "id": id }));
    let large = json!({ "k": 0, "t": 1, "text": "x".repeat(100_000) });
    measure(&format!("interval join: {pairs} pairs of one 100 kB record"), operators, small.chain([large]));
}

fn sliding(slides: u64) {
    let window = |more: &str| {
        format!(
            "[operators.op]\ntype = 'window'\ninput = 'in'\n\
             window = {{ type = 'sliding', size = '{slides}ms', slide = '1ms' }}\n{more}"
        )
    };
    let records = |delay: u64| {
        (0..2 * slides)
            .map(move |id| json!({ "t": slides + id - if id % 10 == 9 { delay } else { 0 }, "v": id }))
    };
    measure(
        &format!("count_distinct: {slides} slides"),
        &window("aggregate.n = 'count_distinct(v)'"),
        records(0),
    );
    for aggregate in ["sum(v)", "count_distinct(v)"] {
        let operator = window(&format!("allowed_lateness = '1h'\naggregate.n = '{aggregate}'"));
        measure(&format!("{aggregate}: {slides} slides, a tenth 20 slides late"), &operator, records(20));
    }
}

/// The time is that of the one record, which is `call_time`, at any number of others.
fn endless_record(records: u64) {
    let operators = format!(
        "operators.op = {{ type = 'wasm', input = 'in', key = 'k', component = {:?}, limits.call_time = '2s' }}\n\
         sinks.errors = {{ type = 'stdout', input = 'op.errors' }}",
        guest("batch-interface-guest")
    );
    let script = |id| if id == records / 2 { json!([["loop"]]) } else { json!([]) };
    let case = format!("one endless record in {records}, call_time = 2s");
    measure(&case, &operators, (0..records).map(|id| json!({ "t": id, "k": 0, "do": script(id) })));
}

fn main() {
    println!("{:<64} {:>7} {:>7} {:>8}", "case", "CPU s", "wall s", "peak MB");
    let cases: [(fn(u64), _); 3] = [
        (interval_join, size("PAIRS", 2000)),
        (sliding, size("SLIDES", 10_000)),
        (endless_record, size("RECORDS", 2000)),
    ];
    for (case, size) in cases {
        case(size);
        case(10 * size);
    }
}
