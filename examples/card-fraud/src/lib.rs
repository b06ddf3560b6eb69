//! Finds a tiny payment, made to test a stolen card, that is soon followed by an unusually large one.

use serde::Deserialize;
use wasmill_sdk::{Context, MapState, Millis, Operator, Output, Result, Setup, Timer, Timestamp, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    probe_max_cents: i64,
    times_usual: i64,
    within: Millis,
}

/// A payment with the figures that the `rolling` operator added, which include the payment itself.
#[derive(Deserialize)]
struct Payment {
    cents: i64,
    payments_7d: i64,
    cents_7d: i64,
    merchants_1h: i64,
}

struct Pattern {
    config: Config,
    /// The amounts of the tiny payments that are still being watched, by time.
    probes: MapState<Timestamp, i64>,
    cleared: Output,
}

impl Operator for Pattern {
    type Input<'a> = Payment;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { config: setup.config()?, probes: setup.map("probes"), cleared: setup.output("cleared") })
    }

    fn on_record(&self, payment: Payment, cx: &Context) -> Result {
        let time = cx.time()?;
        let Millis(within) = self.config.within;
        if payment.cents <= self.config.probe_max_cents {
            cx.set_timer(Timer::Event(time + within));
            return self.probes.insert(cx, &time, &payment.cents);
        }
        let usual = (payment.cents_7d - payment.cents) / (payment.payments_7d - 1).max(1);
        if payment.cents < usual * self.config.times_usual {
            return Ok(());
        }
        // The watermark trails the records, so a probe that is too old may not have been cleared yet.
        let first = self.probes.iter_from(cx, &(time - within))?.next().transpose()?;
        let Some((probed, probe_cents)) = first.filter(|(probed, _)| *probed <= time) else { return Ok(()) };
        self.probes.remove(cx, &probed)?;
        cx.cancel_timer(Timer::Event(probed + within));
        cx.emit(&json!({
            "card": cx.key(),
            "probe_cents": probe_cents,
            "cents": payment.cents,
            "usual_cents": usual,
            "merchants_1h": payment.merchants_1h,
        }))
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        let probed = timer.time() - self.config.within.0;
        cx.emit_to(self.cleared, &json!({"card": cx.key(), "cleared_cents": self.probes.get(cx, &probed)?}))?;
        self.probes.remove(cx, &probed)
    }
}

wasmill_sdk::export!(Pattern);
