use wasmill_tests::{Client, Job, Project, Value, assert_same_rows, edition, guest, json, to_lines};

use crate::{ERRORS, NO_CHECKPOINTS, exact_rows, feeding, node, records, serve, tallies, upgrade_to};

/// A rehearsal that has its records however slow the machine is.
pub const PATIENTLY: [&str; 4] = ["--records", "20", "--for", "5m"];

/// The editions that handled the rows, in the order of the input.
fn editions(rows: &[Value]) -> Vec<u64> {
    let mut editions: Vec<_> = rows.iter().map(|row| row["by"].as_u64().unwrap()).collect();
    editions.dedup();
    editions
}

/// Adds twenty records, and returns the edition that handled the last.
#[track_caller]
fn edition_at_work(project: &Project, job: &mut Job, count: &mut u64) -> u64 {
    project.append("in.jsonl", records(*count..*count + 20));
    *count += 20;
    *editions(&exact_rows(project, job, *count)).last().unwrap()
}

#[test]
fn each_record_meets_one_version_and_state_is_migrated() {
    for backend in ["state.backend=memory", "state.backend=rocksdb"] {
        let project = tallies(500);
        let mut count = 500;
        let (mut job, client) = serve(&project, &[backend], count);
        feeding(&project, &mut count, || {
            upgrade_to(&project, '2', &PATIENTLY).succeeds().says(&["now runs", "10 migrations"]);
            upgrade_to(&project, '3', &PATIENTLY).succeeds();
        });
        assert_eq!(edition_at_work(&project, &mut job, &mut count), 3);
        let rows = exact_rows(&project, &mut job, count);
        assert_eq!(editions(&rows), [1, 2, 3]);
        // The later editions read one more field, and declare their outputs in another order.
        assert!(rows.iter().all(|row| row["by"] == 1 || row["extra"] == row["id"].as_u64().unwrap() + 1));
        assert_eq!(node(client, "tally")["guest"]["file"], "new-3.wasm");
        assert_eq!(client.metric("wasmill_restarts_total"), Some(0.0));
        job.terminate().succeeds().says(&["operator `tally` now runs"]);
        let multiples = |step| (0..count).step_by(step);
        assert_same_rows(
            &project.rows("tens"),
            &multiples(10).map(|id| json!({ "id": id })).collect::<Vec<_>>(),
        );
        let kept = project.wasmill(&["state", "dump", "checkpoints", "tally.hundreds"]).succeeds().rows();
        let kept: Vec<_> = kept.iter().map(|line| line["value"].clone()).collect();
        assert_same_rows(&kept, &multiples(100).map(Value::from).collect::<Vec<_>>());
    }
}

#[test]
fn an_operators_functions_are_replaced_and_the_new_ones_resume() {
    let project = tallies(0);
    let map = "operators.tally={ type = 'map', input = 'in', functions = '1.wasm', fields = { n = 'int(id / 10) + 1', by = 'int(by(id))' } }";
    // What follows the operator must not be given the old version's results either.
    let after = "operators.after={ type = 'map', input = 'tally', fields = { id = 'id' } }";
    let settings = [map, after, "sinks.out.input=after"];
    project.edit("pipeline.toml", "tally.tens", "tally.errors");
    let mut count = 0;
    let (mut job, _) = serve(&project, &settings, count);
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 1);
    feeding(&project, &mut count, || {
        upgrade_to(&project, 'p', &PATIENTLY).exits(1).says(&["always fails"]);
        let other = guest("suite-rust");
        let upgrade = ["upgrade", "pipeline.toml", "tally", other.to_str().unwrap()];
        project.wasmill(&upgrade).exits(1).says(&["goes on as it was", "unknown function `by`"]);
        upgrade_to(&project, '2', &PATIENTLY).succeeds();
    });
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 2);
    job.kill();
    let (mut job, _) = serve(&project, &settings, 0);
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 2);
    assert_eq!(editions(&exact_rows(&project, &mut job, count)), [1, 2]);
}

