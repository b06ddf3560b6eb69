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

/// Declares what the config lists, each as its kind and name.
struct Listed;

impl Operator for Listed {
    type Input<'a> = Ignored;

    fn open(setup: &mut Setup) -> Result<Self> {
        for (kind, name) in setup.config::<Vec<(String, String)>>()? {
            let state = State::<u8>::named(&name);
            match &*kind {
                "value" => _ = setup.value(state),
                "fleeting" => _ = setup.value(state.event_time_ttl(Duration::from_micros(5))),
                "expiring union" => _ = setup.union_list(state.processing_time_ttl(Millis(5))),
                "counter" => _ = setup.counter(&name),
                "gauge" => _ = setup.gauge(&name),
                _ => _ = setup.output(&name),
            }
        }
        Ok(Self)
    }

    fn on_record(&self, _: Ignored, _: &Context) -> Result {
        Ok(())
    }
}

#[test]
fn what_the_host_would_refuse_is_refused() {
    for (declared, reason) in [
        (&[("value", "x"), ("value", "x")][..], "the state `x` twice"),
        (&[("value", "@memory")], "is reserved"),
        (&[("fleeting", "x")], "greater than zero"),
        (&[("expiring union", "x")], "cannot expire"),
        (&[("output", "errors")], "is reserved"),
        (&[("output", "a.b")], "no dot"),
        (&[("output", "")], "1 to 200 bytes"),
        (&[("counter", "x"), ("gauge", "x")], "both a counter and a gauge"),
    ] {
        let refusal = message(Harness::with_config::<Listed>(declared));
        assert!(refusal.contains(reason), "{refusal}");
    }
    Harness::with_config::<Listed>([("value", "x"), ("output", "x"), ("counter", "x")]).unwrap();
}
