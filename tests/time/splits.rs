use wasmill_tests::Project;

use crate::{at, counting, late, windows};

fn two_sources(extra: &str) -> Project {
    let source = |name| {
        format!(
            "sources.{name} = {{ type = 'file', path = '{name}.jsonl', time = {{ field = 'ts', unit = 'ms' }}{extra} }}\n"
        )
    };
    counting(&(source("fast") + &source("slow")), "['fast', 'slow']")
}

#[test]
fn each_split_has_its_own_watermark() {
    let source = "sources.events = { type = 'file', path = 'in', order = 'any', time = { field = 'ts', unit = 'ms' } }";
    let project = counting(source, "'events'");
    for file in 0..5 {
        project.write(&format!("in/{file}.jsonl"), at((0..2000).map(|n| n * (5 - file))));
    }
    for settings in [
        ["parallelism=1", "batch_size=7"],
        ["parallelism=2", "batch_size=1024"],
        ["parallelism=8", "batch_size=50"],
    ] {
        let rows = project.run(&[settings[0], settings[1], "--fresh"]).succeeds().rows();
        assert_eq!(late(&rows), [0; 0]);
        assert_eq!(windows(&rows).iter().map(|window| window.1).sum::<i64>(), 10_000);
    }
}

#[test]
fn a_quiet_split_holds_the_watermark_and_is_named_until_it_may_turn_idle() {
    let project = two_sources(", follow = true");
    project.write("fast.jsonl", at([1, 15, 25])).write("slow.jsonl", "");
    let mut job = project.start(&[""; 0]);
    job.wait_until("it warns", |job| job.stderr().contains("source `slow` holds the watermark back"));
    let held = job.terminate().succeeds().says(&["slow.jsonl", "sources.slow.time.idle_timeout"]);
    assert_eq!((held.stdout.as_str(), held.stderr.contains("`fast` holds")), ("", false));

    let mut job = project.start(&["sources.slow.time.idle_timeout=50ms"]);
    job.wait_until("windows close", |job| windows(&job.rows()) == [(1, 1), (15, 1)]);
    project.append("slow.jsonl", at([3, 26]));
    job.wait_until("the split is read again", |job| late(&job.rows()) == [3]);
    project.append("fast.jsonl", at([35]));
    job.wait_until("its other record counts", |job| windows(&job.rows()).contains(&(25, 2)));
}

#[test]
fn a_split_that_is_read_slowly_is_not_idle() {
    let project = two_sources("");
    project.write("fast.jsonl", at([1, 500])).write("slow.jsonl", at((0..8).map(|n| n * 10)));
    let rows = project.run(&["sources.slow.rate=20", "sources.slow.time.idle_timeout=1ms"]).succeeds().rows();
    assert_eq!((late(&rows), windows(&rows).len()), (vec![], 9));
}

#[test]
fn the_watermark_can_follow_the_clock_once_every_split_is_idle() {
    let source = "sources.events = { type = 'file', path = 'in', order = 'any', follow = true, \
                  time = { field = 'ts', unit = 'ms', idle_timeout = '300ms', follow_clock = true } }";
    let project = counting(source, "'events'");
    project.write("in/a.jsonl", at([1, 15])).write("in/b.jsonl", at([16]));
    let mut job = project.start(&["parallelism=2"]);
    job.wait_until("every record is out", |job| {
        let rows = job.rows();
        windows(&rows).iter().map(|window| window.1).sum::<i64>() + late(&rows).len() as i64 == 3
    });
}

#[test]
fn alignment_keeps_a_fast_split_near_the_slow_one() {
    let project = two_sources(", follow = true");
    project.write("fast.jsonl", at(0..5000)).write("slow.jsonl", at([100]));
    let copy = "sinks.copy={ type = 'file', input = 'fast', path = 'copy' }";
    let mut job = project.start(&["sources.fast.time.max_drift=50ms", "batch_size=1", copy]);
    // The record at 151 is the first to take the fast watermark more than 50 ms past the slow one.
    job.wait_until("it has caught up", |_| project.rows("copy").len() >= 152);
    project.wait_for_later_checkpoint(&mut job);
    assert_eq!(project.rows("copy").len(), 152);
    project.append("slow.jsonl", at([9000]));
    job.wait_until("it goes on", |_| project.rows("copy").len() == 5000);
}
