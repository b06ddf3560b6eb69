//! Operators keyed by `bidder`, written as a user of the SDK would write them.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Context, MapState, Operator, Result, Setup, ValueState, json};

#[derive(Deserialize)]
struct Priced {
    price: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Totals {
    n: u64,
    total: u64,
}

/// Emits a bidder's running sum on every so many of their bids.
struct RunningSum {
    totals: ValueState<Totals>,
    every: u64,
}

#[derive(Deserialize)]
struct Config {
    every: u64,
}

impl Operator for RunningSum {
    type Input<'a> = Priced;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { totals: setup.value("totals"), every: setup.config::<Config>()?.every })
    }

    fn on_record(&self, bid: Priced, cx: &Context) -> Result {
        let Totals { n, total } = self.totals.update(cx, |totals| {
            *totals = Totals { n: totals.n + 1, total: totals.total + bid.price };
            *totals
        })?;
        if n % self.every == 0 {
            cx.emit(&json!({"bidder": cx.key(), "n": n, "total": total}))?;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Placed {
    auction: u64,
}

/// Emits a bidder's second bid on an auction.
struct RepeatBids(MapState<u64, u64>);

impl Operator for RepeatBids {
    type Input<'a> = Placed;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.map("counts")))
    }

    fn on_record(&self, Placed { auction }: Placed, cx: &Context) -> Result {
        if self.0.update(cx, &auction, |count| *count += 1)? == 2 {
            cx.emit(&json!({"bidder": cx.key(), "auction": auction}))?;
        }
        Ok(())
    }
}

wasmill_sdk::export!("running-sum" => RunningSum, "repeat-bids" => RepeatBids);
