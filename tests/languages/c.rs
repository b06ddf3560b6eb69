//! The C SDK.

use std::process::Command;

use fastrand::Rng;
use wasmill_tests::{Project, Value, assert_same_rows, json, repository, to_lines};

crate::suite::tests!(wasmill_tests::built("tests/languages/c"));
crate::edges::tests!(memory = "6MiB");

/// What the guest in `c/json.c` makes of records, which are given an `id`. Bad ones give no row.
fn rebuilt(records: impl Iterator<Item = Value>) -> Vec<Value> {
    let numbered = records.enumerate().map(|(id, mut record)| {
        record["id"] = json!(id);
        record["t"] = json!(id);
        record["k"] = json!(0);
        record
    });
    let project = crate::edges::project(&COMPONENT, to_lines(numbered));
    let errors = "sinks.errors={ type = 'file', input = 'guest.errors', path = 'errors' }";
    let rows = project.run(&["operators.guest.config.operator=json", errors]).succeeds().rows();
    let traps =
        project.rows("errors").into_iter().filter(|row| row["error"].to_string().contains("the guest"));
    assert_eq!(traps.collect::<Vec<_>>(), Vec::<Value>::new());
    rows
}

/// JSON text in any of its spellings.
fn document(rng: &mut Rng, depth: u8) -> String {
    const SCALARS: [&str; 14] = [
        "null",
        "true",
        "false",
        "0",
        "-12",
        "9223372036854775807",
        "-9223372036854775808",
        "0.1",
        "-1.5e+3",
        "2E-2",
        "5.0",
        "0.30000000000000004",
        "[ ]",
        "{}",
    ];
    const LETTERS: [&str; 12] =
        ["a", "é", "€", "𝄞", r"\u00E9", r"\u20ac", r"\ud834\udd1e", r"\n", r"\\", r#"\""#, r"\/", r"\u001f"];
    let text = |rng: &mut Rng| -> String { (0..rng.u8(..4)).map(|_| rng.choice(LETTERS).unwrap()).collect() };
    let space = rng.choice(["", "", " ", "\t\r\n"]).unwrap();
    let body = match rng.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => rng.choice(SCALARS).unwrap().to_owned(),
        1 => format!("\"{}\"", text(rng)),
        2 => format!("[{}]", [(); 2].map(|()| document(rng, depth - 1)).join(",")),
        _ => {
            let fields =
                ["x", "y"].map(|name| format!("\"{name}{}\"{space}:{}", text(rng), document(rng, depth - 1)));
            format!("{{{}}}", fields.join(","))
        }
    };
    format!("{space}{body}{space}")
}

#[test]
fn selections_add_up_and_may_repeat_a_name() {
    let project = Project::template("c");
    let source = r#"#include <wasmill.h>
        static void on_record(wm_context *cx, wm_json view) { wm_emit(cx, view); }
        void wm_open(wm_setup *setup) {
            WM_SELECT(setup, "user", "user");
            WM_SELECT(setup, "page", "user", "page");
            wm_run_operator(setup, (wm_operator){.on_record = on_record});
        }"#;
    project.write("operator.c", source).author(&["build"]).succeeds();
    assert_eq!(project.run(&[]).succeeds().rows()[0], json!({"user": "ada", "page": "/"}));
}

#[test]
fn its_json_agrees_with_serde_on_documents_and_on_damaged_ones() {
    let mut rng = Rng::with_seed(3);
    let mut texts = vec!["[".repeat(100_000), String::new(), r#""\u0000""#.into(), r#""\ud834""#.into()];
    let repeats =
        [r#"{"x":1,"y":2,"x":3}"#, r#"{"x":1,"\u0078":2}"#, r#"{"x":1,"y":{"x":2}}"#, r#"{"":1,"":2}"#];
    texts.extend(repeats.map(String::from));
    for _ in 0..2_000 {
        let mut letters: Vec<_> = document(&mut rng, 3).chars().collect();
        texts.push(letters.iter().collect());
        let place = rng.usize(..letters.len());
        match rng.u8(..3) {
            0 => letters.truncate(place),
            1 => drop(letters.remove(place)),
            _ => letters[place] = rng.choice(",:[]{}\"\\ u\0".chars().collect::<Vec<_>>()).unwrap(),
        }
        texts.push(letters.iter().collect());
    }
    let found = rebuilt(texts.iter().map(|text| json!({"text": text})));
    let parsed = |(id, text): (usize, &String)| {
        Some(json!({"id": id, "value": serde_json::from_str::<Value>(text).ok()?}))
    };
    let expected: Vec<_> = texts.iter().enumerate().filter_map(parsed).collect();
    assert!((2_001..3_000).contains(&expected.len()));
    assert_same_rows(&found, &expected);
}

#[test]
fn numbers_and_durations_that_do_not_fit_are_refused() {
    let numbers = ["9223372036854775808", "-9223372036854775809", "99999999999999999999", "1e999"];
    let durations = ["", "5", "h", "-1s", "1.5h", "1w", "999999999999999d", "1h30", "106751991167d1d"];
    let durations = durations.into_iter().chain(["250ms", "7d", "05s", "00s", "1h30m5ms"]);
    let numbers = numbers.map(|text| json!({"text": text})).into_iter();
    let rows = rebuilt(numbers.chain(durations.map(|text| json!({"duration": text}))));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["value"])), [250, 604_800_000, 5_000, 0, 5_400_005]);
}

