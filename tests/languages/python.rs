//! The Python SDK.

use std::process::Command;

use wasmill_tests::{Job, Project, assert_flights_exact, built, json, repository, to_lines};

crate::suite::tests!(built("tests/languages/python"));
crate::interpreted::tests!(
    &[r#"File "probe.py", line 13, in refuse"#, "raise LookupError("],
    "RecursionError",
    48
);

#[test]
fn requirements_and_the_standard_library_can_be_imported_on_first_use() {
    let request = to_lines([json!({"k": 1, "op": "package", "value": "bücher.example"})]);
    let (outcome, errors) = crate::interpreted::ask(&COMPONENT, &request, &[]);
    assert_eq!(outcome.rows(), [json!({"domain": "xn--bcher-kva.example", "median": 2})], "{errors:?}");
}

#[test]
fn a_dict_whose_keys_are_not_text_is_not_stored() {
    crate::interpreted::refuses_lossy_values(&COMPONENT, &[json!(200), json!(true), json!(null)]);
}

#[test]
fn the_log_has_what_is_printed_and_keeps_the_level_that_the_project_chose() {
    let (outcome, _) = crate::interpreted::ask(&COMPONENT, &to_lines([json!({"k": 1, "op": "log"})]), &[]);
    let log = outcome.says(&["grave enough", "printed"]).stderr;
    assert!(!log.contains("too slight"), "{log}");
}

#[test]
fn flight_delays_starts_in_python_resumes_in_rust_and_is_exact() {
    let project = Project::example("flight-delays");
    std::fs::copy(built("examples/flight-delays/python"), project.path("python.wasm")).unwrap();
    let python = ["operators.aircraft.component=python.wasm", "checkpoint.interval=100ms"];
    let mut job = project.start(&[&python[..], &["sources.flights.rate=500"]].concat());
    job.wait_until("aircraft are parked", |_| !project.files("out/parked", "part-").is_empty());
    job.terminate().succeeds();
    let by_python = project.rows("out/legs").len();
    assert!((1..26_483).contains(&by_python), "Python handled {by_python} departures");

    project.run(&[]).succeeds();
    assert_flights_exact(&project);
}

fn pytest(folder: &std::path::Path) -> String {
    let mut command = Command::new(repository("guest-sdk/python/tests/tool"));
    command.arg("pytest").current_dir(folder);
    let outcome = Job::spawn(command).wait();
    assert_eq!(outcome.status, Some(0), "{}{}", outcome.stdout, outcome.stderr);
    outcome.stdout
}

#[test]
fn the_native_tests_of_the_sdk_and_of_a_new_project_pass() {
    pytest(&repository("guest-sdk/python"));
    assert!(pytest(&Project::template("python").path("")).contains("1 passed"));
}
