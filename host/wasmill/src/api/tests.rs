//! The public API, as a program that embeds the host uses it.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use super::{Error, ErrorKind, Job, Outcome, Pipeline, RunOptions, Summary};

/// Callers rely on these traits, which a change to a private field could take away.
const _: fn() = || {
    fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Pipeline, RunOptions, Job, Summary, Error)>();
};

const MANIFEST: &str = r#"
    checkpoint = { dir = "checkpoints", interval = "20ms" }
    sources.events = { type = "file", path = "in.jsonl", time = { field = "at", unit = "ms" } }
    sinks.out = { type = "file", input = "totals", path = "out" }
    sinks.copy = { type = "file", input = "events", path = "copy" }
    [operators.totals]
    type = "window"
    input = "events"
    key = "key"
    window = { type = "tumbling", size = "1h" }
    aggregate = { records = "count()" }"#;

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("pipeline.toml"), MANIFEST).unwrap();
    fs::write(folder.path().join("in.jsonl"), "{\"key\":1,\"at\":1}\n".repeat(3)).unwrap();
    folder
}

fn committed(folder: &Path) -> String {
    let parts = glob::glob(&format!("{}/part-*", folder.display())).unwrap();
    parts.map(|part| fs::read_to_string(part.unwrap()).unwrap()).collect()
}

/// A job that has read all there is, and waits for more.
fn following(folder: &Path, listen: &str, options: RunOptions) -> Job {
    let settings = ["sources.events.follow=true", &format!("http.listen={listen}")];
    let job = Pipeline::load(folder.join("pipeline.toml"), &settings).unwrap().start(options);
    while committed(&folder.join("copy")).lines().count() < 3 {
        assert!(!job.has_ended(), "{:?}", job.wait());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    job
}

#[test]
fn a_pipeline_runs_to_its_end_once() {
    let folder = folder();
    let pipeline = || Pipeline::parse(MANIFEST, folder.path()).unwrap();
    let summary = pipeline().run().unwrap();
    assert_eq!(summary.outcome, Outcome::Finished);
    assert_eq!((summary.nodes["totals"].records_in, summary.nodes["totals"].records_out), (3, 1));
    assert_eq!(pipeline().run().unwrap().outcome, Outcome::AlreadyFinished);
    let refused = pipeline().start(RunOptions::default().fresh()).wait().unwrap_err();
    assert!(refused.to_string().contains("--overwrite"), "{refused}");
    let again = pipeline().start(RunOptions::default().fresh().overwrite()).wait().unwrap();
    assert_eq!(again.outcome, Outcome::Finished);
    assert_eq!(committed(&folder.path().join("out")).matches("\"records\":3").count(), 1);
}

#[test]
fn a_job_is_stopped_and_resumed_in_one_process_and_frees_its_port_each_time() {
    let folder = folder();
    let listen = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let place = |name: &str| folder.path().join(name).display().to_string();
    drop(following(folder.path(), &listen, RunOptions::default()));

    let job = following(folder.path(), &listen, RunOptions::default());
    job.savepoint(&place("first")).unwrap();
    assert!(job.savepoint(&place("first")).unwrap_err().to_string().contains("is not empty"));
    job.stop_with_savepoint(&place("last")).unwrap();
    assert_eq!(job.wait().unwrap().outcome, Outcome::Stopped);
    assert!(job.savepoint(&place("late")).unwrap_err().to_string().contains("has ended"));
    assert_eq!(committed(&folder.path().join("out")), "");

    let job = following(folder.path(), &listen, RunOptions::default().restore_from(place("last")));
    std::thread::scope(|scope| {
        scope.spawn(|| job.drain());
        assert_eq!(job.wait().unwrap().outcome, Outcome::Finished);
    });
    assert_eq!(committed(&folder.path().join("out")).matches("\"records\":3").count(), 1);
    assert_eq!(committed(&folder.path().join("copy")).lines().count(), 3);
}

#[test]
fn a_mistake_is_told_from_a_failure() {
    let folder = folder();
    let mistake = Pipeline::parse(&MANIFEST.replace("size", "sice"), folder.path()).unwrap_err();
    assert_eq!(mistake.kind(), ErrorKind::Usage);
    assert!(mistake.to_string().contains("did you mean `size`"), "{mistake}");

    fs::write(folder.path().join("in.jsonl"), "not json\n").unwrap();
    let failure = Pipeline::parse(MANIFEST, folder.path()).unwrap().run().unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::Failed);
    assert!(failure.to_string().contains("in.jsonl"), "{failure}");
}
