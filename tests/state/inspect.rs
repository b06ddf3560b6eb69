//! `wasmill state`.

use std::fs;

use wasmill_tests::{Project, Value, assert_same_rows, guest, json, to_lines};

use crate::counting::Counting;

const BACKENDS: [&str; 2] = ["state.backend=memory", "state.backend=rocksdb"];

/// A job with each kind of state, which has stopped with its windows open.
fn held(backend: &str) -> Project {
    let project = Project::new(&format!(
        r#"
        parallelism = 2
        checkpoint.dir = "checkpoints"
        sources.rows = {{ type = "file", path = "rows.jsonl", on_end = "hold", time = {{ field = "t", unit = "ms" }} }}
        sinks.out = {{ type = "file", input = ["aircraft", "daily"], path = "out" }}

        [operators]
        aircraft = {{ type = "wasm", input = "rows", key = "id", component = {:?}, config.parked_after = "24h" }}
        brief = {{ type = "wasm", input = "rows", key = "id", component = {:?}, config.ttl = "2s" }}
        first = {{ type = "dedupe", input = "rows", key = "id", within = "1h" }}

        [operators.daily]
        type = "window"
        input = "rows"
        key = ["dest", "id"]
        window = {{ type = "tumbling", size = "1d" }}
        aggregate = {{ delay = "sum(dep_delay)" }}

        [operators.total]
        type = "window"
        input = "rows"
        window = {{ type = "tumbling", size = "1d" }}
        aggregate = {{ n = "count()" }}
        "#,
        guest("flight-delays"),
        guest("hoard")
    ));
    let rows = [
        json!({"id": "7", "dest": "JFK", "dep_delay": 1, "t": 0}),
        json!({"id": "N1", "dest": "EWR", "dep_delay": 5, "t": 1000}),
        json!({"id": 9_007_199_254_740_993_u64, "dest": "EWR", "dep_delay": 2, "t": 2000}),
        json!({"id": "N1", "dest": "EWR", "dep_delay": -3, "t": 3000}),
    ];
    project.write("rows.jsonl", to_lines(rows));
    project.run(&[backend]).succeeds();
    project
}

#[track_caller]
fn state(project: &Project, args: &[&str]) -> Vec<Value> {
    project.wasmill(&[&["state"], args].concat()).succeeds().rows()
}

fn field(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn get_shows_a_keys_typed_values_and_timers() {
    for project in BACKENDS.map(held) {
        let get = |name, key| state(&project, &["get", "checkpoints", name, key]);
        let timer = json!({"clock": "event", "time": "1970-01-02T00:00:03Z"});
        let mut found = get("aircraft", "N1");
        found.retain(|row| row["state"] != "recent_delays" && row["state"] != "latest");
        assert_same_rows(
            &found,
            &[
                json!({"node": "aircraft", "state": "legs", "key": "N1", "value": 2}),
                json!({"node": "aircraft", "state": "visits", "key": "N1", "entry": "EWR", "value": 2}),
                json!({"node": "aircraft", "state": "(timers)", "key": "N1", "value": timer}),
            ],
        );
        assert_eq!(field(&get("aircraft.recent_delays", r#""N\u0031""#), "value"), [5, -3]);
        assert_eq!(field(&get("aircraft.legs", "7"), "key"), ["7"]);
        assert_eq!(field(&get("aircraft.legs", "9007199254740993.0"), "key"), [9_007_199_254_740_993_u64]);
        assert_eq!(get("first", "N1")[0]["value"], json!({"time": "1970-01-01T00:00:01Z"}));
        assert_eq!(get("daily", r#"["EWR", "N1"]"#)[0]["value"]["delay"], 2);
        assert_eq!(get("total", "null")[0]["value"]["n"], 4);
    }
}

#[test]
fn ls_counts_what_dump_shows_and_both_backends_agree() {
    let [memory, rocksdb] = BACKENDS.map(|backend| {
        let project = held(backend);
        let sizes = state(&project, &["ls", "--json", "checkpoints"]);
        let dump = state(&project, &["dump", "checkpoints"]);
        for size in &sizes {
            let name = format!("{}.{}", size["node"].as_str().unwrap(), size["state"].as_str().unwrap());
            let of_state = |row: &&Value| (&row["node"], &row["state"]) == (&size["node"], &size["state"]);
            assert_eq!(size["entries"], dump.iter().filter(of_state).count(), "{name}");
        }
        // Each key and value is counted as its JSON text.
        let legs = json!({"node": "aircraft", "type": "wasm", "state": "legs", "kind": "value", "entries": 3, "bytes": 26});
        assert!(sizes.contains(&legs), "{sizes:#?}");
        let table = project.wasmill(&["state", "ls", "checkpoints"]).succeeds().says(&["checkpoint-", "taken at"]);
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(table.stdout.lines().any(|line| words(line) == "aircraft wasm legs value 3 26"), "{}", table.stdout);
        dump.into_iter().filter(|row| row["node"] != "out" && row["node"] != "rows").collect::<Vec<_>>()
    });
    assert_same_rows(&memory, &rocksdb);
}

#[test]
fn dump_hides_what_has_expired_and_shows_a_sources_splits() {
    for project in BACKENDS.map(held) {
        let brief = state(&project, &["dump", "pipeline.toml", "brief"]);
        assert_same_rows(&field(&brief, "key"), &[json!("N1"), json!(9_007_199_254_740_993_u64)]);
        assert!(brief.iter().all(|row| row["expires"]["clock"] == "event"));
        assert_eq!(state(&project, &["dump", "checkpoints", "rows.splits"])[0]["value"]["status"], "held");
    }
}

#[test]
fn a_savepoint_and_a_running_jobs_folder_are_read_without_its_lock() {
    let counting = Counting::new(100);
    let project = &counting.project;
    let mut job = project.start(&[BACKENDS[1], "sources.rows.follow=true", "checkpoint.retain=100000"]);
    job.wait_until("every row is counted", |_| project.rows("counts").len() == 400);
    project.wasmill(&["savepoint", "pipeline.toml", "saved"]).succeeds();
    fs::rename(project.path("saved"), project.path("moved")).unwrap();
    let metadata = project.checkpoints().pop().unwrap().display().to_string();
    let url = format!("file://{}", project.path("moved").display());
    for place in ["moved", "checkpoints", &metadata, &url] {
        assert_eq!(state(project, &["get", place, "hoard", "42"])[0]["value"]["count"], 4);
    }
    job.terminate().succeeds();
}

#[test]
fn mistakes_and_damage_are_named() {
    for project in BACKENDS.map(held) {
        let state = |args: &[&str]| project.wasmill(&[&["state"], args].concat());
        state(&["ls", "nowhere"]).exits(2).says(&["no checkpoint or savepoint at nowhere"]);
        assert!(!project.path("nowhere").exists());
        state(&["dump", "checkpoints", "aircaft"]).exits(2).says(&["did you mean `aircraft`"]);
        state(&["dump", "checkpoints", "aircraft.leg"]).exits(2).says(&["did you mean `legs`"]);
        state(&["get", "checkpoints", "aircraft", "N2"]).exits(1).says(&["nothing for the key N2"]);

        let files = project.files("checkpoints", "state-");
        let keyed =
            files.iter().rfind(|file| file.extension().is_some_and(|it| it == "log" || it == "sst")).unwrap();
        fs::remove_file(keyed).unwrap();
        state(&["dump", "checkpoints"])
            .exits(1)
            .says(&[keyed.file_name().unwrap().to_str().unwrap(), "missing"]);
    }
}
