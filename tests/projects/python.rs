//! What a Python component holds: zones, data files, and modules that are imported late.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use wasmill_tests::{Job, Project, json, repository, to_lines};

const MANIFEST: &str = r#"
parallelism = 1
sources.in = { type = "file", path = "./in*.jsonl" }
operators.ask = { type = "wasm", input = "in", component = "operator.wasm", allow.folders = ["models"], limits.call_time = "5m" }
sinks.out = { type = "stdout", input = "ask" }
sinks.errors = { type = "file", input = "ask.errors", path = "errors/" }
"#;
const QUESTIONS: [&str; 9] =
    ["zones", "zones_that_differ", "files", "modules", "decimals", "listing", "allowed", "outside", "write"];

/// The project in `tests/projects/python`, among files that must stay out of its component.
fn project() -> Project {
    let project = Project::new(MANIFEST);
    let mut copy = Command::new("cp");
    copy.arg("-RT").arg(repository("tests/projects/python")).arg(project.path(""));
    Job::spawn(copy).wait().succeeds();
    project.write("input.jsonl", to_lines(QUESTIONS.map(|ask| json!({"ask": ask}))));
    for name in
        [".env", "key.pem", "errors/old.txt", "models/weights.txt", "tests/sample.txt", "cases/a.toml"]
    {
        project.write(name, "0.5");
    }
    fs::set_permissions(project.path("main.py"), Permissions::from_mode(0o644)).unwrap();
    for (name, mode) in [("key.pem", 0o600), ("tables/cities.csv", 0o644), ("shop/rates/eur.txt", 0o644)] {
        fs::set_permissions(project.path(name), Permissions::from_mode(mode)).unwrap();
    }
    project.write("dump.bin", vec![0; 17 << 20]);
    project
}

#[test]
fn a_handler_has_zones_data_files_and_every_module_and_nothing_else() {
    let project = project();
    let built = project.author(&["build"]).succeeds().says(&[
        "packages: pydantic 1.10.",
        "python-dateutil 2.9.0.post0, pytz 2026.6",
        "warning: pydantic is 1.10.",
        "needs native code",
        "data files: shop/rates/eur.txt, tables/cities.csv\n",
    ]);
    assert!(!built.stderr.contains("ERROR") && !built.stderr.contains("dateutil is"), "{}", built.stderr);

    let outcome = project.run(&[]).succeeds();
    let times = ["2025-01-01T04:00:00-05:00", "2025-07-01T05:00:00-04:00", "2025-07-01T06:00:00-03:00"];
    let rate = "1.08\n";
    let errors = project.rows("errors");
    let files = json!([
        [["Zürich", "CH"]],
        11,
        [["eur.txt", rate]],
        rate,
        rate,
        ["tax"],
        ["tables/cities.csv"],
        "New Zealand",
        "2.9.0.post0"
    ]);
    let listing = [
        "answers.py",
        "main.py",
        "shop/__init__.py",
        "shop/rates/eur.txt",
        "shop/tax.py",
        "tables/cities.csv",
    ];
    let expected = [
        json!({"zones": times.map(|time| [time; 3])}),
        json!({"zones_that_differ": []}),
        json!({"files": files}),
        json!({"modules": ["2024-03-01", "e980", "93fa", 19, 3]}),
        json!({"decimals": [59.7, 1.0 / 3.0]}),
        json!({"listing": listing.map(|name| format!("./{name}"))}),
        json!({"allowed": "0.5"}),
    ];
    assert_eq!(outcome.rows(), expected, "{errors:#?}");
    assert!(outcome.stdout.contains("[59.70,0.3333333333333333333333333333]"), "{}", outcome.stdout);
    assert_eq!(errors.len(), 2);
    for (error, words) in errors.iter().zip(["that `wasmill build` lists", "Read-only file system"]) {
        assert!(error["error"].as_str().unwrap().contains(words), "{error}");
    }

    // What the run wrote is no reason to build again, and a data file is.
    project.author(&["build"]).succeeds().says(&["is up to date"]);
    project.write("shop/rates/eur.txt", "1.09").author(&["build"]).succeeds().says(&[
        "built ./operator.wasm",
        "packages: pydantic",
        "dump.bin is over 16 MiB",
    ]);
}

#[test]
fn an_edit_reuses_the_interpreter_unless_the_top_level_has_to_run_once() {
    let project = Project::template("python");
    project.author(&["build"]).succeeds();
    project.edit("main.py", r#""visits": visits"#, r#""visits": visits, "salt": SALT"#);
    project.append("main.py", "\nSALT = 7\n");
    let built = project.author(&["build"]).succeeds().says(&["built ./operator.wasm"]);
    let outcome = project.run(&[]).succeeds();
    assert_eq!(outcome.rows()[0]["salt"], 7);
    for log in [built.stderr, outcome.stderr] {
        assert!(!["preparing", "compiling", "during the build"].iter().any(|it| log.contains(it)), "{log}");
    }

    project.edit("main.py", "SALT = 7", "SALT = nothing");
    project.author(&["build"]).exits(1).says(&["cannot be imported: NameError", "SALT = nothing"]);

    project.edit("main.py", "SALT = nothing", "import random\nSALT = random.random()");
    project.author(&["build"]).succeeds().says(&["during the build", "draws random numbers"]);
    let salts = [(); 2].map(|()| project.run(&[]).succeeds().rows()[0]["salt"].clone());
    assert!(salts[0].is_f64() && salts[0] == salts[1], "{salts:?}");
}
