use std::io::{PipeReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wasmill_tests::{Job, Project, json, to_lines};

/// A job whose standard output nobody reads.
struct Stalled {
    job: Job,
    /// How many bytes it has taken.
    taken: Arc<AtomicU64>,
    _output: PipeReader,
    _project: Project,
}

impl Stalled {
    /// Offers it `megabytes` of input, and returns once its output is full.
    fn start(guarantee: &str, megabytes: usize) -> Self {
        let project = Project::new(&format!(
            r#"
            parallelism = 2
            checkpoint = {{ dir = "checkpoints", interval = "1s", guarantee = "{guarantee}" }}
            sources.events = {{ type = "stdin", rate = 5000 }}
            operators.each = {{ type = "window", input = "events", key = "k", window = {{ type = "count", size = 1 }}, aggregate = {{ n = "count()" }} }}
            sinks.out = {{ type = "stdout", input = "each" }}
            "#
        ));
        let (output, pipe) = std::io::pipe().unwrap();
        let mut job = Job::printing_to(pipe, project.command(&["run", "pipeline.toml"]));
        let mut input = job.take_input();
        let taken = Arc::new(AtomicU64::new(0));
        let megabyte = to_lines((0..1000).map(|k| json!({"k": format!("{k:0990}")})));
        let counted = taken.clone();
        std::thread::spawn(move || {
            for _ in (0..megabytes).take_while(|_| input.write_all(megabyte.as_bytes()).is_ok()) {
                counted.fetch_add(megabyte.len() as u64, Relaxed);
            }
        });
        job.wait_until("it has printed", |_| rustix::io::ioctl_fionread(&output).unwrap() > 32_000);
        Self { job, taken, _output: output, _project: project }
    }

    fn assert_bounded(&mut self) {
        let mut last_change = (0, Instant::now());
        self.job.wait_until("it takes no more", |job| {
            let taken = self.taken.load(Relaxed);
            let resident = job.resident_bytes();
            assert!(taken < 200_000_000 && resident < 400_000_000, "it took {taken} bytes into {resident}");
            last_change = if taken == last_change.0 { last_change } else { (taken, Instant::now()) };
            last_change.1.elapsed() > Duration::from_secs(2)
        });
    }
}

#[test]
fn behind_a_stalled_sink_memory_is_bounded_and_sigterm_ends_the_job() {
    // The last has read all its input, so only its last commit is left.
    let cases = [("exactly-once", 1000), ("at-most-once", 1000), ("at-most-once", 1)];
    std::thread::scope(|scope| {
        for (guarantee, megabytes) in cases {
            scope.spawn(move || {
                let mut stalled = Stalled::start(guarantee, megabytes);
                stalled.assert_bounded();
                stalled.job.terminate().exits(1).says(&["stalled"]);
            });
        }
    });
}
