//! Rewinds the sources of a rebuild, and refuses if records that it needs are gone.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wasmill_core::bail_usage;
use wasmill_core::batch::Batch;
use wasmill_core::checkpoint::{SplitState, SplitStatus};
use wasmill_core::clock::{Clock, SystemClock};
use wasmill_core::json::Scanner;
use wasmill_core::plan::{Recall, Role};
use wasmill_core::source::{Lost, Remaining, Rewound, SourceFactory, SplitContext};
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp, rfc3339};
use wasmill_core::timestamp::LocalTimes;
use wasmill_core::watermark::{RecordTimes, TimeSpec};

use super::cuts::{splits, watermark};
use super::scope::{Scope, has_state};
use crate::restore_point::Loaded;
use crate::{Part, Pipeline};

const WAY_OUT: &str = "`--drop-state` starts a node empty in place of a rebuild";
/// How long a split may take to give its oldest record.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

/// Replaces each source of `side` by one that reads again what the job has read.
pub(super) fn rewind(side: &mut Pipeline, scope: &Scope, loaded: &Loaded) -> Result<()> {
    let stored_nodes = &loaded.saved.checkpoint.nodes;
    let is_read =
        |name: &str, kind: &str| side.plan.nodes.iter().any(|it| it.name == name && it.kind == kind);
    let replaced = stored_nodes.iter().find(|(name, it)| it.role == Role::Source && !is_read(name, &it.kind));
    let needed = needed_since(side, scope, loaded)?;
    for &id in &scope.replayed {
        let node = &side.plan.nodes[id];
        let Part::Source(source) = &mut side.parts[id] else { continue };
        if let Some((name, _)) =
            replaced.filter(|(name, _)| **name == node.name || !stored_nodes.contains_key(&node.name))
        {
            bail_usage!(
                "what the job has read came from another source, `{name}`; rebuild before replacing that"
            );
        }
        let stored = splits(loaded, &node.name)?;
        let rewound = source.factory.rewind(&node.name, &stored).with_context(|| node.to_string())?;
        let Some(Rewound { factory, lost }) = rewound else {
            bail_usage!("{node} cannot read again what it has read; {WAY_OUT}");
        };
        for Lost { what, until, split } in lost {
            let time = side.times[id].as_ref();
            let until = match split.and_then(|name| stored.iter().find(|split| split.name == name)) {
                Some(split) if needed[id] != NO_TIME => lost_until(&*factory, split, time)?,
                _ => until,
            };
            if until >= needed[id] {
                let needs = match needed[id] {
                    NO_TIME => "all the input".to_owned(),
                    since => format!("the input since {}", rfc3339(since)),
                };
                bail_usage!("it needs {needs}, and {node} no longer has {what}; {WAY_OUT}");
            }
        }
        source.factory = factory;
        source.holds_at_end = stored.is_empty() || stored.iter().any(|it| it.status != SplitStatus::Ended);
    }
    Ok(())
}

/// For each node, the earliest time of a record in its input on which the rebuilt state depends.
fn needed_since(side: &Pipeline, scope: &Scope, loaded: &Loaded) -> Result<Vec<Timestamp>> {
    let mut since = vec![END_OF_TIME; side.parts.len()];
    for &id in scope.replayed.iter().rev() {
        let node = &side.plan.nodes[id];
        let edges = side.plan.edges.iter().filter(|edge| edge.from.node == id);
        let of_readers = edges.map(|edge| since[edge.to]).min().unwrap_or(END_OF_TIME);
        since[id] = match node.shape.recall {
            _ if node.role == Role::Operator && side.times[id].is_some() => NO_TIME,
            _ if !has_state(node) => of_readers,
            Recall::Span(span) => of_readers.min(watermark(side, id, loaded)?).saturating_sub(span.0),
            Recall::Everything | Recall::WallClock => NO_TIME,
        };
    }
    Ok(since)
}

/// The latest time that a record may have had, which came before the oldest that `split` still has.
fn lost_until(factory: &dyn SourceFactory, split: &SplitState, time: Option<&TimeSpec>) -> Result<Timestamp> {
    let Some(time) = time.filter(|time| time.field.is_some()) else { return Ok(END_OF_TIME) };
    let scanner = Scanner::new(&Vec::from_iter(time.fields()));
    let mut times = RecordTimes { spec: time.clone(), scanner };
    let cx = SplitContext {
        places: Arc::default(),
        waker: Waker::noop().clone(),
        times: None,
        metrics: Arc::default(),
        may_move: false,
    };
    let mut reader = factory.open(&split.name, None, &cx)?;
    let (mut batch, mut oldest, started) = (Batch::default(), Vec::new(), Instant::now());
    // One record may be late, so the latest of the first few counts.
    while oldest.is_empty() {
        batch.clear();
        let remaining = reader.read(&mut batch, 4)?;
        times.read(&mut batch, &mut LocalTimes::default(), SystemClock::default().now());
        oldest.extend(batch.headers().iter().map(|header| header.time).filter(|&time| time != NO_TIME));
        match remaining {
            Remaining::End | Remaining::Gone => break,
            Remaining::More => {}
            Remaining::Later(_) | Remaining::Delayed(_) => std::thread::sleep(POLL),
        }
        ensure!(started.elapsed() < PATIENCE, "{} gives no record", split.name);
    }
    let latest = oldest.into_iter().max().unwrap_or(split.generator.watermark.saturating_add(1));
    Ok(latest.saturating_add(time.delay().0))
}
