//! Checkpoints on a real S3 server.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use rustix::process::Signal;
use wasmill_tests::{Job, Outcome, Service, wait_until};

use crate::counting::Counting;
use crate::proxy::{Fate, Proxy};

/// The server that all tests share.
static SERVER: LazyLock<Service> = LazyLock::new(|| Service::start("s3"));

fn variable(name: &str) -> &'static str {
    SERVER.variable(name)
}

/// Takes this machine's own AWS settings away from `command`.
fn without_aws(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
        command.env_remove(name);
    }
    command
}

/// A job whose checkpoints go through a proxy to a prefix of their own.
struct OnS3 {
    counting: Counting,
    proxy: Proxy,
    url: String,
}

impl OnS3 {
    fn new(prefix: &str, keys: usize) -> Self {
        let counting = Counting::new(keys);
        let url = format!("s3://{}/jobs/{prefix}", variable("S3_BUCKET"));
        let proxy = Proxy::start(variable("AWS_ENDPOINT_URL"));
        let settings = format!("dir = {url:?}\ns3 = {{ endpoint = {:?} }}", proxy.endpoint);
        counting.project.edit("pipeline.toml", r#"dir = "checkpoints""#, &settings);
        Self { counting, proxy, url }
    }

    fn spawn(mut command: Command) -> Job {
        SERVER.admit(&mut command);
        Job::spawn(command)
    }

    fn start(&self, settings: &[&str]) -> Job {
        Self::spawn(self.counting.project.run_command(settings))
    }

    #[track_caller]
    fn check(&self, args: &[&str]) -> Outcome {
        Self::spawn(self.counting.project.command(&[&["check", "pipeline.toml", "--fresh"], args].concat()))
            .wait()
    }

    /// Starts it so slowly that it does not end by itself, and waits for a checkpoint.
    #[track_caller]
    fn start_slowly(&self, settings: &[&str]) -> Job {
        let mut job = self.start(&[&["sources.rows.rate=20"], settings].concat());
        self.counting.wait_for_commit(&mut job);
        job
    }

    #[track_caller]
    fn finish(&self, settings: &[&str]) {
        self.start(settings).wait().succeeds();
        self.counting.assert_exact();
    }

    /// Gives `fate` to each request for which `chosen` holds, and counts them.
    fn treat(&self, fate: Fate, mut chosen: impl FnMut(&str) -> bool + Send + 'static) -> Arc<AtomicUsize> {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = count.clone();
        self.proxy.decide(move |head| {
            if !chosen(head) {
                return Fate::Pass;
            }
            counted.fetch_add(1, Ordering::SeqCst);
            fate
        });
        count
    }
}

#[test]
fn a_job_resumes_through_kills_on_either_backend() {
    let job = OnS3::new("kills", 2000);
    for start in 0..6 {
        let backend = ["state.backend=rocksdb", "state.backend=rocksdb", "state.backend=memory"][start % 3];
        let mut running = job.start(&[backend, "sources.rows.follow=true", &job.counting.lasting(100)]);
        job.counting.wait_for_commit(&mut running);
        std::thread::sleep(std::time::Duration::from_millis(17 * start as u64));
        running.kill();
    }
    job.finish(&["parallelism=3"]);
}

#[test]
fn large_files_travel_in_parts() {
    let job = OnS3::new("parts", 100);
    let parts = job.treat(Fate::Pass, |head| head.contains("partnumber="));
    let large = ["operators.hoard.config.padding=200000", "parallelism=1"];
    let mut running = job.start(&[large[0], large[1], "sources.rows.follow=true", "checkpoint.interval=1s"]);
    running.wait_until("every key is counted", |_| job.counting.project.rows("counts").len() >= 100);
    running.terminate().succeeds();
    assert!(parts.load(Ordering::SeqCst) >= 2);

    let later_parts = job.treat(Fate::Pass, |head| head.contains("range: bytes=8388608-"));
    job.finish(&large);
    assert!(later_parts.load(Ordering::SeqCst) >= 1);
}

#[test]
fn an_outage_fails_checkpoints_and_leaves_the_last_one_whole() {
    for (prefix, fate) in [("dropped", Fate::Drop), ("hung", Fate::Hang)] {
        let job = OnS3::new(prefix, 2000);
        let mut running = job.start_slowly(&["checkpoint.s3.timeout=3s"]);
        let earlier = running.stderr().len();
        job.treat(fate, |_| true);
        running.wait_until("a checkpoint fails", |running| running.stderr()[earlier..].contains(&job.url));
        running.kill();

        job.treat(Fate::Pass, |_| true);
        job.finish(&[]);
    }
}

#[test]
fn a_job_outlives_a_short_outage() {
    let job = OnS3::new("short-outage", 2000);
    let mut running = job.start_slowly(&[]);
    job.treat(Fate::Drop, |_| true);
    running.wait_until("a checkpoint fails", |running| running.stderr().contains("cannot write s3://"));
    job.treat(Fate::Pass, |_| true);
    job.counting.wait_for_commit(&mut running);
    running.terminate().succeeds();
    job.finish(&[]);
}

#[test]
fn a_job_knows_its_own_checkpoint_when_the_answer_is_lost() {
    let job = OnS3::new("lost-answers", 200);
    let mut first_tries = [true, false].into_iter().cycle();
    let lost = job.treat(Fate::LoseAnswer, move |head| {
        head.contains("if-none-match") && first_tries.next() == Some(true)
    });
    job.finish(&[&job.counting.lasting(1)]);
    assert!(lost.load(Ordering::SeqCst) >= 2);
}

#[test]
fn a_successor_fences_out_a_job_that_was_frozen() {
    let [old, new] = [(); 2].map(|()| OnS3::new("fenced", 2000));
    let mut frozen = old.start_slowly(&[]);
    frozen.signal(Signal::STOP);
    let threads = || fs::read_dir(format!("/proc/{}/task", frozen.id())).unwrap().map(Result::unwrap);
    wait_until("every thread has stopped", || {
        threads()
            .all(|thread| fs::read_to_string(thread.path().join("stat")).is_ok_and(|it| it.contains(") T ")))
    });
    // The frozen job still locks its output, so the successor gets a copy, as on another machine.
    let [old_project, new_project] = [&old, &new].map(|job| &job.counting.project);
    let output =
        |prefix| ["counts", "closed"].into_iter().flat_map(move |folder| old_project.files(folder, prefix));
    let name = |file: &Path| file.strip_prefix(old_project.path("")).unwrap().to_str().unwrap().to_owned();
    for file in output("") {
        new_project.write(&name(&file), fs::read(&file).unwrap());
    }
    let mut successor = new.start_slowly(&[]);
    for _ in 0..5 {
        new.counting.wait_for_commit(&mut successor);
    }

    frozen.signal(Signal::CONT);
    frozen.wait().exits(1).says(&["another job has taken over", &old.url]);

    // It has committed nothing that the successor did not take over.
    for file in output("part-") {
        assert_eq!(fs::read(&file).unwrap(), fs::read(new_project.path(&name(&file))).unwrap());
    }
    new.counting.wait_for_commit(&mut successor);
    successor.kill();
    new.finish(&[]);
}

#[test]
fn a_store_that_ignores_conditions_is_refused_at_the_start() {
    let job = OnS3::new("unconditional", 100);
    job.treat(Fate::Unconditional, |_| true);
    job.start(&[]).wait().exits(2).says(&[&job.url, "ignores `If-None-Match`", "`checkpoint.dir`"]);
    assert!(job.counting.project.rows("counts").is_empty());
    job.treat(Fate::Pass, |_| true);
    job.finish(&[]);
}

#[test]
fn a_refusal_is_explained_and_no_secret_is_shown() {
    let job = OnS3::new("refused", 1);
    let hides_secrets = |outcome: Outcome| assert!(!outcome.stderr.contains("hunter"), "{}", outcome.stderr);
    let keys = ["checkpoint.s3.access_key_id=test-key", "checkpoint.s3.secret_access_key=hunter2"];
    hides_secrets(job.start(&keys).wait().exits(1).says(&[&job.url, "403", "[checkpoint.s3]"]));

    job.start(&["checkpoint.dir=s3://no-such-bucket/a"]).wait().exits(1).says(&["NoSuchBucket"]);

    job.treat(Fate::Echo, |_| true);
    let with_token = job.start(&[keys[0], keys[1], "checkpoint.s3.session_token=token-hunter3"]);
    hides_secrets(with_token.wait().exits(1).says(&["x-amz-security-token: ***"]));

    for (setting, cause) in [
        ("checkpoint.s3.secret_acess_key=hunter2", "did you mean `secret_access_key`"),
        ("checkpoint.dir=s3://key:hunter2@bucket/a", "no keys"),
        ("checkpoint.s3.endpoint=http://key:hunter2@127.0.0.1", "no keys"),
        ("checkpoint.s3.secret_access_key=hunter2\u{e9}", "cannot be sent"),
        ("checkpoint.s3.allow_http=false", "not encrypted"),
        ("checkpoint.dir=gs://bucket/a", "expected a path, file://, s3:// or hdfs://"),
    ] {
        hides_secrets(job.check(&["--set", setting]).exits(2).says(&[cause]));
    }
    job.counting.project.edit(
        "pipeline.toml",
        "s3 = {",
        r#"s3 = { secret_access_key = "hunter2", regoin = "x","#,
    );
    hides_secrets(job.check(&[]).exits(2).says(&["did you mean `region`"]));
}

#[test]
fn without_keys_nobody_is_asked_for_any() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let job = Counting::new(1);
    let mut command =
        without_aws(job.project.command(&["run", "pipeline.toml", "--set", "checkpoint.dir=s3://b/p"]));
    // Even a build that did ask would reach only this listener.
    command.envs([("AWS_ENDPOINT_URL", &*address), ("AWS_METADATA_ENDPOINT", &address)]);
    command.envs([("AWS_ALLOW_HTTP", "true"), ("NO_PROXY", "127.0.0.1")]);
    Job::spawn(command).wait().exits(2).says(&["AWS_ACCESS_KEY_ID", "instance_credentials"]);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_file_url_is_a_folder() {
    let job = Counting::new(10);
    job.project
        .run(&[&format!("checkpoint.dir=file://{}/check%70oints", job.project.path("").display())])
        .succeeds();
    assert!(!job.project.checkpoints().is_empty());
    job.project.run(&["checkpoint.dir=file://checkpoints/a"]).exits(2).says(&["absolute path"]);
}
