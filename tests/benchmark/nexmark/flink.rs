//! Flink SQL in one JVM, which lasts for the whole benchmark.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use wasmill_tests::Project;

use crate::jvm::Jvm;

pub struct Flink {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Flink {
    /// Starts `SqlSession.java` in the project's folder.
    pub fn start(project: &Project) -> Self {
        let mut java = Jvm::prepare(&project.path("classes")).command();
        // With less at the start, the heap would shrink between jobs, and each would pay to grow it again.
        java.args(["-Xms6g", "-XX:+AlwaysPreTouch", "-XX:-UseDynamicNumberOfCompilerThreads", "SqlSession"]);
        java.current_dir(project.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = java.spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, answers }
    }

    /// Runs a script to its end, and gives its CPU time.
    pub fn run(&mut self, script: &str, backend: &str) -> Duration {
        writeln!(self.process.stdin.as_ref().unwrap(), "{backend} {script}").unwrap();
        // Flink logs there too, as when a job's end races with one of its checkpoints.
        let time = |line: String| line.parse().inspect_err(|_| eprintln!("Flink said: {line}")).ok();
        let answer = self.answers.by_ref().map(Result::unwrap).find_map(time);
        Duration::from_nanos(answer.unwrap_or_else(|| panic!("Flink failed on {script}")))
    }
}

impl Drop for Flink {
    /// Waiting closes its standard input, which ends it.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
