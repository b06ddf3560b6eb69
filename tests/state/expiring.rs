//! Measures the disk use of a job whose keys expire. The benchmark uses this too.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use wasmill_tests::{Project, guest, json, to_lines};

const CHECKPOINTS: usize = 1000;

/// Bytes in the checkpoint and working folders.
pub struct DiskUse {
    /// The median over checkpoints 100 to 400.
    pub early: u64,
    /// The median over checkpoints 700 to 1,000. With steady growth it would be 3.4 times `early`.
    pub late: u64,
}

/// Adds the size of each file by its inode, so that links count once. Files may vanish meanwhile.
fn measure(folder: &Path, sizes: &mut HashMap<u64, u64>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(found) if found.is_dir() => measure(&entry.path(), sizes),
            Ok(found) => drop(sizes.insert(found.ino(), found.len())),
            Err(_) => {}
        }
    }
}

/// Gives a job `new_keys` for each of 1,000 checkpoints. Each key lives for 20 of them.
pub fn disk_use(backend: &str, new_keys: usize) -> DiskUse {
    let project = Project::new(&format!(
        r#"
        parallelism = 1
        state = {{ backend = "{backend}", dir = "work" }}
        checkpoint = {{ dir = "checkpoints", interval = "1ms" }}
        sources.rows = {{ type = "stdin", time = {{ field = "t", unit = "ms" }} }}
        sinks.out = {{ type = "stdout", input = "hoard" }}

        [operators.hoard]
        type = "wasm"
        input = "rows"
        key = "k"
        component = {:?}
        config = {{ padding = 200, ttl = "20ms", silent = true }}
        "#,
        guest("hoard")
    ));
    let mut job = project.start::<&str>(&[]);
    let mut samples = Vec::new();
    for round in 0..CHECKPOINTS {
        let newest = project.checkpoints().pop();
        job.send(to_lines((0..new_keys).map(|key| json!({"k": round * new_keys + key, "t": round}))));
        job.wait_until("a checkpoint completes", |_| project.checkpoints().pop() > newest);
        let mut sizes = HashMap::new();
        ["checkpoints", "work"].iter().for_each(|folder| measure(&project.path(folder), &mut sizes));
        samples.push(sizes.values().sum());
    }
    job.wait().succeeds();
    let mut median = |from: usize| *samples[from..from + 300].select_nth_unstable(150).1;
    DiskUse { early: median(100), late: median(700) }
}
