//! The `datagen` source. A record follows from the seed and its number, so a checkpoint holds only that number.

mod generator;

use std::sync::Arc;

use anyhow::{Context, Result};
use fastrand::Rng;
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::checkpoint::SplitState;
use wasmill_core::key::Key;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{Named, NonNegative, Setting, Table};
use wasmill_core::plan::{Emits, Shape};
use wasmill_core::registry::Define;
use wasmill_core::source::{Extent, Remaining, Rewound, SourceFactory, Split, SplitContext};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::generator::{Draw, Generator};

/// Makes up records.
#[derive(Setting)]
pub struct Settings {
    /// How each field is made.
    #[setting(required)]
    fields: Named<Generator>,
    /// How many records there are. Left out, they end with the shortest sequence, or never.
    rows: Option<NonNegative<i64>>,
    /// The same seed gives the same records. Default: one that follows from the source's name.
    seed: Option<i64>,
}

impl Define for Settings {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        shape.emits = Emits::Json;
        let record = Generator::of(self.fields);
        if table.report("fields", record.check())? > MAX_RECORD_BYTES {
            table.problem("fields", "a record could be longer than 16 MiB");
        }
        let rows = self.rows.map(|NonNegative(rows)| rows as u64).into_iter().chain(record.count()).min();
        let seed = self.seed.map_or(xxh3_64(table.name().as_bytes()), |seed| seed as u64);
        Some(Box::new(Records { record: Arc::new(record), rows, seed, next: 0, place: 0 }))
    }
}

#[derive(Clone)]
struct Records {
    record: Arc<Generator>,
    rows: Option<u64>,
    seed: u64,
    next: u64,
    place: u32,
}

/// The number of the record that is next at a position.
fn number(position: Option<&[u8]>) -> Result<u64> {
    let bytes = position.map_or(Ok([0; 8]), TryInto::try_into).context("its stored position is damaged")?;
    Ok(u64::from_le_bytes(bytes))
}

impl SourceFactory for Records {
    fn splits(&self) -> Result<Vec<String>> {
        Ok(vec!["records".to_owned()])
    }

    fn may_be_read_aside(&self) -> bool {
        true
    }

    fn rewind(&self, _: &str, stored: &[SplitState]) -> Result<Option<Rewound>> {
        let rows = Some(number(stored.first().and_then(|split| split.position.as_deref()))?);
        let factory = Arc::new(Self { rows, ..self.clone() });
        Ok((!self.record.reads_clock()).then(|| Rewound { factory, lost: Vec::new() }))
    }

    fn open(&self, split: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        Ok(Box::new(Self { next: number(position)?, place: cx.places.add_partition(split), ..self.clone() }))
    }
}

impl Split for Records {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        let now = jiff::Timestamp::now().as_millisecond();
        while self.rows.is_none_or(|rows| self.next < rows) {
            if batch.is_full(max_rows) {
                return Ok(Remaining::More);
            }
            let rng = Rng::with_seed(xxh3_64_with_seed(&self.next.to_le_bytes(), self.seed));
            let mut draw = Draw { number: self.next, rng, now };
            let header = Header::new(Origin { place: self.place, position: self.next });
            batch.push_with(header, Key::NONE, [], |out| self.record.write(&mut draw, out));
            self.next += 1;
        }
        Ok(Remaining::End)
    }

    fn position(&self) -> Result<Vec<u8>> {
        Ok(self.next.to_le_bytes().to_vec())
    }

    fn extent(&self) -> Option<Extent> {
        self.rows.map(|total| Extent { done: self.next, total, grows: false })
    }
}
