//! The head of a source task: chooses which split to read, and keeps the splits' watermarks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::ahead::Ahead;
use super::board::{Board, Latch};
use super::chain::Chain;
use super::door::SplitSurvey;
use super::pacer::Pacer;
use super::split::Tracked;
use super::{Moment, Step};
use crate::checkpoint::{SplitState, SplitStatus};
use crate::key::Key;
use crate::log;
use crate::source::{SourceFactory, Split, SplitContext};
use crate::state::Share;
use crate::time::{END_OF_TIME, NO_TIME, Timestamp};
use crate::watermark::{Minimum, Stamper, TimeSpec};

/// Bounds the files that are open, and their buffers, when a source has thousands of splits.
const MOST_BUSY_SPLITS: usize = 128;
/// How long a split holds the others back before the user is told.
const HOLD_UP_WARNING: Duration = Duration::from_secs(2);
/// While some splits have records, how often those that have none are tried.
const RETRY_RESTING: Duration = Duration::from_millis(2);

/// What the tasks of one source share.
pub struct SourceSetup {
    /// The source's place in the plan.
    pub node: usize,
    /// Its name.
    pub name: String,
    /// Opens its splits.
    pub factory: Arc<dyn SourceFactory>,
    /// How its records get their times.
    pub time: Option<TimeSpec>,
    /// Whether its end leaves the watermark where it is.
    pub holds_at_end: bool,
    /// Its `rate`.
    pub pacer: Option<Pacer>,
    /// The most rows in a batch.
    pub batch_size: usize,
    /// How many tasks read it.
    pub instances: usize,
    /// How many threads read ahead in each split. It is 0 where a `rate` sets the size of each read.
    pub helpers: usize,
    /// The splits that were dealt out at the start.
    pub dealt: HashSet<String>,
    /// The timed sources whose watermarks meet its own in some operator, itself included.
    pub peers: Vec<usize>,
    /// It is not read before these are open.
    pub latches: Vec<Arc<Latch>>,
    /// Where the job's source tasks are in event time.
    pub board: Arc<Board>,
}

/// Reads one task's share of a source's splits.
pub struct Reader {
    setup: Arc<SourceSetup>,
    index: usize,
    cx: SplitContext,
    time: Option<TimeSpec>,
    /// In the order of the minimum's inputs.
    splits: Vec<Tracked>,
    watermarks: Minimum,
    place_on_board: usize,
    next_discovery: Option<Duration>,
    rested_at: Duration,
    /// Where the choice among equals starts, so that each gets its turn.
    turn: usize,
    /// While it has no split at all: since when, and whether the user was told.
    vacant: Option<(Duration, bool)>,
    is_draining: bool,
    is_paused: bool,
    has_ended: bool,
}

impl Reader {
    /// Task number `index` of a source, which starts with `splits`.
    pub fn new(setup: Arc<SourceSetup>, index: usize, splits: Vec<SplitState>, cx: SplitContext) -> Self {
        setup.latches.iter().for_each(|latch| latch.watch(cx.waker.clone()));
        let mut reader = Self {
            index,
            cx,
            time: setup.time.clone(),
            splits: Vec::new(),
            watermarks: Minimum::new(NO_TIME),
            place_on_board: setup.board.join(setup.node),
            next_discovery: setup.factory.rediscover_every().map(|_| Duration::ZERO),
            rested_at: Duration::ZERO,
            turn: 0,
            vacant: None,
            is_draining: false,
            is_paused: false,
            has_ended: false,
            setup,
        };
        splits.into_iter().for_each(|split| reader.add(split));
        reader.watermarks.advance();
        reader
    }

    fn add(&mut self, state: SplitState) {
        let (split, input) = (Tracked::new(state), self.watermarks.add());
        self.watermarks.set(input, split.watermark(), false);
        self.splits.push(split);
    }

    /// Whether it has passed on all that it ever will.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Ends the input here, as if the splits had no more.
    pub(super) fn drain(&mut self) {
        self.is_draining = true;
    }

