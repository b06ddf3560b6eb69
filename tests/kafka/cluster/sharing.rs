//! How hosts share a job, and that it means what it does on one.

use std::time::Duration;

use wasmill_tests::broker::{self, Outage, Topic};
use wasmill_tests::hosts::{self, Host, settle};
use wasmill_tests::{Browser, Job, assert_same_rows, json, wait_until};

use super::{Counting, KEYS};

#[test]
fn only_partitions_that_move_are_restarted_and_a_host_reuses_its_disk() {
    let _broker = broker::steady();
    let job = Counting::new("moving");
    let on_disk = ["state.backend=rocksdb"];
    let mut a = Host::start(&job.project, "a", &on_disk);
    job.feed(0..2000);
    job.await_counts(2000);
    let mut b = Host::start(&job.project, "b", &on_disk);
    settle([&mut a, &mut b]);
    let log = a.job.stderr();
    let moved = b.partitions("running");
    assert!(!log.contains("restored") && !log.contains("goes back"), "{log}");
    for name in &moved {
        let line = b.job.wait_for_line(&format!("partition {name} restored"));
        assert!(line.contains("with 0 bytes from this host's disk"), "{line}");
    }

    // Each key is answered by the host that owns it, and the other says where it is.
    for key in (0..KEYS).step_by(7) {
        let mut answers = [&a, &b].map(|host| host.page.get(&format!("/api/state/counter?key={key}")));
        answers.sort_by_key(|answer| answer.status);
        assert_eq!(answers[0].json()["state"][0]["value"], 2000 / KEYS);
        assert!(answers[1].body.contains("is in partition counter/"), "{}", answers[1].body);
    }
    let upgrade = a.order(&job.project, &["upgrade", "counter", "pipeline.toml"]);
    upgrade.wait().exits(2).says(&["restarting its hosts"]);

    b.job.terminate().succeeds();
    settle([&mut a]);
    a.job.kill();
    let mut a = Host::start(&job.project, "a", &on_disk);
    settle([&mut a]);
    for index in 0..3 {
        let line = a.job.wait_for_line(&format!("partition counter/{index} restored"));
        assert!(line.ends_with("and 0 fetched") && !line.contains("with 0 bytes"), "{line}");
    }
    job.feed(2000..3000);
    job.await_counts(3000);
    a.order(&job.project, &["stop", "--drain"]).wait().succeeds();
    a.ends_well();
    job.assert_exact(3000);
    assert!(job.project.files("disk-a", "").is_empty());
    let mut folders = job.project.files("checkpoints", "");
    folders.retain(|folder| folder.to_string_lossy().contains("-counter-"));
    assert_eq!(folders.len(), 3);
    for folder in folders {
        let snapshots = std::fs::read_dir(folder).unwrap().flatten();
        assert_eq!(snapshots.filter(|file| file.path().extension() == Some("json".as_ref())).count(), 1);
    }
}

#[test]
fn windows_wait_for_every_source_partition_and_a_new_one_is_found() {
    let _broker = broker::steady();
    let job = Counting::new("waiting");
    let send = |partition, at| {
        job.input.produce([json!({"partition": partition, "value": json!({"key": 1, "at": at}).to_string()})])
    };
    let mut host = Host::start(&job.project, "a", &["--progress", "200ms"]);
    send(0, 100);
    send(1, 200);
    send(0, 5000);
    job.await_counts(3);
    // Each record has entered three of its partitions.
    host.job.wait_for_line("progress: 9 records");
    wait_until("the page names the partition", || {
        host.status()["findings"].to_string().contains("`seconds` waits for partition `events/1`")
    });
    let browser = Browser::open(&format!("http://127.0.0.1:{}/", host.page.0));
    browser.sees("#partitions tr", "seconds/2");
    assert_eq!(browser.evaluate("document.getElementById('partitions').clientHeight > 100"), true);
    drop(browser);
    // What it has heard from `events/0` comes back from the snapshot, since that has no more to say.
    host.job.terminate().succeeds();
    assert!(job.seconds.rows().is_empty());
    let mut host = Host::start(&job.project, "a", &[]);
    send(1, 1500);
    wait_until("the first second closes", || !job.seconds.rows().is_empty());
    assert_eq!(job.seconds.rows().iter().map(|row| &row["records"]).collect::<Vec<_>>(), [2]);
    job.input.grow(3);
    send(2, 6000);
    job.await_counts(5);
    host.status();
}

