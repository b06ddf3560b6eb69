//! `unnest`.

use wasmill_tests::{Project, json};

const MANIFEST: &str = r#"
sources.in = { type = "file", path = "in.jsonl" }
operators.lines = { type = "unnest", input = "in", of = "items", into = "item", drop = ["items"] }
sinks.out = { type = "stdout", input = "lines" }
sinks.bad = { type = "file", input = "lines.errors", path = "bad" }
"#;

#[test]
fn each_element_makes_a_record_and_keeps_its_text() {
    let project = Project::new(MANIFEST);
    let records = [
        r#"{"id":1,"items":[ {"price": 1.10}, null ],"z":0}"#,
        r#"{"items":[]}"#,
        r#"{"items":null}"#,
        r#"{"items":7}"#,
        "{}",
    ];
    let outcome = project.write("in.jsonl", records.join("\n")).run(&[]).succeeds();
    assert_eq!(
        outcome.stdout,
        "{\"id\":1,\"z\":0,\"item\":{\"price\": 1.10}}\n{\"id\":1,\"z\":0,\"item\":null}\n"
    );
    let errors: Vec<_> = project.rows("bad").iter().map(|row| row["error"].to_string()).collect();
    assert!(
        errors.len() == 2 && errors[0].contains("not a list") && errors[1].contains("no field `items`"),
        "{errors:?}"
    );
}

#[test]
fn a_record_whose_results_are_too_large_gives_none() {
    let project = Project::new(MANIFEST);
    let large = json!({"text": "x".repeat(100_000), "items": vec![0; 100_000]});
    project.write("in.jsonl", format!("{large}\n{}", json!({"items": [1]})));
    assert_eq!(project.run(&[]).succeeds().rows(), [json!({"item": 1})]);
    assert!(project.rows("bad")[0]["error"].as_str().unwrap().contains("over 64 MiB"));
}

#[test]
fn a_tombstone_passes_once() {
    let project = Project::new(MANIFEST);
    project.write("in.jsonl", json!({"id": 1, "_tombstone": true, "_retract": true}).to_string());
    let rows = project.run(&["sources.in.changelog=true"]).succeeds().rows();
    assert_eq!(rows, [json!({"id": 1, "_tombstone": true, "_retract": true, "item": null})]);
}
