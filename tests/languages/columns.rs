//! What the SDKs do with typed columns: the suite's `echo` and `columns`.

use std::collections::HashMap;
use std::path::Path;

use wasmill_tests::{Outcome, Project, Value, guest, json, to_lines};

const MANIFEST: &str = "
parallelism = 1
checkpoint.dir = 'checkpoints'
sources.in = { type = 'file', path = 'in.jsonl' }
operators.guest = { type = 'wasm', input = 'in', key = 'k', component = 'guest.wasm', config.operator = 'echo' }
sinks.out = { type = 'file', input = 'guest', path = 'out' }
sinks.bad = { type = 'file', input = 'guest.errors', path = 'bad' }";

fn project() -> Project {
    let project = Project::new(MANIFEST);
    project.write("in.jsonl", "");
    project
}

/// Runs `component` on `records`, after what the project has run before.
fn run(project: &Project, component: &Path, records: &[Value], args: &[&str]) -> Outcome {
    std::fs::copy(component, project.path("guest.wasm")).unwrap();
    project.append("in.jsonl", to_lines(records.iter().cloned()));
    project.run(&[args, &["sources.in.on_end=hold"]].concat()).succeeds()
}

fn calls(outcome: &Outcome) -> usize {
    let (_, rest) = outcome.stderr.split_once("guest_calls=").unwrap();
    rest.split(|c: char| !c.is_ascii_digit() && c != ',').next().unwrap().replace(',', "").parse().unwrap()
}

/// Long runs of each kind make typed columns, and the mixed run makes one of JSON.
fn echo_records() -> Vec<Value> {
    let kinds = [
        vec![
            json!(0),
            json!(-7),
            json!(300),
            json!(i64::MAX),
            json!(i64::MIN),
            json!(9_007_199_254_740_993_i64),
        ],
        vec![json!(0.5), json!(-2.25e-7), json!(0.1)],
        vec![json!(""), json!("é😀"), json!("a,b"), json!("x".repeat(300))],
        vec![json!("line\nbreak \"quoted\" \\ \u{0}"), json!("plain")],
        vec![
            json!(true),
            json!(false),
            json!([]),
            json!({}),
            json!({"a": [1, {"b": null}], "é": [[[[[[0.5]]]]]]}),
        ],
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut records = Vec::new();
    for values in [&kinds[..], &[kinds.concat()]].concat() {
        for _ in 0..300 {
            let s = rng.choice(["a", "b", "", "q\"\u{0}"]).unwrap();
            records.push(match rng.u8(..20) {
                0 => json!({"k": rng.u8(..40), "s": s}),
                _ => json!({"k": rng.u8(..40), "s": s, "v": rng.choice(&values).unwrap()}),
            });
        }
    }
    records
}

fn echo_model(records: &[Value]) -> Vec<Value> {
    let mut lists = HashMap::<&Value, Vec<&Value>>::new();
    let mut seen = HashMap::new();
    let mut rows = Vec::new();
    for (record, v) in records.iter().filter_map(|record| Some((record, record.get("v")?))) {
        let all = lists.entry(&record["k"]).or_default();
        let earlier = seen.insert((&record["k"], &record["s"]), v);
        rows.push(json!({"v": v, "last": all.last(), "all": all, "seen": earlier}));
        all.drain(..if all.len() == 3 { 3 } else { 0 });
        all.push(v);
    }
    rows
}

pub fn echo(component: &Path) {
    let records = echo_records();
    let expected = echo_model(&records);
    for size in ["batch_size=7", "batch_size=100"] {
        let project = project();
        let outcome = run(&project, component, &records, &[size]);
        assert!(project.rows("out") == expected, "{size}");
        let errors = project.rows("bad");
        assert_eq!(errors.len(), records.len() - expected.len());
        assert!(errors.iter().all(|row| row["error"].as_str().unwrap().contains("no v")), "{}", errors[0]);
        // A bad record costs no search for it.
        assert!(size == "batch_size=7" || calls(&outcome) < 3 * errors.len(), "{}", outcome.stderr);
    }

    // Each reads every kind of value that the other has stored.
    let project = project();
    let rust = guest("suite-rust");
    let parts = [component, &rust, component];
    parts.into_iter().for_each(|component| drop(run(&project, component, &records, &[])));
    assert!(project.rows("out") == echo_model(&parts.map(|_| &records[..]).concat()));
}

pub fn whole_batches(component: &Path) {
    let mut rng = fastrand::Rng::with_seed(2);
    let record = |id| json!({"k": format!("k{}", rng.u8(..30)), "s": format!("s{id}"), "n": if id % 400 == 399 { 26 } else { 1 + id % 12 }});
    let records: Vec<_> = (0..1500_i64).map(record).collect();
    let mut totals = HashMap::new();
    let row = |record: &Value| {
        let total = totals.entry(record["k"].clone()).or_insert(0);
        *total += record["n"].as_i64().unwrap();
        json!({"key": record["k"], "s": record["s"], "total": total})
    };
    let expected: Vec<_> = records.iter().filter(|record| record["n"] != 26).map(row).collect();
    for size in ["batch_size=1", "batch_size=1024"] {
        let project = project();
        run(&project, component, &records, &[size, "operators.guest.config.operator=columns"]);
        assert!(project.rows("out") == expected, "{size}");
        let errors = project.rows("bad");
        assert!(
            errors.len() == 3
                && errors.iter().all(|row| row["error"].as_str().unwrap().contains("refused 26"))
        );
    }
}
