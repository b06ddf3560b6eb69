//! Checks each payment against spending limits that can change while the job runs.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Context, MapState, Millis, Operator, Raw, Result, Setup, State, Timestamp, json, log};

/// How long a card's payments are kept, and so the longest that a rule can look back.
const HISTORY: Millis = Millis(24 * 3_600_000);

#[derive(Deserialize)]
struct Payment {
    cents: i64,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Change {
    Set { rule: String, max_cents: i64, within: Millis },
    Remove { rule: String },
}

#[derive(Deserialize, Serialize)]
struct Limit {
    max_cents: i64,
    within_ms: i64,
}

struct Checker {
    rules: MapState<String, Limit>,
    /// A card's spending by time. A new rule applies to what was spent before it arrived too.
    spent: MapState<Timestamp, i64>,
}

impl Checker {
    fn spent_between(&self, first: Timestamp, last: Timestamp, cx: &Context) -> Result<i64> {
        let mut total = 0;
        for entry in self.spent.iter_from(cx, &first)? {
            let (time, cents) = entry?;
            if time > last {
                break;
            }
            total += cents;
        }
        Ok(total)
    }
}

impl Operator for Checker {
    type Input<'a> = Payment;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            rules: setup.broadcast("rules"),
            spent: setup.map(State::named("spent").event_time_ttl(HISTORY)),
        })
    }

    fn on_record(&self, Payment { cents }: Payment, cx: &Context) -> Result {
        let time = cx.time()?;
        self.spent.update(cx, &time, |spent| *spent += cents)?;
        for entry in self.rules.iter(cx) {
            let (rule, limit) = entry?;
            let total = self.spent_between(time - limit.within_ms + 1, time, cx)?;
            if total > limit.max_cents {
                cx.emit(&json!({"card": cx.key(), "rule": rule, "total_cents": total}))?;
            }
        }
        Ok(())
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        match record.parse()? {
            Change::Set { within, .. } if within > HISTORY => Err("`within` can be at most 24h".into()),
            Change::Set { rule, max_cents, within } => {
                log::info!("set the rule {rule}");
                self.rules.insert(cx, &rule, &Limit { max_cents, within_ms: within.0 })
            }
            Change::Remove { rule } => {
                log::info!("removed the rule {rule}");
                self.rules.remove(cx, &rule)
            }
        }
    }
}

wasmill_sdk::export!(Checker);
