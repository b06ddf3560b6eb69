//! Reads again the offsets that a job has read, for a rebuild.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::checkpoint::SplitState;
use wasmill_core::source::{Lost, Rewound, SourceFactory, Split, SplitContext};
use wasmill_core::time::END_OF_TIME;

use super::KafkaSource;
use super::offsets::Position;

struct Replay {
    source: KafkaSource,
    /// By split, where it starts and ends.
    ranges: BTreeMap<String, Position>,
}

pub(super) fn rewind(source: &KafkaSource, stored: &[SplitState]) -> Result<Rewound> {
    let running = source.running()?;
    let (mut ranges, mut lost) = (BTreeMap::new(), Vec::new());
    for split in stored {
        let position = split.position.as_deref().map(Position::decode).transpose()?;
        let Some(position @ Position { next: Some(end), .. }) = position else { continue };
        let (id, first) = (split.name.parse()?, position.first.unwrap_or(0));
        let offsets = &running.initial_offsets;
        if !offsets.has(&id) || offsets.is_replaced(&source.spec, &id, Some(&position))? {
            lost.push(Lost { what: format!("the records of {id}"), until: END_OF_TIME, split: None });
            continue;
        }
        let start = offsets.beginning(&id).clamp(first.min(end), end);
        if start > first {
            let what = format!("the offsets {first} to {} of {id}", start - 1);
            lost.push(Lost { what, until: END_OF_TIME, split: Some(split.name.clone()) });
        }
        ranges.insert(split.name.clone(), Position { next: Some(start), end: Some(end), ..position });
    }
    // A consumer of its own has none of the job's partitions assigned, and is gone before the job reads on.
    let source = KafkaSource {
        spec: source.spec.clone(),
        running: Mutex::new(Some(running)),
        starting: Mutex::default(),
        fetcher: Mutex::default(),
    };
    Ok(Rewound { factory: Arc::new(Replay { source, ranges }), lost })
}

impl SourceFactory for Replay {
    fn splits(&self) -> Result<Vec<String>> {
        Ok(self.ranges.keys().cloned().collect())
    }

    fn open(&self, split: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        let range = self.ranges.get(split).with_context(|| format!("the job has not read {split}"))?;
        let reached = position.map(Position::decode).transpose()?.and_then(|position| position.next);
        let position = Position { next: reached.max(range.next), ..range.clone() };
        self.source.open_at(&*self.source.running()?, split.parse()?, position, cx)
    }
}
