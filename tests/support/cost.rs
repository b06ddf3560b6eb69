//! What a run costs, for benchmarks.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

/// The resources that one process used.
#[derive(Clone, Debug)]
pub struct Cost {
    /// User and system time.
    pub cpu: Duration,
    /// Time from its start to its end.
    pub wall: Duration,
    /// Its largest resident size, in bytes. Linux reports no less than that of the process that started it.
    pub peak_bytes: u64,
    /// Its standard error, which holds the closing summary.
    pub stderr: String,
}

impl Cost {
    /// Runs `command`, which must succeed, and discards its standard output.
    #[track_caller]
    pub fn of(command: Command) -> Self {
        Self::of_exit(command, 0)
    }

    /// Like [`Cost::of`], for a command that must exit with `status`.
    #[track_caller]
    pub fn of_exit(mut command: Command, status: i32) -> Self {
        let start = Instant::now();
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
        let ended = child.wait4().unwrap();
        assert_eq!(ended.status.code(), Some(status), "{stderr}");
        let usage = ended.rusage;
        Self { cpu: usage.utime + usage.stime, wall: start.elapsed(), peak_bytes: usage.maxrss, stderr }
    }
}
