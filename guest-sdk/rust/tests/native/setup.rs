//! Declarations, which must mean to the SDK what they do to the host.

use std::time::Duration;

use wasmill_sdk::testing::Harness;
use wasmill_sdk::*;

use crate::message;

struct Twice([Gauge; 2]);

impl Operator for Twice {
    type Input<'a> = Ignored;

    fn open(setup: &mut Setup) -> Result<Self> {
        let [first, again, other] = ["a", "a", "b"].map(|name| setup.output(name));
        assert_eq!(first, again);
        assert_ne!(first, other);
        Ok(Self([setup.gauge("level"), setup.gauge("level")]))
    }

    fn on_record(&self, _: Ignored, _: &Context) -> Result {
        self.0[1].set(1.0);
        self.0[0].set(2.0);
        Ok(())
    }
}

#[test]
fn an_output_or_metric_that_is_declared_again_is_the_same_one() {
    let mut test = Harness::new::<Twice>().unwrap();
    test.record("k", 0, ()).unwrap();
    assert_eq!(test.metric("level"), Some(2.0));
}

struct Fleeting;

impl Operator for Fleeting {
    type Input<'a> = Ignored;

    fn open(setup: &mut Setup) -> Result<Self> {
        setup.value(State::<u8>::named("x").event_time_ttl(Duration::from_micros(5)));
        Ok(Self)
    }

    fn on_record(&self, _: Ignored, _: &Context) -> Result {
        Ok(())
    }
}

#[test]
fn a_time_to_live_of_under_a_millisecond_is_refused() {
    assert!(message(Harness::new::<Fleeting>()).contains("greater than zero"));
}