#[test]
fn whatever_is_wrong_with_the_new_version_the_old_one_goes_on() {
    let project = tallies(30);
    let mut count = 30;
    let (mut job, client) = serve(&project, &[], count);
    // Each key's count is 3.
    upgrade_to(&project, 'm', &["--for", "0s"]).exits(1).says(&["for the key \"k", "three is too many"]);
    for (mark, why) in [
        ('r', "no longer declares the state `count`"),
        ('o', "this edition does not open"),
        ('t', "`tally.tens` is being read"),
        ('p', "this edition always fails"),
    ] {
        let outcome = feeding(&project, &mut count, || upgrade_to(&project, mark, &PATIENTLY));
        outcome.exits(1).says(&["operator `tally` goes on as it was", why]);
    }
    let upgrade = |operator, file| project.wasmill(&["upgrade", "pipeline.toml", operator, file]);
    upgrade("tally", "in.jsonl").exits(1).says(&["it is not a Wasm file"]);
    upgrade("tally", "absent.wasm").exits(2).says(&["cannot read", "absent.wasm"]);
    upgrade("taly", "1.wasm").exits(2).says(&["did you mean `tally`?"]);
    upgrade("out", "1.wasm").exits(2).says(&["sink `out` has no component"]);
    assert_eq!(editions(&exact_rows(&project, &mut job, count)), [1]);
    upgrade_to(&project, '2', &["--no-rehearsal"]).succeeds();
    upgrade("tally", "1.wasm").exits(1).says(&["older than the stored 1"]);
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 2);
    assert_eq!(client.metric("wasmill_restarts_total"), Some(0.0));
    job.terminate().succeeds();
    upgrade("tally", "1.wasm").exits(1).says(&["no job of this user is running"]);
}

#[test]
fn a_version_that_fails_on_everything_is_refused_even_if_errors_are_read() {
    let project = tallies(0);
    let mut count = 0;
    let (mut job, _) = serve(&project, &[ERRORS], count);
    feeding(&project, &mut count, || upgrade_to(&project, 'p', &PATIENTLY)).exits(1).says(&["always fails"]);
    exact_rows(&project, &mut job, count);
    assert!(project.rows("errors").is_empty());
}

#[test]
fn after_a_kill_the_checkpoints_version_resumes_until_the_manifests_file_changes() {
    let project = tallies(100);
    let mut count = 100;
    let (job, _) = serve(&project, &[NO_CHECKPOINTS], count);
    upgrade_to(&project, '2', &["--for", "0s"]).succeeds();
    job.kill();
    std::fs::remove_file(project.path("new-2.wasm")).unwrap();

    let mut job = project.start(&["parallelism=3"]);
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 2);
    project.wasmill(&["savepoint", "pipeline.toml", "saved"]).succeeds();
    job.kill().says(&["runs the checkpoint's copy of", "new-2.wasm"]);
    assert_eq!(
        project.files("saved", "state-").iter().filter(|it| it.extension().unwrap() == "wasm").count(),
        1
    );

    project.run(&["--drop-state", "tally.@upgrade"]).exits(2).says(&["older than the stored 1"]);
    project.write("1.wasm", edition('3'));
    let mut job = project.start::<&str>(&[]);
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 3);
    assert_eq!(editions(&exact_rows(&project, &mut job, count)), [1, 2, 3]);
}

#[test]
fn an_upgrade_that_stops_the_job_can_be_given_up() {
    let project = tallies(100);
    let mut count = 100;
    let (job, _) = serve(&project, &[], count);
    upgrade_to(&project, 'p', &["--no-rehearsal"]).succeeds();
    project.append("in.jsonl", records(100..110));
    count += 10;
    job.wait().exits(1).says(&["always fails"]);
    project.run(&[]).exits(1).says(&["`--drop-state tally.@upgrade` goes back"]);
    let mut job = project.start(&["--drop-state", "tally.@upgrade"]);
    assert_eq!(edition_at_work(&project, &mut job, &mut count), 1);
}

