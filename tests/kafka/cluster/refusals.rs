//! What a cluster refuses, and what it says.

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::hosts::{self, Host, settle};
use wasmill_tests::{Job, Project, edition, guest};

use super::Counting;

#[test]
fn check_says_why_a_pipeline_cannot_be_distributed() {
    let project = Project::new(
        r#"
        cluster = { brokers = "127.0.0.1:1", group = "g" }
        checkpoint.dir = "checkpoints"
        [sources]
        local = { type = "file", path = "pipeline.toml", format = "lines" }
        held = { type = "kafka", brokers = "127.0.0.1:1", topic = "t", stop = "latest", on_end = "hold" }
        aligned = { type = "kafka", brokers = "127.0.0.1:1", topic = "t", time = { field = "t", max_drift = "1m", idle_timeout = "1m", follow_clock = true, start = "2024-03-01" } }
        [sinks]
        files = { type = "file", input = "local", path = "out" }
        elsewhere = { type = "kafka", input = "held", brokers = "127.0.0.1:2", topic = "t" }
        skipping = { type = "kafka", input = "held", brokers = "127.0.0.1:1", topic = "u", on_refusal = "skip" }
        hook = { type = "webhook", input = "aligned", url = "http://127.0.0.1:1/" }
        alert = { type = "webhook", input = "aligned", url = "http://127.0.0.1:1/", delivery = "immediate" }
        shown = { type = "stdout", input = "aligned" }"#,
    );
    let outcome = project.check().exits(2).says(&[
        "is a folder of this machine",
        "source `local` cannot run in a cluster: a `file` source is local to one host",
        "source `held` cannot run in a cluster",
        "`max_drift`",
        "`follow_clock`",
        "`time.start`",
        "sink `files` cannot run in a cluster: it commits with a checkpoint of the whole job",
        "sink `elsewhere` cannot run in a cluster: a transaction cannot span two Kafka clusters",
        "sink `skipping` cannot run in a cluster",
        "sink `hook` cannot run in a cluster",
    ]);
    assert!(!outcome.stderr.contains("`alert`") && !outcome.stderr.contains("`shown`"), "{}", outcome.stderr);

    project.write(
        "pipeline.toml",
        r#"
        cluster = { brokers = "127.0.0.1:1", group = "g" }
        sources.in = { type = "kafka", brokers = "127.0.0.1:1", topic = "t" }
        sinks.out = { type = "stdout", input = "in" }"#,
    );
    let check = |settings: &[&str]| {
        let settings = settings.iter().flat_map(|&setting| ["--set", setting]);
        project.wasmill(&["check", "pipeline.toml"].into_iter().chain(settings).collect::<Vec<_>>())
    };
    check(&[]).exits(2).says(&["a cluster needs an s3:// URL there, or a folder that all hosts share"]);
    let shared = ["checkpoint.dir=shared", "cluster.shared_folder=true"];
    check(&shared).succeeds();
    for (setting, words) in [
        ("checkpoint.guarantee=at-most-once", "cannot withhold rows"),
        ("cluster.partitions=2000", "at most 1024"),
        ("cluster.group=a/b", "a topic's name is"),
        ("cluster.partition=2", "did you mean `partitions`"),
    ] {
        check(&[&shared[..], &[setting]].concat()).exits(2).says(&[words]);
    }
    project.run(&shared).exits(1).says(&["cannot use Kafka at 127.0.0.1:1"]);
}

#[test]
fn a_host_that_would_misread_the_state_is_refused_and_a_harmless_change_is_not() {
    let _broker = broker::steady();
    let job = Counting::new("unlike");
    let mut a = Host::start(&job.project, "a", &[]);
    settle([&mut a]);
    job.project.write("other.wasm", edition('1'));
    std::fs::copy(guest("record-interface-guest"), job.project.path("stateless.wasm")).unwrap();
    for (setting, words) in [
        ("operators.seconds.window.size=2s", "operator `seconds`: its `window` changed"),
        ("operators.counter.key=at", "`counter`: its input changed"),
        ("operators.counter.component=other.wasm", "with the fields [\"id\", \"act\"]"),
        ("operators.counter.component=stateless.wasm", "it no longer declares the state"),
        ("operators.seconds.input=counter", "`seconds`: its input changed"),
        (
            "operators.more={type='dedupe', input='events', key='at', within='1s'}",
            "`more` starts a new stage",
        ),
        ("sources.events.topic=unlike.counts", "`events`: its input changed"),
        ("checkpoint.dir=unshared", "every host needs the same `checkpoint.dir`"),
        ("cluster.group=unlike2", "holds the state of group `unlike`, not `unlike2`"),
        ("--fresh", "has 1 host at work"),
    ] {
        job.project.run(&[setting]).exits(2).says(&[words]);
    }
    job.project.run(&["cluster.session_timeout=1s"]).exits(1).says(&["`session_timeout`"]);
    let printing = ["sinks.shown={type='stdout', input='counter'}", "batch_size=7"];
    let mut b = Host::start(&job.project, "b", &printing);
    settle([&mut a, &mut b]);
    job.feed(0..500);
    job.await_counts(500);
    a.order(&job.project, &["stop", "--drain"]).wait().succeeds();
    for host in [a, b] {
        host.ends_well();
    }
    job.assert_exact(500);
}

#[test]
fn a_lost_pointer_snapshot_or_journal_is_an_error_and_never_an_empty_start() {
    let _broker = broker::steady();
    let job = Counting::new("lost");
    job.feed(0..500);
    let host = Host::start(&job.project, "a", &[]);
    job.await_counts(500);
    host.job.terminate().succeeds();
    let run = |args: &[&str]| Job::spawn(hosts::command(&job.project, "b", args)).wait();

    let folder = job
        .project
        .files("checkpoints", "")
        .into_iter()
        .find(|it| it.to_string_lossy().ends_with("counter-1"));
    let files = std::fs::read_dir(folder.unwrap()).unwrap().map(|file| file.unwrap().path());
    let state = files.into_iter().find(|file| file.extension() == Some("log".as_ref())).unwrap();
    std::fs::write(&state, "short").unwrap();
    run(&[]).exits(1).says(&["partition counter/1", "is damaged"]);

    broker::delete_group("lost");
    run(&[]).exits(1).says(&["has lost the pointer to its snapshot", "--from"]);
    Topic("lost-journal").delete();
    run(&[]).exits(1).says(&["the topic `lost-journal` that leads to it is gone"]);
    assert_eq!(job.counts.messages().len(), 500);

    run(&["--fresh", "sources.events.stop=latest"]).succeeds();
    assert_eq!(job.counts.rows().iter().filter(|row| **row == 1).count(), 2 * super::KEYS);
}
