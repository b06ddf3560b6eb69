use wasmill_tests::json;

use crate::{KEYS, exact_rows, feeding, node, record, serve, tallies, upgrade_to};

/// Among this many records, one instance has a multiple of seven.
const DRY_RUN: [&str; 5] = ["--dry-run", "--records", "70", "--for", "5m"];

#[test]
fn it_shows_what_would_differ_and_changes_nothing() {
    for backend in ["state.backend=memory", "state.backend=rocksdb"] {
        let project = tallies(200);
        let mut count = 200;
        let (mut job, client) = serve(&project, &[backend], count);
        let [same, doubled, migrated, failing] = feeding(&project, &mut count, || {
            ['1', 'd', '2', 'p'].map(|mark| upgrade_to(&project, mark, &DRY_RUN))
        });
        assert_eq!(same.succeeds().says(&["the outputs are the same"]).stdout, "");

        let differences = doubled.succeeds().says(&["nothing was changed", "the outputs differ for"]).rows();
        assert!(!differences.is_empty());
        for difference in differences {
            let id = difference["input"]["id"].as_u64().unwrap();
            let row = |n| json!([{ "stream": "tally", "record": { "id": id, "n": n, "by": 1 } }]);
            // The count shows that the copy had the real state.
            let (old, new) = (row(id / KEYS + 1), row(2 * (id / KEYS + 1)));
            let expected =
                json!({ "file": "in.jsonl", "line": id + 1, "input": record(id), "old": old, "new": new });
            assert_eq!((id % 7, difference), (0, expected));
        }

        let differences = migrated.succeeds().says(&["10 migrations"]).rows();
        assert!(differences.len() >= 70);
        assert!(differences.iter().all(|it| it["new"][0]["record"]["n"] == it["old"][0]["record"]["n"]));

        let differences = failing.succeeds().says(&["an upgrade would be refused"]).rows();
        assert!(differences[0]["new"][0]["error"].as_str().unwrap().contains("always fails"));

        assert!(exact_rows(&project, &mut job, count).iter().all(|row| row["by"] == 1));
        let tally = node(client, "tally");
        assert_eq!((&tally["bad"], &tally["guest"]["is_upgraded"]), (&json!(0), &json!(false)));
        assert_eq!(tally["counters"]["seen \"\\<b>"], count);
    }
}

#[test]
fn it_says_when_no_record_came() {
    let project = tallies(10);
    let (_job, _) = serve(&project, &[], 10);
    upgrade_to(&project, 'd', &["--dry-run", "--for", "10ms"]).succeeds().says(&["no record came"]);
}
