//! Stand-ins for a window's guests.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::key::Key;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::operator::{
    Context, Fold, Instance, LoadWindowGuest, Pages, Reject, WindowFunction, WindowGuest, WindowGuestFactory,
    WindowRole,
};
use wasmill_core::plan::{MAIN, Shape};
use wasmill_core::time::{Timestamp, rfc3339};

use crate::testing::Subject;
use crate::window::Window;

/// Both guests give the `id` of each record. The aggregate refuses a record whose `v` is true or false.
struct Ids(WindowRole);

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

impl WindowGuestFactory for Ids {
    fn role(&self) -> WindowRole {
        self.0
    }

    fn open(&self, _: &Instance) -> Result<WindowGuest> {
        Ok(match self.0 {
            WindowRole::Fold => WindowGuest::Fold(Box::new(Self(self.0))),
            WindowRole::Function => WindowGuest::Function(Box::new(Self(self.0))),
        })
    }
}

impl Fold for Ids {
    fn add(&mut self, accumulator: Option<&[u8]>, records: &[&[u8]]) -> Result<Vec<u8>, Reject> {
        let mut ids = accumulator.unwrap_or_default().to_vec();
        for record in records.iter().map(|record| parse(record)) {
            if record["v"].is_boolean() {
                return Err(Reject::Bad("no truth values".into()));
            }
            ids.extend((record["id"].as_u64().unwrap() as u16).to_le_bytes());
        }
        Ok(ids)
    }

    fn merge(&mut self, first: &[u8], second: &[u8]) -> Result<Vec<u8>, Reject> {
        Ok([first, second].concat())
    }

    fn result(&mut self, accumulator: &[u8]) -> Result<Vec<u8>, Reject> {
        let mut ids: Vec<_> = accumulator.as_chunks().0.iter().map(|&id| u16::from_le_bytes(id)).collect();
        ids.sort();
        Ok(serde_json::to_vec_pretty(&json!({ "ids": ids })).unwrap())
    }
}

impl WindowFunction for Ids {
    fn fire(
        &mut self,
        key: Key<'_>,
        bounds: Option<(Timestamp, Timestamp)>,
        records: &dyn Fn() -> Pages,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        let mut next_page = records();
        let pages = std::iter::repeat_with(|| next_page(&mut **cx.state).unwrap());
        let records = pages.take_while(|page| !page.is_empty()).flatten();
        let ids: Vec<_> = records.map(|record| parse(&record)["id"].clone()).collect();
        let mut row = json!({ "k": parse(key.bytes), "ids": ids });
        if let Some((start, end)) = bounds {
            row["window_start"] = rfc3339(start).into();
            row["window_end"] = rfc3339(end).into();
        }
        cx.out.emit(MAIN, row.to_string().as_bytes());
        Ok(())
    }
}

/// Defines a window whose `component` is one of the stand-ins.
pub fn subject(table: &str) -> Result<Subject, String> {
    Ok(Subject { always_ends: true, ..Subject::define::<Window<FakeGuest>>(table)? })
}

/// The same, but the combiner is told of no watermark.
pub fn with_idle_sender(table: &str) -> Subject {
    Subject { is_sender_idle: true, ..subject(table).unwrap() }
}

#[derive(Setting)]
struct FakeGuest {
    /// `fold` or `function`.
    component: String,
}

impl LoadWindowGuest for FakeGuest {
    fn load(self, _: &Table<'_>, _: &mut Shape) -> Option<Arc<dyn WindowGuestFactory>> {
        Some(Arc::new(Ids(if self.component == "fold" { WindowRole::Fold } else { WindowRole::Function })))
    }
}
