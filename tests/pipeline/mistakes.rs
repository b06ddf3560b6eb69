use wasmill_tests::{Job, Project, json};

const VALID: &str = r#"
[sources.events]
type = "file"
path = "events.jsonl"
time = { field = "ts", unit = "ms" }

[operators.totals]
type = "window"
input = "events"
key = "k"
window = { type = "tumbling", size = "1s" }
aggregate = { n = "count()" }

[sinks.out]
type = "stdout"
input = "totals"
"#;

fn project() -> Project {
    let project = Project::new(VALID);
    project.write("events.jsonl", "{\"k\":1,\"ts\":5}\n");
    project
}

#[track_caller]
fn refused(old: &str, new: &str, says: &[&str]) {
    let project = project();
    project.edit("pipeline.toml", old, new);
    project.check().exits(2).says(says);
    assert_eq!(project.run(&[]).exits(2).says(says).stdout, "");
}

#[test]
fn check_prints_the_graph() {
    let graph = project().check().succeeds().stdout;
    let lines: Vec<_> =
        graph.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(lines[0].starts_with("source events file"), "{graph}");
    assert!(lines[1].starts_with("operator totals window <- events by k"), "{graph}");
    assert!(lines[2].starts_with("sink out stdout <- totals"), "{graph}");
}

#[test]
fn a_mistake_is_shown_at_its_line_with_the_nearest_name() {
    let shown = "unknown key `operators.totals.kye`; did you mean `key`?\n   --> pipeline.toml:10:1\n 10 | kye = \"k\"\n    | ^^^\n";
    refused("key =", "kye =", &[shown]);
    refused(
        "input = \"events\"",
        "input = \"evnets\"",
        &["unknown stream `evnets`; did you mean `events`?", ":9:9"],
    );
    refused("input = \"totals\"", "input = \"totals.lat\"", &["no such output; did you mean `late`?"]);
    refused("\"stdout\"", "\"stdot\"", &["did you mean `stdout`?", ":15:8"]);
    refused("[sinks.out]", "[sink.out]", &["did you mean `sinks`?", "needs a sink"]);
    refused("\"1s\"", "\"1 fortnight\"", &["`operators.totals.window.size`", ":11:"]);
    refused("key = \"k\"", "key = ", &["pipeline.toml:10:"]);
}

#[test]
fn every_mistake_is_reported_at_once() {
    let project = project();
    project.edit("pipeline.toml", "[sources.events]", "parallelism = 0\n[sources.events]\nrate = \"fast\"");
    project.edit("pipeline.toml", "input = \"totals\"", "input = \"nothing\"");
    project.check().exits(2).says(&["`parallelism`", "`sources.events.rate`", "`nothing`", "3 problems"]);
}

#[test]
fn a_graph_that_cannot_run_is_refused() {
    refused("input = \"events\"", "input = [\"events\", \"totals\"]", &["a cycle", "`totals`"]);
    refused("[sinks.out]", "[sinks.totals]", &["same name"]);
    refused("[sinks.out]", "[sinks.\"a.b\"]", &["is no name"]);
    refused("input = \"events\"", "input = \"out\"", &["sink `out` has no output"]);
    refused("time = { field = \"ts\", unit = \"ms\" }", "", &["works in event time", "`events` has no time"]);
    let twins = "type = \"file\"\npath = \"out\"\ninput = \"totals\"\n[sinks.twin]\ntype = \"file\"\npath = \"./out\"";
    refused("type = \"stdout\"", twins, &["both write to"]);
}

#[test]
fn a_missing_manifest_is_named() {
    project().wasmill(&["run", "nowhere.toml"]).exits(2).says(&["nowhere.toml"]);
}

