//! What a run costs.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

use crate::PATIENCE;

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
    pub fn of_exit(command: Command, status: i32) -> Self {
        Self::within(Duration::MAX, command, status)
    }

    /// Like [`Cost::of`], but with a test's deadline. A benchmark may be as long as its user likes.
    #[track_caller]
    pub fn of_test(command: Command) -> Self {
        Self::within(PATIENCE, command, 0)
    }

    #[track_caller]
    fn within(patience: Duration, mut command: Command, status: i32) -> Self {
        let start = Instant::now();
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let pipe = child.stderr.take().unwrap();
        let (sender, closed) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(std::io::read_to_string(pipe).unwrap()));
        let stderr = closed.recv_timeout(patience).unwrap_or_else(|_| {
            child.kill().unwrap();
            "gave up waiting until the job ends".to_owned()
        });
        let ended = child.wait4().unwrap();
        assert_eq!(ended.status.code(), Some(status), "{stderr}");
        let usage = ended.rusage;
        Self { cpu: usage.utime + usage.stime, wall: start.elapsed(), peak_bytes: usage.maxrss, stderr }
    }
}
