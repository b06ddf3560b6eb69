//! What the page says as a job starts, resumes, freezes and ends.

use rustix::process::Signal;
use wasmill_tests::{Browser, Client, Job, Project, json, to_lines};

use crate::{NO_CHECKPOINTS, WINDOW, page_of, records};

const MANIFEST: &str = r#"
checkpoint = { dir = "checkpoints", interval = "200ms" }
sources.in = { type = "file", path = "in.jsonl", follow = true, rate = 50, time = { field = "t", unit = "ms" } }
operators.first = { type = "map", input = "in", fields.by = "'first'" }
sinks.out = { type = "file", input = "first", path = "out" }
"#;

fn start_again(project: &Project, client: Client, settings: &[&str]) -> Job {
    let listen = format!("http.listen=127.0.0.1:{}", client.0);
    project.start(&[&[&*listen], settings].concat())
}

#[track_caller]
fn shows_no_rate(browser: &Browser) {
    assert!(!browser.text("#headline").contains("/s"));
    let rates =
        browser.evaluate("[...new Set([...document.querySelectorAll('.rate')].map(it => it.textContent))]");
    assert_eq!(rates, json!(["0/s"]));
    assert!(!browser.text("#findings").contains("Nothing holds"));
}

#[test]
fn an_open_page_follows_a_job_through_its_life() {
    let project = Project::new(MANIFEST);
    project.write("in.jsonl", records(0..100_000));
    let mut job = project.start(&[Client::ANY_PORT]);
    let client = Client::of(&mut job);
    let browser = Browser::open(&format!("{}#node=out", page_of(client)));
    browser.sees("#sample", "\"by\":\"first\"");
    browser.sees("#findings", "Nothing holds the output back");
    browser.sees("#question", "Status");

    job.signal(Signal::STOP);
    browser.sees("#phase", "not responding");
    shows_no_rate(&browser);
    job.signal(Signal::CONT);
    browser.sees("#phase", "running");

    job.terminate().succeeds();
    browser.sees("#phase", "stopped");
    shows_no_rate(&browser);

    // The sampled stream gets another name, and this run takes no checkpoint.
    project.write("pipeline.toml", MANIFEST.replace("first", "second"));
    let job = start_again(&project, client, &[NO_CHECKPOINTS, "--progress=100ms"]);
    browser.sees("#headline", ", restored");
    browser.sees("#sample", "\"by\":\"second\"");
    browser.sees("#streams [aria-pressed=true]", "second");
    browser.sees("#phase", "running");
    let log = job.kill().stderr;
    assert!(log.lines().rfind(|line| line.contains("progress:")).unwrap().contains(" ago"), "{log}");
    browser.sees("#phase", "unreachable");
    shows_no_rate(&browser);

    let lines =
        ["sources.in={ type = 'stdin', time = { field = 't', unit = 'ms' } }", "--fresh", "--overwrite"];
    let mut job = start_again(&project, client, &lines);
    job.send(records(0..7));
    browser.sees("#headline", "Read7");
    job.wait().succeeds();
    browser.sees("#phase", "finished");
    browser.sees("#findings .note", "The job has finished");

    let mut job = start_again(&project, client, &lines);
    browser.sees("#phase", "running");
    job.send("not JSON\n");
    job.wait().exits(1);
    browser.sees("#phase", "failed");
    browser.sees("#findings .warning", "bad record");

    // The job's watermark is that of all its sources.
    project.write("in.jsonl", records(0..10)).write("more.jsonl", "");
    let more = "sources.more={ type = 'file', path = 'more.jsonl', follow = true, time = { field = 't', unit = 'ms' } }";
    let both = WINDOW.replace("'in'", "['in', 'more']");
    let _job = start_again(&project, client, &[more, &both, "--fresh", "--overwrite"]);
    browser.sees("#headline", "Read10");
    browser.sees("#headline", "Watermark of morenone yet");
    assert_eq!(client.json("/api/status")["watermark"], json!(null));
    project.append("more.jsonl", to_lines([json!({ "id": 1, "t": 60_000, "k": "x" })]));
    browser.sees("#headline", "1970-01-01T00:00:00Z");
}
