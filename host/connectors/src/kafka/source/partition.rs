//! One partition as a split.

use std::cell::OnceCell;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset};
use wasmill_core::batch::{BadRecord, Batch, Origin};
use wasmill_core::error::ErrorClass;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::retry::Failure;
use wasmill_core::source::{Remaining, Split, SplitContext};
use wasmill_core::warn;
use wasmill_kafka::client::{Consumer, Observer};

use super::Spec;
use super::decode::Decoder;
use super::lease::Leases;
use super::offsets::{self, PartitionId, Position};
use super::registry::DecodeError;
use super::watch::View;

/// Records wake the task. This only serves the consumer's own reports.
const CHECK_EVERY: Option<Duration> = Some(Duration::from_millis(500));

pub(super) struct Partition {
    queue: PartitionQueue<Observer>,
    fetcher: Arc<Consumer>,
    leases: Arc<Leases>,
    cursor: Cursor,
    /// A record that waits for its schema, or for the lease on its topic.
    held: Option<OwnedMessage>,
    /// Whether the broker has said that there is nothing after the last record.
    is_caught_up: bool,
    has_warned: bool,
    may_move: bool,
    /// Until it has, the consumer's position may be left over from an earlier owner of the partition.
    has_received: bool,
}

/// Turns messages into rows, and counts them off.
struct Cursor {
    spec: Arc<Spec>,
    view: Arc<View>,
    id: PartitionId,
    position: Position,
    has_ended: bool,
    place: u32,
    metrics: Arc<NodeMetrics>,
    waker: Waker,
    decoder: Decoder,
}

impl Cursor {
    fn take(&mut self, message: &impl Message, batch: &mut Batch) -> Result<Poll<()>> {
        if let Some(end) = self.position.end.filter(|&end| message.offset() >= end) {
            self.pass_over(end);
            return Ok(Poll::Ready(()));
        }
        let origin = Origin { place: self.place, position: message.offset() as u64 };
        match self.decoder.decode(message, origin, batch, &self.waker) {
            Ok(true) => {}
            Ok(false) => self.metrics.counter("tombstones").add(1),
            Err(DecodeError::Bad(cause)) => {
                batch.bad.push(BadRecord {
                    raw: message.payload().unwrap_or_default().to_vec(),
                    origin,
                    cause,
                });
            }
            Err(DecodeError::Pending) => return Ok(Poll::Pending),
            Err(DecodeError::Fatal(cause)) => return Err(anyhow!(cause)),
        }
        self.advance(message.offset() + 1);
        Ok(Poll::Ready(()))
    }

    /// Moves past offsets that hold no record. A start may lie after the end.
    fn pass_over(&mut self, next: i64) {
        self.advance(self.position.next.map_or(next, |known| known.max(next)));
    }

    fn advance(&mut self, next: i64) {
        self.position.next = Some(next);
        self.has_ended |= self.position.end.take_if(|end| next >= *end).is_some();
    }
}

impl Partition {
    pub fn open(
        spec: Arc<Spec>,
        fetcher: Arc<Consumer>,
        leases: Arc<Leases>,
        view: Arc<View>,
        id: PartitionId,
        position: Position,
        cx: &SplitContext,
    ) -> Result<Self> {
        // The queue comes before the assignment, or the first records would go to the consumer's own.
        let mut queue = fetcher
            .split_partition_queue(&id.topic, id.number)
            .with_context(|| format!("cannot open {id}"))?;
        let waker = cx.waker.clone();
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        fetcher.incremental_assign(&offsets::list([(
            &id,
            position.next.map_or(Offset::Beginning, Offset::Offset),
        )])?)?;
        let cursor = Cursor {
            place: cx.places.add_partition(&id.to_string()),
            has_ended: position.end.is_some() && position.next == position.end,
            decoder: Decoder::new(spec.decoding.clone()),
            spec,
            view,
            id,
            position,
            metrics: cx.metrics.clone(),
            waker: cx.waker.clone(),
        };
        Ok(Self {
            queue,
            fetcher,
            leases,
            cursor,
            held: None,
            is_caught_up: false,
            has_warned: false,
            may_move: cx.may_move,
            has_received: false,
        })
    }

