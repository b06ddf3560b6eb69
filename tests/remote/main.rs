//! File sources and sinks on real S3 and HDFS servers, checkpoints on HDFS, and components in stores and registries.

/// Makes two tests of each function that takes a [`Store`].
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn s3() {
                super::$test(crate::Store::S3);
            }

            #[test]
            fn hdfs() {
                super::$test(crate::Store::Hdfs);
            }
        }
    )*};
}

#[path = "../files/arrow.rs"]
mod arrow;
mod checkpoints;
mod components;
mod http;
mod sinks;
mod sources;
mod stores;

use std::ops::Range;

use wasmill_tests::relay::Relay;
use wasmill_tests::{Job, Project, Value, json, to_lines};

use crate::stores::Store;

/// A job that copies numbered records to a folder of its own in a store, which it reaches through a relay.
struct Copying {
    project: Project,
    store: Store,
    relay: Relay,
    name: String,
}

impl Copying {
    /// `sink` has further keys of its sink.
    fn new(store: Store, name: &str, sink: &str) -> Self {
        let relay = Relay::start(store.server());
        let url = store.url(relay.address(), name);
        let project = Project::new(&format!(
            "parallelism = 2\ncheckpoint = {{ dir = 'checkpoints', interval = '50ms' }}\n\
             sources.in = {{ type = 'file', path = 'in.jsonl' }}\n\
             sinks.out = {{ type = 'file', input = 'in', path = '{url}', {sink} }}\n"
        ));
        Self { project, store, relay, name: name.to_owned() }
    }

    fn give(&self, numbers: Range<i64>) -> &Self {
        self.project.write("in.jsonl", numbered(numbers));
        self
    }

    fn spawn(&self, args: &[&str]) -> Job {
        Job::spawn(self.store.reach(self.project.command(args), self.relay.address()))
    }

    fn start(&self, args: &[&str]) -> Job {
        Job::spawn(self.store.reach(self.project.run_command(args), self.relay.address()))
    }

    /// The names of the files in its folder whose own names start with `prefix`.
    fn files(&self, prefix: &str) -> Vec<String> {
        let mut files = self.store.list(&self.name);
        files.retain(|path| path.rsplit('/').next().unwrap().starts_with(prefix));
        files
    }

    fn rows(&self) -> Vec<Value> {
        self.store.rows(&self.files("part-"))
    }

    /// Waits until more is committed than now.
    #[track_caller]
    fn wait_for_commit(&self, job: &mut Job) {
        let before = self.files("part-").len();
        job.wait_until("a file is committed", |_| self.files("part-").len() > before);
    }

    /// Asserts that each of these numbers is committed once, and that nothing else is left.
    #[track_caller]
    fn assert_exact(&self, numbers: Range<i64>) {
        wasmill_tests::assert_same_rows(&self.rows(), &wasmill_tests::parse_lines(&numbered(numbers)));
        assert_eq!(self.files("."), [""; 0]);
    }
}

fn numbered(numbers: Range<i64>) -> String {
    let folders = ["é", "../up"];
    to_lines(numbers.map(|n| json!({"n": n, "k": folders[n as usize % 2]})))
}
