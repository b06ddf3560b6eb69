//! Several processes that run one job.

mod disturbed;
mod example;
mod refusals;
mod savepoints;
mod sharing;

use std::ops::Range;

use wasmill_tests::broker::Topic;
use wasmill_tests::{Project, Value, assert_same_rows, guest, hosts, json, wait_until};

const KEYS: usize = 40;

/// A job that counts each key's records twice: as they come, in a guest, and by the second, in a window.
struct Counting {
    project: Project,
    input: Topic,
    counts: Topic,
    seconds: Topic,
}

impl Counting {
    /// Its group is `name`, which also starts the names of its own topics.
    fn new(name: &str) -> Self {
        let topic = |suffix, partitions| Topic::create(format!("{name}.{suffix}").leak(), partitions);
        let single = format!(
            r#"
            checkpoint = {{ dir = "checkpoints", interval = "200ms" }}
            state.dir = "disk"
            [sources.events]
            type = "kafka"
            brokers = BROKERS
            topic = "{name}.in"
            time = {{ field = "at", unit = "ms" }}
            [operators.counter]
            type = "wasm"
            input = "events"
            key = "key"
            component = {component:?}
            [operators.seconds]
            type = "window"
            input = "events"
            key = "key"
            window = {{ type = "tumbling", size = "1s" }}
            aggregate = {{ records = "count()" }}
            [sinks]
            counts_out = {{ type = "kafka", input = "counter", brokers = BROKERS, topic = "{name}.counts" }}
            seconds_out = {{ type = "kafka", input = "seconds", brokers = BROKERS, topic = "{name}.seconds" }}"#,
            component = guest("counter-guest")
        );
        let cluster =
            format!("group = '{name}'\npartitions = 3\nsession_timeout = '6s'\nshared_folder = true");
        let project = hosts::project(&single, &cluster);
        Self { project, input: topic("in", 2), counts: topic("counts", 1), seconds: topic("seconds", 1) }
    }

    /// Record `n` is at `n` times 10 ms.
    fn feed(&self, records: Range<usize>) {
        let message =
            |n| json!({"partition": n / 3 % 2, "value": json!({"key": n % KEYS, "at": n * 10}).to_string()});
        self.input.produce(records.map(message));
    }

    /// Waits until `total` records have been counted.
    fn await_counts(&self, total: usize) {
        wait_until("the records are counted", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            self.counts.messages().len() >= total
        });
    }

    /// Asserts the output of a finished job that was fed `total` records.
    #[track_caller]
    fn assert_exact(&self, total: usize) {
        let counts: Vec<_> = (0..total).map(|n| json!(n / KEYS + 1)).collect();
        assert_same_rows(&self.counts.rows(), &counts);
        let mut seconds = std::collections::BTreeMap::<_, usize>::new();
        (0..total).for_each(|n| *seconds.entry((n % KEYS, n as i64 / 100)).or_default() += 1);
        let time = |second| jiff::Timestamp::from_second(second).unwrap().to_string();
        let row = |((key, second), records)| -> Value {
            json!({"key": key, "window_start": time(second), "window_end": time(second + 1), "records": records})
        };
        assert_same_rows(&self.seconds.rows(), &seconds.into_iter().map(row).collect::<Vec<_>>());
    }
}