#[test]
fn a_graph_with_several_shuffles_a_join_a_union_and_bad_records_gives_a_single_hosts_rows() {
    let _broker = broker::steady();
    let input = Topic::create("graph.in", 3);
    let mut rng = fastrand::Rng::with_seed(11);
    input.produce((0..3000).map(|n| {
        let value = match rng.usize(..100) {
            0 => format!("not JSON {n}"),
            1 => json!({"at": n * 10, "größe": 1}).to_string(),
            _ => json!({"at": n * 10 + rng.usize(..200), "user": rng.usize(..30), "größe": rng.usize(..9), "pad": "x".repeat(n % 700)}).to_string(),
        };
        json!({"partition": n % 3, "value": value})
    }));
    let [alone, together] = ["graph.alone", "graph.together"].map(|name| Topic::create(name, 1));
    let project = broker::project(
        r#"
        checkpoint = { dir = "checkpoints", interval = "100ms" }
        [sources.events]
        type = "kafka"
        brokers = BROKERS
        topic = "graph.in"
        stop = "latest"
        rate = 1500
        time = { field = "at", unit = "ms", max_delay = "200ms" }
        [operators]
        large = { type = "filter", input = "events", where = "user < 3" }
        pairs = { type = "join", left = "large", right = "large", key = "user", interval = { lower = "10ms", upper = "300ms" } }
        "sitzungen_ü" = { type = "window", input = "events", key = "user", window = { type = "session", gap = "400ms" }, aggregate = { n = "count()" } }
        totals = { type = "window", input = "sitzungen_ü", window = { type = "sliding", size = "10s", slide = "5s" }, aggregate = { n = "sum(n)" } }
        [sinks.out]
        type = "kafka"
        input = ["pairs", "sitzungen_ü", "totals", "events.errors", "sitzungen_ü.errors", "large.errors"]
        brokers = BROKERS
        topic = "graph.alone""#,
    );
    project.run(&["checkpoint.dir=alone"]).succeeds();
    let cluster = format!(
        "cluster={{brokers={:?}, group='graph', partitions=2, shared_folder=true}}",
        broker::variable("KAFKA_BROKERS")
    );
    let start =
        |name| Job::spawn(hosts::command(&project, name, &[&cluster, "sinks.out.topic=graph.together"]));
    for host in ["a", "b"].map(start) {
        host.wait().succeeds();
    }
    let expected = alone.rows();
    for field in ["left", "window_end", "error"] {
        assert!(expected.iter().any(|row| row.get(field).is_some()), "no row has {field}");
    }
    assert_same_rows(&together.rows(), &expected);
}

#[test]
fn hosts_sit_out_the_death_of_the_broker() {
    let mut outage = Outage::reserve();
    let job = Counting::new("outage");
    let slowly = ["sources.events.rate=1000"];
    let [mut a, mut b] = ["a", "b"].map(|name| Host::start(&job.project, name, &slowly));
    settle([&mut a, &mut b]);
    job.feed(0..4000);
    job.await_counts(1);
    outage.kill();
    // Longer than the session timeout.
    std::thread::sleep(Duration::from_secs(7));
    outage.end();
    settle([&mut a, &mut b]);
    job.await_counts(4000);
    a.order(&job.project, &["stop", "--drain"]).wait().succeeds();
    for host in [a, b] {
        host.ends_well();
    }
    job.assert_exact(4000);
}
