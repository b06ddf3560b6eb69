//! An `http` source whose log is on S3.

use wasmill_tests::{Client, Job, Project, assert_same_rows, json};

use crate::stores::Store;

#[test]
fn another_host_takes_the_log_over_and_fences_out_the_first() {
    let address = Store::S3.server().trim_start_matches("http://");
    let manifest = format!(
        "checkpoint = {{ dir = '{}', interval = '1h' }}\nsources.in = {{ type = 'http', listen = '0' }}\n\
         sinks.out = {{ type = 'stdout', input = 'in' }}",
        Store::S3.url(address, "posted")
    );
    let start = |host: &Project| {
        let mut job = Job::spawn(Store::S3.reach(host.run_command(&[""; 0]), address));
        (Client::of_source(&mut job), job)
    };
    let post = |client: Client, n: usize| {
        client.send("POST", "/", &[&format!("Idempotency-Key: {n}")], &json!({ "n": n }).to_string())
    };
    let hosts = [Project::new(&manifest), Project::new(&manifest)];
    let (old, old_job) = start(&hosts[0]);
    assert_eq!(post(old, 1).status, 200);

    let (new, mut new_job) = start(&hosts[1]);
    // It may be gone before its refusal is out.
    let late = old.exchange(&old.connect().unwrap(), "POST", "/", &[], "{}");
    assert!(late.ok().is_none_or(|answer| answer.status == 503));
    old_job.wait().exits(1).says(&["another job has taken over"]);
    assert!(post(new, 1).headers.contains("idempotent-replayed"));
    assert_eq!(post(new, 2).status, 200);
    new_job.wait_for_rows(2);
    assert_same_rows(&new_job.terminate().succeeds().rows(), &[json!({"n": 1}), json!({"n": 2})]);
}
