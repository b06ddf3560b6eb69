//! Each test of the file source runs on both stores.

use std::fs;
use std::io::Write;

use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{Job, Project, Value, assert_same_rows, json, to_lines};

use crate::arrow::write_parquet;
use crate::stores::Store;

on_both_stores!(
    every_row_of_each_format_is_read_once_through_kills,
    a_followed_folder_is_read_through_an_outage,
    sql_reads_files_folders_and_globs,
);

/// A job that copies the files in a folder of a store, which it reaches through a relay, to a local one.
struct Reading {
    project: Project,
    store: Store,
    relay: Relay,
    folder: &'static str,
}

impl Reading {
    fn new(store: Store, folder: &'static str) -> Self {
        let relay = Relay::start(store.server());
        let project = Project::new(&format!(
            "parallelism = 2\ncheckpoint = {{ dir = 'checkpoints', interval = '20ms' }}\n\
             sources.in = {{ type = 'file', path = '{}', list_interval = '50ms' }}\n\
             sinks.out = {{ type = 'file', input = 'in', path = 'out' }}\n",
            store.url(relay.address(), folder)
        ));
        Self { project, store, relay, folder }
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.store.upload(
            &self.project.write("upload", content).path("upload"),
            &format!("{}/{name}", self.folder),
        );
        self
    }

    fn url(&self, name: &str) -> String {
        self.store.url(self.relay.address(), &format!("{}/{name}", self.folder))
    }

    fn start(&self, args: &[&str]) -> Job {
        Job::spawn(self.store.reach(self.project.run_command(args), self.relay.address()))
    }

    fn sql(&self, query: &str) -> Job {
        Job::spawn(self.store.reach(self.project.command(&["sql", query]), self.relay.address()))
    }

    #[track_caller]
    fn wait_for_rows(&self, job: &mut Job, count: usize) {
        job.wait_until(&format!("{count} rows are committed"), |_| self.project.rows("out").len() >= count);
    }
}

/// The text is long enough for a file to come in several parts.
fn row(n: usize) -> Value {
    json!({"n": n, "text": format!("t{n:090}")})
}

fn every_row_of_each_format_is_read_once_through_kills(store: Store) {
    let job = Reading::new(store, "read-kills");
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    writeln!(packer, "n,text").unwrap();
    (4000..8000).for_each(|n| writeln!(packer, "{n},t{n:090}").unwrap());
    write_parquet(
        &job.project,
        "table = pa.table({'n': range(8000, 12000), 'text': [f't{n:090}' for n in range(8000, 12000)]})
pq.write_table(table, 'c', row_group_size=500, compression='none')",
    );
    job.put("day=0/a.jsonl", to_lines((0..4000).map(row))).put("day=1/b.csv.gz", packer.finish().unwrap());
    job.put("day=2/c.parquet", fs::read(job.project.path("c")).unwrap());
    job.put("_temporary/d.jsonl", "{}").put("e.jsonl._COPYING_", "{}");
    for start in 0..3 {
        // Following keeps it from ending before the kill.
        let mut running = job.start(&["sources.in.follow=true", "sources.in.rate=5000"]);
        job.wait_for_rows(&mut running, 4000 * start + 1000);
        running.kill();
    }
    job.start(&["sources.in.order=any"]).wait().succeeds();
    let with_day = |n| json!({"n": n, "text": row(n)["text"], "day": (n / 4000).to_string()});
    assert_same_rows(&job.project.rows("out"), &Vec::from_iter((0..12_000).map(with_day)));
}

fn a_followed_folder_is_read_through_an_outage(store: Store) {
    let job = Reading::new(store, "read-follow");
    let lines = |numbers: std::ops::Range<usize>| to_lines(numbers.map(row));
    let mut running = job.start(&["sources.in.follow=true"]);
    job.put("b.jsonl", lines(0..10));
    job.wait_for_rows(&mut running, 10);
    job.relay.set(Mode::Close);
    running.wait_for_line("trying again");
    job.put("a.jsonl", lines(10..20));
    job.relay.set(Mode::Pass);
    job.wait_for_rows(&mut running, 20);

    // A file that has grown is read on, and one with other text is read again.
    match store {
        Store::S3 => _ = job.put("b.jsonl", lines(0..10) + &lines(20..30)),
        Store::Hdfs => store.append("read-follow/b.jsonl", &lines(20..30)),
    }
    job.wait_for_rows(&mut running, 30);
    job.put("a.jsonl", lines(30..40));
    job.wait_for_rows(&mut running, 40);
    store.remove("read-follow/b.jsonl");
    job.put("c.jsonl", lines(40..50));
    job.wait_for_rows(&mut running, 50);

    running.terminate().succeeds();
    assert_same_rows(&job.project.rows("out"), &Vec::from_iter((0..50).map(row)));
}

fn sql_reads_files_folders_and_globs(store: Store) {
    let job = Reading::new(store, "read-sql");
    job.put("k=1/a b%.csv", "n\n1\n2").put("k=2/deep/b.csv", "n\n4\n").put("k=2/c.txt", "8\n");
    for (path, sum) in
        [("k=1/a b%.csv", 3), ("k=2/deep", 4), ("*/*.csv", 3), ("**/*.csv", 7), ("k=[2-9]/d*/", 4)]
    {
        let query = format!("SELECT SUM(n) AS total FROM '{}'", job.url(path));
        assert_eq!(job.sql(&query).wait().succeeds().rows(), [json!({"total": sum})], "{path}");
    }
    let table = format!(
        "CREATE TABLE t (n INT, k INT, path STRING METADATA FROM 'file.path') PARTITIONED BY (k)
         WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'csv'); SELECT * FROM t",
        job.url("k=2/c.txt")
    );
    assert_eq!(
        job.sql(&table).wait().succeeds().rows(),
        [json!({"n": 8, "k": 2, "path": job.url("k=2/c.txt")})]
    );
    let missing = format!("sources.in.path={}", job.url("k=3"));
    job.start(&[&missing]).wait().exits(2).says(&["there is no file at", "read-sql/k=3"]);
}
