//! Benchmark: each language's template, a counter for each user that reads a field and emits a record, beside a bare
//! CPython loop. Then the time from an edit of its source to the first result.
//!
//! `RECORDS` in the environment sets the size, and `LANGUAGES`, with commas between them, which ones run.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Duration;

use wasmill_tests::{Cost, Digest, Project, build_cache, fraud_component, repository, size};

/// Each language, its target as times the loop's speed, and its template's source.
const LANGUAGES: [(&str, f64, &str); 5] = [
    ("rust", 15.0, "src/lib.rs"),
    ("c", 10.0, "operator.c"),
    ("go", 5.0, "main.go"),
    ("python", 1.3, "main.py"),
    ("js", 1.2, "main.js"),
];
const USERS: u64 = 50_000;
const ROUNDS: usize = 2;

const PIPELINE: &str = r#"
checkpoint = { dir = "checkpoints", interval = "1s" }
sources.views = { type = "file", path = "views.jsonl", time = { field = "at" } }
operators.visits = { type = "wasm", input = "views", key = "user", component = "operator.wasm" }
sinks.out = { type = "file", input = "visits", path = "out" }
"#;

/// The file is never in memory whole, since a child's peak memory counts this process's.
fn write_views(file: File, records: u64) -> std::io::Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut out = BufWriter::new(&file);
    for id in 0..records {
        let at = jiff::Timestamp::from_second(1_767_225_600 + id as i64 / 100).unwrap();
        let (user, page) = (rng.u64(..USERS), rng.u64(..1000));
        writeln!(out, r#"{{"user":"user-{user}","page":"/docs/{page}","at":"{at}"}}"#)?;
    }
    out.flush().and_then(|()| file.sync_all())
}

fn cheapest(command: impl Fn() -> Command) -> Cost {
    (0..ROUNDS).map(|_| Cost::of(command())).min_by_key(|cost| cost.cpu).unwrap()
}

/// The CPU time of a build and of a run of the template's own pipeline, after its state was renamed.
fn edit_loop(project: &Project, source: &str) -> Duration {
    let mut build = project.command(&["build"]);
    build.env("CARGO_TARGET_DIR", build_cache().join("projects"));
    // A name that no compile cache has met.
    let text = std::fs::read_to_string(project.path(source)).unwrap();
    project.write(source, text.replace("\"visits\"", &format!("\"visits{}\"", fastrand::u32(..))));
    Cost::of(build).cpu + Cost::of(project.run_command::<&str>(&[])).cpu
}

fn main() {
    let records = size("RECORDS", 2_000_000);
    let chosen = std::env::var("LANGUAGES").ok();
    let job = Project::new(PIPELINE);
    write_views(File::create(job.path("views.jsonl")).unwrap(), records).unwrap();
    job.write("loop/part-0", "");
    let nanos = |cost: &Cost| cost.cpu.as_nanos() as f64 / records as f64;
    let baseline = nanos(&cheapest(|| {
        let mut python = Command::new("python3");
        python
            .arg(repository("tests/benchmark/loop.py"))
            .args([job.path("views.jsonl"), job.path("loop/part-0")]);
        python
    }));
    let expected = Digest::of_folder(&job, "loop");
    println!("{records} views of {USERS} users; the CPython loop takes {baseline:.0} ns for each\n");
    println!(
        "| language | ns | times the loop's speed | target | ns with the method for a batch | peak MiB | edit to result, CPU s | start, ms | component, MB |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (language, target, source) in LANGUAGES {
        if chosen.as_ref().is_some_and(|chosen| chosen.split(',').all(|it| it != language)) {
            continue;
        }
        let run = |component: &std::path::Path, config: &str| {
            let component = format!("operators.visits.component={}", component.display());
            let args = [&component, &format!("operators.visits.config={config}"), "--fresh", "--overwrite"];
            let cost = cheapest(|| job.run_command(&args));
            assert_eq!(Digest::of_folder(&job, "out"), expected, "{language} with {config}");
            cost
        };
        let project = Project::template(language);
        project.author(&["build"]).succeeds();
        let plain = run(&project.path("operator.wasm"), "{}");
        let by_batch = nanos(&run(&fraud_component(language), "{ operator = 'visits' }"));
        let start = cheapest(|| project.run_command::<&str>(&[])).wall.as_millis();
        let edit = edit_loop(&project, source).as_secs_f64();
        let megabytes = project.path("operator.wasm").metadata().unwrap().len() as f64 / 1e6;
        let (cost, peak) = (nanos(&plain), plain.peak_bytes >> 20);
        let mark = if baseline / cost < target { "**" } else { "" };
        println!(
            "| {language} | {cost:.0} | {mark}{:.1}{mark} | {target} | {by_batch:.0} | {peak} | {edit:.1} | {start} | {megabytes:.1} |",
            baseline / cost
        );
    }
}
