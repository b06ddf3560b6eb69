//! The `postgres` source with `follow`, through kills, outages and lost slots.

use std::io::Read;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use wasmill_tests::{Job, Project, Service, json, wait_until};

use crate::database::{POSTGRES, rows, sql, sql_at, url};
use crate::following::{following, following_at, standing, wait_until_equal};
use crate::jobs::{assert_keeps_secret, poll};
use crate::keyspace::{Client, redis_url};

/// Kills a slow job once it has committed more rows. Returns how many there are by then.
#[track_caller]
fn kill_midway(project: &Project, more: usize, settings: &[&str]) -> usize {
    let before = project.rows("out").len();
    let mut job = project.start(&[settings, &["sources.in.rate=300"]].concat());
    poll(&mut job, "more rows are committed", || project.rows("out").len() >= before + more);
    assert_keeps_secret(project, &job.kill());
    project.rows("out").len()
}

#[test]
fn a_kill_inside_a_snapshot_a_transaction_or_a_truncate_loses_and_repeats_nothing() {
    const ROWS: usize = 10_000;
    sql(&format!(
        "CREATE TABLE killed AS SELECT generate_series(1, {ROWS}) id, 0 n; ALTER TABLE killed ADD PRIMARY KEY (id)"
    ));
    let project = following("killed");
    assert!(kill_midway(&project, 10, &["sources.in.order=id"]) < ROWS);
    sql("DELETE FROM killed WHERE id = 1; UPDATE killed SET n = 1 WHERE id = 2");
    assert!(kill_midway(&project, 10, &["state.backend=rocksdb"]) < ROWS);
    let mut job = project.start::<&str>(&[]);
    let length = wait_until_equal(&project, &mut job, "killed");
    assert_eq!(length, ROWS + 3);
    project.wait_for_later_checkpoint(&mut job);
    job.kill();

    sql("UPDATE killed SET n = n + 10");
    for backend in ["state.backend=rocksdb", "state.backend=memory"] {
        assert!(kill_midway(&project, 10, &[backend]) < length + ROWS);
    }
    let mut job = project.start::<&str>(&[]);
    let length = length + 2 * (ROWS - 1);
    assert_eq!(wait_until_equal(&project, &mut job, "killed"), length);
    job.terminate().succeeds();

    // A slow reader draws the retractions out, and no later change comes to prompt the rest of them.
    sql("TRUNCATE killed");
    let (mut reader, writer) = std::io::pipe().unwrap();
    std::thread::spawn(move || {
        while reader.read_exact(&mut [0; 2048]).is_ok() {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let shown = ["sinks.shown={ type = 'stdout', input = 'in' }", "batch_size=64"];
    let mut job = Job::printing_to(writer, project.run_command(&shown));
    poll(&mut job, "some retractions are committed", || project.rows("out").len() > length);
    job.kill();
    let mut job = project.start(&shown);
    assert_eq!(wait_until_equal(&project, &mut job, "killed"), length + ROWS - 1);
}

#[test]
fn a_slow_job_holds_the_server_back_instead_of_gathering_a_transaction() {
    sql("CREATE TABLE held (id int PRIMARY KEY, note text); INSERT INTO held VALUES (0, '')");
    let project = following("held");
    let mut job = project.start(&["sources.in.rate=20"]);
    wait_until_equal(&project, &mut job, "held");
    let before = job.peak_bytes();
    sql("INSERT INTO held SELECT n, repeat('x', 100000) FROM generate_series(1, 2000) n");
    let is_blocked = "SELECT 1 FROM pg_stat_activity JOIN pg_replication_slots ON pid = active_pid
                      WHERE slot_name = 'held' AND wait_event = 'WalSenderWriteData'";
    poll(&mut job, "the server waits", || !sql(is_blocked).is_empty());
    project.wait_for_later_checkpoint(&mut job);
    assert!(job.peak_bytes() < before + 100_000_000, "a transaction of 200 MB is held in memory");
}

#[test]
fn the_slot_follows_checkpoints_and_its_loss_is_refused() {
    sql(
        "CREATE TABLE slotted (id int PRIMARY KEY); INSERT INTO slotted VALUES (1), (2); CREATE TABLE busy (n int)",
    );
    let has_passed = |lsn: &str| {
        sql(&format!(
            "SELECT confirmed_flush_lsn >= '{lsn}' FROM pg_replication_slots WHERE slot_name = 'slotted'"
        )) == "t\n"
    };
    let after = |statement: &str| {
        sql(statement);
        sql("SELECT pg_current_wal_lsn()").trim().to_owned()
    };
    let project = following("slotted");
    let mut job = project.start::<&str>(&[]);
    wait_until_equal(&project, &mut job, "slotted");
    project.wait_for_later_checkpoint(&mut job);
    project.wasmill(&["savepoint", "pipeline.toml", "old"]).succeeds();
    let elsewhere = after("INSERT INTO busy VALUES (1)");
    poll(&mut job, "the slot passes a change of another table", || has_passed(&elsewhere));
    following("slotted").run(&["sources.in.timeout=1s"]).exits(1).says(&["is in use"]);
    job.terminate().succeeds();

    let seldom = ["checkpoint.interval=1h", "sinks.shown={ type = 'stdout', input = 'in' }"];
    let mut job = project.start(&seldom);
    let unsaved = after("INSERT INTO slotted VALUES (3)");
    job.wait_for_rows(1);
    let is_reported = format!(
        "SELECT 1 FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
         WHERE slot_name = 'slotted' AND write_lsn >= '{unsaved}'"
    );
    poll(&mut job, "the job has told the server what it has received", || !sql(&is_reported).is_empty());
    assert!(!has_passed(&unsaved));
    job.kill();
    project.run(&["--from", "old", "--overwrite"]).exits(1).says(&["read past the checkpoint's position"]);

    wait_until("the slot is free", || {
        sql("SELECT active FROM pg_replication_slots WHERE slot_name = 'slotted'") == "f\n"
    });
    sql("SELECT pg_drop_replication_slot('slotted'); DELETE FROM slotted WHERE id = 1");
    project.run(&[]).exits(1).says(&["the slot `slotted` has been dropped", "--drop-state in"]);
    let mut job = project.start(&["--drop-state", "in"]);
    assert_eq!(wait_until_equal(&project, &mut job, "slotted"), 4);
    sql("ALTER PUBLICATION wasmill_slotted DROP TABLE slotted");
    job.wait().exits(1).says(&["lacks the table"]);
}

#[test]
fn a_restart_of_the_server_is_waited_for() {
    let service = Service::start("postgres");
    let url = service.variable("POSTGRES_URL");
    let marker = format!("{}/postmaster.pid", service.variable("POSTGRES_DATA"));
    let stop = || {
        let process = std::fs::read_to_string(&marker).unwrap().lines().next().unwrap().parse().unwrap();
        kill_process(Pid::from_raw(process).unwrap(), Signal::INT).unwrap();
        wait_until("the server has stopped", || !std::fs::exists(&marker).unwrap());
    };
    let start = |level: &str| {
        let mut command = Command::new(service.variable("POSTGRES_START"));
        command.args(["-c", &format!("wal_level={level}")]);
        let mut server = Job::spawn(command);
        server.wait_for_line("ready to accept connections");
        server
    };
    sql_at(url, "CREATE TABLE restarted (id int PRIMARY KEY); INSERT INTO restarted VALUES (1)");
    let project = following_at(url, "restarted");
    stop();
    let _server = start("replica");
    project.run(&[]).exits(1).says(&["its `wal_level` is `replica`"]);
    stop();
    let _server = start("logical");
    let mut job = project.start::<&str>(&[]);
    poll(&mut job, "the snapshot is written", || project.rows("out").len() == 1);
    sql_at(url, "INSERT INTO restarted VALUES (2)");
    stop();
    job.wait_for_line("keeps trying");
    let _server = start("logical");
    sql_at(url, "DELETE FROM restarted WHERE id = 1");
    poll(&mut job, "the changes are written", || project.rows("out").len() >= 3);
    job.terminate().succeeds().says(&["is back"]);
    assert_eq!(
        project.rows("out"),
        [json!({ "id": 1 }), json!({ "id": 2 }), json!({ "_retract": true, "id": 1 })]
    );
    stop();
}

#[test]
fn the_leaderboard_example_ends_as_the_same_query_does_in_the_server() {
    let project = Project::example("leaderboard");
    // The example's names are common ones.
    sql("CREATE DATABASE shop");
    let url = POSTGRES.variable("POSTGRES_URL").strip_suffix("postgres").unwrap().to_owned() + "shop";
    project.edit("job.sql", "= 'postgres',", "= 'shop',");
    project.edit("job.sql", "}/postgres'", "}/shop'");
    let schema = std::fs::read_to_string(project.path("shop.psql")).unwrap();
    sql_at(&url, schema.strip_suffix("CALL trade(500);\n").unwrap());
    let trade = |seed: usize| {
        sql_at(&url, &format!("DO $$ BEGIN PERFORM setseed(0.{seed}); CALL trade(300); END $$"))
    };
    let start = |round: usize| {
        ["job.sql", "pipeline.toml"].map(|file| {
            let parallelism = format!("parallelism={}", 1 + round % 3);
            let mut command =
                project.command(&["run", file, "--set", &parallelism, "--set", "checkpoint.interval=40ms"]);
            POSTGRES.admit(&mut command);
            command.envs([("POSTGRES_URL", &*url), ("REDIS_URL", redis_url())]);
            Job::spawn(command)
        })
    };
    let rng = &mut fastrand::Rng::with_seed(1);
    trade(0);
    for round in 1..=6 {
        let mut jobs = start(round);
        trade(round);
        if round % 3 != 1 {
            project.wait_for_later_checkpoint(&mut jobs[0]);
        }
        if round == 3 {
            sql_at(&url, "TRUNCATE orders");
        }
        trade(10 + round);
        std::thread::sleep(Duration::from_millis(rng.u64(..60)));
        for outcome in jobs.map(Job::kill) {
            assert_eq!(outcome.status, None, "{}", outcome.stderr);
        }
    }
    let [mut script, mut manifest] = start(0);
    let expected = sql_at(&url, "TABLE expected");
    assert_eq!(expected.lines().count(), 10);
    poll(&mut script, "the table is right", || sql_at(&url, "TABLE leaderboard ORDER BY place") == expected);
    let revenues = sql_at(&url, "SELECT customer, sum(amount) FROM orders WHERE status = 'paid' GROUP BY 1");
    let mut client = Client::new(redis_url());
    poll(&mut manifest, "the sorted set is right", || {
        let has_score = |(member, revenue): (&str, &str)| {
            client.run(&["ZSCORE", "revenue", member]).as_str().map(str::parse)
                == Some(revenue.parse::<f64>())
        };
        revenues.lines().filter_map(|line| line.split_once('|')).all(has_score)
            && client.run(&["ZCARD", "revenue"]) == revenues.lines().count()
    });
}

#[test]
fn an_upserted_table_keeps_no_row_of_a_snapshot_that_a_kill_has_cut_short() {
    sql("CREATE TABLE original AS SELECT generate_series(1, 2000) id; ALTER TABLE original ADD PRIMARY KEY (id);
         CREATE TABLE mirrored (id int PRIMARY KEY)");
    let project = following("original");
    let sink = format!("'postgres', input = 'in', url = '{}', table = 'mirrored', key = 'id'", url());
    project.edit("pipeline.toml", "'file', input = 'in', path = 'out'", &sink);
    let shown = "sinks.shown={ type = 'stdout', input = 'in' }";
    let mut job = project.start(&["checkpoint.interval=1h", "sources.in.rate=300", shown]);
    job.wait_for_rows(100);
    job.kill();
    sql("DELETE FROM original WHERE id < 50");
    let mut job = project.start::<&str>(&[]);
    let expected = standing(rows("original"));
    poll(&mut job, "the tables are equal", || standing(rows("mirrored")) == expected);
}