    pub(super) fn pause(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    pub(super) fn shares(&self) -> Result<Vec<Share>> {
        let shares: Result<_> = self.splits.iter().map(|split| split.snapshot()?.to_share()).collect();
        shares.with_context(|| self.label())
    }

    pub(super) fn survey(&self, elapsed: Duration) -> Vec<SplitSurvey> {
        self.splits.iter().map(|split| split.survey(self.setup.node, elapsed)).collect()
    }

    fn label(&self) -> String {
        format!("source `{}`", self.setup.name)
    }

    /// Runs one round, with the rows of one read if any split can be read.
    pub(super) fn step(&mut self, chain: &mut Chain, at: Moment) -> Result<Step> {
        if self.is_draining || (self.next_discovery.is_none() && !self.splits.iter().any(Tracked::is_reading))
        {
            let holds = self.setup.holds_at_end && !self.is_draining;
            self.setup.board.post(self.place_on_board, None, self.fastest());
            chain.finish_source_round(
                if holds { self.watermarks.current() } else { END_OF_TIME },
                false,
                at.now,
            )?;
            self.has_ended = true;
            return Ok(Step::Wait(None));
        }
        if !self.setup.latches.iter().all(|latch| latch.is_open()) {
            self.setup.board.post(self.place_on_board, None, NO_TIME);
            return Ok(Step::Wait(None));
        }
        if self.is_paused {
            return Ok(Step::Wait(None));
        }
        self.discover(at.elapsed).with_context(|| self.label())?;
        let read = self.read_paced(chain, at)?;
        let next_tick = self.keep_time(at);
        // The last real watermark gets a round of its own before the end of time.
        let watermark =
            if self.watermarks.advance() == END_OF_TIME { self.fastest() } else { self.watermarks.current() };
        let is_idle =
            (self.watermarks.is_idle() && !self.is_held()) || self.is_idle_without_splits(at.elapsed);
        chain.finish_source_round(watermark, is_idle, at.now)?;
        self.setup.board.post(self.place_on_board, self.watermarks.slowest(), self.fastest());
        let discovery = self.next_discovery.map(|due| due.saturating_sub(at.elapsed));
        Ok(read.or_after(next_tick).or_after(discovery))
    }

    fn is_held(&self) -> bool {
        self.splits.iter().all(|split| split.state.status == SplitStatus::Held)
    }

    /// A source that has yet to find a split holds the watermark back as an empty split would.
    fn is_idle_without_splits(&mut self, elapsed: Duration) -> bool {
        let Some(time) = self.time.as_ref().filter(|_| self.splits.is_empty()) else { return false };
        let (since, was_warned_of) = self.vacant.get_or_insert((elapsed, false));
        if let Some(timeout) = time.idle_timeout {
            return elapsed >= *since + timeout;
        }
        let holds_others = self.setup.board.fastest(&self.setup.peers) > NO_TIME;
        if holds_others && elapsed >= *since + HOLD_UP_WARNING && !std::mem::replace(was_warned_of, true) {
            warn_of_hold_up(&self.setup.name, "it has nothing to read");
        }
        false
    }

    fn fastest(&self) -> Timestamp {
        self.splits.iter().map(|split| split.state.generator.watermark).max().unwrap_or(NO_TIME)
    }

    fn discover(&mut self, elapsed: Duration) -> Result<()> {
        if self.next_discovery.is_none_or(|due| due > elapsed) {
            return Ok(());
        }
        let own: HashSet<_> = self.splits.iter().map(|split| split.state.name.clone()).collect();
        for name in self.setup.factory.splits(&[])? {
            let is_ours = Key::new(name.as_bytes()).hash as usize % self.setup.instances == self.index;
            if is_ours && !own.contains(&name) && !self.setup.dealt.contains(&name) {
                self.add(SplitState::new(name));
            }
        }
        self.next_discovery = self.setup.factory.rediscover_every().map(|every| elapsed + every);
        Ok(())
    }

    /// The split to read next: of those that may have records, the one furthest behind.
    fn choose(&mut self, elapsed: Duration) -> Option<usize> {
        if elapsed >= self.rested_at + RETRY_RESTING {
            self.wake_splits(elapsed);
        }
        let waiting = Some((self.place_on_board, &self.cx.waker));
        let drift = self.time.as_ref().and_then(|time| time.max_drift);
        let limit = drift.and_then(|drift| {
            Some(self.setup.board.slowest(&self.setup.peers, waiting)?.saturating_add(drift.0))
        });
        let is_near =
            |split: &&Tracked| split.is_idle || limit.is_none_or(|limit| split.watermark() <= limit);
        let may_open =
            self.splits.iter().filter(is_near).filter(|split| split.is_busy()).count() < MOST_BUSY_SPLITS;
        let is_ready = |split: &Tracked| {
            split.is_reading() && split.resting.is_none() && (may_open || split.is_open()) && is_near(&split)
        };
        self.turn += 1;
        let in_turn = (0..self.splits.len()).map(|offset| (self.turn + offset) % self.splits.len());
        in_turn
            .filter(|&index| is_ready(&self.splits[index]))
            .min_by_key(|&index| self.splits[index].watermark())
    }

    /// Has every split tried again, since any of them may be what woke the task.
    pub(super) fn wake_splits(&mut self, elapsed: Duration) {
        self.rested_at = elapsed;
        self.splits.iter_mut().for_each(|split| split.resting = None);
    }

    fn read_paced(&mut self, chain: &mut Chain, at: Moment) -> Result<Step> {
        let most = self.setup.batch_size;
        let claimed = match self.setup.pacer.as_ref().map_or(Ok(most), |pacer| pacer.claim(at.elapsed, most))
        {
            Ok(claimed) => claimed,
            Err(wait) => return Ok(Step::Wait(Some(wait))),
        };
        let (step, read) = self.read_one(chain, claimed, at)?;
        self.setup.pacer.iter().for_each(|pacer| pacer.settle(claimed, read));
        Ok(step)
    }

    /// Also returns how many records it has read.
    fn read_one(&mut self, chain: &mut Chain, max_rows: usize, at: Moment) -> Result<(Step, usize)> {
        let Some(index) = self.choose(at.elapsed) else {
            let due = self.splits.iter().filter_map(|split| split.resting?).min();
            return Ok((Step::Wait(due.map(|due| due.saturating_sub(at.elapsed))), 0));
        };
        let _busy = chain.stages()[0].metrics.busy.start();
        let (setup, is_open) = (&self.setup, self.splits[index].is_open());
        let scanner = chain.source_scanner().filter(|_| !is_open).cloned();
        let open = |state: &SplitState| -> Result<Box<dyn Split>> {
            let split = setup.factory.open(&state.name, state.position.as_deref(), &self.cx)?;
            Ok(match setup.helpers {
                0 => split,
                helpers => Box::new(Ahead::new(split, helpers, scanner, setup.batch_size)?),
            })
        };
        let batch = chain.source_batch();
        let read = self.splits[index].read(open, batch, max_rows, at.elapsed);
        let is_at_end = read.with_context(|| self.label())?;
        let count = batch.len() + batch.bad.len();
        let split = &mut self.splits[index];
        let (floor, ceiling) = (self.watermarks.current(), self.watermarks.ceiling_for(index));
        let generator = &mut split.state.generator;
        let stamper = self.time.as_mut().map(|spec| Stamper { spec, generator, floor, ceiling, now: at.now });
        chain.take_from_source(stamper, at.now)?;
        // The rows have met watermarks up to here, so that must count even if the split now rests.
        self.watermarks.set(index, split.watermark(), split.is_idle);
        self.watermarks.advance();
        let timeout = self.time.as_ref().and_then(|time| time.idle_timeout);
        if split.empty_since.zip(timeout).is_some_and(|(since, timeout)| at.elapsed >= since + timeout) {
            split.is_idle = true;
            split.state.generator.catch_up();
        }
        if is_at_end {
            split.close(if self.setup.holds_at_end { SplitStatus::Held } else { SplitStatus::Ended })?;
        }
        // A split that has reached its end for this run must not hold up those that have not.
        self.watermarks.set(index, split.watermark(), split.is_idle || is_at_end);
        Ok((Step::Busy, count))
    }

    /// Does what depends on the clocks, and returns how soon that is needed again.
    fn keep_time(&mut self, at: Moment) -> Option<Duration> {
        let time = self.time.as_ref()?;
        let all_idle = time.follow_clock && self.setup.board.slowest(&[self.setup.node], None).is_none();
        let mut soonest = None;
        let mut wake_after =
            |wait: Duration| soonest = Some(soonest.map_or(wait, |soonest: Duration| soonest.min(wait)));
        for (index, split) in self.splits.iter_mut().enumerate().filter(|(_, split)| split.is_reading()) {
            let generator = &mut split.state.generator;
            let next_tick = if all_idle && split.is_idle {
                Some(generator.follow_clock(time, at.now))
            } else {
                generator.tick(time, at.now)
            };
            next_tick.into_iter().for_each(|tick| wake_after(at.until(tick)));
            self.watermarks.set(index, split.watermark(), split.is_idle);
            // Only a read can find a split still empty, so the wait is for one that was just read.
            let Some(empty_for) =
                split.empty_since.filter(|_| split.resting.is_some()).map(|since| at.elapsed - since)
            else {
                continue;
            };
            match time.idle_timeout {
                Some(timeout) if !split.is_idle => wake_after(timeout.saturating_sub(empty_for)),
                // Another task may be the last to turn idle.
                Some(timeout) if time.follow_clock => wake_after(timeout),
                None if split.was_warned_of || time.field.is_none() || self.setup.peers.is_empty() => {}
                None if empty_for < HOLD_UP_WARNING => wake_after(HOLD_UP_WARNING - empty_for),
                None if self.setup.board.fastest(&self.setup.peers) > split.watermark() => {
                    split.was_warned_of = true;
                    let name = log::excerpt(split.state.name.as_bytes());
                    warn_of_hold_up(&self.setup.name, &format!("{name} has no new records"));
                }
                None => wake_after(HOLD_UP_WARNING),
                Some(_) => {}
            }
        }
        soonest
    }
}

fn warn_of_hold_up(source: &str, cause: &str) {
    log::warn(format_args!(
        "source `{source}` holds the watermark back: {cause}, so windows and timers wait for it. To go on without \
         it, set `sources.{source}.time.idle_timeout`"
    ));
}
