//! Timers fire between the right two records, also when their own batch sets or cancels them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::testing::{Harness, Record};
use wasmill_sdk::*;

use crate::message;

#[derive(Clone, Copy, Deserialize, Serialize)]
enum Step {
    Set(Timestamp),
    Cancel(Timestamp),
    Clock(Timestamp),
    Mark,
}

/// Every timer at a multiple of 100 sets the next.
struct Alarms;

impl Operator for Alarms {
    type Input<'a> = Step;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn on_record(&self, step: Step, cx: &Context) -> Result {
        match step {
            Step::Set(time) => cx.set_timer(Timer::Event(time)),
            Step::Cancel(time) => cx.cancel_timer(Timer::Event(time)),
            Step::Clock(after) => cx.set_timer(Timer::Processing(cx.now() + after)),
            Step::Mark => cx.emit("mark")?,
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        if matches!(timer, Timer::Event(time) if time % 100 == 0) {
            cx.set_timer(Timer::Event(timer.time() + 100));
        }
        cx.emit(&format!("{} {timer:?}", cx.key().parse::<&str>()?))
    }
}

fn send(test: &mut Harness, steps: &[(Timestamp, &str, Step)]) -> Vec<Value> {
    let records =
        steps.iter().map(|(watermark, key, step)| Record::new(step).key(key).after_watermark(*watermark));
    test.send(records).unwrap();
    test.output()
}

#[test]
fn a_timer_set_in_a_batch_fires_inside_it() {
    let mut test = Harness::new::<Alarms>().unwrap();
    let steps = [
        (0, "a", Step::Set(5)),
        (4, "b", Step::Mark),
        (5, "b", Step::Mark),
        (6, "b", Step::Set(1)),
        (6, "a", Step::Mark),
    ];
    assert_eq!(send(&mut test, &steps), ["mark", "a Event(5)", "mark", "b Event(1)", "mark"]);
}

#[test]
fn a_timer_cancelled_in_a_batch_is_passed_over_for_that_key_alone() {
    let mut test = Harness::new::<Alarms>().unwrap();
    send(&mut test, &[(0, "a", Step::Set(5)), (0, "b", Step::Set(5)), (0, "c", Step::Set(7))]);
    let steps =
        [(1, "a", Step::Cancel(5)), (1, "c", Step::Cancel(7)), (2, "c", Step::Set(7)), (9, "a", Step::Mark)];
    assert_eq!(send(&mut test, &steps), ["b Event(5)", "c Event(7)", "mark"]);
}

#[test]
fn processing_timers_follow_the_clock() {
    let mut test = Harness::new::<Alarms>().unwrap();
    let steps = [(0, "a", Step::Clock(1000)), (0, "a", Step::Clock(0)), (0, "a", Step::Mark)];
    assert_eq!(send(&mut test, &steps), ["a Processing(0)", "mark"]);
    test.advance_clock(Duration::from_millis(999)).unwrap();
    assert_eq!(test.timers("a"), [Timer::Processing(1000)]);
    test.advance_clock(Duration::from_millis(1)).unwrap();
    assert_eq!(test.output(), ["a Processing(1000)"]);
}

#[test]
fn timers_set_by_timers_fire_until_the_input_ends() {
    let mut test = Harness::new::<Alarms>().unwrap();
    send(&mut test, &[(0, "a", Step::Set(100)), (0, "b", Step::Set(250)), (0, "b", Step::Set(999))]);
    test.watermark(300).unwrap();
    assert_eq!(test.output(), ["a Event(100)", "a Event(200)", "b Event(250)", "a Event(300)"]);
    test.finish().unwrap();
    assert_eq!(test.output(), ["a Event(400)", "b Event(999)"]);
    assert_eq!(test.timers("a"), []);
}

/// A record sets a timer at its own time, which sets itself again each time that it fires.
struct Restless;

impl Operator for Restless {
    type Input<'a> = Ignored;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn on_record(&self, _: Ignored, cx: &Context) -> Result {
        cx.set_timer(Timer::Event(cx.time()?));
        Ok(())
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        cx.cancel_timer(timer);
        cx.set_timer(timer);
        cx.emit(&timer.time())
    }
}

#[test]
fn a_timer_that_keeps_setting_itself_is_a_bad_one() {
    let mut test = Harness::new::<Restless>().unwrap();
    test.record("k", 30, ()).unwrap();
    assert!(message(test.watermark(30)).contains("already due 1000 times"));
    assert_eq!((test.output().len(), test.timers("k")), (1001, Vec::new()));
}