#[test]
fn durations_have_the_spaces_and_the_limit_of_the_manifest() {
    let durations = [" 1h", "1m s", "1 1s", "3660000d1ms", "1 h 30m\u{a0}"];
    let rows = rebuilt(durations.into_iter().map(|text| json!({"duration": text})));
    assert_eq!(rows, [json!({"id": 4, "value": 5_400_000})]);
}

#[test]
fn a_whole_float_is_the_map_key_of_the_integer() {
    let keys = "[2.0, 2, 20E-1, -0.0, 1.5, 4.611686018427388e18, -9.223372036854776e18, 1e19]";
    let rows = rebuilt([json!({"keys": keys})].into_iter());
    assert_eq!(rows[0]["value"], json!([i64::MIN, 0, 2, 4_611_686_018_427_387_904_i64, 1.5, 1e19]));
}

#[test]
fn a_misused_builder_fails_the_record() {
    let mistakes = (0..3).map(|mistake| json!({"mistake": mistake}));
    assert_eq!(rebuilt(mistakes.chain([json!({"text": "[1]"})])), [json!({"id": 3, "value": [1]})]);
}

#[test]
fn nan_and_the_infinities_are_not_stored() {
    // Zero times infinity is NaN.
    let stores = [0, 1, -1].map(|sign| json!({"sign": sign}));
    let rows = rebuilt(stores.into_iter().chain([json!({"keys": "[]"})]));
    assert_eq!(rows, [json!({"id": 3, "value": []})]);
}

#[test]
fn its_unit_tests_pass_natively() {
    let output = Command::new(repository("guest-sdk/c/test/run")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs `rows` of `c/columns.c`.
#[test]
fn a_batch_emits_in_the_order_of_its_rows_and_sets_no_timer() {
    let x = |t: i64| if t % 100 == 7 { -1.0 } else { t as f64 + 0.25 };
    let mut records: Vec<_> = (0..300).map(|t| json!({"t": t, "k": t % 3, "x": x(t), "v": [t]})).collect();
    records.iter_mut().step_by(5).for_each(|record| drop(record.as_object_mut().unwrap().remove("v")));
    let mut previous = [&Value::Null; 3];
    let mut expected = Vec::new();
    for (t, record) in records.iter().enumerate().filter(|(_, record)| record["x"] != -1.0) {
        expected.extend([json!({"t": t, "x": record["x"]}), json!({"before": previous[t % 3]})]);
        previous[t % 3] = &record["v"];
    }
    for (size, selects) in [(1, true), (1024, true), (1024, false)] {
        let project = crate::edges::project(&COMPONENT, to_lines(records.iter().cloned()));
        let config = format!("operators.guest.config={{ operator = 'rows', selects = {selects} }}");
        let sink = "sinks.errors={ type = 'file', input = 'guest.errors', path = 'errors' }";
        assert_eq!(project.run(&[&config, &format!("batch_size={size}"), sink]).succeeds().rows(), expected);
        let errors = project.rows("errors");
        assert_eq!(errors.len(), 3);
        assert!(errors.iter().all(|row| row["error"].to_string().contains("cannot set or cancel a timer")));
    }
}

#[test]
fn the_manual_has_a_batch_operator_and_a_component_of_only_functions() {
    let manual = std::fs::read_to_string(repository("guest-sdk/c/README.md")).unwrap();
    let blocks: Vec<_> = manual.split("```c\n").map(|rest| rest.split("```").next().unwrap()).collect();
    let project = Project::template("c");
    for block in &blocks[2..] {
        project.write("operator.c", block);
        project.author(&["build"]).succeeds();
    }
    let listed = project.wasmill(&["functions", "operator.wasm"]).succeeds().stdout;
    assert!(
        listed.contains("table copies(item text, count integer) (item text, number integer)"),
        "{listed}"
    );
    project.run(&[]).exits(2).says(&["it has only functions"]);
}
