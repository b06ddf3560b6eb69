//! The one type that each column of a table has.

use wasmill_tests::{Outcome, Project, Value, json};

use crate::{KEEP_ERRORS, printing, read};

/// A table whose column `v` has these cells.
fn table(cells: &[&str]) -> String {
    cells.iter().fold("t,v\n".to_owned(), |text, cell| text + "2024-03-01," + cell + "\n")
}

fn values(outcome: Outcome) -> Value {
    outcome.succeeds().rows().iter().map(|row| row["v"].clone()).collect()
}

/// Works out the aggregate `r` of a table. `keys` are further keys of the window.
fn daily(aggregate: &str, keys: &str, cells: &[&str]) -> Project {
    let project = Project::new(&format!(
        "parallelism = 1\nsources.in = {{ type = 'file', path = 'in.csv', time = {{ field = 't' }} }}\n\
         sinks.out = {{ type = 'stdout', input = 'days' }}\n[operators.days]\ntype = 'window'\ninput = 'in'\n\
         window = {{ type = 'tumbling', size = '1d' }}\naggregate = {{ r = '{aggregate}' }}\n{keys}\n"
    ));
    project.write("in.csv", table(cells));
    project
}

/// Each key as JSON, in order.
fn keys(outcome: Outcome, field: &str) -> Vec<String> {
    let mut keys: Vec<_> = outcome.succeeds().rows().iter().map(|row| row[field].to_string()).collect();
    keys.sort();
    keys
}

#[test]
fn one_code_makes_its_column_text() {
    for code in ["04109", "2E5", "B7", "+4420", "2024-03-01", "true"] {
        assert_eq!(values(read("in.csv", table(&["80331", code, ""]), "")), json!(["80331", code, null]));
    }
}

#[test]
fn numbers_stay_numbers_however_they_are_spelt() {
    let outcome = read("in.csv", table(&["2.5", "2.50", "+3", "1e3", "NA", "-4"]), "");
    assert!(outcome.stdout.contains("\"v\":2.50}"));
    assert_eq!(values(outcome), json!([2.5, 2.5, 3, 1e3, null, -4]));
    assert_eq!(values(read("in.csv", table(&["TRUE", "NA", "false"]), "")), json!([true, null, false]));
}

#[test]
fn a_column_that_is_summed_or_ranked_holds_numbers() {
    for (aggregate, cells, expected) in [
        ("sum(v)", ["+7", "09", "NA"], json!(16)),
        ("sum(v)", ["2.5", "2.50", "+1.25"], json!(6.25)),
        ("max(v)", ["+7", "+11", "NA"], json!(11)),
        ("max(v)", ["oak", "1984", "yew"], json!("yew")),
        ("max(v)", ["0041", "0107", "0009"], json!("0107")),
    ] {
        assert_eq!(daily(aggregate, "", &cells).run(&[]).succeeds().rows()[0]["r"], expected, "{cells:?}");
    }
    for aggregate in ["sum(v)", "max(v)"] {
        let project = daily(aggregate, "", &["?", "?", "?", "9", "10"]);
        project.run(&[]).exits(1).says(&["line 2", aggregate, "`columns", "`null`"]);
        assert!(project.run(&["sources.in.null=['?']"]).succeeds().rows()[0]["r"].is_number());
    }
}

#[test]
fn two_spellings_are_two_keys() {
    let spellings = ["3.1", "3.10", "3.2"];
    let project = daily("count()", "key = 'v'", &spellings);
    assert_eq!(keys(project.run(&[]), "v"), spellings.map(|key| format!("{key:?}")));
    let renamed = [
        "operators.named={ type = 'map', input = 'in', fields = { release = 'v' } }",
        "operators.days.input=named",
        "operators.days.key=release",
    ];
    assert_eq!(keys(project.run(&renamed), "release").len(), 3);
    assert_eq!(daily("count_distinct(v)", "", &spellings).run(&[]).succeeds().rows()[0]["r"], 3);
    assert_eq!(keys(daily("count()", "key = 'v'", &["3.1", "4"]).run(&[]), "v"), ["3.1", "4"]);
}

#[test]
fn a_cell_that_comes_after_the_sample_and_does_not_fit_is_a_bad_record() {
    for (window, first, later) in
        [("key = 'v'", "3.1", "3.10"), ("", "12", "012"), ("", "12", "1E2"), ("", "1", "x")]
    {
        let project = daily("count()", window, &[first]);
        let mut job =
            project.start(&["sources.in.follow=true", "sinks.seen={ type = 'stdout', input = 'in' }"]);
        job.wait_for_rows(1);
        project.append("in.csv", format!("2024-03-01,{later}\n"));
        job.wait_until("it fails", |job| job.stderr().contains("bad record"));
        job.wait().exits(1).says(&["line 3", later, "`columns = { \"v\" = \"text\" }`"]);
    }
}

