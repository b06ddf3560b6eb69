//! Commits the offsets of complete checkpoints to the source's `group`, for lag monitors.

use anyhow::Result;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use wasmill_core::message::excerpt;
use wasmill_core::warn;
use wasmill_kafka::client::Probe;

use super::Spec;
use super::offsets::{self, Offsets, PartitionId};
use super::worker::Worker;

/// Takes each partition with the offset to read next.
pub(super) type Committer = Worker<(PartitionId, i64)>;

pub(super) fn committer(spec: &Spec, group: &str) -> Result<Committer> {
    let member = spec.brokers.consumer(group, &[])?;
    let failed = format!("source `{}` cannot commit to group `{}`", spec.name, excerpt(group.as_bytes()));
    Worker::spawn("kafka-group", move |inbox| {
        let mut is_failing = false;
        while let Ok(first) = inbox.recv() {
            let newest: Offsets = std::iter::once(first).chain(inbox.try_iter()).collect();
            let list = offsets::list(newest.iter().map(|(id, &next)| (id, Offset::Offset(next))));
            let committed = list.and_then(|list| member.commit(&list, CommitMode::Sync));
            let committed = committed.map_err(|error| member.classify(&error).into_error());
            if let (Err(error), false) = (&committed, is_failing) {
                warn!("{failed}, so lag monitors see old offsets; nothing is lost: {error:#}");
            }
            is_failing = committed.is_err();
            member.serve();
        }
    })
}