#[test]
fn a_kill_at_any_moment_of_a_swap_loses_and_doubles_nothing() {
    let mut rng = fastrand::Rng::with_seed(10);
    for _ in 0..6 {
        let project = tallies(100);
        let mut count = 100;
        project.write("2.wasm", edition('2'));
        let (job, client) = serve(&project, &[NO_CHECKPOINTS], count);
        let was_confirmed = feeding(&project, &mut count, || {
            let mut swap =
                Job::spawn(project.command(&["upgrade", ".", "tally", "2.wasm", "--no-rehearsal"]));
            // The only barrier is the swap's.
            swap.wait_until("its barrier is sent", |_| {
                client.json("/api/status")["checkpoints"] != json!([])
            });
            std::thread::sleep(std::time::Duration::from_micros(rng.u64(..5000)));
            job.kill();
            swap.wait().status == Some(0)
        });
        let was_checkpointed = !project.checkpoints().is_empty();
        assert!(was_checkpointed || !was_confirmed);
        let mut job = project.start::<&str>(&[]);
        edition_at_work(&project, &mut job, &mut count);
        let expected: &[u64] = if was_checkpointed { &[1, 2] } else { &[1] };
        assert_eq!(editions(&exact_rows(&project, &mut job, count)), expected);
    }
}

/// The scripted guest as `tally`, and as `other.wasm` the same with a custom section added.
fn scripted(settings: &[&str]) -> (Project, Job) {
    let project = tallies(30);
    let wasm = std::fs::read(guest("record-interface-guest")).unwrap();
    project.write("1.wasm", &wasm).write("other.wasm", [&wasm[..], &[0, 2, 1, b'x']].concat());
    let (job, _) = serve(&project, &[&["sinks.tens.input=tally.errors"], settings].concat(), 30);
    (project, job)
}

#[test]
fn a_guests_own_memory_is_handed_over_and_a_restart_keeps_the_new_version() {
    let (project, mut job) =
        scripted(&["operators.tally.config={ keeps_memory = true, each = [['remember']] }"]);
    // The new version takes the old one's place on disk, as after `wasmill build`.
    std::fs::copy(project.path("other.wasm"), project.path("1.wasm")).unwrap();
    project.wasmill(&["upgrade", ".", "tally", "1.wasm", "--for", "0s"]).succeeds();
    let client = Client::of(&mut job);
    let script = |id: u64, step: &str| to_lines([json!({ "id": id, "t": id, "k": "k0", "do": [[step]] })]);
    project.append("in.jsonl", script(30, "arm"));
    job.wait_until("that is committed", |_| project.rows("out").len() == 31);
    project.append("in.jsonl", script(31, "panic-if-armed"));
    job.wait_until("the job has got over the trap", |_| project.rows("out").len() == 32);
    assert!(project.rows("out").contains(&json!({ "id": 31, "seen": [5] })));
    assert_eq!(client.metric("wasmill_restarts_total"), Some(1.0));
    assert_eq!(node(client, "tally")["guest"]["is_upgraded"], true);
    assert_eq!(client.json("/api/state/tally/k0")["state"][0]["value"], 5);
}

#[test]
fn a_windows_aggregate_is_swapped_with_its_windows_open() {
    let (project, mut job) = scripted(&[
        "operators.tally.type=window",
        "operators.tally.window={ type = 'tumbling', size = '1h' }",
        "operators.tally.config={ role = 'aggregate' }",
    ]);
    upgrade_to(&project, '1', &[]).exits(1).says(&["it is not an aggregate"]);
    project.wasmill(&["upgrade", ".", "tally", "other.wasm", "--for", "0s"]).succeeds();
    project.append("in.jsonl", to_lines([40, 4_000_000].map(|id| json!({ "id": id, "t": id, "k": "k0" }))));
    job.wait_until("the windows close", |_| project.rows("out").len() == 10);
    assert!(project.rows("out").iter().any(|row| row["ids"] == json!([0, 10, 20, 40])));
}
