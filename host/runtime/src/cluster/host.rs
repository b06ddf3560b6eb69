//! One host: starts and ends partitions as the group assigns them, and follows the journal.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tracing::info;
use wasmill_core::retry::Failure;
use wasmill_kafka::group::{Group, Rebalance, Recency};

use super::Cluster;
use super::admission::Admission;
use super::assignment::Assignment;
use super::folder::Folder;
use super::journal::{Entry, Journal};
use super::mirror::Mirror;
use super::pointer::{Pointer, SendState};
use super::savepoint_queue::SavepointQueue;
use super::shared::{Directives, Order, Shared};
use crate::event::Event;
use crate::threads::comes_true_within;
use crate::{Job, Outcome, Request, StartOptions};

const TICK: Duration = Duration::from_millis(50);
/// How long a partition gets for its last commit. Past it, the next owner does that work again.
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(20);
/// How long the host waits for its threads and for the brokers when it ends.
const END_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_FOR_END_EVERY: Duration = Duration::from_millis(250);
const TRIM_EVERY: Duration = Duration::from_secs(10);

/// Takes part in the job until it is finished, this host is told to stop, or a failure does not pass.
pub fn run(job: &Job, cluster: &Cluster, options: &StartOptions) -> Result<Outcome> {
    let pipeline = &job.pipeline;
    let root = pipeline.settings.checkpoint.storage.clone().context("a cluster needs a `checkpoint.dir`")?;
    let folder = Folder::list(root.clone())?;
    let group = Arc::new(Group::new(cluster.brokers.clone(), &cluster.group)?);
    let mirror = Mirror::open(&pipeline.settings.state.dir, &cluster.group)?;
    let journal = Journal::open(group.clone(), cluster).map_err(Failure::into_error);
    let mut journal =
        journal.with_context(|| format!("cannot use Kafka at {}", cluster.brokers.addresses))?;
    let admission = Admission { pipeline, cluster, options, group: &group, folder: &folder };
    let Some(run_spec) = admission.enter(&mut journal)? else { return Ok(Outcome::AlreadyFinished) };
    let stages = run_spec.cut(&pipeline.plan, &cluster.group);
    let all = stages.all_in_kafka();
    // A partition reports what is wrong with its pointer.
    if Pointer::fetch(&group, &all, Recency::SoFar).is_ok_and(|pointers| are_finished(&pointers)) {
        return Ok(Outcome::AlreadyFinished);
    }
    info!("joining group `{}`, whose run {} has {} partitions", cluster.group, run_spec.run, all.len());
    let stopped = journal.state.stopped;
    let shared = Arc::new(Shared {
        pipeline: pipeline.clone(),
        cluster: cluster.clone(),
        member: group.join(&stages.topics, cluster.session_timeout)?,
        run_spec,
        stages,
        group,
        root,
        mirror,
        metrics: job.metrics.clone(),
        clock: job.clock.clone(),
        job: job.inbox.handle(),
        directives: Mutex::new(Directives::of(&journal.state)),
        journal: Mutex::new(journal),
        commits: Default::default(),
    });
    let mut host = Host {
        assignment: Assignment::new(shared.clone()),
        savepoints: SavepointQueue::new(shared.clone()),
        shared,
        stopped,
        unconfirmed: None,
        leaving_since: None,
        looked_at: Duration::ZERO,
        trimmed_at: job.clock.elapsed(),
    };
    let outcome = host.serve(job);
    host.leave(&outcome);
    outcome
}

fn are_finished(pointers: &[Option<Pointer>]) -> bool {
    pointers.iter().all(|pointer| pointer.as_ref().is_some_and(|it| it.send_state == SendState::Finished))
}

/// What the brokers could not be asked is asked again later.
fn unless_away<T>(result: Result<T, Failure>) -> Result<Option<T>> {
    match result {
        Err(Failure::Away(_)) => Ok(None),
        other => other.map(Some).map_err(Failure::into_error),
    }
}

struct Host {
    shared: Arc<Shared>,
    assignment: Assignment,
    savepoints: SavepointQueue,
    /// The last halt that had stopped all hosts before this one came.
    stopped: u64,
    /// The rebalance whose partitions are being handed over, and since when.
    unconfirmed: Option<(Rebalance, Duration)>,
    leaving_since: Option<Duration>,
    looked_at: Duration,
    trimmed_at: Duration,
}

impl Host {
    fn serve(&mut self, job: &Job) -> Result<Outcome> {
        loop {
            while let Ok(event) = job.inbox.next(Some(Duration::ZERO)) {
                if let Event::Request(request) = event {
                    self.take_request(request)?;
                }
            }
            self.follow_journal()?;
            self.follow_group()?;
            self.assignment.reap()?;
            self.assignment.show();
            if self.savepoints.poll() {
                self.begin_to_leave();
            }
            let now = self.shared.clock.elapsed();
            if let Some(since) = self.leaving_since {
                if self.assignment.have_ended(Order::Work) && self.savepoints.are_done() {
                    return Ok(Outcome::Stopped);
                } else if now >= since + HAND_OVER_PATIENCE {
                    bail!(
                        "this host could not commit within {}s of being told to stop; its partitions resume from their \
                         last commits",
                        HAND_OVER_PATIENCE.as_secs()
                    );
                }
            } else if self.is_finished(now)? {
                return Ok(Outcome::Finished);
            }
            if now >= self.trimmed_at + TRIM_EVERY {
                self.trimmed_at = now;
                self.assignment.trim();
            }
        }
    }

