use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use wasmill_tests::{Project, json, to_lines, wait_until};

/// A job whose standard output nobody reads.
struct Stalled {
    project: Project,
    child: Child,
    /// How many bytes it has taken.
    taken: Arc<AtomicU64>,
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
        let mut command = project.command(&["run", "pipeline.toml"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child =
            command.stderr(std::fs::File::create(project.path("stderr")).unwrap()).spawn().unwrap();
        let (mut input, taken) = (child.stdin.take().unwrap(), Arc::new(AtomicU64::new(0)));
        let megabyte = to_lines((0..1000).map(|k| json!({"k": format!("{k:0990}")})));
        let counted = taken.clone();
        std::thread::spawn(move || {
            for _ in (0..megabytes).take_while(|_| input.write_all(megabyte.as_bytes()).is_ok()) {
                counted.fetch_add(megabyte.len() as u64, Relaxed);
            }
        });
        wait_until("it has printed", || {
            rustix::io::ioctl_fionread(child.stdout.as_ref().unwrap()).unwrap() > 32_000
        });
        Self { project, child, taken }
    }

    fn assert_bounded(&self) {
        let mut last_change = (0, Instant::now());
        wait_until("it takes no more", || {
            let (taken, resident) = (self.taken.load(Relaxed), crate::resident_bytes(self.child.id()));
            assert!(taken < 200_000_000 && resident < 400_000_000, "it took {taken} bytes into {resident}");
            last_change = if taken == last_change.0 { last_change } else { (taken, Instant::now()) };
            last_change.1.elapsed() > Duration::from_secs(2)
        });
    }

    fn assert_sigterm_ends_it(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        wait_until("SIGTERM has ended the job", || self.child.try_wait().unwrap().is_some());
        let stderr = std::fs::read_to_string(self.project.path("stderr")).unwrap();
        assert!(self.child.wait().unwrap().code() == Some(1) && stderr.contains("stalled"), "{stderr}");
    }
}

impl Drop for Stalled {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn behind_a_stalled_sink_memory_is_bounded_and_sigterm_ends_the_job() {
    // The last has read all its input, so only its last commit is left.
    let cases = [("exactly-once", 1000), ("at-most-once", 1000), ("at-most-once", 1)];
    std::thread::scope(|scope| {
        for (guarantee, megabytes) in cases {
            scope.spawn(move || {
                let job = Stalled::start(guarantee, megabytes);
                job.assert_bounded();
                job.assert_sigterm_ends_it();
            });
        }
    });
}
