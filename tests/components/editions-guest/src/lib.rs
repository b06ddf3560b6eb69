//! Counts each key's records. A test makes other versions by changing one byte of the component.
//!
//! | edition | differs from `1` in that it |
//! |---|---|
//! | `2`, `3` | migrates the count to another form, reads the field `extra`, and declares one more output |
//! | `d` | doubles the `n` that it emits for every seventh record |
//! | `p` | panics on every record |
//! | `m` | has a migration that fails for a count of 3 |
//! | `r` | has renamed its state |
//! | `o` | cannot be opened |
//! | `t` | lacks the output `tens` |

use wasmill_sdk::{Context, Counter, Input, ListState, Operator, Output, Raw, Result, Setup, State, Value};
use wasmill_sdk::{ValueState, json, log};

static MARK: [u8; 9] = *b"edition=1";

fn edition() -> char {
    std::hint::black_box(&MARK)[8].into()
}

fn is_later() -> bool {
    matches!(edition(), '2' | '3' | 'm')
}

struct Record(Value);

impl Input<'_> for Record {
    fn decode(record: &[u8], _: bool) -> Result<Self> {
        Raw(record).parse().map(Self)
    }

    fn fields() -> Option<Vec<&'static str>> {
        Some(if is_later() { vec!["extra", "act", "id"] } else { vec!["id", "act"] })
    }
}

struct Tally {
    count: ValueState<Value>,
    /// The ids that are whole hundreds, kept by the instance and not by key.
    hundreds: ListState<u64>,
    tens: Option<Output>,
    seen: Counter,
}

impl Operator for Tally {
    type Input<'a> = Record;

    fn open(setup: &mut Setup) -> Result<Self> {
        let mut count = State::named(if edition() == 'r' { "total" } else { "count" });
        if is_later() {
            count = count.version(1).migrate_from(0, |old: u64| match (edition(), old) {
                ('m', 3) => Err("three is too many".into()),
                _ => Ok(json!({ "n": old })),
            });
            setup.output("added");
        }
        if edition() == 'o' {
            return Err("this edition does not open".into());
        }
        Ok(Self {
            count: setup.value(count),
            hundreds: setup.split_list("hundreds"),
            tens: (edition() != 't').then(|| setup.output("tens")),
            seen: setup.counter("seen \"\\<b>"),
        })
    }

    fn on_record(&self, Record(record): Record, cx: &Context) -> Result {
        assert!(edition() != 'p', "this edition always fails");
        if let Some(text) = record["act"]["panic"].as_str() {
            panic!("{text}");
        }
        record["act"]["say"].as_str().into_iter().for_each(|text| log::warn!("{text}"));
        let id = record["id"].as_u64().ok_or("it has no id")?;
        let count = |stored: Value| if is_later() { stored["n"].as_u64() } else { stored.as_u64() };
        let n = self.count.get(cx)?.map_or(Some(0), count).ok_or("the count is in the wrong form")? + 1;
        self.count.set(cx, if is_later() { json!({ "n": n }) } else { json!(n) });
        self.seen.add(1);
        if id.is_multiple_of(100) {
            self.hundreds.push(cx, &id)?;
        }
        if let Some(tens) = self.tens.filter(|_| id.is_multiple_of(10)) {
            cx.emit_to(tens, &json!({ "id": id }))?;
        }
        cx.emit(&match edition() {
            'd' if id.is_multiple_of(7) => json!({ "id": id, "n": 2 * n, "by": 1 }),
            later @ ('2' | '3') => {
                json!({ "id": id, "n": n, "by": later.to_digit(10), "extra": record["extra"] })
            }
            _ => json!({ "id": id, "n": n, "by": 1 }),
        })
    }
}

wasmill_sdk::export!(Tally);

/// The edition's digit. It never ends for a negative `id`, and gives no finite number for 0.5.
#[wasmill_sdk::scalar]
fn by(id: f64) -> f64 {
    assert!(edition() != 'p', "this edition always fails");
    while std::hint::black_box(id) < 0.0 {}
    if id == 0.5 { f64::NAN } else { edition().to_digit(10).unwrap_or(1).into() }
}