    fn take_request(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Stop { drain: false, savepoint: None } => self.begin_to_leave(),
            Request::Stop { drain: false, savepoint: Some(savepoint) } => {
                self.savepoints.save(savepoint, true)
            }
            Request::Stop { drain: true, savepoint } => {
                let drain = Entry::Drain { run: self.shared.run_spec.run.clone() };
                self.shared.journal.lock().append(&drain)?;
                savepoint.into_iter().for_each(|savepoint| self.savepoints.save(savepoint, false));
            }
            Request::Savepoint(savepoint) => self.savepoints.save(savepoint, false),
            // It is refused before it gets here.
            Request::Upgrade(_) => {}
        }
        Ok(())
    }

    fn begin_to_leave(&mut self) {
        self.leaving_since.get_or_insert(self.shared.clock.elapsed());
        self.shared.job.live().note_stopping();
        self.savepoints.cancel();
        self.assignment.order_all(Order::HandOver);
    }

    fn follow_journal(&mut self) -> Result<()> {
        let Some(mut journal) = self.shared.journal.try_lock() else { return Ok(()) };
        journal.poll()?;
        let state = journal.state.clone();
        drop(journal);
        if state.run() != Some(&self.shared.run_spec.run) {
            let group = &self.shared.cluster.group;
            bail!("another host has begun a new run of group `{group}`, so this one stops");
        }
        if state.stopped > self.stopped && self.leaving_since.is_none() {
            info!("stopping, as all hosts were told to");
            self.begin_to_leave();
        }
        let directives = Directives::of(&state);
        if std::mem::replace(&mut *self.shared.directives.lock(), directives) != directives {
            self.assignment.order_all(Order::Work);
        }
        unless_away(self.savepoints.watch_halt(state.halt)).map(drop)
    }

    fn follow_group(&mut self) -> Result<()> {
        let member = &self.shared.member;
        let now = self.shared.clock.elapsed();
        let wait = if self.unconfirmed.is_some() { TICK / 10 } else { TICK };
        let rebalance = unless_away(member.poll(wait)).with_context(|| {
            format!("cannot join group `{}` with this `session_timeout`", self.shared.cluster.group)
        })?;
        if let Some(rebalance) = rebalance.flatten() {
            match &rebalance {
                Rebalance::Given(_) if self.leaving_since.is_some() => {}
                Rebalance::Given(partitions) => self.assignment.take(partitions)?,
                Rebalance::Taken(partitions) => self.assignment.give_up(partitions, Order::HandOver),
                Rebalance::Lost(partitions) => self.assignment.give_up(partitions, Order::Abandon),
            }
            self.unconfirmed = Some((rebalance, now));
        }
        let is_settled = |(rebalance, since): &mut (Rebalance, Duration)| {
            !matches!(rebalance, Rebalance::Taken(_))
                || self.assignment.have_ended(Order::HandOver)
                || now >= *since + HAND_OVER_PATIENCE
                || member.is_lost()
        };
        let Some((rebalance, _)) = self.unconfirmed.take_if(is_settled) else { return Ok(()) };
        if let Rebalance::Taken(partitions) | Rebalance::Lost(partitions) = &rebalance {
            self.assignment.forget(partitions);
        }
        member.confirm(&rebalance)
    }

    /// A host stays until every partition has finished, in case it has to take one over.
    fn is_finished(&mut self, now: Duration) -> Result<bool> {
        if now < self.looked_at + LOOK_FOR_END_EVERY
            || !self.assignment.have_ended(Order::Work)
            || !self.savepoints.are_done()
        {
            return Ok(false);
        }
        self.looked_at = now;
        Ok(unless_away(self.shared.pointers())?.is_some_and(|pointers| are_finished(&pointers)))
    }

    /// Leaves the group, so that the others need not wait for this host's session to end.
    fn leave(mut self, outcome: &Result<Outcome>) {
        self.savepoints.cancel();
        self.assignment.order_all(Order::Abandon);
        comes_true_within(END_PATIENCE, || self.assignment.are_quiet() && self.savepoints.are_quiet());
        if let Ok(Outcome::Finished) = outcome {
            self.assignment.trim();
            self.shared.mirror.remove();
        }
        // The process is about to end, and a group that is not told finds out by itself.
        self.unconfirmed.take().iter().for_each(|(rebalance, _)| drop(self.shared.member.confirm(rebalance)));
        let closing = std::thread::spawn(move || drop(self));
        comes_true_within(END_PATIENCE, || closing.is_finished());
    }
}
