//! The subfolders that records and windows' results are filed under.

use wasmill_tests::{Project, json, to_lines};

use crate::copying;
use crate::sinks::tree;

const IN_NEW_YORK: &str = "{ type = 'tumbling', size = '1d', timezone = 'America/New_York' }";

/// The folders of `input`, for records at 23:30 on 1 March in New York and 40 minutes later.
#[track_caller]
fn folders(operators: &[String], input: &str, settings: &[&str]) -> Vec<String> {
    let project = Project::new(&format!(
        "sources.in = {{ type = 'file', path = 'in.jsonl', time.field = 'at' }}\n\
         sinks.out = {{ type = 'file', input = {input}, path = 'out', folders = '%Y-%m-%d/%H%z' }}\n\
         [operators]\n{}",
        operators.join("\n")
    ));
    let records = ["2024-03-02T04:30:00Z", "2024-03-02T05:10:00Z"].map(|at| json!({"at": at, "k": 1}));
    project.write("in.jsonl", to_lines(records)).run(settings).succeeds();
    tree(&project.path("out")).into_keys().collect()
}

fn counting(name: &str, window: &str) -> String {
    format!("{name} = {{ type = 'window', input = 'in', window = {window}, aggregate.n = 'count()' }}")
}

#[test]
fn a_result_goes_under_its_windows_start_in_its_windows_zone() {
    for (window, expected) in [
        (IN_NEW_YORK, &["2024-03-01/00-0500", "2024-03-02/00-0500"][..]),
        ("{ type = 'tumbling', size = '1mo', timezone = 'Asia/Tokyo' }", &["2024-03-01/00+0900"]),
        ("{ type = 'tumbling', size = '1h', timezone = 'Asia/Kolkata' }", &["2024-03-02/10+0530"]),
        ("{ type = 'sliding', size = '2d', slide = '1d' }", &["2024-03-01/00+0000", "2024-03-02/00+0000"]),
        ("{ type = 'session', gap = '1d' }", &["2024-03-02/04+0000"]),
    ] {
        let join =
            format!("w = {{ type = 'join', left = 'in', right = 'in', key = 'k', window = {window} }}");
        let later = [
            "f = { type = 'filter', input = 'w', where = 'true' }".to_owned(),
            "m = { type = 'map', input = 'f', drop = ['window_start', 'window_end'] }".to_owned(),
            "s = { type = 'sort', input = 'w' }".to_owned(),
        ];
        for windows in [counting("w", window), join] {
            assert_eq!(
                folders(&[&[windows], &later[..]].concat(), "['w', 'm', 's']", &[]),
                expected,
                "{window}"
            );
        }
    }
}

#[test]
fn results_of_several_zones_keep_their_own_unless_the_sink_names_one() {
    let operators =
        [counting("a", IN_NEW_YORK), counting("b", &IN_NEW_YORK.replace("America/New_York", "Asia/Tokyo"))];
    let own = ["2024-03-01/00-0500", "2024-03-02/00+0900", "2024-03-02/00-0500"];
    assert_eq!(folders(&operators, "['a', 'b']", &[]), own);
    let named = ["2024-03-01/05+0000", "2024-03-01/15+0000", "2024-03-02/05+0000"];
    assert_eq!(folders(&operators, "['a', 'b']", &["sinks.out.timezone=UTC"]), named);
}

#[test]
fn what_has_no_zone_of_its_own_takes_that_of_its_source() {
    let local = ["sources.in.time.timezone=America/New_York"];
    let of = |window| folders(&[counting("w", window)], "'w'", &local);
    assert_eq!(folders(&[], "'in'", &local), ["2024-03-01/23-0500", "2024-03-02/00-0500"]);
    assert_eq!(of("{ type = 'session', gap = '1h' }"), ["2024-03-01/23-0500"]);
    assert_eq!(of("{ type = 'count', size = 2 }"), ["2024-03-02/00-0500"]);
    assert_eq!(of("{ type = 'tumbling', size = '1d' }"), ["2024-03-02/00+0000"]);
}

#[test]
fn each_of_thousands_of_folders_gets_one_file() {
    let project = copying("path = 'in.jsonl'");
    project.write("in.jsonl", to_lines((0..3 * 4200).map(|n| json!({"k": n % 4200}))));
    project.run(&["sinks.out.folders={k}", "checkpoint.interval=1h"]).succeeds();
    for k in 0..4200 {
        let folder = format!("out/{k}");
        assert_eq!((project.files(&folder, "").len(), project.rows(&folder).len()), (1, 3));
    }
}

#[test]
fn a_result_in_processing_time_goes_under_its_windows_start() {
    let window = "{ type = 'tumbling', size = '12000mo', time = 'processing', timezone = 'Asia/Tokyo' }";
    assert_eq!(folders(&[counting("w", window)], "'w'", &[]), ["1970-01-01/00+0900"]);
}
