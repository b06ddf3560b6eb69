//! Scripts as jobs: `check`, resuming after an edit, and SQL inside a manifest.

use wasmill_tests::{Job, Project, assert_same_rows, json, to_lines};

use crate::script::{committed, final_table};

const TABLES: &str = "
CREATE TABLE clicks (page STRING, ms BIGINT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'json', 'source.monitor-interval' = '1 s');
CREATE TABLE counts (page STRING, n BIGINT) WITH ('connector' = 'print');
CREATE TABLE others (page STRING, n BIGINT) WITH ('connector' = 'blackhole');
";
const COUNT: &str = "INSERT INTO counts SELECT page, COUNT(*) FROM clicks GROUP BY page;";

fn clicks(pages: &[&str]) -> String {
    to_lines(pages.iter().map(|page| json!({ "page": page, "ms": 5, "ts": "2024-03-01 10:00:00" })))
}

fn write_script(project: &Project, inserts: &str) {
    project.write("job.sql", format!("{TABLES}EXECUTE STATEMENT SET BEGIN\n{inserts}\nEND;\n"));
}

/// Runs the script until it has counted the page `last`, and returns the last count of the page `a`.
fn count_until(project: &Project, last: &str) -> u64 {
    let run = ["run", "job.sql", "--set", "checkpoint.dir=checkpoints"];
    let mut job = Job::spawn(project.command(&run));
    job.wait_until("all is counted", |job| job.stdout().contains(last));
    let printed = job.terminate().succeeds().stdout;
    printed.rsplit_once("[a, ").unwrap().1.split_once(']').unwrap().0.parse().unwrap()
}

#[test]
fn a_statement_resumes_after_others_are_added_and_edited() {
    let project = Project::new("");
    write_script(&project, COUNT);
    project.write("in/1.jsonl", clicks(&["a", "a", "first"]));
    assert_eq!(count_until(&project, "first"), 2);

    let other = "INSERT INTO others SELECT page, SUM(ms) FROM clicks WHERE ms > 1 GROUP BY page;";
    write_script(&project, &format!("{other}\n{COUNT}"));
    project.write("in/2.jsonl", clicks(&["a", "second"]));
    assert_eq!(count_until(&project, "second"), 3);

    project.edit("job.sql", "ms > 1", "ms > 2 AND page <> ''");
    project.write("in/3.jsonl", clicks(&["a", "third"]));
    assert_eq!(count_until(&project, "third"), 4);
}

#[test]
fn an_edit_that_changes_what_state_means_is_refused() {
    let project = Project::new("");
    write_script(&project, COUNT);
    project.write("in/1.jsonl", clicks(&["a", "first"]));
    assert_eq!(count_until(&project, "first"), 1);
    for edited in [COUNT.replace("BY page", "BY page, ms"), COUNT.replace("page", "UPPER(page)")] {
        write_script(&project, &edited);
        let run = project.command(&["run", "job.sql", "--set", "checkpoint.dir=checkpoints"]);
        let mut job = Job::spawn(run);
        project.write("in/2.jsonl", clicks(&["a"]));
        job.wait_until("it refuses or counts", |job| {
            job.stderr().contains("--drop-state") || !job.stdout().is_empty()
        });
        assert_eq!(job.stdout(), "", "{edited}");
        job.wait().exits(2);
    }
}

#[test]
fn check_names_the_nodes_and_the_state_that_grows() {
    let project = Project::new("");
    write_script(&project, COUNT);
    project.write("in/1.jsonl", clicks(&["a"]));
    let checked = project.wasmill(&["check", "job.sql"]).succeeds();
    let nodes: Vec<Vec<_>> =
        checked.stdout.lines().map(|line| line.split_whitespace().take(2).collect()).collect();
    assert!(
        nodes.contains(&vec!["source", "clicks"]) && nodes.contains(&vec!["sink", "counts"]),
        "{nodes:?}"
    );
    assert!(!checked.stdout.contains("others"), "a table that is only declared is no node");
    assert!((checked.stdout + &checked.stderr).contains("without bound"));

    project.edit("job.sql", "EXECUTE", "SET 'table.exec.state.ttl' = '1 h';\nEXECUTE");
    let checked = project.wasmill(&["check", "job.sql"]).succeeds();
    assert!(!(checked.stdout + &checked.stderr).contains("without bound"));
}

#[test]
fn check_shows_a_mistake_at_its_place() {
    let project = Project::new("");
    write_script(&project, &COUNT.replace("BY page", "BY pgae"));
    project.write("in/1.jsonl", clicks(&["a"]));
    project.wasmill(&["check", "job.sql"]).exits(2).says(&["job.sql:7:63", "did you mean `page`"]);
}

