//! `replay_dir` and `wasmill replay`.

use std::fs;

use wasmill_tests::{Project, Value, guest, json};

use crate::{BATCH_GUEST, INTERFACES, causes, counting, project, records};

/// Runs the job, and moves what it saved to a folder with no pipeline. Returns the file's name too.
fn saved_elsewhere(job: Project) -> (Project, String) {
    job.run(&["operators.g.replay_dir=failures"]).succeeds();
    let [file] = &job.files("failures", "g-")[..] else { panic!("there is not one replay file") };
    let name = format!("failures/{}", file.file_name().unwrap().display());
    assert!(causes(&job)[0].ends_with(&format!("wasmill replay {name}")), "{:?}", causes(&job));
    let elsewhere = Project::new("");
    fs::rename(job.path("failures"), elsewhere.path("failures")).unwrap();
    (elsewhere, name)
}

#[test]
fn a_failure_comes_again_elsewhere_and_not_with_a_mended_component() {
    let mut config = counting();
    config["states"] = json!([{ "name": "count", "kind": "value" }]);
    config["each"] = json!([["count", "count"]]);
    config["fields"] = json!(["do"]);
    for interface in INTERFACES {
        let job = project(interface, config.clone(), records(json!([[], [], [["panic", "third"]], []])));
        let (elsewhere, file) = saved_elsewhere(job);
        elsewhere.wasmill(&["replay", &file]).exits(1).says(&["`g` fails again", "third", "give_up"]);
        let mended = guest("counter-guest");
        let outcome =
            elsewhere.wasmill(&["replay", &file, "--component", mended.to_str().unwrap()]).succeeds();
        assert_eq!(outcome.rows(), [json!({ "emit": 3 }), json!({ "state": "count", "value": 3 })]);
    }
}

#[test]
fn a_timer_is_replayed_with_its_clocks_and_the_state_that_it_read() {
    let states = json!([{ "name": "m", "kind": "map" }, { "name": "l", "kind": "list" }]);
    let mut fill: Vec<_> = (1000..1500).map(|n| json!(["put", "m", n.to_string(), n])).collect();
    fill.extend([json!(["append", "l", "old"]), json!(["timer", "event", 0])]);
    let on_timer = json!([
        ["lookup", "m", "1499"],
        ["append", "l", "new"],
        ["elements", "l", 9],
        ["now", "event"],
        ["clock"],
        ["timer", "event", 1000],
        ["fail", "mend me"],
    ]);
    let job = project(
        BATCH_GUEST,
        json!({ "states": states, "on_timer": on_timer }),
        records(json!([fill, [], []])),
    );
    let (elsewhere, file) = saved_elsewhere(job);
    elsewhere.wasmill(&["replay", &file]).exits(1).says(&["fails again: mend me"]);
    let mut saved: Value = serde_json::from_slice(&fs::read(elsewhere.path(&file)).unwrap()).unwrap();
    assert!(saved["state"].as_array().unwrap().len() < 110);
    saved["config"]["on_timer"].as_array_mut().unwrap().pop();
    elsewhere.write(&file, saved.to_string());
    let rows = elsewhere.wasmill(&["replay", &file]).succeeds().says(&["the state was large"]).rows();
    assert_eq!(rows[0]["emit"]["seen"], json!([1499, ["old", "new"], 0, saved["event"]["wall_clock"]]));
    assert_eq!(rows.last(), Some(&json!({ "timer": "event", "time": "1970-01-01T00:00:01Z" })));
}

#[test]
fn at_most_a_hundred_failures_are_saved() {
    let project = project(BATCH_GUEST, json!({}), records(vec![json!([["fail", "no"]]); 150].into()));
    project.run(&["operators.g.replay_dir=failures"]).succeeds().says(&["no more failures of `g` are saved"]);
    assert_eq!((project.files("failures", "g-").len(), causes(&project).len()), (100, 150));
}

#[test]
fn a_file_that_cannot_be_replayed_is_refused() {
    let (elsewhere, file) =
        saved_elsewhere(project(BATCH_GUEST, json!({}), records(json!([[["fail", "no"]]]))));
    elsewhere
        .wasmill(&["replay", "pipeline.toml"])
        .exits(2)
        .says(&["cannot read the replay file pipeline.toml"]);
    fs::rename(elsewhere.path(&file), elsewhere.path("alone.json")).unwrap();
    elsewhere.wasmill(&["replay", "alone.json"]).exits(2).says(&[".wasm is missing", "--component"]);
    elsewhere.edit("alone.json", "\"format\": 1", "\"format\": 2");
    elsewhere.wasmill(&["replay", "alone.json"]).exits(2).says(&["its `format` is 2"]);
}
