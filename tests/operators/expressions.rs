//! `filter` and `map`.

use std::fs;

use wasmill_tests::{Project, assert_same_rows, json};

use crate::pipeline;

const RATIO: &str = "
[operators.busy]
type = 'filter'
input = 'events'
where = 'total != 1 && (!has(test) || !test)'

[operators.op]
type = 'map'
input = 'busy'
fields = { ratio = 'errors / total', id = 'id + 1' }
drop = ['ts', 'user.password']";

#[test]
fn records_are_filtered_and_changed_and_otherwise_keep_their_text() {
    let project = pipeline(RATIO, &[], &[]);
    let lines = [
        r#"{"ts":1,"id":9007199254740992,"errors":1,"total":4,"price":1.10,"user":{"password":"x","name":"\u00e9"}}"#,
        r#"{"ts":2,"id":1,"errors":1,"total":1}"#,
        r#"{"ts":3,"id":1,"errors":1,"total":2,"test":true}"#,
    ];
    project.write("events.jsonl", lines.join("\n")).run(&[]).succeeds();
    let parts: Vec<_> =
        project.files("out", "part-").iter().map(|part| fs::read_to_string(part).unwrap()).collect();
    let expected =
        r#"{"id":9007199254740993,"errors":1,"total":4,"price":1.10,"user":{"name":"\u00e9"},"ratio":0.25}"#;
    assert_eq!(parts.concat().trim_end(), expected);
}

#[test]
fn a_record_without_a_value_is_a_bad_record() {
    let events = [
        json!({ "ts": 1, "id": 1, "errors": 1, "total": 0 }),
        json!({ "ts": 2, "id": 1, "errors": 1, "total": true }),
        json!({ "ts": 3, "id": 1, "errors": "1", "total": 2 }),
        json!({ "ts": 4, "id": 1, "errors": 4, "total": 2 }),
    ];
    let project = pipeline(RATIO, &["errors"], &events);
    project.run(&["parallelism=1"]).succeeds();
    assert_eq!(project.rows("out"), [json!({ "id": 2, "errors": 4, "total": 2, "ratio": 2 })]);
    let errors = project.rows("errors");
    assert_eq!(errors.len(), 3);
    for (index, cause) in
        ["division by zero", "a number and a boolean, in `errors` and `total`", "text and a number"]
            .into_iter()
            .enumerate()
    {
        assert!(errors[index]["error"].as_str().unwrap().contains(cause), "{}", errors[index]);
        assert_eq!(errors[index]["raw"], events[index].to_string());
    }
}

#[test]
fn a_comparison_with_null_fails_a_filter_either_way() {
    let events = [json!({ "ts": 1, "v": 1 }), json!({ "ts": 2, "v": null }), json!({ "ts": 3, "v": 9 })];
    for (condition, kept) in [("v > 5", 2), ("!(v > 5)", 0), ("v != 1", 2), ("v == null", 1)] {
        let filter = format!("[operators.op]\ntype = 'filter'\ninput = 'events'\nwhere = '{condition}'");
        let project = pipeline(&filter, &[], &events);
        project.run(&[]).succeeds();
        assert_eq!(project.rows("out"), events[kept..=kept], "{condition}");
    }
}

#[test]
fn a_missing_field_stops_the_job_and_shows_the_way_round() {
    let project = pipeline(RATIO, &[], &[json!({ "ts": 1, "totals": 2 })]);
    project.run(&[]).exits(1).says(&[
        "busy",
        "events.jsonl",
        "the fields seen are totals, ts",
        "`has(total)`",
    ]);
}

#[test]
fn only_a_misspelt_path_is_warned_of() {
    let map = "[operators.op]\ntype = 'map'\ninput = 'events'\nfields.all = 'this'\ndrop = 'pasword'";
    let outcome = pipeline(map, &[], &[json!({ "ts": 1, "password": "x" })]).run(&[]).succeeds();
    assert_eq!(outcome.says(&["did you mean `password`?"]).stderr.matches("warning").count(), 1);
}

#[test]
fn check_reports_every_wrong_expression() {
    let project = pipeline(RATIO, &[], &[]);
    project.edit("pipeline.toml", "total != 1", "total <> 1");
    project.edit("pipeline.toml", "id + 1", "sise(id)");
    project
        .check()
        .exits(2)
        .says(&["`operators.busy.where`: not valid CEL at column 8", "did you mean `size`?"]);
}

#[test]
fn retractions_pass_through_a_filter_and_a_map() {
    let operators = "
        [operators.counts]
        type = 'window'
        input = 'events'
        window = { type = 'tumbling', size = '1s' }
        allowed_lateness = '1h'
        changelog = true
        aggregate = { n = 'count()' }
        [operators.some]
        type = 'filter'
        input = 'counts'
        where = 'n != 2'
        [operators.op]
        type = 'map'
        input = 'some'
        keep = []
        fields = { tens = 'n * 10' }";
    let project = pipeline(operators, &[], &[0, 5000, 1, 2].map(|ts| json!({ "ts": ts })));
    project.run(&[]).succeeds();
    let [one, three] = [10, 30].map(|tens| json!({ "tens": tens }));
    assert_same_rows(
        &project.rows("out"),
        &[one.clone(), json!({ "_retract": true, "tens": 10 }), three, one],
    );
}

#[test]
fn the_manuals_expressions_have_the_values_that_it_gives() {
    let manual = fs::read_to_string(wasmill_tests::repository("docs/operators.md")).unwrap();
    let section = manual.split_once("### Examples").unwrap().1.split_once("\n#").unwrap().0;
    let record = section.lines().find(|line| line.starts_with('{')).unwrap();
    let rows =
        section.lines().filter_map(|line| line.strip_prefix("| `")?.strip_suffix("` |")?.split_once("` | `"));
    let mut fields = String::new();
    let mut expected = json!({});
    for (index, (expression, value)) in rows.enumerate() {
        fields += &format!("f{index} = '''{expression}'''\n");
        expected[format!("f{index}")] = serde_json::from_str(value).unwrap();
    }
    assert!(!fields.is_empty(), "the section has no table of expressions");
    let project = Project::new(&format!(
        "[sources.one]\ntype = 'file'\npath = 'one.jsonl'\n[sinks.out]\ntype = 'stdout'\ninput = 'op'\n\
         [operators.op]\ntype = 'map'\ninput = 'one'\nkeep = []\n[operators.op.fields]\n{fields}"
    ));
    assert_eq!(project.write("one.jsonl", record).run(&[]).succeeds().rows(), [expected]);
}