    fn fill(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        self.leases.check()?;
        // Only a read that finds records asks for the lease, and only once.
        let lease = OnceCell::new();
        let is_allowed = |leases: &Leases, cursor: &Cursor| {
            *lease.get_or_init(|| leases.allow(&cursor.id.topic, &cursor.waker))
        };
        if let Some(held) = &self.held {
            if !is_allowed(&self.leases, &self.cursor) {
                return Ok(Remaining::Delayed(CHECK_EVERY));
            }
            if self.cursor.take(held, batch)?.is_pending() {
                return Ok(Remaining::Delayed(None));
            }
            self.held = None;
        }
        // Tombstones fill no batch, and a long row of them must not hold up a barrier.
        for _ in 0..max_rows {
            if self.cursor.has_ended || batch.is_full(max_rows) {
                break;
            }
            let error = match self.queue.poll(Duration::ZERO) {
                None => return Ok(self.rest()),
                Some(Err(error)) => error,
                Some(Ok(message)) => {
                    self.is_caught_up = false;
                    self.has_warned = false;
                    self.has_received = true;
                    if !is_allowed(&self.leases, &self.cursor)
                        || self.cursor.take(&message, batch)?.is_pending()
                    {
                        self.held = Some(message.detach());
                        return Ok(Remaining::Delayed(CHECK_EVERY));
                    }
                    continue;
                }
            };
            self.note(&error)?;
        }
        Ok(Remaining::More)
    }

    /// Serves the consumer's own events, among which is its warning of lost records.
    fn serve(&self) -> Result<()> {
        if let Some(Ok(stray)) = self.fetcher.poll(Duration::ZERO) {
            let topic = stray.topic();
            let number = stray.partition();
            return Err(ErrorClass::Retryable.mark(anyhow!("the client has lost track of {topic}/{number}")));
        }
        Ok(())
    }

    fn rest(&self) -> Remaining {
        let is_empty = self.is_caught_up && !self.cursor.view.is_away();
        if is_empty { Remaining::Later(CHECK_EVERY) } else { Remaining::Delayed(CHECK_EVERY) }
    }

    fn note(&mut self, error: &KafkaError) -> Result<()> {
        let Cursor { spec, id, position, .. } = &self.cursor;
        if let KafkaError::PartitionEOF(_) = error {
            self.is_caught_up = true;
            self.has_received = true;
            // The last offsets may be those of transactions' markers, which are never seen.
            position.end.or_else(|| self.consumed()).into_iter().for_each(|next| self.cursor.pass_over(next));
            return Ok(());
        }
        if error.rdkafka_error_code() == Some(Code::AutoOffsetReset) {
            return Err(anyhow!(
                "{id} no longer has offset {}, where the job is: retention or a deletion has removed records that \
                 were never read, or the topic was made anew. To go on from its oldest record, set \
                 `sources.{}.on_lost_offsets = \"skip\"`",
                position.next.unwrap_or(0),
                spec.name
            ));
        }
        match self.fetcher.context().classify(error) {
            Failure::Away(error) if !std::mem::replace(&mut self.has_warned, true) => {
                warn!("source `{}` cannot read {id}, and keeps trying: {error:#}", spec.name);
            }
            Failure::Away(_) => {}
            failure => return Err(failure.into_error().context(format!("cannot read {id}"))),
        }
        Ok(())
    }

    /// The client's own position, which is also past the transactions' markers that it has dropped.
    fn consumed(&self) -> Option<i64> {
        let all = self.fetcher.position().ok()?;
        let id = &self.cursor.id;
        all.find_partition(&id.topic, id.number)?.offset().to_raw().filter(|&offset| offset >= 0)
    }
}

impl Split for Partition {
    fn read(&mut self, batch: &mut Batch, max_rows: usize) -> Result<Remaining> {
        let remaining = self.fill(batch, max_rows)?;
        self.serve()?;
        let Cursor { view, id, position, has_ended, .. } = &self.cursor;
        position.next.into_iter().for_each(|next| view.note_position(id, next));
        Ok(if *has_ended { Remaining::End } else { remaining })
    }

    fn position(&self) -> Result<Vec<u8>> {
        let mut position = self.cursor.position.clone();
        if self.cursor.has_ended {
            position.end = None;
        } else if self.held.is_none() && self.has_received {
            let consumed = self.consumed().map(|consumed| consumed.min(position.end.unwrap_or(i64::MAX)));
            position.next = consumed.or(position.next);
        }
        position.encode()
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        if self.may_move {
            self.cursor.view.forget(&self.cursor.id);
        }
        // It only stops the fetching, which the consumer's own end does too.
        let _ = offsets::list([(&self.cursor.id, Offset::Invalid)])
            .and_then(|own| self.fetcher.incremental_unassign(&own));
    }
}
