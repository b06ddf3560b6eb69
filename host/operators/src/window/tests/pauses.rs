//! A window may be snapshotted at any pause, and one record's results come in pages.

use fastrand::Rng;

use super::{DISTINCT, PLAIN, fakes, random_events};
use crate::testing::Event;

const LONG_SLIDING: &str = "window = { type = 'sliding', size = '20ms', slide = '1ms' }";

#[test]
fn a_restore_at_every_pause_changes_no_result() {
    // `first` keeps the combiner out, whose rows depend on where batches end.
    let ordered = "aggregate.opener = 'first(id)'";
    let late = "allowed_lateness = '15ms'\nchangelog = true";
    for settings in [
        format!("window = {{ type = 'tumbling', size = '5ms' }}\n{late}\n{ordered}"),
        format!("window = {{ type = 'session', gap = '3ms' }}\n{late}\n{ordered}"),
        format!("window = {{ type = 'count', size = 20, slide = 1 }}\n{DISTINCT}"),
        format!(
            "window = {{ type = 'sliding', size = '9ms', slide = '3ms' }}\nearly.every = 2\n{late}\n{PLAIN}"
        ),
        format!("{LONG_SLIDING}\n{late}\n{ordered}\n{DISTINCT}"),
        format!("{LONG_SLIDING}\n{late}\ncomponent = 'fold'"),
        format!("{LONG_SLIDING}\nallowed_lateness = '15ms'\ncomponent = 'function'"),
    ] {
        let window = fakes::subject(&format!("input = 'in'\nkey = 'k'\n{settings}")).unwrap();
        window.assert_survives_pauses(|rng| random_events(rng, false));
    }
}

#[test]
fn the_results_that_one_record_brings_come_in_pages() {
    let window =
        "input = 'in'\nwindow = { type = 'sliding', size = '200ms', slide = '1ms' }\naggregate.n = 'count()'";
    let late: Vec<_> = (0..4).map(|_| Event { watermark: 300, ..Event::new(0, "{}") }).collect();
    for (settings, watermark, results) in [
        ("allowed_lateness = '1s'", 300, 4 * 200),
        ("allowed_lateness = '1s'\noptimize = false", 300, 4 * 200),
        ("early.every = 1", -1, 5 * 200),
    ] {
        let events: Vec<_> = late.iter().map(|event| Event { watermark, ..event.clone() }).collect();
        // The combiner of an idle sender makes one row of several late records.
        let subject = fakes::with_idle_sender(&format!("{window}\n{settings}"));
        let emitted = subject.run_with(&events, 10, 20, &mut Rng::with_seed(1));
        assert_eq!(emitted.main.len(), results, "{settings}");
        assert!(emitted.largest_call <= 10, "{settings}: {}", emitted.largest_call);
    }
}
