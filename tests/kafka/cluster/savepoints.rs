//! Savepoints of a cluster, and moves between it and one host.

use rustix::process::Signal;
use wasmill_tests::hosts::{self, Host, settle};
use wasmill_tests::{Job, broker, wait_until};

use super::Counting;

#[test]
fn a_job_moves_from_one_host_to_a_cluster_to_a_larger_one_and_back() {
    let _broker = broker::steady();
    let job = Counting::new("moves");
    let project = &job.project;
    let single = |args: &[&str]| Job::spawn(project.command(&[&["run", "single.toml"], args].concat()));
    let alone = single(&["--set", "state.backend=rocksdb"]);
    job.feed(0..1050);
    job.await_counts(1050);
    project.wasmill(&["stop", "single.toml", "--savepoint", "first"]).succeeds();
    alone.wait().succeeds();
    project.run(&[]).exits(2).says(&["holds the checkpoints of a single host"]);

    // It stops in the middle of its input, with records on their way through its topics.
    let args = ["--from", "first", "sources.events.rate=500", "state.backend=rocksdb"];
    let [mut a, mut b] =
        ["a", "b"].map(|name| Job::spawn(hosts::command(project, name, &args))).map(Host::ready);
    settle([&mut a, &mut b]);
    job.feed(1050..6000);
    job.await_counts(1100);
    a.order(project, &["savepoint", "passing"]).wait().succeeds();
    job.await_counts(job.counts.messages().len() + 1);
    b.order(project, &["stop", "--savepoint", "second"]).wait().succeeds();
    for host in [a, b] {
        host.ends_well();
    }
    let saved = project.wasmill(&["state", "dump", "second", "counter"]).succeeds().rows();
    let counted: u64 = saved.iter().map(|row| row["value"].as_u64().unwrap()).sum();
    assert_eq!(counted as usize, job.counts.messages().len());

    project.run(&["--from", "passing"]).exits(2).says(&["may have gone on since", "--overwrite"]);
    project.run(&["cluster.partitions=5"]).exits(2).says(&["`cluster.partitions` changed from 3 to 5"]);
    let old_topics = broker::topics("moves-");
    let mut a = Host::start(project, "a", &["--from", "second", "cluster.partitions=5"]);
    settle([&mut a]);
    job.await_counts(6000);
    let kept = broker::topics("moves-").into_iter().filter(|new| old_topics.iter().any(|old| old.0 == new.0));
    assert_eq!(kept.map(|topic| topic.0).collect::<Vec<_>>(), ["moves-journal"]);
    a.order(project, &["stop", "--savepoint", "third"]).wait().succeeds();
    a.ends_well();

    project.run(&["--from", "first"]).exits(2).says(&["may have gone on since", "--overwrite"]);
    single(&["--from", "mistyped"]).wait().exits(2);
    single(&[]).wait().exits(2).says(&["holds the state of the cluster `moves`"]);
    job.feed(6000..7000);
    single(&["--from", "third", "--set", "sources.events.stop=latest"]).wait().succeeds();
    job.assert_exact(7000);
    project.run(&["cluster.partitions=5"]).exits(2).says(&["a single host has run the job"]);
}

#[test]
fn the_job_goes_on_when_a_host_dies_in_the_middle_of_its_savepoint() {
    let _broker = broker::steady();
    let job = Counting::new("orphaned");
    let [mut a, mut b] = ["a", "b"].map(|name| Host::start(&job.project, name, &[]));
    settle([&mut a, &mut b]);
    job.feed(0..500);
    job.await_counts(500);
    // The savepoint cannot complete while the frozen host has partitions.
    b.job.signal(Signal::STOP);
    let order = a.order(&job.project, &["savepoint", "never"]);
    let journal = broker::Topic("orphaned-journal");
    wait_until("the halt is in the journal", || journal.rows().iter().any(|row| row["entry"] == "halt"));
    a.job.kill();
    b.job.signal(Signal::CONT);
    order.wait().exits(1);
    b.job.wait_for_line("has fallen silent");
    job.feed(500..1000);
    job.await_counts(1000);
    b.order(&job.project, &["stop", "--drain", "--savepoint", "last"]).wait().succeeds();
    b.ends_well();
    job.assert_exact(1000);
    job.project.wasmill(&["run", "single.toml", "--from", "last"]).succeeds().says(&["has already finished"]);
}
