use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, geteuid, getrlimit, prlimit};
use wasmill_tests::{Job, Project};

/// A job that waits for its standard input, and its control socket.
fn waiting() -> (Project, Job, PathBuf) {
    let project = Project::new("sources.in.type = 'stdin'\nsinks.out = { type = 'stdout', input = 'in' }");
    let mut job = project.start(&["parallelism=1"]);
    job.send("{}\n");
    job.wait_for_rows(1);
    let sockets = fs::read_dir(format!("/tmp/wasmill-{}", geteuid().as_raw())).unwrap();
    let is_ours = |path: &PathBuf| path.to_string_lossy().ends_with(&format!("-{}.sock", job.id()));
    let socket = sockets.map(|entry| entry.unwrap().path()).find(is_ours).unwrap();
    (project, job, socket)
}

#[test]
fn only_the_jobs_user_can_open_its_socket() {
    let (_project, job, socket) = waiting();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(socket.parent().unwrap()), mode(&socket)), (0o700, 0o600));
    job.terminate().succeeds();
    assert!(!socket.exists());
}

#[test]
fn a_job_that_was_out_of_file_descriptors_still_takes_orders() {
    let (project, job, socket) = waiting();
    let pid = Pid::from_raw(job.id() as i32);
    let usual = getrlimit(Resource::Nofile);
    // Only the three standard streams fit under this.
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
    let _unaccepted = UnixStream::connect(socket).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    prlimit(pid, Resource::Nofile, usual).unwrap();
    project.wasmill(&["stop", "."]).succeeds();
    job.wait().succeeds();
}
