//! Samples in the SDKs' languages, each as the source of a new project.

use std::process::Command;

use wasmill_tests::{Outcome, Project, repository};

use crate::{CheckResult, check_result};

pub fn build(language: &str, file: &str, source: &str) -> CheckResult {
    let project = Project::template(language);
    if file == "main.ts" {
        std::fs::remove_file(project.path("main.js")).unwrap();
    }
    check_result(project.write(file, source).author(&["build"]))
}

/// Checks its types and runs it natively, since a build takes long and checks neither.
pub fn python(source: &str) -> CheckResult {
    let project = Project::template("python");
    project.write("main.py", source);
    [&["mypy", "main.py"][..], &["main"]].into_iter().try_for_each(|args| {
        let mut tool = Command::new(repository("guest-sdk/python/tests/tool"));
        tool.args(args).current_dir(project.path("")).env("PYTHONPATH", ".wasmill/sdk/src");
        check_result(Outcome::of_slow(tool))
    })
}
