//! The setting `order`, and the sort key of a row: bytes that sort as the rows do.

use std::fmt;

use serde_json::json;
use wasmill_core::batch::Row;
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::manifest::{self, Keys, Setting, Table};
use wasmill_core::message::excerpt;
use wasmill_core::plan::{Input, Use};

use crate::expr::time::MILLISECOND;
use crate::sort_key::{put_fixed, put_json, put_null, put_time, reverse};

/// The fields that order the records, as the manifest has them.
#[derive(Default)]
pub struct OrderSetting(Vec<OrderKeys>);

impl Setting for OrderSetting {
    fn schema() -> manifest::Json {
        json!({ "type": "array", "items": OrderKeys::schema() })
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        table.item(key)?;
        Some(Self(table.tables(key).iter().map(OrderKeys::from_table).collect()))
    }
}

#[derive(Setting)]
struct OrderKeys {
    /// A field path.
    #[setting(required)]
    field: String,
    /// Whether the greatest value leads.
    descending: bool,
    /// Where null and missing values go, in either direction.
    #[setting(default = "first")]
    nulls: End,
    /// How text is compared: with times in RFC 3339 as instants, or only by its bytes.
    #[setting(default = "natural")]
    collate: Collate,
}

/// One end of an order.
#[derive(Clone, Copy, PartialEq, Setting)]
pub enum End {
    First,
    Last,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Collate {
    Natural,
    Binary,
}

/// The fields that order the records, each with its number for `Row::field`.
pub struct Order(Vec<(usize, OrderKeys)>);

impl Order {
    pub fn new(setting: OrderSetting, input: &mut Input) -> Self {
        let ask = |keys: OrderKeys| {
            if keys.collate == Collate::Natural {
                input.uses.push((keys.field.clone(), Use::Ranks(format!("order by {}", keys.field))));
            }
            (input.field(&keys.field), keys)
        };
        Self(setting.0.into_iter().map(ask).collect())
    }

    /// Whether all records tie.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes `key` the sort key of `row`, or says why that is a bad record.
    #[inline]
    pub fn sort_key(&self, row: Row<'_>, key: &mut Vec<u8>) -> Result<(), String> {
        key.clear();
        for (field, keys) in &self.0 {
            let start = key.len();
            if let Some(number) = row.fields[*field].number() {
                put_fixed(number, key);
            } else if let Some(millis) = row.fields[*field].millis()
                && keys.collate == Collate::Natural
                && row.field(*field).is_some_and(|text| text[11] == b'T' && text.ends_with(b"Z\""))
            {
                put_time(i128::from(millis) * MILLISECOND, key);
            } else if let Some(text) = row.field(*field).filter(|text| *text != b"null") {
                put_json(text, keys.collate == Collate::Binary, key).ok_or_else(|| {
                    format!("`{}` is {}, whose exponent is too large", keys.field, excerpt(text))
                })?;
            } else {
                put_null(keys.nulls == End::First, key);
                continue;
            }
            if keys.descending {
                reverse(&mut key[start..]);
            }
        }
        if key.len() > MAX_KEY_BYTES {
            return Err(format!("the fields of `order` are over the limit of {} KiB", MAX_KEY_BYTES >> 10));
        }
        Ok(())
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |(_, keys): &(usize, OrderKeys)| {
            let descending = if keys.descending { " descending" } else { "" };
            let nulls = if keys.nulls == End::Last { " nulls last" } else { "" };
            let binary = if keys.collate == Collate::Binary { " binary" } else { "" };
            format!("{}{descending}{nulls}{binary}", keys.field)
        };
        let terms: Vec<_> = self.0.iter().map(term).collect();
        if terms.is_empty() { f.write_str("arrival") } else { f.write_str(&terms.join(", ")) }
    }
}
