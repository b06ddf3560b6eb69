//! Edits a job's figures at random, with a stop or a kill between edits. Every figure must be null, or that of a run
//! which had it from the start. `EDIT_SEEDS=100` searches longer.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use wasmill_tests::{Project, Value, json, size, to_lines};

const EDITS: usize = 5;
/// The records that come between two edits, 10 ms apart.
const STRETCH: i64 = 150;
/// Those that come after the last. All bounded figures are whole in their second half.
const TAIL: i64 = 900;
const RECORDS: i64 = EDITS as i64 * STRETCH + TAIL;

const AGGREGATES: &[&str] = &[
    "of = 'count()'",
    "of = 'sum(v)'",
    "of = 'avg(v)'",
    "of = 'count(v)'",
    "of = 'sum(v)', where = 'id % 3 == 0'",
    "of = 'sum_decimal(v)'",
    "of = 'sum(u)', distinct = true",
    "of = 'min(v)'",
    "of = 'max(v)'",
    "of = 'max_by(u, id)'",
    "of = 'top(v, 2)'",
    "of = 'last(u)'",
    "of = 'count_distinct(u)'",
    "of = 'count_distinct(u)', where = 'id % 2 == 0'",
    "of = 'count_distinct(id)'",
    "of = 'approx_percentile(u, 0.5)'",
];
const SQL_AGGREGATES: &[&str] = &[
    "COUNT(*)",
    "SUM(v)",
    "AVG(v)",
    "MAX(u)",
    "MIN(v + u)",
    "SUM(v * 2)",
    "COUNT(DISTINCT u)",
    "SUM(u) FILTER (WHERE id % 2 = 0)",
];

/// An operator whose figures are edited.
struct Node {
    name: String,
    input: &'static str,
    /// Its other keys, or its query with `{}` for the figures.
    body: &'static str,
    /// The fields that tell its results apart.
    identity: &'static [&'static str],
    /// Whether its figures forget old records.
    is_bounded: bool,
}

fn nodes() -> Vec<Node> {
    const WINDOW: &[&str] = &["k", "window_start", "window_end"];
    const SUMMED: &[&str] = &["k", "kept"];
    let both = [
        ("type = 'window'\nwindow = { type = 'tumbling', size = '2s' }", WINDOW, true),
        ("type = 'window'\nwindow = { type = 'sliding', size = '2s', slide = '100ms' }", WINDOW, true),
        ("type = 'window'\nwindow = { type = 'session', gap = '150ms' }", WINDOW, true),
        ("type = 'rolling'\nbucket = '100ms'", &["id"][..], true),
        ("type = 'group'", SUMMED, false),
    ];
    let plain = [
        ("type = 'window'\nwindow = { type = 'count', size = 12, slide = 4 }", SUMMED, false),
        ("type = 'over'\nrows = 9", &["id"][..], true),
        ("type = 'over'\nrange = '700ms'", &["id"], true),
        ("type = 'over'\nrows = 'unbounded'", &["id"], false),
        (
            "SELECT k, window_start, window_end, {} FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '2' SECOND) \
             GROUP BY k, window_start, window_end",
            WINDOW,
            true,
        ),
        (
            "SELECT id, {} FROM events WINDOW w AS (PARTITION BY k ORDER BY ts ROWS 5 PRECEDING)",
            &["id"],
            true,
        ),
    ];
    let all = both.iter().chain(&plain).map(|it| ("events", it)).chain(both.iter().map(|it| ("changes", it)));
    let node = |(number, (input, &(body, identity, is_bounded)))| Node {
        name: format!("op{number}"),
        input,
        body,
        identity,
        is_bounded,
    };
    all.enumerate().map(node).collect()
}

impl Node {
    fn is_sql(&self) -> bool {
        self.body.starts_with("SELECT")
    }

    /// The table that each figure which it may have is in, and its definition.
    fn catalog(&self) -> Vec<(&'static str, String)> {
        let aggregates = AGGREGATES.iter().map(|it| ("aggregate", it.to_string()));
        if self.is_sql() {
            let over = if self.body.contains("WINDOW w") { " OVER w" } else { "" };
            SQL_AGGREGATES.iter().map(|call| ("", format!("{call}{over}"))).collect()
        } else if self.body.contains("rolling") {
            let lengths =
                |(table, of)| ["300ms", "1s", "2s"].map(|over| (table, format!("{of}, over = '{over}'")));
            aggregates.flat_map(lengths).collect()
        } else if self.body.contains("rows") {
            aggregates
                .chain(["field = 'u'", "field = 'id', by = 3"].map(|it| ("lag", it.to_owned())))
                .collect()
        } else {
            aggregates.collect()
        }
    }

