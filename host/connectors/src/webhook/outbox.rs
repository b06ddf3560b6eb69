//! The webhook's side of its dispatcher: which request is next, and what an answer means for it.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use reqwest::StatusCode;
use wasmill_core::metrics::BacklogPart;
use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkContext;

use super::queue::Queue;
use super::request::Request;
use super::target::Target;
use crate::base::http::{Answer, Call, ConcurrencyLimit, Work};
use crate::base::link::Server;
use crate::base::staged::Settings;

/// For how many times the `timeout` the server may be at work on a request of an earlier attempt.
const CONFLICT_TIMEOUTS: u32 = 6;
const LEAST_CONFLICT_TIME: Duration = Duration::from_secs(10);

/// The final answer to a request.
pub enum FinalAnswer {
    /// It was accepted, or its one record is skipped.
    Done,
    Refused,
}

/// The requests that have no final answer yet.
pub struct Outbox {
    pub queue: Queue,
    pub final_answers: Vec<(Range<u64>, FinalAnswer)>,
    target: Arc<Target>,
    settings: Settings,
    cx: Arc<SinkContext>,
    /// Whether the requests are a log's. Their [`FinalAnswer`]s are then kept, and a refused batch waits for
    /// the owner to halve it.
    is_logged: bool,
    first_conflict_at: Option<Instant>,
    /// Counts the records that are no log's.
    shown: BacklogPart,
}

impl Outbox {
    /// An empty one.
    pub fn new(target: Arc<Target>, settings: Settings, cx: Arc<SinkContext>, is_logged: bool) -> Self {
        let (queue, final_answers) = Default::default();
        let shown = cx.metrics.backlog.join();
        Self { shown, queue, final_answers, target, settings, cx, is_logged, first_conflict_at: None }
    }

    /// Queues a request that is no log's.
    pub fn push_unlogged(&mut self, request: Request) {
        self.shown.lock().note_due(request.records.len() as u64);
        self.queue.push(request);
    }

    /// Whether the server would get through the queue in a fraction of a second.
    pub fn has_room(&self, concurrency: &ConcurrencyLimit) -> bool {
        let rounds = concurrency.rounds();
        self.queue.len() < concurrency.limit() * rounds
            && self.queue.longest_key() < rounds
            && self.queue.bytes() < self.settings.max_staged
    }

    /// Reads the statuses whose meaning depends on the request.
    fn classify(&mut self, id: u64, answer: Answer) -> Result<(), Failure> {
        let request = self.queue.get(id);
        // A 404 may be about one record if that has chosen the URL.
        let is_absent = answer.is_not_found() && self.target.endpoint.url.has_fields();
        let outcome = match answer.outcome {
            Err(failure) if answer.status == Some(StatusCode::CONFLICT) => {
                return Err(self.classify_conflict(id, failure.into_error()));
            }
            Err(_) if is_absent && self.target.deletes(request) => Ok(()),
            Err(failure) if is_absent => Err(Failure::Refused(failure.into_error())),
            outcome => outcome.map(drop),
        };
        request.is_in_doubt = matches!(outcome, Err(Failure::Away(_)));
        outcome
    }

    /// Tells a 409 that refuses a request from one that says that its key is in progress.
    fn classify_conflict(&mut self, id: u64, conflict: anyhow::Error) -> Failure {
        let Request { is_in_doubt, is_restored, .. } = *self.queue.get(id);
        if !is_in_doubt && !is_restored {
            return Failure::Refused(conflict);
        }
        let endpoint = &self.target.endpoint;
        let patience = LEAST_CONFLICT_TIME.max(endpoint.timeout.0.saturating_mul(CONFLICT_TIMEOUTS));
        if is_in_doubt || self.first_conflict_at.get_or_insert_with(Instant::now).elapsed() < patience {
            return Failure::Away(conflict);
        }
        if self.settings.skips_refused() {
            return Failure::Refused(conflict);
        }
        Failure::Fatal(anyhow!(
            "for {} s {} has not taken a request that an earlier run may have sent: {conflict:#}\n  Nothing is \
             lost. If it is still at work on that, run again later. If it refuses records so, skip them with \
             `sinks.{}.on_refusal = \"skip\"`.",
            patience.as_secs(),
            endpoint.describe(),
            self.cx.name
        ))
    }
}

impl Work for Outbox {
    const ROLE: &str = "sink";

    fn take(&mut self) -> Option<(u64, Result<Call, Failure>)> {
        let id = self.queue.take()?;
        Some((id, self.target.call(self.queue.get(id))))
    }

    fn put_back(&mut self, id: u64) {
        self.queue.put_back(id);
    }

    fn conclude(&mut self, id: u64, answer: Answer) -> Result<(), Failure> {
        let outcome = self.classify(id, answer);
        let request = self.queue.get(id);
        let numbers = request.numbers();
        let (final_answer, result) = match outcome {
            Ok(()) => (FinalAnswer::Done, Ok(())),
            Err(Failure::Refused(_)) if request.records.len() > 1 => (FinalAnswer::Refused, Ok(())),
            Err(Failure::Refused(why)) => {
                let server = self.target.endpoint.describe();
                let skipped = self.settings.skip(&self.cx, &server, &request.records[0].json, &why);
                (if skipped.is_ok() { FinalAnswer::Done } else { FinalAnswer::Refused }, skipped)
            }
            Err(failure) => return Err(failure),
        };
        match final_answer {
            FinalAnswer::Done => {
                self.queue.finish(id);
                if !self.is_logged {
                    self.shown.lock().note_delivered(numbers.end - numbers.start);
                }
            }
            FinalAnswer::Refused if result.is_ok() && !self.is_logged => self.queue.halve(id),
            FinalAnswer::Refused => {}
        }
        self.final_answers.extend(self.is_logged.then_some((numbers, final_answer)));
        Ok(result?)
    }

    fn has_news(&self, concurrency: &ConcurrencyLimit) -> bool {
        self.has_room(concurrency)
    }
}
