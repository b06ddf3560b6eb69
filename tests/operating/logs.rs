use std::process::Command;

use wasmill_tests::{Job, json, parse_lines, to_lines};

use crate::{ERRORS, records, tallies};

/// A bounded input that takes a thousand seconds.
const SLOWLY: [&str; 2] = ["sources.in.follow=false", "sources.in.rate=10"];

#[test]
fn a_terminal_gets_a_line_that_is_redrawn_and_then_erased() {
    let project = tallies(10_000);
    let mut command = Command::new("python3");
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(project.command(&[]).get_program());
    command.args(["run", ".", "--set", SLOWLY[0], "--set", SLOWLY[1]]);
    command.current_dir(project.path("")).env("TERM", "xterm");
    let mut terminal = Job::spawn(command);
    let parts = ["%  ", " left  ", " record", "/s  watermark 1970-01-01T00:00:", "checkpoint ", " ago"];
    terminal.wait_until("a line has all its parts", |terminal| {
        terminal.stdout().split('\r').any(|line| parts.iter().all(|part| line.contains(part)))
    });
    project.wasmill(&["stop", "."]).succeeds();
    let written = terminal.wait().stdout;
    // What stays on the screen is what follows each line's last erasure.
    let visible = |line: &str| line.rsplit("\x1b[K").next().unwrap().replace("\x1b[?7l\x1b[?7h", "");
    let screen: Vec<_> = written.lines().map(visible).collect();
    assert!(screen.iter().any(|line| line.starts_with("  in ")), "{screen:#?}");
    assert!(screen.last().unwrap().starts_with("tallies stopped"), "{screen:#?}");
    assert!(!screen.concat().contains("watermark"), "{screen:#?}");
}

#[test]
fn without_a_terminal_progress_is_a_plain_line_now_and_then() {
    let project = tallies(10_000);
    let mut job = project.start(&[SLOWLY[0], SLOWLY[1], "--progress=20ms"]);
    job.wait_until("it has an estimate", |job| job.stderr().lines().any(|line| line.contains(" left  ")));
    let outcome = job.terminate().succeeds().says(&["progress: ", "tallies stopped"]);
    assert!(!outcome.stderr.contains(['\x1b', '\r']));
    project.run(&["--progress=soon"]).exits(2).says(&["a duration such as 30s"]);
}

#[test]
fn the_share_that_was_read_is_that_of_all_files_together() {
    let project = tallies(0);
    for name in ["a", "b", "c", "d"] {
        project.write(&format!("logs/{name}.jsonl"), records(1000..1005));
    }
    for order in ["sources.in.order=name", "sources.in.order=any"] {
        // At this rate the first of the twenty records is the only one. Two tasks might each take one.
        let settings =
            [order, "sources.in.path=logs", SLOWLY[0], "sources.in.rate=0.0001", "--fresh", "--overwrite"];
        let mut job = project.start(&[&settings[..], &["parallelism=1", "--progress=20ms"]].concat());
        job.wait_until("it shows a twentieth", |job| job.stderr().contains("progress: 5%  "));
    }
}

#[test]
fn json_logs_are_one_object_a_line_whatever_the_records_hold() {
    let project = tallies(3);
    let text = "x\n{\"level\":\"error\"}\u{1b}[2J";
    let acts = [json!({ "say": text }), json!({ "panic": text })];
    project.append("in.jsonl", to_lines(acts.map(|act| json!({ "id": 3, "t": 3, "k": 0, "act": act }))));
    let run =
        |more: &[&str]| project.run(&[&["sources.in.follow=false", "--fresh", "--overwrite"], more].concat());

    let plain = run(&[]).exits(1).stderr;
    assert!(!plain.contains('\x1b') && !plain.contains("\n{"), "{plain}");
    let last = parse_lines(&run(&["--log-format=json"]).exits(1).stderr).pop().unwrap();
    assert!(last["level"] == "error" && last["message"].as_str().unwrap().contains("bad record"), "{last}");

    let lines = parse_lines(&run(&["--log-format=json", ERRORS]).succeeds().stderr);
    assert!(lines.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    assert!(
        lines
            .iter()
            .any(|it| it["level"] == "warning" && it["message"].as_str().unwrap().starts_with("[tally] x"))
    );
    let tally = lines.iter().find(|line| line["node"] == "tally").unwrap();
    assert_eq!((&tally["records_in"], &tally["bad"]), (&json!(5), &json!(1)));
}