    /// It has `kept`, which no edit touches, and `figures`: numbers in the catalog, each with the end of its name.
    fn manifest(&self, figures: &[(usize, &str)]) -> String {
        let Self { name, input, body, .. } = self;
        let catalog = self.catalog();
        let figures =
            figures.iter().map(|&(number, suffix)| (format!("f{number}_{suffix}"), &catalog[number]));
        let keys = if self.is_sql() {
            let over = if body.contains("WINDOW w") { " OVER w" } else { "" };
            let list = String::from_iter(figures.map(|(name, (_, call))| format!(", {call} AS {name}")));
            format!(
                "type = 'sql'\nquery = {:?}",
                body.replace("{}", &format!("SUM(id * id){over} AS kept{list}"))
            )
        } else {
            let over = if body.contains("rolling") { ", over = '200ms'" } else { "" };
            let list = String::from_iter(
                figures.map(|(name, (table, keys))| format!("\n{table}.{name} = {{ {keys} }}")),
            );
            format!("{body}\nkey = 'k'\naggregate.kept = {{ of = 'sum(id * id + 1)'{over} }}{list}")
        };
        format!(
            "[operators.{name}]\ninput = '{input}'\n{keys}\n[sinks.{name}-out]\ntype = 'file'\ninput = '{name}'\npath = '{name}'\n"
        )
    }

    fn identity_of(&self, row: &Value) -> String {
        self.identity.iter().map(|&field| format!("{} ", row[field])).collect()
    }
}

fn manifest(nodes: &[Node], figures: &[Vec<(usize, &str)>]) -> String {
    let time = "time = { field = 'ts', unit = 'ms', max_delay = '100ms' }";
    let sources = format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '20ms' }}
         sources.events = {{ type = 'file', path = 'events.jsonl', {time} }}
         sources.changes = {{ type = 'file', path = 'changes.jsonl', changelog = true, {time} }}
         sinks.copy = {{ type = 'file', input = 'events', path = 'copy' }}\n"
    );
    sources + &String::from_iter(nodes.iter().zip(figures).map(|(node, figures)| node.manifest(figures)))
}

/// Adds these records to the input. In the changelog, some of them retract one of the last few.
fn append(project: &Project, seed: u64, ids: std::ops::Range<i64>) {
    let event = |id: i64| {
        let mut rng = Rng::with_seed(seed << 32 | id as u64);
        let v = (rng.u8(..8) > 0).then(|| rng.i64(-50..50));
        json!({ "id": id, "k": rng.u8(..6), "ts": 10 * id + 21 * rng.i64(0..2), "u": rng.u8(..9), "v": v })
    };
    let retraction = |id: i64| {
        let mut record = event(id - 4);
        record["_retract"] = true.into();
        record
    };
    let changes = ids.clone().flat_map(|id| [Some(event(id)), (id % 5 == 4).then(|| retraction(id))]);
    project.append("changes.jsonl", to_lines(changes.flatten()));
    project.append("events.jsonl", to_lines(ids.map(event)));
}

fn project() -> Project {
    let project = Project::new("");
    project.write("events.jsonl", "").write("changes.jsonl", "");
    project
}

/// For each node, the results of a run that has every figure from the start, by their identity.
fn from_the_start(nodes: &[Node], seed: u64) -> Vec<HashMap<String, Value>> {
    let all = Vec::from_iter(nodes.iter().map(|node| (0..node.catalog().len()).map(|it| (it, "")).collect()));
    let project = project();
    project.write("pipeline.toml", manifest(nodes, &all).replace("'group'", "'group'\noptimize = false"));
    append(&project, seed, 0..RECORDS);
    project.run(&["checkpoint.interval=1h"]).succeeds();
    let by_identity =
        |node: &Node| project.rows(&node.name).into_iter().map(|row| (node.identity_of(&row), row)).collect();
    nodes.iter().map(by_identity).collect()
}

/// Adds, removes and renames some of the figures of a catalog with `count`.
fn edit(figures: &mut Vec<(usize, &str)>, count: usize, rng: &mut Rng) {
    figures.retain(|_| rng.u8(..4) > 0);
    figures.iter_mut().filter(|_| rng.u8(..4) == 0).for_each(|(_, suffix)| *suffix = "renamed");
    for number in Vec::from_iter((0..rng.usize(..5)).map(|_| rng.usize(..count))) {
        if figures.iter().all(|&(known, _)| known != number) {
            figures.push((number, ""));
        }
    }
}

