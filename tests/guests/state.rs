//! State across runs: an instance's own, broadcast, versions, expiry and a guest's memory.

use std::time::{Duration, SystemTime};

use wasmill_tests::{Project, Value, assert_same_rows, json, to_lines, wait_until};

use crate::{INTERFACES, RECORD_GUEST, causes, project, records, resumable, seen};

/// Runs the pipeline on these further records, and returns the rows that they add.
fn go_on(project: &Project, records: impl IntoIterator<Item = Value>, settings: &[&str]) -> Vec<Value> {
    let before = project.rows("out");
    project.append("in.jsonl", to_lines(records));
    project.run(settings).succeeds();
    project.rows("out").into_iter().filter(|row| !before.contains(row)).collect()
}

/// Enough keys to reach every instance, each with a script of its own.
fn on_every_instance(first_id: i64, script: impl Fn(i64) -> Value) -> impl Iterator<Item = Value> {
    (first_id..first_id + 60).map(move |id| json!({ "id": id, "t": 1, "k": id, "do": script(id) }))
}

#[test]
fn a_rescale_splits_one_list_and_unites_the_other() {
    let states =
        json!([{ "name": "split", "kind": "split-list" }, { "name": "union", "kind": "union-list" }]);
    let all: Vec<Value> = (0..60).map(Value::from).collect();
    for interface in INTERFACES {
        let project = project(interface, json!({ "states": states }), []);
        resumable(&project);
        let fill = on_every_instance(0, |id| json!([["append", "split", id], ["append", "union", id]]));
        go_on(&project, fill, &["parallelism=2"]);
        let read = on_every_instance(100, |_| json!([["elements", "split", 7], ["elements", "union", 7]]));
        let mut parts = Vec::new();
        for row in go_on(&project, read, &["parallelism=3"]) {
            assert_same_rows(row["seen"][1].as_array().unwrap(), &all);
            let part = row["seen"][0].as_array().unwrap().clone();
            parts.extend((!parts.contains(&part)).then_some(part));
        }
        assert_eq!(parts.iter().map(Vec::len).collect::<Vec<_>>(), [20; 3]);
        assert_same_rows(&parts.concat(), &all);
    }
}

#[test]
fn every_instance_holds_the_broadcast_state_and_only_its_input_writes_it() {
    let states = json!([{ "name": "rules", "kind": "broadcast" }, { "name": "v", "kind": "value" }]);
    let rules = json!([
        [["put", "rules", "b", 2], ["put", "rules", "gone", 0]],
        [["remove", "rules", "gone"], ["put", "rules", "a", 1]],
        [["put", "rules", "undone", 3], ["lookup", "rules", "undone"], ["set", "v", 1]],
    ]);
    for interface in INTERFACES {
        let project = project(interface, json!({ "states": states }), []);
        resumable(&project);
        project.write("rules.jsonl", to_lines(records(rules.clone())));
        project.append(
            "pipeline.toml",
            "broadcast = 'rules'\nbroadcast_first = true\n[sources.rules]\ntype = 'file'\npath = 'rules.jsonl'\nrate = 20",
        );
        for (first_id, setting) in [(100, "parallelism=2"), (200, "parallelism=3")] {
            let rows = go_on(
                &project,
                on_every_instance(first_id, |_| json!([["entries", "rules", 9]])),
                &[setting],
            );
            let saw_rules = |row: &&Value| row["seen"] == json!([[["a", 1], ["b", 2]]]);
            assert_eq!(rows.iter().filter(saw_rules).count(), 60);
        }
        go_on(&project, records(json!([[["put", "rules", "c", 3]]])), &[]);
        let count = |text| causes(&project).iter().filter(|cause| cause.contains(text)).count();
        assert_eq!(count("keyed state `v` for a record that has no key"), 2);
        assert_eq!(count("wrote its broadcast state `rules` outside"), 1);
    }
}

#[test]
fn old_values_of_every_kind_are_migrated_when_they_are_read() {
    let kinds = [("v", "value"), ("m", "map"), ("l", "list"), ("s", "split-list")];
    let states = kinds.map(|(name, kind)| json!({ "name": name, "kind": kind, "version": 1, "oldest": 1 }));
    let record = |key: &str, script: Value| json!({ "id": key, "t": 1, "k": key, "do": script });
    for interface in INTERFACES {
        let project = project(interface, json!({ "states": states }), []);
        resumable(&project);
        let fill = json!([["set", "v", 1], ["put", "m", "x", 2], ["append", "l", 3], ["append", "s", 4]]);
        go_on(&project, [record("a", fill), record("b", json!([["set", "v", "poison"]]))], &[]);
        project.edit("pipeline.toml", "version = 1", "version = 2");
        // A checkpoint of the new version still holds the old values.
        go_on(&project, [record("a", json!([["append", "l", 5]]))], &[]);
        let read = json!([["get", "v"], ["lookup", "m", "x"], ["elements", "l", 9], ["elements", "s", 9]]);
        let rows = go_on(&project, [record("a", read.clone()), record("b", read)], &[]);
        let old = |value| json!({ "was": 1, "value": value });
        assert_eq!(rows, [json!({ "id": "a", "seen": [old(1), old(2), [old(3), 5], [old(4)]] })]);
        assert!(causes(&project)[0].contains("`v` cannot be migrated from version 1: poisoned"));
        project.edit("pipeline.toml", "oldest = 1", "oldest = 2");
        project.run(&[]).exits(2).says(&["no migration from the stored version 1"]);
    }
}

