//! Benchmark: the operator that README.md describes, in each language and in Bytewax.
//!
//! `RECORDS` in the environment sets the size, and `LANGUAGES`, with commas between them, which ones run.

use std::fmt::Write;
use std::process::Command;

use wasmill_tests::{Cost, Digest, Project, fraud_component, python_package, repository, size};

const LANGUAGES: &str = "rust,c,go,python,js,bytewax";
const CARDS: u64 = 10_000;

const PIPELINE: &str = r#"
checkpoint = { dir = "checkpoints", interval = "1s" }
sources.payments = { type = "file", path = "clean.jsonl", time = { field = "ts", unit = "ms", max_delay = "0s" } }
operators.fraud = { type = "wasm", input = "payments", key = "card", config = { operator = "fraud" } }
sinks.out = { type = "file", input = "fraud", path = "out" }
sinks.bad = { type = "file", input = "fraud.errors", path = "bad" }
"#;

/// Payments 40 ms apart, of which so many in a hundred fail.
fn payments(records: u64, failing: u8) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let field = |n: u32| {
        if n.is_multiple_of(2) {
            format!(r#","field_{n}":{}"#, n * 1111)
        } else {
            format!(r#","field_{n}":"some text {n}""#)
        }
    };
    let unread: String = (0..15).map(field).collect();
    (0..records).fold(String::new(), |mut text, id| {
        let (card, shop) = (rng.u64(..CARDS), (rng.f64().powi(2) * 200.0) as u64);
        let country = ["DE", "FR", "US"][rng.usize(..3)];
        let cents = (rng.f64().powi(3) * 50_000.0) as i64;
        let cents = if rng.u8(..100) < failing { -1 } else { cents };
        let ts = 1_700_000_000_000 + id * 40;
        let read = format_args!(
            r#""card":"card-{card}","merchant":"shop-{shop}","country":"{country}","cents":{cents}"#
        );
        let _ = writeln!(text, r#"{{{read},"ts":{ts}{unread}}}"#);
        text
    })
}

fn command(project: &Project, language: &str, input: &str) -> Command {
    if language != "bytewax" {
        let component = format!("operators.fraud.component={}", fraud_component(language).display());
        return project.run_command(&[
            &component,
            &format!("sources.payments.path={input}"),
            "--fresh",
            "--overwrite",
        ]);
    }
    let _ = std::fs::remove_dir_all(project.path("out"));
    project.write("out/part-0", "");
    let mut python = Command::new("python3");
    python
        .env("PYTHONPATH", python_package("bytewax", "0.21.1"))
        .arg(repository("tests/benchmark/fraud/bytewax/flow.py"));
    python.args([project.path(input), project.path("out/part-0")]);
    python
}

fn main() {
    let records = size("RECORDS", 500_000);
    let project = Project::new(PIPELINE);
    project.write("clean.jsonl", payments(records, 0)).write("faulty.jsonl", payments(records, 1));
    let mut expected = None;
    println!(
        "| language | ns a record | with 1% failing | calls of the guest | with 1% failing |\n|---|---|---|---|---|"
    );
    for language in std::env::var("LANGUAGES").as_deref().unwrap_or(LANGUAGES).split(',') {
        let [clean, faulty] = ["clean.jsonl", "faulty.jsonl"].map(|input| {
            let cost = (0..2)
                .map(|_| Cost::of(command(&project, language, input)))
                .min_by_key(|cost| cost.cpu)
                .unwrap();
            let calls =
                cost.stderr.split_once("guest_calls=").and_then(|(_, rest)| rest.split([' ', ')']).next());
            (
                cost.cpu.as_nanos() / u128::from(records),
                calls.unwrap_or_default().to_owned(),
                Digest::of_folder(&project, "out"),
            )
        });
        println!("| {language} | {} | {} | {} | {} |", clean.0, faulty.0, clean.1, faulty.1);
        let outputs = (clean.2, faulty.2);
        assert_eq!(outputs, *expected.get_or_insert(outputs), "{language} gives other rows");
    }
}
