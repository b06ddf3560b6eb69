//! The cells that a sliding window reads for each result hardly grow with the number of its panes.

use fastrand::Rng;
use serde_json::json;

use super::fakes;
use crate::testing::Event;

/// The cells read for each result, with a record in each slide. Every tenth is behind by what `delay` gives.
fn reads(slides: i64, settings: &str, delay: fn(i64) -> i64) -> usize {
    let event = |id: i64| {
        let time = if id % 10 == 9 { id - delay(slides) } else { id };
        Event {
            watermark: id - 1,
            ..Event::new(time, &json!({ "id": id, "v": id % (slides / 2) }).to_string())
        }
    };
    let events: Vec<_> = (0..2 * slides).map(event).collect();
    let settings = settings.replace("SLIDES", &slides.to_string());
    let subject = fakes::subject(&format!("input = 'in'\n{settings}")).unwrap();
    let emitted = subject.run_with(&events, 1024, usize::MAX, &mut Rng::with_seed(1));
    assert!(emitted.late.is_empty() && emitted.bad.is_empty());
    emitted.cells_read / emitted.main.len()
}

#[track_caller]
fn assert_hardly_grows(settings: &str, delay: fn(i64) -> i64) {
    let [small, large] = [100, 1000].map(|slides| reads(slides, settings, delay));
    assert!(large < 3 * small, "{small} and then {large} cells for each result of\n{settings}");
}

const SLIDING: &str = "window = { type = 'sliding', size = 'SLIDESms', slide = '1ms' }";
const DISTINCT: &str = "aggregate = { values = 'count_distinct(v)', total = 'sum(v)' }";

#[test]
fn distinct_counts_do_not_read_every_pane() {
    assert_hardly_grows(&format!("{SLIDING}\n{DISTINCT}"), |_| 0);
    assert_hardly_grows(
        &format!("window = {{ type = 'count', size = SLIDES, slide = 1 }}\n{DISTINCT}"),
        |_| 0,
    );
}

#[test]
fn a_late_record_does_not_read_every_pane() {
    for computation in [DISTINCT, "aggregate.best = 'top(v, 3)'", "component = 'fold'"] {
        assert_hardly_grows(&format!("{SLIDING}\nallowed_lateness = 'SLIDESms'\n{computation}"), |_| 5);
    }
    assert_hardly_grows(&format!("{SLIDING}\nallowed_lateness = 'SLIDESms'\n{DISTINCT}"), |slides| {
        slides / 5
    });
}

#[test]
fn a_record_for_an_old_pane_of_open_windows_does_not_have_every_pane_read() {
    assert_hardly_grows(&format!("{SLIDING}\n{DISTINCT}"), |slides| slides - 5);
}
