use wasmill_tests::assert_same_rows;

use crate::{RECORDS, add_the_rest, assert_exact, events, halfway, stopped_halfway};

#[test]
fn new_nodes_leave_the_rest_of_the_state_alone() {
    let project = stopped_halfway(&[]);
    project.edit(
        "pipeline.toml",
        "type = \"window\"\ninput = \"events\"",
        "type = \"window\"\ninput = \"all\"",
    );
    project.edit(
        "pipeline.toml",
        "[checkpoint]",
        "operators.all = { type = 'filter', input = 'events', where = 'n >= 0' }\n[checkpoint]",
    );
    project
        .run(&[
            "sinks.new={ type = 'file', input = 'all', path = 'new' }",
            "operators.totals.window.size=1000ms",
        ])
        .succeeds();
    assert_exact(&project);
    assert_same_rows(&project.rows("new"), &events(2500..RECORDS));
}

#[test]
fn a_change_that_would_misread_or_orphan_state_is_refused() {
    let project = stopped_halfway(&[]);
    for (change, why) in [
        ("operators.totals.key=n", "`key` changed"),
        ("operators.totals.window.size=2s", "`window` changed"),
        ("operators.totals={ type = 'sort', input = 'events' }", "`type` changed from window to sort"),
    ] {
        project.run(&[change]).exits(2).says(&["operator `totals`", why, "--drop-state totals"]);
    }
    project.edit("pipeline.toml", "totals", "sums");
    project.run(&[]).exits(2).says(&["operator `totals`: it is no longer in the manifest"]);
    project.edit("pipeline.toml", "sums", "totals");
    project.run(&["--drop-state", "total"]).exits(2).says(&["did you mean `totals`?"]);
    project.run(&[]).succeeds();
    assert_exact(&project);
}

#[test]
fn state_is_given_up_on_request() {
    let project = stopped_halfway(&[]);
    let before = project.rows("out").len();
    project
        .run(&["operators.totals.window.size=1m", "--drop-state", "totals"])
        .succeeds()
        .says(&["starts with no state"]);
    let rows = &project.rows("out")[before..];
    assert_eq!(rows.len(), 17);
    assert!(rows.iter().all(|row| row["total"].is_null()), "{rows:?}");
}

#[test]
fn a_file_sink_that_is_renamed_after_a_kill_keeps_the_rows_in_its_open_files() {
    let rolling = "sinks.open={ type = 'file', input = 'events', path = 'open', roll.age = '1h' }";
    let (project, job) = halfway(&[rolling]);
    job.kill();
    assert!(project.rows("open").is_empty());
    add_the_rest(&project);
    project.run(&[&rolling.replace("sinks.open", "sinks.renamed")]).succeeds();
    assert_same_rows(&project.rows("open"), &events(0..RECORDS));
}
