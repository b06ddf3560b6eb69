//! The code of a case in a window.

use serde::Serialize;
use wasmill_sdk::{Aggregate, Result, Setup, Value, Window, WindowFunction, json};

use crate::config::Config;

/// Collects each record's `n`. Its result is `{"all": […]}`, unless the config has a `result`.
pub struct Collect(Option<Value>);

impl Aggregate for Collect {
    type Input<'a> = Value;
    type Accumulator = Vec<Value>;

    fn open(setup: &mut Setup) -> Result<Self> {
        setup.config::<Config>()?.declare(setup)?;
        Ok(Self(setup.config::<Value>()?.get("result").cloned()))
    }

    fn add(&self, all: &mut Vec<Value>, record: Value) -> Result {
        all.push(record.get("n").ok_or("the record has no `n`")?.clone());
        Ok(())
    }

    fn merge(&self, all: &mut Vec<Value>, later: Vec<Value>) -> Result {
        if all.is_empty() || later.is_empty() {
            return Err("an empty part is merged".into());
        }
        all.extend(later);
        Ok(())
    }

    fn result(&self, all: Vec<Value>) -> Result<impl Serialize> {
        Ok(self.0.clone().unwrap_or(json!({ "all": all })))
    }
}

/// Emits its window's key and bounds, and then each record's `n`.
pub struct Show;

impl WindowFunction for Show {
    fn open(setup: &mut Setup) -> Result<Self> {
        setup.config::<Config>()?.declare(setup)?;
        Ok(Self)
    }

    fn on_window(&self, window: &Window) -> Result {
        window.emit(&(window.key(), window.bounds()))?;
        window
            .records::<Value>()
            .try_for_each(|record| window.emit(record?.get("n").ok_or("the record has no `n`")?))
    }
}
