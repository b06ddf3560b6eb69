//! What other users of the machine, and readers of the log, cannot see.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use wasmill_tests::{Job, Outcome, Project, json, port_after, to_lines};

const CARD: &str = "4111111111111111";
const NOBODY: u32 = 65534;
const MANIFEST: &str = r#"
checkpoint = { dir = "checkpoints", interval = "50ms", retain = 100 }
sources.in = { type = "file", path = "in.jsonl", follow = true, time = { field = "t", unit = "ms" } }
sinks.out = { type = "file", input = "sums", path = "out" }

[operators.sums]
type = "window"
input = "in"
key = "card"
window = { type = "tumbling", size = "1h" }
aggregate = { total = "sum(amount)" }
"#;

fn payments() -> Project {
    let project = Project::new(MANIFEST);
    project.write("in.jsonl", to_lines([json!({"t": 1, "card": CARD, "amount": 5})]));
    project
}

/// `command`, started by `wrapper`.
fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    wrapped.current_dir(command.get_current_dir().unwrap());
    wrapped
}

/// Runs the job with a umask that hides nothing, until a checkpoint has its record.
fn start_unmasked(project: &Project, settings: &[&str]) -> Job {
    let mut job =
        Job::spawn(wrapped(&["sh", "-c", r#"umask 0; exec "$@""#, "sh"], &project.run_command(settings)));
    job.wait_until("the card is in a checkpoint", |_| {
        project.wasmill(&["state", "get", "checkpoints", "sums", &format!("\"{CARD}\"")]).status == Some(0)
    });
    job
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// What anyone but its owner has access to in `folder`.
fn open_in(folder: &Path) -> Vec<PathBuf> {
    let mut found = entries(folder);
    assert!(!found.is_empty(), "{} is empty", folder.display());
    found.retain(|path| path.metadata().unwrap().mode() & 0o077 != 0);
    found
}

#[test]
fn state_is_for_its_owner_whatever_the_umask() {
    for backend in ["state.backend=memory", "state={ backend = 'rocksdb', dir = 'work' }"] {
        let project = payments();
        let job = start_unmasked(&project, &[backend]);
        if backend.contains("work") {
            assert_eq!(open_in(&project.path("work")), Vec::<std::path::PathBuf>::new());
        }
        project.wasmill(&["stop", ".", "--savepoint", "saved"]).succeeds();
        job.wait().succeeds();
        for folder in ["checkpoints", "saved"].map(|name| project.path(name)) {
            assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
            assert_eq!(open_in(&folder), Vec::<std::path::PathBuf>::new());
        }
    }
}

#[test]
fn checkpoints_that_were_open_are_closed_and_other_files_are_left_alone() {
    let project = payments();
    start_unmasked(&project, &[]).terminate().succeeds();
    project.write("checkpoints/notes.txt", "mine").write("checkpoints/.draft", CARD);
    for file in entries(&project.path("checkpoints")) {
        fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
    }
    project.run(&["sources.in.follow=false"]).succeeds().says(&["resuming from"]);
    assert_eq!(open_in(&project.path("checkpoints")), [project.path("checkpoints/notes.txt")]);
}

/// The id of another user, which only root can take.
fn other_user() -> Option<u32> {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        // The test runner would hold back what `eprintln!` writes.
        std::io::stderr()
            .write_all(b"warning: only root can test what another user sees; that part is left out\n")
            .unwrap();
    }
    is_root.then_some(NOBODY)
}

fn curl(user: Option<u32>, args: &[&str]) -> Outcome {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--globoff", "--noproxy", "*", "--write-out", "\n%{http_code}"]);
    if let Some(user) = user {
        curl.uid(user).gid(user);
    }
    curl.args(args).current_dir("/");
    Job::spawn(curl).wait()
}

#[test]
fn without_a_token_only_the_jobs_user_reads_more_than_metrics_and_health() {
    let other = other_user();
    for (listen, hosts) in [("127.0.0.1", &["127.0.0.1", "[::ffff:127.0.0.1]"][..]), ("[::1]", &["[::1]"])] {
        let project = payments();
        let job = start_unmasked(&project, &[&format!("http.listen='{listen}:0'")]);
        let port = port_after(&format!("http://{listen}:"), &job.stderr()).unwrap();
        for host in hosts {
            let get = |user, path: &str| {
                curl(user, &["--header", "Host: localhost", &format!("http://{host}:{port}{path}")]).stdout
            };
            let state = format!("/api/state/sums/%22{CARD}%22");
            assert!(get(None, &state).contains(CARD), "{host}");
            for path in ["/", "/api/status", "/api/errors", "/api/sample/in?wait_ms=0", &state] {
                assert!(get(None, path).ends_with("\n200"), "{host}{path}");
                if other.is_some() {
                    assert!(get(other, path).ends_with("set `http.token`\n\n403"), "{host}{path}");
                }
            }
            for path in ["/metrics", "/healthz", "/readyz"] {
                let answer = get(other, path);
                assert!(answer.ends_with("\n200") && !answer.contains(CARD), "{host}{path}: {answer}");
            }
        }
    }
}

#[test]
fn another_user_gets_in_with_the_token_and_never_through_the_control_socket() {
    let project = payments();
    let job = start_unmasked(&project, &["http={ listen = '127.0.0.1:0', token = 'open-sesame' }"]);
    let url =
        format!("http://127.0.0.1:{}/api/status", port_after("http://127.0.0.1:", &job.stderr()).unwrap());
    let other = other_user();
    assert!(curl(other, &["--oauth2-bearer", "open-sesame", &url]).stdout.ends_with("\n200"));

    let folder = PathBuf::from(format!("/tmp/wasmill-{}", rustix::process::geteuid().as_raw()));
    let is_ours = |path: &PathBuf| path.to_str().unwrap().ends_with(&format!("-{}.sock", job.id()));
    let socket = entries(&folder).into_iter().find(is_ours).unwrap();
    assert_eq!([&folder, &socket].map(|path| path.metadata().unwrap().mode() & 0o777), [0o700, 0o600]);
    if other.is_some() {
        const CANNOT_CONNECT: i32 = 7;
        curl(other, &["--unix-socket", socket.to_str().unwrap(), "http://localhost/"]).exits(CANNOT_CONNECT);
    }
}

#[test]
fn only_a_terminal_is_shown_a_bad_record() {
    for (record, cause) in [
        (json!({"t": 2, "card": CARD, "amount": "five"}).to_string(), r#"`amount` is "five""#),
        (json!({"t": "noon", "card": CARD}).to_string(), "no time in `t`"),
        (json!({"t": 2, "number": CARD}).to_string(), "`card`"),
        (format!(r#"{{"t":2,"card":"{CARD}",}}"#), "byte"),
    ] {
        let project = payments();
        project.append("in.jsonl", format!("{record}\n"));
        let run = || project.run_command(&["sources.in.follow=false", "--fresh"]);
        let logged = Job::spawn(run()).wait().exits(1).says(&["in.jsonl, line 2", cause]).stderr;
        assert!(!logged.contains(CARD), "{logged}");
        let terminal = wrapped(&["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"], &run());
        let shown = Job::spawn(terminal).wait().stdout;
        assert!(shown.contains(&format!("record: {record}")), "{shown}");
    }
}

#[test]
fn a_line_of_text_is_not_logged_as_the_field_at_fault() {
    let project = Project::new(
        "sources.in = { type = 'file', path = 'in.log', format = 'lines' }\n\
         operators.large = { type = 'filter', input = 'in', where = 'int(line) > 5' }\n\
         sinks.out = { type = 'stdout', input = 'large' }",
    );
    for line in [format!("paid by é card {CARD}"), format!("\"ada\"\tpaid by {CARD} {}", "é".repeat(900))] {
        project.write("in.log", line + "\n");
        for (setting, cause) in
            [("parallelism=1", "`int(line) > 5`"), ("sources.in.time.field=line", "no time in `line`")]
        {
            let logged = project.run(&[setting]).exits(1).says(&["in.log, line 1", cause]).stderr;
            assert!(!logged.contains(CARD), "{logged}");
        }
    }
}