#[test]
fn state_expires_by_the_wall_clock() {
    let state = |name, ttl| json!({ "name": name, "kind": "list", "ttl": ttl, "domain": "processing" });
    let read = json!([["elements", "brief", 9], ["elements", "lasting", 9], ["clock"]]);
    for interface in INTERFACES {
        let config = json!({ "states": [state("brief", 50), state("lasting", 3_600_000)] });
        let project = project(interface, config, []);
        resumable(&project);
        let script = json!([["append", "brief", 1], ["append", "lasting", 2], read[0], read[1], read[2]]);
        let first = go_on(&project, records(json!([script])), &[]);
        let written = first[0]["seen"][2].as_u64().unwrap();
        assert_eq!(first[0]["seen"], json!([[1], [2], written]));
        wait_until("it expires", || {
            SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() > (written + 50).into()
        });
        let later = go_on(&project, records(json!([read])), &[]);
        assert_eq!(later[0]["seen"].as_array().unwrap()[..2], [json!([]), json!([2])]);
    }
}

#[test]
fn clearing_a_long_list_is_undone_too() {
    let config = json!({ "states": [{ "name": "l", "kind": "list" }] });
    let clear = json!(["clear", "l"]);
    let read = json!(["elements", "l", 100_000]);
    let scripts =
        json!([[["repeat", 9000, ["append", "l", 0]]], [clear, read, ["fail"]], [read], [clear, read]]);
    for interface in INTERFACES {
        let project = project(interface, config.clone(), records(scripts.clone()));
        project.run(&[]).succeeds();
        assert_eq!(seen(&project), json!([[], [vec![0; 9000]], [[]]]));
    }
}

fn remembering(count: i64, script_of: impl Fn(i64) -> Value) -> (Project, Vec<Value>) {
    let input = (0..count).map(|id| json!({ "id": id, "t": id, "k": id % 50, "do": script_of(id) }));
    let project = project(RECORD_GUEST, json!({ "keeps_memory": true, "each": [["remember"]] }), input);
    let checkpoints = "parallelism = 1\ncheckpoint = { dir = 'checkpoints', interval = '20ms' }";
    project.edit("pipeline.toml", "parallelism = 1", checkpoints);
    (project, (0..count).map(|id| json!({ "id": id, "seen": [id / 50 + 1] })).collect())
}

#[test]
fn a_count_in_the_guests_own_memory_is_exact_through_kills_and_rescales() {
    let (project, expected) = remembering(20_000, |_| json!([]));
    let settings = |start: usize| {
        let rate = if start < 20 { 1000 } else { 1_000_000 };
        vec![format!("parallelism={}", 1 + start % 3), format!("sources.in.rate={rate}")]
    };
    assert_eq!(project.run_with_kills(20, Duration::from_millis(60), settings), 20);
    assert_same_rows(&project.rows("out"), &expected);
}

#[test]
fn a_guest_that_loses_its_memory_goes_back_to_the_checkpoint() {
    let (project, mut expected) = remembering(100, |_| json!([["arm"]]));
    let mut job = project.start(&["sources.in.follow=true"]);
    job.wait_until("all is committed", |_| project.rows("out").len() == 100);
    // This record traps only in the instance that was armed before the checkpoint.
    project
        .append("in.jsonl", to_lines([json!({ "id": 100, "t": 100, "k": 0, "do": [["panic-if-armed"]] })]));
    job.wait_until("the last record is committed", |_| project.rows("out").len() > 100);
    job.terminate().succeeds().says(&["lost its memory", "restarting"]);
    expected.push(json!({ "id": 100, "seen": [3] }));
    assert_same_rows(&project.rows("out"), &expected);
}

#[test]
fn a_record_that_costs_a_guest_its_memory_twice_stops_the_job() {
    let (project, _) = remembering(10, |id| if id == 7 { json!([["panic", "unlucky"]]) } else { json!([]) });
    let outcome =
        project.run(&[]).exits(1).says(&["failed twice on one record", "line or offset", "unlucky"]);
    assert_eq!(outcome.stderr.matches("restarting").count(), 1);
}
