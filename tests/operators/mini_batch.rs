//! Changes that `group` and `rank` hold back while they are busy.

use std::time::Duration;

use wasmill_tests::{Project, assert_same_rows, final_rows, json, to_lines};

const RECORDS: u64 = 150_000;
const KEYS: u64 = 500;

#[test]
fn a_checkpoint_holds_no_change_back() {
    let project = Project::new(
        "parallelism = 1\ncheckpoint = { dir = 'checkpoints', interval = '30ms' }\n\
         [sources.in]\ntype = 'file'\npath = 'in.jsonl'\nrate = 200000\n\
         [operators.counts]\ntype = 'group'\ninput = 'in'\nkey = 'k'\naggregate.n = 'count()'\n\
         [operators.latest]\ntype = 'rank'\ninput = 'in'\nkey = 'k'\nlimit = 2\ninto = 'place'\n\
         order = [{ field = 'id', descending = true }]\n\
         [sinks.all]\ntype = 'file'\ninput = 'in'\npath = 'all'\n\
         [sinks.counted]\ntype = 'file'\ninput = 'counts'\npath = 'counted'\n\
         [sinks.ranked]\ntype = 'file'\ninput = 'latest'\npath = 'ranked'\n",
    );
    project.write("in.jsonl", to_lines((0..RECORDS).map(|id| json!({ "id": id, "k": id % KEYS }))));
    let assert_whole = || {
        let read = project.rows("all").len() as u64;
        let count = |k: u64| json!({ "k": k, "n": (read - k).div_ceil(KEYS) });
        assert_same_rows(
            &final_rows(project.rows("counted")),
            &Vec::from_iter((0..KEYS.min(read)).map(count)),
        );
        let ranked = |id: u64| json!({ "id": id, "k": id % KEYS, "place": 1 + (read - 1 - id) / KEYS });
        let latest = Vec::from_iter((read.saturating_sub(2 * KEYS)..read).map(ranked));
        assert_same_rows(&final_rows(project.rows("ranked")), &latest);
        read
    };

    let mut job = project.start::<&str>(&[]);
    project.wait_for_later_checkpoint(&mut job);
    job.terminate().succeeds();
    assert_whole();

    project.run_with_kills(3, Duration::from_millis(40), |_| Vec::new());
    assert_eq!(assert_whole(), RECORDS);
}
