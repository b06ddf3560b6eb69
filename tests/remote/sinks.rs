//! Each test of the file sink runs on both stores.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use wasmill_tests::relay::{Mode, address};
use wasmill_tests::{Job, Project, assert_same_rows, json, to_lines};

use crate::arrow::read_parquet;
use crate::stores::Store;
use crate::{Copying, numbered};

const FOLLOW: &str = "sources.in.follow=true";

on_both_stores!(
    every_row_is_written_once_through_kills,
    a_kill_between_checkpoint_and_commit_loses_nothing,
    a_kill_before_the_checkpoint_repeats_nothing,
    an_outage_is_waited_out,
    the_output_of_another_run_is_refused_or_replaced,
    a_folder_is_replaced_through_a_kill_in_its_commit,
    old_scheduled_savepoints_are_removed,
    a_job_stops_when_another_takes_its_folder,
    a_wrong_address_is_named,
    parquet_has_one_schema_through_kills,
);

fn every_row_is_written_once_through_kills(store: Store) {
    let job = Copying::new(store, "kills", "folders = 'k={k}'");
    job.give(0..20_000);
    for start in 0..8 {
        let mut running = job.start(&[FOLLOW, "sources.in.rate=100"]);
        job.wait_for_commit(&mut running);
        std::thread::sleep(Duration::from_millis(13 * start));
        running.kill();
    }
    job.start(&[]).wait().succeeds();
    job.assert_exact(0..20_000);
    let files = job.files("part-");
    assert!(
        files.iter().all(|file| file.starts_with("kills/k=é/") || file.starts_with("kills/k=%2E.%2Fup/"))
    );
    job.start(&[]).wait().succeeds().says(&["already finished"]);
    assert_eq!(job.files("part-"), files);
}

/// Runs the job until it sends `trigger`, which the server never gets.
fn cut_off_at(job: &Copying, trigger: &'static str) -> Job {
    job.relay.set(Mode::CloseAt(trigger));
    let mut running = job.give(0..100).start(&[FOLLOW]);
    running.wait_until("it is cut off", |_| job.relay.mode() == Mode::Close);
    running
}

fn a_kill_between_checkpoint_and_commit_loses_nothing(store: Store) {
    let job = Copying::new(store, "uncommitted", "");
    cut_off_at(&job, "/part-").kill();
    assert_eq!((job.store.rows(&job.files(".")).len(), job.rows().len()), (100, 0));
    job.relay.set(Mode::Pass);
    job.give(0..150).start(&[]).wait().succeeds().says(&["resuming"]);
    job.assert_exact(0..150);
}

#[test]
fn a_file_that_a_consumer_took_during_its_commit_does_not_come_again() {
    let job = Copying::new(Store::S3, "taken-early", "");
    cut_off_at(&job, "DELETE ").kill();
    let [file] = &job.files("part-")[..] else { panic!("expected one file") };
    assert_eq!(job.rows().len(), 100);
    job.store.remove(file);
    job.relay.set(Mode::Pass);
    job.give(0..150).start(&[]).wait().succeeds();
    job.assert_exact(100..150);
}

#[test]
fn a_kill_just_before_a_copy_appears_loses_nothing() {
    let job = Copying::new(Store::S3, "incomplete", "");
    cut_off_at(&job, "<CompleteMultipartUpload").kill();
    assert_eq!((job.files(".").len(), job.rows().len()), (2, 0));
    job.relay.set(Mode::Pass);
    job.start(&[]).wait().succeeds();
    job.assert_exact(0..100);
}

fn parquet_has_one_schema_through_kills(store: Store) {
    let job = Copying::new(store, "parquet", "format = 'parquet'");
    let prices = ["10", "19.99", "0.4"];
    job.project.write("in.jsonl", "");
    // On HDFS the last start has another URL, and so takes the schema from the files.
    let direct = format!("sinks.out.path={}", store.url(address(store.server()), "parquet"));
    for (price, setting) in prices.iter().zip(["parallelism=1", "parallelism=3", &direct]) {
        job.project.append("in.jsonl", format!("{{\"price\":{price}}}\n"));
        let before = job.files("part-").len();
        let mut running = job.start(&[FOLLOW, setting]);
        running.wait_until("a file is committed", |_| job.files("part-").len() > before);
        running.kill();
    }
    job.files("part-").iter().for_each(|file| store.download(file, &job.project.path(file)));
    assert_eq!(read_parquet(&job.project, "parquet").1, prices.map(|price| json!({"price": price})));
}

