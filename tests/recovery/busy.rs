//! A job that is merely busy takes its checkpoints, and stops when it is told to.

use wasmill_tests::strain::{burst_job, guest_job, slowness};
use wasmill_tests::{Cost, Digest, Job, Project, assert_same_rows, json, to_lines};

/// Waits until a run has committed files of its own.
fn wait_for_output(project: &Project, job: &mut Job) {
    let before = project.files("out", "part-").len();
    job.wait_until("rows are committed", |_| project.files("out", "part-").len() > before);
}

#[test]
fn a_slow_guest_holds_up_neither_checkpoints_nor_a_stop() {
    for is_keyed in [true, false] {
        let project = guest_job(6000, is_keyed);
        let undisturbed = guest_job(6000, is_keyed);
        undisturbed.run(&[]).succeeds();
        for (parallelism, is_killed) in [(1, false), (3, true), (2, false), (2, true), (1, false)] {
            let mut job = project.start(&[slowness(20), format!("parallelism={parallelism}")]);
            wait_for_output(&project, &mut job);
            if is_killed {
                job.kill();
            } else {
                job.terminate().succeeds().says(&["run it again to resume"]);
            }
        }
        // A barrier that waited for its turn would have had a thousand rows before it.
        assert!(project.rows("out").iter().filter(|row| row["id"].is_i64()).count() < 1000);
        project.run(&["parallelism=4"]).succeeds();
        assert_same_rows(&project.rows("out"), &undisturbed.rows("out"));
    }
}

#[test]
fn checkpoints_are_taken_amid_the_results_of_one_watermark() {
    for has_more in [false, true] {
        let project = burst_job(150, 1000, has_more);
        let undisturbed = burst_job(150, 1000, has_more);
        undisturbed.run(&[]).succeeds();
        let expected = Digest::of_folder(&undisturbed, "out");
        // The guest makes the results slow to get out, however fast the machine is.
        let slow = format!(
            "operators.slow={{ type = 'wasm', input = 'op', component = {:?}, config.each = [['repeat', 4000, ['repeat', 0]]] }}",
            wasmill_tests::guest("batch-interface-guest")
        );
        let beside = "sinks.beside={ type = 'file', input = 'slow', path = 'beside' }";
        for parallelism in ["parallelism=2", "parallelism=3", "parallelism=1"] {
            let mut job = project.start(&[parallelism, &slow, beside]);
            wait_for_output(&project, &mut job);
            job.terminate().succeeds().says(&["run it again to resume"]);
        }
        assert!(Digest::of_folder(&project, "out").rows < expected.rows / 2);
        project.run(&[]).succeeds();
        assert_eq!(Digest::of_folder(&project, "out"), expected);
    }
}

#[test]
fn rows_in_flight_are_not_given_up_in_silence() {
    let project = guest_job(3000, false);
    let union = ["sources.none={ type = 'file', path = 'none.jsonl' }", "operators.op.input=['in', 'none']"];
    let mut job = project.write("none.jsonl", "").start(&[union[0], union[1], &slowness(20)]);
    wait_for_output(&project, &mut job);
    job.terminate().succeeds();
    project.run(&[union[0]]).exits(2).says(&["on their way to operator `op`", "--drop-state op"]);
    project.run(&union).succeeds();
    assert_eq!(project.rows("out").len(), 3000);
}

#[test]
fn memory_does_not_grow_with_the_square_of_the_parallelism() {
    let project = burst_job(0, 1, false);
    let second = [
        "operators.once={ type = 'dedupe', input = 'in', key = 't', within = '1ms' }",
        "operators.op.input=once",
    ];
    project.write("in.jsonl", to_lines((0..100_000).map(|t| json!({"t": t, "k": t % 1000}))));
    let [some, many] = ["parallelism=64", "parallelism=256"].map(|parallelism| {
        Cost::of_test(project.run_command(&[second[0], second[1], parallelism, "--fresh", "--overwrite"]))
            .peak_bytes
    });
    assert!(many < 4 * some, "{some} bytes at 64, and {many} at 256");
}
