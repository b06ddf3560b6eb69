//! Jobs that are too busy for a barrier to wait its turn.

use crate::{Project, guest, json, to_lines};

const HEAD: &str = "parallelism = 2
checkpoint = { dir = 'checkpoints', interval = '300ms' }
sources.in = { type = 'file', path = 'in.jsonl', time = { field = 't', unit = 'ms', max_delay = '0s' } }
sinks.out = { type = 'file', input = 'op', path = 'out' }
";

/// The operator `op` is a guest that gives a row for each of `records`. With a key it also counts them and sets
/// timers. It is fast unless the job is given [`slowness`].
pub fn guest_job(records: i64, is_keyed: bool) -> Project {
    let keyed =
        "key = 'k'\nconfig.states = [{ name = 'n', kind = 'value' }]\nconfig.on_timer = [['get', 'n']]";
    let project = Project::new(&format!(
        "{HEAD}[operators.op]\ntype = 'wasm'\ninput = 'in'\ncomponent = {:?}\n{}\n",
        guest("batch-interface-guest"),
        if is_keyed { keyed } else { "" }
    ));
    let script = if is_keyed {
        json!([["count", "n"], ["now", "event"], ["timer-in", "event", 40]])
    } else {
        json!([])
    };
    // The first record meets no watermark to set a timer by.
    let record = |id: i64| json!({"id": id, "t": id, "k": id * id % 23, "do": (id > 0).then_some(&script)});
    project.write("in.jsonl", to_lines((0..records).map(record)));
    project
}

/// The setting that makes that guest take about `millis` for each record.
pub fn slowness(millis: u64) -> String {
    format!("operators.op.config.each=[['repeat', {}, ['repeat', 0]]]", millis * 4000)
}

/// The operator `op` has `windows` sliding windows for each of `keys`, which one watermark fires. That is the end
/// of input, or with `has_more` that of a record which others follow.
pub fn burst_job(keys: i64, windows: i64, has_more: bool) -> Project {
    let project = Project::new(&format!(
        "{HEAD}[operators.op]\ntype = 'window'\ninput = 'in'\nkey = 'k'\n\
         window = {{ type = 'sliding', size = '{windows}s', slide = '1s' }}\naggregate = {{ n = 'count()' }}\n"
    ));
    let first = (0..keys).map(|k| json!({"t": 0, "k": k}));
    // The last of these are late, which they must be after a restore too.
    let more = [windows * 2000, windows * 2000, 0, 1].map(|t| json!({"t": t, "k": -1}));
    project.write("in.jsonl", to_lines(first.chain(more.into_iter().filter(|_| has_more))));
    project
}
