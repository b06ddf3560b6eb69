//! Folders and names that `new` and `build` must take, or refuse.

use wasmill_tests::{Job, Project};

#[test]
fn a_folder_that_holds_files_is_left_alone() {
    let project = Project::new("mine");
    project.wasmill(&["new", ".", "--lang", "c"]).exits(2).says(&["the folder is not empty"]);
    project.wasmill(&["new", "pipeline.toml"]).exits(2).says(&["cannot make a project in pipeline.toml"]);
    assert_eq!(project.files(".", ""), [project.path("./pipeline.toml")]);
    assert_eq!(std::fs::read(project.path("pipeline.toml")).unwrap(), b"mine");
}

#[test]
fn an_unknown_language_makes_nothing() {
    let project = Project::new("");
    project.wasmill(&["new", "made", "--lang", "cobol"]).exits(2).says(&["unknown language", "rust"]);
    assert!(!project.path("made").exists());
}

#[test]
fn a_folder_that_is_no_project_cannot_be_built_or_tested() {
    let project = Project::new("");
    project.wasmill(&["build"]).exits(2).says(&["not an operator project", "Cargo.toml", "`wasmill new`"]);
    project.wasmill(&["test"]).exits(2).says(&["has no test cases", "cases.toml"]);
    for command in ["build", "test"] {
        project.wasmill(&[command, "absent"]).exits(2).says(&["absent"]);
    }
}

#[test]
fn a_project_with_an_awkward_name_builds_after_it_is_moved_without_its_sdk() {
    let project = Project::new("");
    project.wasmill(&["new", "a/it's new", "--lang", "C"]).succeeds().says(&[r"build 'a/it'\''s new'"]);
    let moved = "-b [é] $HOME";
    std::fs::rename(project.path("a/it's new"), project.path(moved)).unwrap();
    std::fs::remove_dir_all(project.path(moved).join(".wasmill")).unwrap();
    project.write(&format!("{moved}/-more.c"), "int unused(void) { return 0; }\n");
    project.author(&["test", "--", moved]).succeeds().says(&["2 cases passed"]);
}

#[test]
fn with_no_registry_the_tool_is_named_and_no_part_of_it_is_kept() {
    let project = Project::template("c");
    for _ in 0..2 {
        let mut command = project.command(&["build"]);
        command.envs([("PIP_NO_INDEX", "1"), ("UV_OFFLINE", "1")]).env_remove("PIP_FIND_LINKS");
        command.env("WASMILL_CACHE", project.path(".cache")).env("UV_NO_CACHE", "1");
        Job::spawn(command).wait().exits(1).says(&["ziglang", "could not be installed from PyPI"]);
    }
}

#[test]
fn running_before_building_names_the_command() {
    Project::template("c").run(&[]).exits(2).says(&["operator.wasm", "wasmill build"]);
}

#[test]
fn a_build_ends_the_warning_of_an_old_component_whatever_file_caused_it() {
    let project = Project::template("c");
    project.author(&["build"]).succeeds();
    for entry in std::fs::read_dir(project.path(".")).unwrap() {
        std::fs::File::open(entry.unwrap().path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    project.write("plot.py", "").check().succeeds().says(&["older than its source"]);
    project.author(&["build"]).succeeds().says(&["is up to date"]);
    assert_eq!(project.check().succeeds().stderr, "pipeline.toml is valid\n");
}