/// Runs the job through its edits. Returns it, and for each node whether its state was dropped on the way.
/// `before_last` is called before the last edit, and may change the arguments of the run that follows it.
fn edited(
    nodes: &[Node],
    seed: u64,
    mut before_last: impl FnMut(&Project, &mut Vec<String>),
) -> (Project, Vec<bool>) {
    let (project, rng) = (project(), &mut Rng::with_seed(seed));
    let mut figures = vec![Vec::new(); nodes.len()];
    let mut were_dropped = vec![false; nodes.len()];
    for round in 0..=EDITS as i64 {
        let backend = if rng.u8(..3) == 0 { "rocksdb" } else { "memory" };
        let mut args = vec![format!("parallelism={}", rng.usize(1..3)), format!("state.backend={backend}")];
        for ((node, figures), was_dropped) in nodes.iter().zip(&mut figures).zip(&mut were_dropped) {
            edit(figures, node.catalog().len(), rng);
            if round > 0 && !node.is_sql() && rng.u8(..16) == 0 {
                args.extend(["--drop-state".to_owned(), node.name.clone()]);
                *was_dropped = true;
            }
        }
        if round == EDITS as i64 {
            before_last(&project, &mut args);
        }
        project.write("pipeline.toml", manifest(nodes, &figures));
        let first = round * STRETCH;
        if round == EDITS as i64 {
            append(&project, seed, first..RECORDS);
            project.start(&args).wait().succeeds();
            break;
        }
        append(&project, seed, first..first + STRETCH);
        args.extend(["events", "changes"].map(|source| format!("sources.{source}.follow=true")));
        args.push(format!("sources.events.rate={}", rng.choice([1000, 1_000_000]).unwrap()));
        let mut job = project.start(&args);
        job.wait_until("it has got on", |_| project.rows("copy").len() as i64 > first + STRETCH / 3);
        if rng.bool() {
            job.kill();
        } else {
            job.terminate().succeeds();
        }
    }
    (project, were_dropped)
}

/// What a figure is called in the run from the start. Other fields have no such name.
fn original_name(name: &str) -> Option<String> {
    match name.split_once('_') {
        Some((number, _)) if number.starts_with('f') => Some(format!("{number}_")),
        _ => (name == "kept").then(|| name.to_owned()),
    }
}

#[test]
fn every_figure_is_that_of_a_run_from_the_start_after_a_rebuild() {
    let mut nodes = nodes();
    // These send retractions to their sinks, so they cannot be rebuilt.
    nodes.retain(|it| !it.body.contains("'group'") && (it.input == "events" || it.body.contains("'window'")));
    for seed in 0..size("EDIT_SEEDS", 1) {
        let expected = from_the_start(&nodes, seed);
        let mut earlier = Vec::new();
        let (project, _) = edited(&nodes, seed, |project, args| {
            // A job that has caught up is not in the middle of any window's results.
            project.run(&["sources.events.on_end=hold", "sources.changes.on_end=hold"]).succeeds();
            earlier = nodes.iter().map(|node| project.rows(&node.name)).collect();
            args.retain(|arg| arg.contains('='));
            args.extend(nodes.iter().map(|node| format!("--rebuild={}", node.name)));
        });
        for ((node, expected), earlier) in nodes.iter().zip(&expected).zip(earlier) {
            let known: HashSet<_> = earlier.iter().map(Value::to_string).collect();
            let rows = project.rows(&node.name);
            let identities: HashSet<_> = rows.iter().map(|row| node.identity_of(row)).collect();
            assert!(rows.len() > earlier.len(), "seed {seed}: {} has no new results", node.name);
            assert!(
                node.body.contains("'count'")
                    || node.body.contains("session")
                    || identities.len() == rows.len(),
                "seed {seed}: {} repeats a result",
                node.name
            );
            for row in rows.iter().filter(|row| !known.contains(&row.to_string())) {
                let right = &expected[&node.identity_of(row)];
                for (name, value) in row.as_object().unwrap() {
                    let Some(original) = original_name(name) else { continue };
                    assert_eq!(value, &right[&original], "seed {seed}, `{name}` of {}: {row}", node.name);
                }
            }
        }
    }
}

#[test]
fn every_figure_is_null_or_that_of_a_run_from_the_start() {
    let nodes = nodes();
    for seed in 0..size("EDIT_SEEDS", 2) {
        let expected = from_the_start(&nodes, seed);
        let (project, were_dropped) = edited(&nodes, seed, |_, _| {});
        let (mut whole, mut warming) = (0, 0);
        for ((node, expected), was_dropped) in nodes.iter().zip(&expected).zip(were_dropped) {
            let rows = project.rows(&node.name);
            assert!(!rows.is_empty(), "seed {seed}: {} has no results", node.name);
            for row in &rows {
                let right = expected.get(&node.identity_of(row)).unwrap_or(&Value::Null);
                let context = || {
                    format!("seed {seed}, {} ({}) of {}:\n{row}\n{right}", node.name, node.body, node.input)
                };
                // The second half of the tail starts at twelve seconds.
                let is_late = row["id"].as_i64() >= Some(RECORDS - TAIL / 2)
                    || row["window_start"].as_str().is_some_and(|start| start >= "1970-01-01T00:00:12");
                for (name, value) in row.as_object().unwrap() {
                    let Some(original) = original_name(name) else { continue };
                    let may_warm = (name != "kept" || was_dropped) && !(node.is_bounded && is_late);
                    if value.is_null() && may_warm {
                        warming += usize::from(!right[&original].is_null());
                    } else {
                        assert_eq!(value, &right[&original], "`{name}`, {}", context());
                        whole += usize::from(name != "kept");
                    }
                }
            }
        }
        assert!(whole > 10_000 && warming > 1000, "seed {seed}: {whole} are whole, and {warming} null");
    }
}
