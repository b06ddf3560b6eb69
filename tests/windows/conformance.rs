//! The cases in `tests/conformance`, whose expected rows came from Apache Flink.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use wasmill_tests::{Project, Value, assert_same_rows, json, parse_lines, repository};

const CASES: usize = 46;
const AGGREGATES: &str =
    "n = 'count()', total = 'sum(v)', lo = 'min(v)', hi = 'max(v)', uniq = 'count_distinct(v)'";

/// `name = "…ms"` for each of `names` that the operator has.
fn durations(op: &Value, names: &[&str]) -> Vec<String> {
    let setting = |name: &&str| Some(format!("{name} = '{}ms'", op[format!("{name}_ms")].as_i64()?));
    names.iter().filter_map(setting).collect()
}

fn join(op: &Value) -> String {
    let side = |side| {
        format!("[operators.{side}]\ntype = 'filter'\ninput = 'events'\nwhere = 'side == \"{side}\"'\n")
    };
    let condition = match op["type"].as_str() {
        Some("interval-join") => {
            format!("interval = {{ {} }}", durations(op, &["lower", "upper"]).join(", "))
        }
        _ => format!("window = {{ type = 'tumbling', {} }}", durations(op, &["size"]).join(", ")),
    };
    let sides = ["left", "right"].map(side).concat();
    format!("{sides}[operators.op]\ntype = 'join'\nleft = 'left'\nright = 'right'\nkey = 'k'\n{condition}\n")
}

fn window(op: &Value) -> String {
    let counts =
        ["size", "slide"].into_iter().filter_map(|name| Some(format!("{name} = {}", op[name].as_i64()?)));
    let shape: Vec<_> =
        durations(op, &["size", "slide", "offset", "gap"]).into_iter().chain(counts).collect();
    format!(
        "[operators.op]\ntype = 'window'\ninput = 'events'\nwindow = {{ type = {}, {} }}\n\
         aggregate = {{ {AGGREGATES} }}\n{}\n{}\n",
        op["type"],
        shape.join(", "),
        if op["keyed"] == false { "" } else { "key = 'k'" },
        durations(op, &["allowed_lateness"]).concat(),
    )
}

fn in_flinks_terms(mut row: Value) -> Value {
    if let (Some(left), Some(right)) = (row.get("left"), row.get("right")) {
        return json!({
            "k": left["k"], "left_ts": left["ts"], "left_v": left["v"], "right_ts": right["ts"], "right_v": right["v"],
        });
    }
    for bound in ["window_start", "window_end"] {
        if let Some(time) = row.get_mut(bound) {
            *time = time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond().into();
        }
    }
    row
}

/// Has `run` run one case, which has so many records, and compares what it wrote with Flink's rows.
fn check(case: &Path, run: &impl Fn(&Project, usize)) {
    let read = |name: &str| fs::read_to_string(case.join(name));
    let spec: Value = serde_json::from_str(&read("case.json").unwrap()).unwrap();
    let input = read("input.jsonl").unwrap();
    let late = read("expected-late.jsonl").ok();
    let is_join = spec["op"]["type"].as_str().unwrap().ends_with("-join");
    let project = Project::new(&format!(
        "[sources.events]\ntype = 'file'\npath = 'in.jsonl'\n\
         time = {{ field = 'ts', unit = 'ms', max_delay = '{}ms' }}\n\
         [sinks.out]\ntype = 'file'\ninput = 'op'\npath = 'out'\n{}{}",
        spec["max_delay_ms"],
        if is_join { join(&spec["op"]) } else { window(&spec["op"]) },
        if late.is_some() { crate::side_sink("late") } else { String::new() },
    ));
    run(project.write("in.jsonl", &input), input.lines().count());
    let results: Vec<_> = project.rows("out").into_iter().map(in_flinks_terms).collect();
    assert_same_rows(&results, &parse_lines(&read("expected.jsonl").unwrap()));
    assert_same_rows(&project.rows("late"), &parse_lines(&late.unwrap_or_default()));
}

/// Checks every case, `at_once` at a time, each on a thread that bears its name.
fn check_all(at_once: usize, run: impl Fn(&Project, usize) + Sync) {
    let entries = fs::read_dir(repository("tests/conformance")).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert_eq!(cases.len(), CASES);
    let next = AtomicUsize::new(0);
    let failed = Mutex::new(Vec::new());
    let work = || {
        while let Some(case) = cases.get(next.fetch_add(1, Relaxed)) {
            let name = case.file_name().unwrap().to_string_lossy().into_owned();
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().name(name.clone());
                if thread.spawn_scoped(scope, || check(case, &run)).unwrap().join().is_err() {
                    failed.lock().unwrap().push(name);
                }
            });
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failed.into_inner().unwrap(), [""; 0]);
}

#[test]
fn every_case_at_each_parallelism_and_batch_size() {
    for parallelism in ["parallelism=1", "parallelism=3"] {
        for batch_size in ["batch_size=7", "batch_size=1024"] {
            check_all(2, |project, _| drop(project.run(&[parallelism, batch_size]).succeeds()));
        }
    }
}

#[test]
fn every_case_without_the_optimisations() {
    check_all(2, |project, _| {
        let is_window = fs::read_to_string(project.path("pipeline.toml")).unwrap().contains("'window'");
        project.run(if is_window { &["operators.op.optimize=false"] } else { &[] }).succeeds();
    });
}

/// Stretches each input over a second, and restarts at another parallelism after each kill.
fn check_all_with_kills(backend: &str) {
    let landed = AtomicUsize::new(0);
    check_all(8, |project, records| {
        let settings = |start: usize| {
            vec![
                "checkpoint.dir=checkpoints".to_owned(),
                "checkpoint.interval=20ms".to_owned(),
                format!("state.backend={backend}"),
                format!("sources.events.rate={}", records.max(10)),
                format!("parallelism={}", [3, 1, 2][start % 3]),
            ]
        };
        landed.fetch_add(project.run_with_kills(4, Duration::from_millis(300), settings), Relaxed);
    });
    assert!(landed.into_inner() >= CASES, "too few kills found a job running");
}

#[test]
fn every_case_with_kills() {
    check_all_with_kills("memory");
}

#[test]
fn every_case_with_kills_on_rocksdb() {
    check_all_with_kills("rocksdb");
}
