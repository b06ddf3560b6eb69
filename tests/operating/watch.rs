use std::fs::File;
use std::io::Write;
use std::process::Command;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::receiver::Receiver;
use wasmill_tests::{Job, Project, Service, build_cache, edition, json, wait_until};

use crate::tallies;

const WATCH: [&str; 2] = ["--watch", "sources.in.follow=false"];

/// Makes a change, and waits until the watcher has dealt with it and said `what`.
#[track_caller]
fn after(watcher: &mut Job, what: &str, change: impl FnOnce()) {
    let earlier = watcher.stderr().len();
    change();
    watcher.wait_until(what, |watcher| {
        let said = watcher.stderr();
        said[earlier..].contains(what) && said.ends_with("waiting for a change\n")
    });
}

fn settled(mut watcher: Job) -> Job {
    watcher.wait_until("the first run is over", |watcher| watcher.stderr().contains("waiting for a change"));
    watcher
}

#[test]
fn a_changed_manifest_or_component_starts_the_job_over_and_a_mistake_is_waited_out() {
    let project = tallies(20);
    let mut watcher = settled(project.start(&WATCH));
    let editions = || project.rows("out").iter().map(|row| row["by"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(editions(), [1; 20]);
    after(&mut watcher, "tallies finished", || _ = project.write("1.wasm", edition('2')));
    assert_eq!(editions(), [2; 20]);
    after(&mut watcher, "unknown stream `taly`", || {
        project.edit("pipeline.toml", "= \"tally\"", "= \"taly\"")
    });
    assert_eq!(editions(), [2; 20]);
    after(&mut watcher, "tallies finished", || project.edit("pipeline.toml", "taly", "tally.tens"));
    assert_eq!(project.rows("out").len(), 2);
    watcher.terminate().succeeds().says(&["1.wasm changed", "pipeline.toml changed"]);
}

#[test]
fn what_it_did_not_write_is_not_discarded_without_consent() {
    let project = tallies(20);
    project.run(&WATCH[1..]).succeeds();
    project.run(&WATCH).exits(2).says(&["starts over at every change", "--fresh --overwrite"]);
    project.run(&[WATCH[0], WATCH[1], "--fresh"]).exits(2).says(&["--overwrite"]);

    let elsewhere = ["checkpoint.dir=other", "sinks.tens.path=other-tens"];
    project.edit("pipeline.toml", "path = \"out\"", "path = \"mine\"");
    let watcher = settled(project.start(&[WATCH, elsewhere].concat()));
    project.edit("pipeline.toml", "\"mine\"", "\"tens\"");
    watcher.wait().exits(2).says(&["sink `out`", "--overwrite"]);
    assert_eq!((project.rows("out").len(), project.rows("tens").len()), (20, 2));
}

#[test]
fn nor_is_a_folder_that_the_manifest_came_to_name_while_it_was_loaded() {
    let project = tallies(20);
    project
        .run(&[WATCH[1], "checkpoint.dir=old", "sinks.out.path=kept", "sinks.tens.path=old-tens"])
        .succeeds();
    // Loading waits at this component for as long as the test keeps it open.
    assert!(Command::new("mkfifo").arg(project.path("slow.wasm")).status().unwrap().success());
    project.edit("pipeline.toml", "1.wasm", "slow.wasm");
    let watcher = project.start(&WATCH);
    let mut component = File::options().write(true).open(project.path("slow.wasm")).unwrap();
    project.edit("pipeline.toml", "slow.wasm", "1.wasm");
    project.edit("pipeline.toml", "path = \"out\"", "path = \"kept\"");
    component.write_all(&edition('1')).unwrap();
    drop(component);
    let outcome = watcher.wait().exits(2).says(&["sink `out`", "--overwrite"]);
    assert!(project.checkpoints().is_empty(), "a run was started: {}", outcome.stderr);
    assert_eq!(project.rows("kept").len(), 20);
}

#[test]
fn an_endless_job_is_stopped_for_a_change_and_ends_with_its_watcher() {
    let project = tallies(20);
    let mut watcher = project.start(&["--watch"]);
    watcher.wait_until("the rows are committed", |_| project.rows("out").len() == 20);
    project.edit("pipeline.toml", "path = \"out\"", "path = \"next\"");
    watcher.wait_until("the next run's are", |_| project.rows("next").len() == 20);
    watcher.kill().says(&["tallies stopped"]);
    wait_until("the job has gone", || {
        project.wasmill(&["savepoint", ".", "in.jsonl"]).stderr.contains("no job of this user is running")
    });
}

#[test]
fn a_changed_source_is_rebuilt() {
    let project = Project::template("rust");
    // The first build may take longer than a test waits.
    project.author(&["build"]).succeeds();
    let mut command = project.command(&["run", ".", "--watch"]);
    command.env("CARGO_TARGET_DIR", build_cache().join("projects"));
    let mut watcher = settled(Job::spawn(command));
    assert!(watcher.stdout().contains("\"visits\":1}"), "{}", watcher.stderr());
    after(&mut watcher, "`cargo build` failed", || {
        project.edit("src/lib.rs", "unwrap_or(0)", "unwrap_or(zero)")
    });
    after(&mut watcher, "finished after", || project.edit("src/lib.rs", "zero", "700"));
    assert!(watcher.stdout().contains("\"visits\":701}"));
}

#[test]
fn sinks_that_stage_their_records_get_them_from_every_run() {
    let _broker = broker::steady();
    let topic = Topic::create("watched", 1);
    let postgres = Service::start("postgres");
    let receiver = Receiver::start(|_, _| Some("200 OK"));
    let url = postgres.variable("POSTGRES_URL");
    let sql = |statement: &str| {
        let mut psql = Command::new("psql");
        psql.env("PATH", postgres.variable("PATH")).args(["-XqtA", "--command", statement, url]);
        Job::spawn(psql).wait().succeeds().stdout
    };
    sql("CREATE TABLE watched (id int)");
    let project = Project::new(&format!(
        "sources.in = {{ type = 'file', path = 'first.jsonl' }}
         sinks.topic = {{ type = 'kafka', input = 'in', brokers = '{}', topic = 'watched' }}
         sinks.table = {{ type = 'postgres', input = 'in', url = '{url}', table = 'watched' }}
         [sinks.hook]\ninput = 'in'\n{}",
        broker::variable("KAFKA_BROKERS"),
        receiver.sink
    ));
    project.write("first.jsonl", r#"{"id":1}"#).write("second.jsonl", r#"{"id":2}"#);
    let mut watcher = settled(project.start(&WATCH));
    after(&mut watcher, "finished", || project.edit("pipeline.toml", "first", "second"));
    watcher.terminate().succeeds();
    let both = [json!({ "id": 1 }), json!({ "id": 2 })];
    assert_eq!([topic.rows(), receiver.bodies()], [both.clone(), both]);
    assert_eq!(sql("SELECT id FROM watched ORDER BY id"), "1\n2\n");
}