#[test]
fn the_sample_reaches_far_into_a_file_and_into_every_file() {
    let project = printing("type = 'file', path = 'in'");
    project.write("in/a.csv", format!("n,sparse,zip\n{}0.5,04,1\n", "1,,1\n".repeat(50_000)));
    project.write("in/b.csv", "zip,n,sparse\n04109,2,5\n");
    let rows = project.run(&[KEEP_ERRORS]).succeeds().rows();
    assert_eq!(rows[0], json!({"n": 1, "sparse": null, "zip": "1"}));
    let last =
        [json!({"n": 0.5, "sparse": "04", "zip": "1"}), json!({"n": 2, "sparse": "5", "zip": "04109"})];
    assert_eq!(rows[50_000..], last);
}

#[test]
fn the_types_are_kept_in_the_checkpoint() {
    for order in ["name", "any"] {
        let project = crate::copying(&format!("path = 'in', order = '{order}', on_end = 'hold'"));
        project.write("in/a.csv", "zip,n\n01067,1\n").run(&[]).succeeds();
        std::fs::remove_file(project.path("in/a.csv")).unwrap();
        project.write("in/b.csv", "zip,n\n10115,2\n20095,many\n").run(&[KEEP_ERRORS]).succeeds();
        assert_eq!(project.rows("out"), [json!({"zip": "01067", "n": 1}), json!({"zip": "10115", "n": 2})]);
        assert!(project.rows("errors")[0]["error"].as_str().unwrap().contains("`columns"));
    }
}

#[test]
fn check_prints_the_types() {
    let project = printing("type = 'file', path = 'in.csv', columns = { n = 'integer' }");
    project.write("in.csv", "zip,price,n,paid,day,note\n04109,1.5,1,true,2024-03-01,\n");
    let expected = "columns of source `in`\n  zip: text\n  price: number\n  n: integer\n  paid: boolean\n  \
                    day: time\n  note: settled by its first values\n";
    let printed = project.check().succeeds().stdout;
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn digits_are_never_ordered_or_added_as_text_in_silence() {
    let result = |aggregate, cells: &[&str]| daily(aggregate, "", cells).run(&[]);
    let both = daily("max(v)", "aggregate.kinds = 'count_distinct(v)'", &["10.50", "9.50", "100.00"]);
    both.edit("pipeline.toml", "aggregate = { r = 'max(v)' }", "aggregate.r = 'max(v)'");
    assert_eq!(both.run(&[]).succeeds().rows()[0]["r"], 100.0);
    assert_eq!(result("sum(v + v)", &["+5", "3"]).succeeds().rows()[0]["r"], 16);
    result("max(v)", &["08", "09", "100", "20"]).exits(1).says(&["line 2", "`columns"]);
    result("max(v)", &["8", "100", "-", "?", "-"]).exits(1).says(&["line 4", "`null`"]);
    result("count() where v > v + v", &["9", "100", "-"]).exits(1).says(&["line 4", "`null`"]);
    result("count() where v < 20000", &["01067", "10115"]).exits(1).says(&["number with text", "`columns`"]);
}

#[test]
fn a_key_that_is_also_computed_with_keeps_its_spellings_apart() {
    for cells in [["1.1", "1.10"], ["01067", "1067"]] {
        for aggregate in ["sum(v)", "count() where v >= 1"] {
            daily(aggregate, "key = 'v'", &cells).run(&[]).exits(1).says(&["`v`"]);
        }
    }
    assert_eq!(keys(daily("sum(v)", "key = 'v'", &["1.50", "2.00", "1.50"]).run(&[]), "r"), ["2.0", "3.0"]);
}

#[test]
fn times_and_durations_rank_by_their_value_and_in_their_sources_zone() {
    let result = |aggregate, cells: &[&str]| {
        let outcome = daily(aggregate, "", cells).run(&["sources.in.time.timezone=America/New_York"]);
        outcome.succeeds().rows()[0]["r"].clone()
    };
    assert_eq!(result("max(v)", &["2024-03-01 9:30", "2024-03-01 10:30"]), "2024-03-01 10:30");
    assert_eq!(result("max(timestamp(v) - t)", &["2024-03-01 00:00:09", "2024-03-01 00:01:40"]), "100s");
    assert_eq!(result("max(timestamp(v))", &["2024-07-01 22:00"]), "2024-07-02T02:00:00Z");
    daily("max(v)", "", &["31/01/2024", "01/02/2024"]).run(&[]).exits(1).says(&["`timestamp"]);
    daily("count() where v < v", "", &["31/01/2024"]).run(&[]).exits(1).says(&["no order as text"]);
}

#[test]
fn a_header_is_not_passed_over_for_a_later_row() {
    let joined = format!("at,n\n{}at,n,note\n{}", "a,1\n".repeat(3), "b,2,x\n".repeat(5));
    assert_eq!(read("in.csv", joined, "").succeeds().rows().len(), 8);
    assert_eq!(
        read("in.csv", "name,score,\nann,absent,ill\nbob,4,ok\ncy,5,ok\n", "").succeeds().rows().len(),
        3
    );
    read("in.csv", "name,city\nann,Rome,x\nbob,Oslo,4\ncy,Bern,5\n", "").exits(1).says(&["cells"]);
    for unclear in ["First name,\nann,Rome\nbob,Oslo\n", "name,,\nann,Rome,x\nbob,Oslo,y\n"] {
        read("in.csv", unclear, "").exits(1).says(&["line 1 or line 2", "`header_line`"]);
    }
}
