//! Follows docs/tutorial.md in one shell, with the files and commands that are on the page.

use std::process::Command;

use wasmill_tests::{Job, Project, binary, build_cache};

use crate::pages::page;
use crate::shell;

/// Starts each step's output.
const MARK: &str = "\u{1e}";

/// A piece of the script, and the output that the page shows for it, if it shows any.
type Step = (String, Option<String>);

fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    for block in &page("docs/tutorial.md").blocks {
        match (block.language.as_str(), &block.file) {
            ("sh", _) => steps.push((block.text.clone(), None)),
            ("console", _) => {
                let exchanges = shell::exchanges(&block.text).unwrap().into_iter();
                steps.extend(exchanges.map(|(command, output)| (command, Some(output))));
            }
            (_, Some(file)) => steps.push((format!("cat > {file} <<'END'\n{}END\n", block.text), None)),
            (_, None) => panic!("{}: the text before this block must end with its file's name", block.place),
        }
    }
    steps
}

/// Whether `found` is what the page shows, where `…` stands for any text.
fn matches(shown: &str, found: &str) -> bool {
    let Some((start, more)) = shown.split_once('…') else { return shown == found };
    let Some(rest) = found.strip_prefix(start) else { return false };
    (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|rest| matches(more, rest)))
}

#[test]
fn each_step_does_what_the_page_says() {
    let project = Project::new("");
    let steps = steps();
    let mut script = "set -e\nexec 2>&1\ntrap 'kill $(jobs -pr) 2>/dev/null || true' EXIT\n".to_owned();
    script.extend(steps.iter().map(|(commands, _)| format!("printf {MARK}\n{commands}")));
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-c", &script]).current_dir(project.path(""));
    bash.env("PATH", path).env("CARGO_TARGET_DIR", build_cache().join("projects"));

    let outcome = Job::spawn(bash).wait();
    assert_eq!(outcome.status, Some(0), "{}", outcome.stdout);
    let outputs: Vec<_> = outcome.stdout.split(MARK).skip(1).collect();
    assert_eq!(outputs.len(), steps.len());
    for ((commands, shown), found) in steps.iter().zip(outputs) {
        assert!(shown.as_ref().is_none_or(|shown| matches(shown, found)), "$ {commands}{found}");
        assert!(!found.contains("warning"), "$ {commands}{found}");
    }
    let log = std::fs::read_to_string(project.path("visits/first.log")).unwrap();
    assert!(!log.contains("finished") && !log.contains("stopped"), "the job was not killed:\n{log}");
}

#[test]
fn only_an_ellipsis_stands_for_other_text() {
    assert!(matches("a … c\n", "a é\nb c\n") && matches("…", ""));
    assert!(!matches("a … c\n", "a b c\nd\n") && !matches("a\n", "a\nb\n"));
}
