//! Each test mounts a small file system of its own, in namespaces that end with it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use wasmill_tests::{Job, Outcome, Project, Value, assert_same_rows, json, to_lines};

const INSIDE: &str = "WASMILL_TEST_HAS_OWN_MOUNTS";
const RECORDS: i64 = 4000;
const KEYS: i64 = 1000;

/// Runs the calling test again in a process that may mount, unless this is that process.
fn with_own_mounts(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    // Its own deadline must come first, since a kill would leave its jobs running.
    assert!(Outcome::of_slow(command).succeeds().stdout.contains("1 passed"));
}

/// A folder of the project that is a file system of 8 MB.
struct Volume(PathBuf);

impl Volume {
    fn at(project: &Project, folder: &str) -> Self {
        let volume = Self(project.path(folder));
        fs::create_dir(&volume.0).unwrap();
        volume.mount("size=8m");
        volume
    }

    fn mount(&self, options: &str) {
        let status = Command::new("mount").args(["-t", "tmpfs", "-o", options, "none"]).arg(&self.0).status();
        assert!(status.unwrap().success());
    }

    /// Takes whatever room there is by now.
    fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.0.join("ballast")).unwrap();
        while ballast.write_all(&[0; 4096]).is_ok() {}
    }

    fn empty(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

fn events(numbers: std::ops::Range<i64>) -> Vec<Value> {
    numbers.map(|n| json!({"n": n, "k": n % KEYS})).collect()
}

/// A job that has committed half its input, with the place `folder` on a volume.
fn halfway(folder: &str) -> (Project, Volume, Job) {
    let project = Project::new(
        r#"
        parallelism = 2
        state = { backend = "rocksdb", dir = "state", memory = "8MB" }
        checkpoint = { dir = "checkpoints", interval = "20ms", retain = 1 }
        restart = { attempts = 2, delay = "10ms" }
        sources.events = { type = "file", path = "in.jsonl" }
        operators.sums = { type = "window", input = "events", key = "k", window = { type = "count", size = 4 }, aggregate = { sum = "sum(n)" } }
        sinks.out = { type = "file", input = ["events", "sums"], path = "out" }
        "#,
    );
    let volume = Volume::at(&project, folder);
    let mut job =
        project.write("in.jsonl", to_lines(events(0..RECORDS / 2))).start(&["sources.events.follow=true"]);
    job.wait_until("half is committed", |_| project.rows("out").len() as i64 == RECORDS / 2);
    (project, volume, job)
}

fn add_the_rest(project: &Project) {
    project.append("in.jsonl", to_lines(events(RECORDS / 2..RECORDS)));
}

#[track_caller]
fn finish(project: &Project) {
    project.run(&[]).succeeds().says(&["resuming from"]);
    let sums = (0..KEYS).map(|k| json!({"k": k, "sum": 4 * k + 6 * KEYS}));
    assert_same_rows(&project.rows("out"), &[events(0..RECORDS), sums.collect()].concat());
}

fn survives_a_full(folder: &str) {
    let (project, volume, job) = halfway(folder);
    job.terminate().succeeds();
    add_the_rest(&project);
    volume.fill();
    project.run(&[]).exits(1).says(&[folder, "No space left on device"]);
    volume.empty();
    finish(&project);
}

#[test]
fn a_full_disk_stops_the_job_and_loses_nothing() {
    with_own_mounts(|| ["checkpoints", "out", "state"].into_iter().for_each(survives_a_full));
}

#[test]
fn a_running_job_waits_for_room_for_its_checkpoints() {
    with_own_mounts(|| {
        let (project, volume, mut job) = halfway("checkpoints");
        job.wait_until("checkpoints fail", |job| {
            volume.fill();
            job.stderr().matches("No space left on device").count() > 3
        });
        add_the_rest(&project);
        volume.empty();
        job.wait_until("all is committed", |_| project.rows("out").len() as i64 >= RECORDS + KEYS);
        job.kill();
        finish(&project);
    });
}

#[test]
fn a_read_only_folder_is_named_and_nothing_is_lost() {
    with_own_mounts(|| {
        for folder in ["checkpoints", "out", "state"] {
            let (project, volume, job) = halfway(folder);
            job.terminate().succeeds();
            add_the_rest(&project);
            volume.mount("remount,ro");
            project.run(&[]).exits(1).says(&[folder, "Read-only file system"]);
            assert_same_rows(&project.rows("out"), &events(0..RECORDS / 2));
            volume.mount("remount,rw");
            finish(&project);
        }
    });
}
