//! What the connectors that can be looked up share.

use wasmill_core::time::Millis;

use crate::error::{Error, Result};
use crate::graph::Node;
use crate::script::{parse_duration, parse_flag};
use crate::tables::{Column, Table};

impl Table {
    /// The column of each of a lookup's `keys`, with the field that it must equal.
    pub(super) fn key_columns<'a>(&self, keys: &'a [(usize, String)]) -> Result<Vec<(&Column, &'a str)>> {
        let pairs = keys.iter().map(|(at, field)| match &self.columns[*at] {
            column if column.is_written() => Ok((column, field.as_str())),
            column => Err(Error::unsupported(column.span, "a lookup by a computed column")),
        });
        pairs.collect()
    }

    /// Applies the options of a lookup's cache, which is off without them.
    pub(super) fn set_cache(&self, node: &mut Node) -> Result<()> {
        let properties = &self.properties;
        let ttl = match properties.word("lookup.cache", &[("NONE", false), ("PARTIAL", true)])? {
            true => &properties.required("lookup.partial-cache.expire-after-write")?.key,
            false => "lookup.cache.ttl",
        };
        node.set("cache.ttl", properties.parse(ttl, parse_duration)?.unwrap_or(Millis(0)));
        for option in ["lookup.cache.caching-missing-key", "lookup.partial-cache.cache-missing-key"] {
            properties
                .parse(option, parse_flag)?
                .into_iter()
                .for_each(|misses| node.set("cache.misses", misses));
        }
        Ok(())
    }
}