#[test]
fn paths_start_at_the_script() {
    let project = Project::new("");
    let script = TABLES.replace(", 'source.monitor-interval' = '1 s'", "") + "SELECT page FROM clicks";
    project.write("jobs/job.sql", script).write("jobs/in/1.jsonl", clicks(&["a"]));
    assert_eq!(project.wasmill(&["run", "jobs/job.sql"]).succeeds().rows(), [json!({ "page": "a" })]);
}

const MANIFEST: &str = r#"
sources.clicks = { type = "file", path = "clicks.jsonl", time = { field = "ts" } }
sources.pages = { type = "file", path = "pages.csv" }
operators.slow = { type = "filter", input = "clicks", where = "ms > 1" }
sinks.out = { type = "file", input = "query", path = "out" }
[operators.query]
type = "sql"
"#;

fn manifest(keys: &str) -> Project {
    let project = Project::new(&format!("{MANIFEST}{keys}"));
    project.write("clicks.jsonl", clicks(&["a", "b", "a"])).write("pages.csv", "page,code\na,007\nb,010\n");
    project
}

fn final_rows(project: &Project) -> Vec<String> {
    project.run(&[]).succeeds();
    let rows = final_table(&committed(project, "out")).unwrap();
    let mut rows: Vec<_> =
        rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(|it| it.1)).join(" ")).collect();
    rows.sort();
    rows
}

#[test]
fn a_sql_operator_reads_another_operator_by_its_declared_columns() {
    let project = manifest(
        r#"input = "slow"
        columns = { page = "STRING", ms = "BIGINT" }
        query = "SELECT page, SUM(ms) AS total FROM slow GROUP BY page""#,
    );
    assert_eq!(final_rows(&project), [r#""a" 10"#, r#""b" 5"#]);
}

#[test]
fn a_sql_operator_joins_streams_and_finds_the_types_of_a_file() {
    let project = manifest(
        r#"input = ["slow", "pages"]
        columns = { slow = { page = "STRING" } }
        query = "SELECT code, COUNT(*) AS n FROM slow JOIN pages USING (page) GROUP BY code""#,
    );
    assert_eq!(final_rows(&project), [r#""007" 2"#, r#""010" 1"#]);
}

#[test]
fn a_sql_operator_has_its_inputs_time_and_feeds_other_operators() {
    let project = manifest(
        r#"input = "clicks"
        columns = { ts = "TIMESTAMP(3)", page = "STRING" }
        query = "SELECT page, COUNT(*) AS n FROM clicks GROUP BY page, TUMBLE(ts, INTERVAL '1' HOUR)"
        [operators.busy]
        type = "filter"
        input = "query"
        where = "n > 1""#,
    );
    project.run(&["sinks.out.input=busy"]).succeeds();
    assert_same_rows(&project.rows("out"), &[json!({ "page": "a", "n": 2 })]);
}

#[test]
fn a_mistake_in_an_operators_query_is_shown_in_the_manifest() {
    let project = manifest("input = 'slow'\ncolumns = { page = 'STRING' }\nquery = 'SELECT pgae FROM slow'");
    project.check().exits(2).says(&["pipeline.toml:10:", "did you mean `page`"]);
}

#[test]
fn a_huge_statement_runs_or_is_refused_in_a_few_lines() {
    let views = |count: usize, query: &str| {
        let view = |at: usize| format!("v{} AS ({})", at + 1, query.replace("LAST", &format!("v{at}")));
        format!("WITH {} SELECT n FROM v{count}", Vec::from_iter((0..count).map(view)).join(", "))
    };
    for (script, refusal) in [
        (format!("SELECT {}n FROM v0", "n + ".repeat(100_000)), Some("50,000 words")),
        (format!("SELECT {}n FROM v0", "n + ".repeat(24_000)), Some("200 levels")),
        (format!("SELECT n FROM v0 WHERE SQRT({}b) > 1", "b OR ".repeat(24_000)), Some("SQRT")),
        ("SELECT n FROM v0 UNION ".repeat(9_000) + "SELECT 1", Some("500 tables")),
        (views(30, "SELECT n FROM LAST UNION ALL SELECT n FROM LAST"), Some("500 tables")),
        (views(450, "SELECT n FROM LAST WHERE n > 0"), None),
    ] {
        let project = Project::new("");
        project.write("big.sql", format!("CREATE VIEW v0 AS SELECT 1 AS n, TRUE AS b; {script}"));
        let outcome = project.wasmill(&["run", "big.sql"]);
        match refusal {
            Some(cause) => assert!(outcome.exits(2).says(&[cause]).stderr.len() < 4000, "{cause}"),
            None => assert_eq!(outcome.succeeds().rows().len(), 1),
        }
    }
}