#[test]
fn set_reaches_any_key_and_its_mistakes_are_named() {
    let project = project();
    let rows = project
        .run(&["operators.totals.window.size=1m", "operators.totals.aggregate={ last = 'max(ts)' }"])
        .succeeds()
        .rows();
    assert_eq!(
        rows,
        [
            json!({"k": 1, "window_start": "1970-01-01T00:00:00Z", "window_end": "1970-01-01T00:01:00Z", "last": 5})
        ]
    );
    project.run(&["paralelism=2"]).exits(2).says(&["did you mean `parallelism`?", "--set paralelism=2"]);
    project.run(&["--set", "parallelism"]).exits(2).says(&["dotted.key=value"]);
    project.run(&["sinks.out.input.x=1"]).exits(2).says(&["`input` is not a table"]);
}

#[test]
fn set_gives_a_key_that_takes_text_what_was_typed() {
    let project = project();
    for name in ["0x10", "1_000", "1.50", "true", "2026-01-05t09:00:00z", "123456789012345678901234567890"] {
        project.run(&[&format!("name={name}")]).succeeds().says(&[&format!("\n{name} finished")]);
    }
    project.run(&["batch_size=1_000", "sources.events.rate=1e6"]).succeeds();
}

#[test]
fn set_reaches_a_key_with_a_dot_in_its_name() {
    let project = project();
    let aggregate = "operators.totals.aggregate";
    let settings = [format!("{aggregate}.\"a.b=c\"=sum(ts)"), format!("{aggregate} . 'n' =max(ts)")];
    let rows = project.start(&settings).wait().succeeds().rows();
    assert_eq!((&rows[0]["a.b=c"], &rows[0]["n"]), (&json!(5), &json!(5)));
    for setting in ["=1", "a..b=1", "a.\"b=1", "\"a\"é=1"] {
        project.run(&[setting]).exits(2).says(&["dotted.key=value"]);
    }
}

#[test]
fn a_mistake_does_not_show_a_secret() {
    let project = project();
    project.edit("pipeline.toml", "[sinks.out]", "[http]\n\"token\" = \"hunter2\"\n[sinks.out]");
    let outcome = project.run(&["sinks.out.input.password=hunter2"]).exits(2).says(&["2 problems"]);
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
}

#[test]
fn a_variable_that_cannot_be_read_is_one_mistake() {
    for (text, why) in
        [("${WASMILL_UNSET}", "is not set"), ("${SIZE:-1s}", "letters, digits"), ("${", "no closing")]
    {
        let project = project();
        project.edit("pipeline.toml", "1s", text);
        let outcome = project.check().exits(2).says(&[why]);
        assert_eq!(outcome.stderr.matches("error:").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn a_wrong_argument_is_refused_before_a_job_is_looked_for() {
    let project = project();
    project.wasmill(&["savepoint", ".", ""]).exits(2).says(&["the path of a folder"]);
    project.wasmill(&["upgrade", ".", "totals", "new.wasm", "--for=-5s"]).exits(2).says(&["negative"]);
}

#[test]
fn state_takes_a_manifests_folder_unless_that_holds_a_checkpoint() {
    let project = project();
    project.edit("pipeline.toml", "[sinks.out]", "[checkpoint]\ndir = \"checkpoints\"\n[sinks.out]");
    project.run(&[]).succeeds();
    project.write("checkpoints/pipeline.toml", "not a manifest");
    for place in [".", "checkpoints"] {
        project.wasmill(&["state", "ls", place]).succeeds().says(&["checkpoints/checkpoint-"]);
    }
}

#[test]
fn strings_read_the_environment() {
    let project = project();
    project.edit("pipeline.toml", "events.jsonl", "${WASMILL_TEST_STEM}.jsonl");
    project.run(&[]).exits(2).says(&["`WASMILL_TEST_STEM` is not set", ":4:8"]);
    let mut command = project.command(&["run", "."]);
    command.env("WASMILL_TEST_STEM", "events");
    assert_eq!(Job::spawn(command).wait().succeeds().rows().len(), 1);
}

#[test]
fn a_manifest_saved_on_windows_is_read() {
    let project = project();
    let text = format!("\u{feff}{}", VALID.replace('\n', "\r\n"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(project.write("pipeline.toml", bytes).run(&[]).succeeds().rows().len(), 1);
    }
}