fn a_kill_before_the_checkpoint_repeats_nothing(store: Store) {
    let job = Copying::new(store, "unfinished", "");
    cut_off_at(&job, "/part-").kill();
    job.relay.set(Mode::Pass);
    // Without the checkpoint that covers it, the uploaded file is of no use.
    std::fs::remove_dir_all(job.project.path("checkpoints")).unwrap();
    job.start(&[]).wait().succeeds();
    job.assert_exact(0..100);
}

fn an_outage_is_waited_out(store: Store) {
    for (name, trigger) in [("outage-in-upload", ".pending"), ("outage-in-commit", "/part-")] {
        let job = Copying::new(store, name, "");
        let mut running = cut_off_at(&job, trigger);
        running.wait_until("it warns", |running| running.stderr().contains("trying again"));
        job.project.append("in.jsonl", numbered(100..150));
        job.relay.set(Mode::Pass);
        running.wait_until("all is committed", |_| job.rows().len() >= 150);
        running.terminate().succeeds();
        job.assert_exact(0..150);
    }
}

fn the_output_of_another_run_is_refused_or_replaced(store: Store) {
    let [job, inner] = ["runs", "runs/inner"].map(|name| Copying::new(store, name, ""));
    let by_key = "sinks.out.folders={k}";
    job.give(0..10).start(&[by_key]).wait().succeeds();
    job.give(10..20).start(&[by_key, "--fresh"]).wait().exits(2).says(&["another run", "--overwrite"]);
    job.assert_exact(0..10);
    inner.give(20..30).start(&[]).wait().succeeds();
    job.start(&[by_key, "--fresh", "--overwrite"]).wait().succeeds();
    job.assert_exact(10..30);
}

fn a_folder_is_replaced_through_a_kill_in_its_commit(store: Store) {
    let job = Copying::new(store, "replaced", "folders = 'k={k}'");
    let rows = |rows: &[(&str, i64)]| Vec::from_iter(rows.iter().map(|(k, n)| json!({"k": k, "n": n})));
    job.project.write("in.jsonl", to_lines(rows(&[("a", 1), ("b", 1), ("c", 1)])));
    job.start(&[]).wait().succeeds();
    job.project.write("in.jsonl", "");
    let mut running = job.start(&[FOLLOW, "--fresh", "--overwrite"]);
    running.wait_for_line("holds old output");
    job.relay.set(Mode::CloseAt("/part-"));
    job.project.append("in.jsonl", to_lines(rows(&[("b", 2)])));
    running.wait_until("it is cut off", |_| job.relay.mode() == Mode::Close);
    running.kill();
    job.relay.set(Mode::Pass);
    job.project.append("in.jsonl", to_lines(rows(&[("c", 2)])));
    job.start(&[]).wait().succeeds();
    assert_same_rows(&job.rows(), &rows(&[("a", 1), ("b", 2), ("c", 2)]));
}

fn old_scheduled_savepoints_are_removed(store: Store) {
    let job = Copying::new(store, "scheduled", "");
    let url = store.url(job.relay.address(), "scheduled-savepoints");
    let schedule = format!("checkpoint.savepoints={{ dir = '{url}', interval = '50ms', keep = '1ms' }}");
    let mut running = job.give(0..10).start(&[FOLLOW, &schedule]);
    running
        .wait_until("three are taken", |running| running.stderr().matches("took the savepoint").count() >= 3);
    let stderr = running.terminate().succeeds().stderr;
    let newest = stderr.rsplit("took the savepoint ").next().unwrap().lines().next().unwrap();
    let files = store.list("scheduled-savepoints");
    assert!(files.iter().all(|file| newest.ends_with(file.rsplit_once('/').unwrap().0)), "{files:?}");
    job.give(0..20).start(&["--from", newest, "--overwrite"]).wait().succeeds();
    job.assert_exact(0..20);
}

fn a_job_stops_when_another_takes_its_folder(store: Store) {
    let [first, second] = [(); 2].map(|()| Copying::new(store, "taken", ""));
    let mut running = first.give(0..0).start(&[FOLLOW]);
    running.wait_until("it has started", |_| !first.project.checkpoints().is_empty());
    second.give(0..10).start(&[]).wait().succeeds();
    first.project.append("in.jsonl", numbered(10..20));
    running.wait().exits(1).says(&["another job has taken over"]);
    assert_eq!(second.rows().len(), 10);
}

