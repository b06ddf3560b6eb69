//! The Nexmark generator's events as JSON Lines, told apart by `kind`.

use std::io::{BufWriter, Result, Write};

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use serde::Serialize;

#[derive(Serialize)]
struct Tagged<'a, T> {
    kind: &'static str,
    #[serde(flatten)]
    event: &'a T,
}

/// The same events on every call: 10,000 a second, of which 92% are bids.
pub fn generate(count: u64) -> impl Iterator<Item = Event> {
    EventGenerator::new(NexmarkConfig { base_time: 1_700_000_000_000, ..Default::default() })
        .take(count as usize)
}

/// Writes one event a line.
pub fn write(events: impl Iterator<Item = impl std::borrow::Borrow<Event>>, out: impl Write) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    for event in events {
        match event.borrow() {
            Event::Person(event) => serde_json::to_writer(&mut out, &Tagged { kind: "person", event })?,
            Event::Auction(event) => serde_json::to_writer(&mut out, &Tagged { kind: "auction", event })?,
            Event::Bid(event) => serde_json::to_writer(&mut out, &Tagged { kind: "bid", event })?,
        }
        out.write_all(b"\n")?;
    }
    out.flush()
}
