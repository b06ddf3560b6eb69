//! Lets a sink pause its job's sources, and interrupts the sink's back-off when the job ends.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmill_core::sink::JobControl;

use crate::event::{Event, Handle};

#[derive(Default)]
struct Reasons {
    is_stopping: bool,
    is_attempt_over: bool,
}

/// Ends every back-off for an unreachable server when the job or the attempt ends.
#[derive(Default)]
pub(super) struct Interrupt {
    reasons: Mutex<Reasons>,
    changed: Condvar,
}

impl Interrupt {
    pub fn note_stop(&self) {
        self.reasons.lock().is_stopping = true;
        self.changed.notify_all();
    }

    pub fn set_attempt_over(&self, is_over: bool) {
        self.reasons.lock().is_attempt_over = is_over;
        self.changed.notify_all();
    }

    /// See [`JobControl::wait`].
    pub fn wait(&self, time: Duration) -> bool {
        let goes_on = |reasons: &mut Reasons| !reasons.is_stopping && !reasons.is_attempt_over;
        let mut reasons = self.reasons.lock();
        self.changed.wait_while_for(&mut reasons, goes_on, time);
        goes_on(&mut reasons)
    }
}

pub(super) struct SinkHandle {
    pub node: usize,
    pub job: Handle,
}

impl JobControl for SinkHandle {
    fn hurry(&self) {
        self.job.send(Event::Hurry);
    }

    fn pause_sources(&self, is_paused: bool) {
        self.job.send(Event::Pause { node: self.node, is_paused });
    }

    fn wait(&self, time: Duration) -> bool {
        self.job.interrupt().wait(time)
    }
}