fn a_wrong_address_is_named(store: Store) {
    let job = Copying::new(store, "wrong", "");
    // Nothing can listen on the port of a connection's own end.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let silent = listener.local_addr().unwrap().to_string();
    let (kind, silence) =
        if store == Store::S3 { ("s3", "timed out") } else { ("hdfs", "no answer within 1s") };
    for (address, timeout, cause) in
        [(client.local_addr().unwrap().to_string(), "1m", "refused"), (silent, "1s", silence)]
    {
        let url = store.url(&address, "wrong");
        let settings = [format!("sinks.out.path={url}"), format!("sinks.out.{kind}.timeout={timeout}")];
        let command = job.give(0..1).project.run_command(&settings);
        Job::spawn(store.reach(command, &address)).wait().exits(1).says(&[
            "sink `out`",
            &url,
            &address,
            cause,
        ]);
    }
    job.start(&["sinks.out.roll.size=1MB"]).wait().exits(2).says(&["only a local file"]);
}

#[test]
fn a_refusal_names_the_setting() {
    let s3 = Copying::new(
        Store::S3,
        "refused",
        "s3 = { access_key_id = 'test-key', secret_access_key = 'hunter2' }",
    );
    let refused = s3.give(0..1).start(&[]).wait().exits(1).says(&["403", "[sinks.out.s3]"]);
    assert!(!refused.stderr.contains("hunter2"));

    let hdfs = Copying::new(Store::Hdfs, "refused", "hdfs.user = 'guest'");
    hdfs.give(0..1)
        .start(&[])
        .wait()
        .exits(1)
        .says(&["Permission denied: user=guest", "`sinks.out.hdfs.user`"]);
    for (setting, cause) in [
        ("sinks.out.folders=a:b", "no `:`"),
        ("sinks.out.path=hdfs://cluster/out", "a name service"),
        ("sinks.out.path=hdfs://127.0.0.1:1", "hdfs://HOST:PORT/FOLDER"),
        ("sinks.out.path=hdfs://me@127.0.0.1:1/out", "no user in it"),
    ] {
        hdfs.spawn(&["check", "pipeline.toml", "--set", setting]).wait().exits(2).says(&[cause]);
    }
}

#[test]
fn a_name_service_leads_to_its_namenodes() {
    let config = format!(
        "hdfs.config = {{ 'dfs.ha.namenodes.cluster' = 'a', 'dfs.namenode.rpc-address.cluster.a' = '{}' }}",
        address(Store::Hdfs.server())
    );
    let job = Copying::new(Store::Hdfs, "named", &config);
    job.give(0..10).start(&["sinks.out.path=hdfs://cluster/named"]).wait().succeeds();
    job.assert_exact(0..10);
}

#[test]
fn a_writer_uploads_by_itself_when_much_is_waiting() {
    let job = Copying::new(Store::Hdfs, "large", "");
    job.project.write("in.jsonl", format!("{{\"a\":\"{}\"}}\n", "x".repeat(1 << 20)).repeat(130));
    let mut running = job.start(&[FOLLOW, "checkpoint.interval=1h"]);
    running.wait_until("a file is uploaded before any checkpoint", |_| !job.files(".").is_empty());
    running.terminate().succeeds();
    job.start(&[]).wait().succeeds();
    assert_eq!(job.rows().len(), 130);
}

#[test]
fn the_example_writes_a_socket_of_lines_to_hdfs() {
    let project = Project::example("socket-to-hdfs");
    let store = Store::Hdfs;
    let command = project.command(&["run", "pipeline.toml", "--set", "sources.lines.listen=127.0.0.1:0"]);
    let mut job = Job::spawn(store.reach(command, address(store.server())));
    let address = job.wait_for_line("listening for records on ");
    TcpStream::connect(address).unwrap().write_all(b"first line\nsecond line\n").unwrap();
    let rows = || {
        let mut files = store.list("wasmill/socket-to-hdfs/lines");
        files.retain(|file| file.contains("/day=20"));
        store.rows(&files)
    };
    job.wait_until("the lines are committed", |_| rows().len() >= 2);
    job.terminate().succeeds().says(&["cannot rewind"]);
    assert_eq!(rows(), [json!({"line": "first line"}), json!({"line": "second line"})]);
}
