//! The operator that `tests/benchmark/fraud/README.md` specifies, and the template's with the batch method.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{
    Batch, BatchOperator, Context, Key, ListState, MapState, Operator, Result, Setup, Timer, Timestamp,
    ValueState, json,
};

wasmill_sdk::export!("fraud" => Fraud, "visits" => Visits);

const HOUR: Timestamp = 3_600_000;

#[derive(Deserialize)]
struct Payment<'a> {
    #[serde(borrow)]
    merchant: Cow<'a, str>,
    #[serde(borrow)]
    country: Cow<'a, str>,
    cents: i64,
}

#[derive(Serialize)]
struct Alert<'a> {
    card: Key<'a>,
    merchant: &'a str,
    country: &'a str,
    cents: i64,
    usual: i64,
}

struct Fraud {
    merchants: MapState<String, u64>,
    recent: ListState<i64>,
    due: ValueState<Timestamp>,
}

impl Operator for Fraud {
    type Input<'a> = Payment<'a>;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self { merchants: setup.map("merchants"), recent: setup.list("recent"), due: setup.value("due") })
    }

    fn on_record(&self, Payment { merchant, country, cents }: Payment<'_>, cx: &Context) -> Result {
        if cents < 0 {
            return Err("the amount is negative".into());
        }
        let visits = self.merchants.get(cx, &*merchant)?.unwrap_or(0);
        let recent = self.recent.to_vec(cx)?;
        let count = recent.len() as i64;
        let sum: i64 = recent.iter().sum();
        if visits == 0 && count >= 3 && cents * count > 2 * sum {
            cx.emit(&Alert {
                card: cx.key(),
                merchant: &merchant,
                country: &country,
                cents,
                usual: sum / count,
            })?;
        }
        self.merchants.insert(cx, &*merchant, &(visits + 1))?;
        if count == 8 {
            self.recent.replace(cx, &recent[4..])?;
        }
        self.recent.push(cx, &cents)?;
        if self.due.get(cx)?.is_none() {
            let due = cx.time()? + HOUR;
            self.due.set(cx, due);
            cx.set_timer(Timer::Event(due));
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, cx: &Context) -> Result {
        let counts = self.merchants.iter(cx).map(|entry| Ok(entry?.1)).collect::<Result<Vec<_>>>()?;
        cx.emit(
            &json!({"card": cx.key(), "merchants": counts.len(), "payments": counts.iter().sum::<u64>()}),
        )?;
        self.merchants.clear(cx);
        self.recent.clear(cx);
        self.due.clear(cx);
        Ok(())
    }
}

struct Visits(ValueState<u64>);

impl BatchOperator for Visits {
    const FIELDS: &[&str] = &["page"];

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.value("visits")))
    }

    fn on_batch(&self, batch: &Batch) -> Result {
        let visits = self.0.update_each(batch, |_, visits| {
            *visits += 1;
            *visits
        })?;
        batch.emit(&[("user", &batch.keys()), ("page", &batch.texts("page")?), ("visits", &visits)])
    }
}
