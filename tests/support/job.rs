//! A running `wasmill` process, and how it ended.

use std::fs::File;
use std::io::Write;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use crate::{PATIENCE, Value, parse_lines, wait_at_most, wait_until};

/// A process whose output goes to files, so that it never waits for the test. Dropping it kills it.
pub struct Job {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a process left.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status, or `None` if a signal ended it.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

impl Job {
    /// Starts `command`, with a pipe as its standard input.
    pub fn spawn(command: Command) -> Self {
        Self::start(command, None)
    }

    /// Like [`Job::spawn`], but its standard output goes to `target`, which may make it wait.
    pub fn printing_to(target: impl Into<Stdio>, command: Command) -> Self {
        Self::start(command, Some(target.into()))
    }

    fn start(mut command: Command, target: Option<Stdio>) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [out, err] = [&stdout, &stderr].map(|file| File::create(file).unwrap());
        command.stdin(Stdio::piped()).stdout(target.unwrap_or(out.into())).stderr(err);
        let child = command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        Self { child, stdout, stderr }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its standard input.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    }

    /// Its standard input, for a writer that may have to wait.
    pub fn take_input(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    /// The whole lines of its standard output so far, as JSON.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        parse_lines(self.stdout().rsplit_once('\n').unwrap_or_default().0)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Its resident size.
    pub fn resident_bytes(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// Its largest resident size so far.
    pub fn peak_bytes(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, label: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix(label));
        let line = line.unwrap_or_else(|| panic!("the job has ended:\n{}", self.stderr()));
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Returns once `condition` holds, and fails if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let mut holds = false;
        wait_until(what, || {
            let ended = self.has_ended();
            holds = condition(self);
            holds || ended
        });
        assert!(holds, "the job ended before {what}:\n{}", self.stderr());
    }

    /// Waits until it has printed this many whole lines.
    #[track_caller]
    pub fn wait_for_rows(&mut self, count: usize) {
        self.wait_until(&format!("{count} rows are printed"), |job| {
            job.stdout().matches('\n').count() >= count
        });
    }

    /// Waits for a line of standard error that has `words`, and returns the rest of that line.
    #[track_caller]
    pub fn wait_for_line(&mut self, words: &str) -> String {
        let rest = |job: &Self| Some(job.stderr().split_once(words)?.1.split_once('\n')?.0.to_owned());
        self.wait_until(&format!("it says {words:?}"), |job| rest(job).is_some());
        rest(self).unwrap()
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Closes its standard input and waits for its end.
    #[track_caller]
    pub fn wait(self) -> Outcome {
        self.wait_at_most(PATIENCE)
    }

    #[track_caller]
    fn wait_at_most(mut self, patience: Duration) -> Outcome {
        self.child.stdin = None;
        wait_at_most(patience, "the job ends", || self.has_ended());
        Outcome { status: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGKILL and waits for its end.
    pub fn kill(mut self) -> Outcome {
        self.signal(Signal::KILL);
        self.wait()
    }

    /// Sends SIGTERM and waits for its end, with its standard input still open.
    #[track_caller]
    pub fn terminate(mut self) -> Outcome {
        self.signal(Signal::TERM);
        wait_until("the job stops", || self.has_ended());
        self.wait()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Outcome {
    /// Runs a program that may take many times as long as a job, such as a first build.
    #[track_caller]
    pub fn of_slow(command: Command) -> Self {
        Job::spawn(command).wait_at_most(12 * PATIENCE)
    }

    /// Asserts exit status 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Asserts an exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "standard error:\n{}", self.stderr);
        self
    }

    /// Asserts that standard error holds each of `parts`.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.stderr.contains(part), "{part:?} is not in standard error:\n{}", self.stderr);
        }
        self
    }

    /// Standard output as JSON Lines.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        parse_lines(&self.stdout)
    }
}
