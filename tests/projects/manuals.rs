//! The operator in an SDK's manual passes the case in docs/projects.md.

use wasmill_tests::{Project, repository};

/// The first block of code in this language on a page.
fn block(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let (_, rest) = text.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

fn passes(language: &str, source: &str) -> Project {
    let project = Project::template(language);
    project.write(source, block(&format!("guest-sdk/{language}/README.md"), language));
    project.write("cases.toml", block("docs/projects.md", "toml"));
    project.edit("pipeline.toml", r#"key = "user""#, "key = 'device'\nconfig = { after = '1h' }");
    project.author(&["test"]).succeeds().says(&["1 case passed"]);
    project.run(&["operators.visits.config.after=soon"]).exits(2).says(&["soon", "a duration such as"]);
    project
}

#[test]
fn in_go() {
    let project = passes("go", "main.go");
    project.write("main.go", "package main\n\nfunc main() {}\n");
    project.author(&["build"]).exits(1).says(&["does not import the package `wasmill`"]);
}

#[test]
fn in_c_where_an_assertion_and_a_null_pointer_trap() {
    let project = passes("c", "operator.c");
    project.edit("operator.c", "#include", "#include <assert.h>\nint *volatile nowhere;\n#include");
    let faults = "assert(after_ms > 1);\nif (after_ms == 2) *nowhere = 1;";
    project.edit("operator.c", "(void)record;", &format!("(void)record;\n{faults}"));
    project.edit("pipeline.toml", "'device'", "'user'");
    project.author(&["build"]).succeeds();
    project.run(&["operators.visits.config.after=1ms"]).exits(1).says(&["after_ms > 1", "at on_record"]);
    project
        .run(&["operators.visits.config.after=2ms"])
        .exits(1)
        .says(&["the guest panicked", "at on_record"]);
    project.run(&["operators.visits.config.after=3ms"]).succeeds();
}
