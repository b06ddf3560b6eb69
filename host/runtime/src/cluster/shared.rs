//! The state that one host's threads share, and the handle through which the host controls a partition.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmill_core::clock::Clock;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::retry::Failure;
use wasmill_core::storage::Storage;
use wasmill_kafka::group::{Group, Member, Recency};

use super::Cluster;
use super::journal::{Journal, JournalState};
use super::mirror::Mirror;
use super::pointer::Pointer;
use super::run_spec::RunSpec;
use super::stages::Stages;
use crate::ownership::OwnedPartition;
use crate::task::TaskHandle;
use crate::threads::Alarm;
use crate::{Handle, Pipeline};

pub(super) struct Shared {
    pub pipeline: Pipeline,
    pub cluster: Cluster,
    pub run_spec: Arc<RunSpec>,
    pub stages: Stages,
    pub group: Arc<Group>,
    pub member: Member,
    pub journal: Mutex<Journal>,
    /// `checkpoint.dir`.
    pub root: Arc<dyn Storage>,
    pub mirror: Mirror,
    pub metrics: Vec<Arc<NodeMetrics>>,
    pub clock: Arc<dyn Clock>,
    pub job: Handle,
    pub directives: Mutex<Directives>,
    /// Numbers the commits of all its partitions, for monitoring.
    pub commits: AtomicU64,
}

impl Shared {
    /// Every partition's pointer, in the order of [`Stages::all`]. A commit that is under way is left out,
    /// which cannot hide a change in a partition that is finished or stands still.
    pub fn pointers(&self) -> Result<Vec<Option<Pointer>>, Failure> {
        Pointer::fetch(&self.group, &self.stages.all_in_kafka(), Recency::SoFar)
    }
}

/// What the journal asks of every partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Directives {
    pub is_draining: bool,
    pub halt: Option<u64>,
    pub released: u64,
}

impl Directives {
    pub fn of(state: &JournalState) -> Self {
        let halt = state.halt.as_ref().map(|halt| halt.id);
        Self { is_draining: state.drains_now(), halt, released: state.released }
    }
}

/// What a host asks of one partition. It only ever moves down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    #[default]
    Work,
    /// Commit once more, and end.
    HandOver,
    /// End, and commit nothing more.
    Abandon,
}

/// The status that a partition reports to its host.
#[derive(Default)]
pub(super) struct PartitionReport {
    pub status: OwnedPartition,
    pub task_handle: Weak<TaskHandle>,
    /// Its topic's records before this are no longer needed.
    pub committed_offset: i64,
    pub restarts: u64,
}

/// Carries a host's orders to one of its partitions, and the partition's report back.
#[derive(Default)]
pub(super) struct PartitionHandle {
    order: Mutex<Order>,
    order_changed: Condvar,
    pub alarm: Arc<Alarm>,
    pub report: Mutex<PartitionReport>,
}

impl PartitionHandle {
    pub fn new(status: OwnedPartition) -> Self {
        Self { report: Mutex::new(PartitionReport { status, ..Default::default() }), ..Self::default() }
    }

    pub fn order(&self) -> Order {
        *self.order.lock()
    }

    pub fn give(&self, order: Order) {
        let mut own = self.order.lock();
        *own = order.max(*own);
        self.order_changed.notify_all();
        self.waker().wake();
    }

    /// Wakes the partition's thread.
    pub fn waker(&self) -> Waker {
        self.alarm.clone().into()
    }

    /// Sleeps, and returns `false` as soon as the order is `last` or beyond it.
    pub fn rest(&self, time: Duration, last: Order) -> bool {
        let mut order = self.order.lock();
        self.order_changed.wait_while_for(&mut order, |order| *order < last, time);
        *order < last
    }
}
