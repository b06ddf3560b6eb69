//! A job with a guest's cells, and with windows and their timers, whose results are known.

use wasmill_tests::{Job, Project, Value, assert_same_rows, guest, json, to_lines};

/// Each key has this many records, a second apart, which make one session.
const ROUNDS: usize = 4;

pub struct Counting {
    pub project: Project,
    keys: usize,
}

fn row(number: usize, keys: usize) -> Value {
    json!({"k": number % keys, "t": number / keys * 1000})
}

impl Counting {
    pub fn new(keys: usize) -> Self {
        let project = Project::new(
            r#"
            parallelism = 2

            [checkpoint]
            dir = "checkpoints"
            interval = "20ms"

            [sources.rows]
            type = "file"
            path = "rows.jsonl"
            time = { field = "t", unit = "ms" }

            [operators.hoard]
            type = "wasm"
            input = "rows"
            key = "k"
            component = "hoard.wasm"
            config = { padding = 200 }

            [operators.sessions]
            type = "window"
            input = "rows"
            key = "k"
            window = { type = "session", gap = "2s" }
            aggregate = { n = "count()" }

            [sinks.counts]
            type = "file"
            input = "hoard"
            path = "counts"

            [sinks.closed]
            type = "file"
            input = "sessions"
            path = "closed"
            "#,
        );
        project.write("hoard.wasm", std::fs::read(guest("hoard")).unwrap());
        project.write("rows.jsonl", to_lines((0..ROUNDS * keys).map(|number| row(number, keys))));
        Self { project, keys }
    }

    /// The setting with which the input takes this long to read.
    pub fn lasting(&self, seconds: usize) -> String {
        format!("sources.rows.rate={}", ROUNDS * self.keys / seconds)
    }

    /// How many files of counts are committed. It grows only when a checkpoint completes.
    pub fn commits(&self) -> usize {
        self.project.files("counts", "part-").len()
    }

    /// Returns once `job` has committed more output.
    #[track_caller]
    pub fn wait_for_commit(&self, job: &mut Job) {
        let before = self.commits();
        job.wait_until("output is committed", |_| self.commits() > before);
    }

    /// Asserts that every result is committed, once.
    #[track_caller]
    pub fn assert_exact(&self) {
        let counts = (0..self.keys).flat_map(|k| (1..=ROUNDS).map(move |n| json!({"k": k, "n": n})));
        assert_same_rows(&self.project.rows("counts"), &counts.collect::<Vec<_>>());
        let (start, end) = ("1970-01-01T00:00:00Z", "1970-01-01T00:00:05Z");
        let session = |k| json!({"k": k, "window_start": start, "window_end": end, "n": ROUNDS});
        assert_same_rows(&self.project.rows("closed"), &(0..self.keys).map(session).collect::<Vec<_>>());
    }
}
