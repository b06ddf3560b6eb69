//! What the tests of the `postgres` source with `follow` share.

use std::collections::BTreeMap;

use wasmill_tests::{Job, Project, Value};

use crate::database::{rows, url};
use crate::jobs::poll;

/// A job that follows `table` through the slot of that name, and writes its changelog to `out`.
pub fn following(table: &str) -> Project {
    following_at(&url(), table)
}

pub fn following_at(url: &str, table: &str) -> Project {
    Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '50ms' }}
        sinks.out = {{ type = 'file', input = 'in', path = 'out' }}
        [sources.in]
        type = 'postgres'
        url = '{url}'
        timeout = '2m'
        table = '{table}'
        slot = '{table}'
        follow = true"
    ))
}

/// How often each row stands after a changelog, in which each retraction must follow its row.
#[track_caller]
pub fn standing(changes: Vec<Value>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::<String, usize>::new();
    for mut row in changes {
        let is_retraction = row.as_object_mut().unwrap().remove("_retract").is_some();
        row.sort_all_objects();
        let count = counts.entry(row.to_string()).or_default();
        *count = if is_retraction {
            count.checked_sub(1).expect("a retraction follows its row")
        } else {
            *count + 1
        };
    }
    counts.retain(|_, count| *count > 0);
    counts
}

/// Waits until the changelog in `out` leaves what the server has in a table or a query, and returns its length.
#[track_caller]
pub fn wait_until_equal(project: &Project, job: &mut Job, table: &str) -> usize {
    let expected = standing(rows(table));
    poll(job, &format!("the changelog leaves the rows of {table}"), || {
        standing(project.rows("out")) == expected
    });
    project.rows("out").len()
}
