//! Keeps numbers in the state `kept`, whose kind and version the config gives.

use serde::Deserialize;
use wasmill_sdk::{Context, ListState, Operator, Result, Setup, State, ValueState, json};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Value,
    List,
    Split,
    Union,
}

#[derive(Deserialize)]
struct Config {
    kind: Kind,
    #[serde(default)]
    version: u16,
    /// Each of these migrations multiplies by ten, and refuses a negative number.
    #[serde(default)]
    migrates_from: Vec<u16>,
}

/// A record with `n` stores it. One without asks for what is kept.
#[derive(Deserialize)]
struct Request {
    n: Option<i64>,
}

enum Keeper {
    Value(ValueState<i64>),
    List(ListState<i64>),
}

impl Operator for Keeper {
    type Input<'a> = Request;

    fn open(setup: &mut Setup) -> Result<Self> {
        let Config { kind, version, migrates_from } = setup.config()?;
        let state = migrates_from.into_iter().fold(State::named("kept").version(version), |state, from| {
            state.migrate_from(from, |old: u32| Ok(i64::from(old) * 10))
        });
        Ok(match kind {
            Kind::Value => Self::Value(setup.value(state)),
            Kind::List => Self::List(setup.list(state)),
            Kind::Split => Self::List(setup.split_list(state)),
            Kind::Union => Self::List(setup.union_list(state)),
        })
    }

    fn on_record(&self, Request { n }: Request, cx: &Context) -> Result {
        match (self, n) {
            (Self::Value(value), Some(n)) => value.update(cx, |kept| *kept = n),
            (Self::List(list), Some(n)) => list.push(cx, &n),
            (Self::Value(value), None) => cx.emit(&json!(value.get(cx)?)),
            (Self::List(list), None) => cx.emit(&list.to_vec(cx)?),
        }
    }
}

wasmill_sdk::export!(Keeper);
