//! Copies a running operator's state into a temporary checkpoint, which commits nothing.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use wasmill_core::checkpoint::{CheckpointBuilder, InstanceSnapshot, Saved};
use wasmill_core::error::Mark;
use wasmill_core::source::Places;
use wasmill_core::state::{Format, StoredFile};
use wasmill_core::storage::{Content, FolderStorage, MemoryStorage, Storage};
use wasmill_core::time::Millis;

use crate::task::{Capture, StateScope, TaskHandle, TaskRequest};
use crate::{Live, Outline, Phase};

/// A copy of an instance's state that has been requested and not yet received.
pub struct PendingCopy {
    node: usize,
    index: usize,
    instances: usize,
    reply: Receiver<(InstanceSnapshot, Arc<Places>)>,
}

/// One instance's state.
pub struct Copied {
    /// A checkpoint of that one instance of that one node.
    pub saved: Saved,
    /// The names behind the origins of its rows.
    pub places: Arc<Places>,
    /// Holds the files, if they are on disk.
    _folder: Option<Box<dyn Send>>,
}

impl Outline {
    /// The index in the plan of the node that a user has named.
    pub fn node(&self, name: &str) -> Result<usize> {
        self.plan.find(name).usage()
    }
}

impl Live {
    /// The job's outline, once it has tasks to ask. The error is retryable.
    pub fn running(&self) -> Result<&Outline> {
        let phase = self.phase();
        let outline = self.outline().filter(|_| phase == Phase::Running);
        outline.with_context(|| format!("the job is {phase}")).retryable()
    }

    /// Asks the instance of `node` behind `task_handle`, which is one of `instances`, for its state.
    pub fn ask_for_copy(
        node: usize,
        (task_handle, instances): (&TaskHandle, usize),
        part: StateScope,
        capture: Weak<Capture>,
    ) -> PendingCopy {
        let (sender, reply) = mpsc::channel();
        task_handle.send(TaskRequest::Copy { node, part, capture, reply: sender });
        PendingCopy { node, index: task_handle.index, instances, reply }
    }

    /// Waits for the state, and writes it out on this thread.
    pub fn receive(&self, pending_copy: PendingCopy, patience: Duration) -> Result<Copied> {
        let PendingCopy { node: id, index, instances, reply } = pending_copy;
        let outline = self.outline().context("the job has not started")?;
        let node = &outline.plan.nodes[id];
        let unanswered = |why| match why {
            RecvTimeoutError::Timeout => {
                anyhow!("{node} did not answer within {}; it is stalled", Millis(patience.as_millis() as i64))
            }
            RecvTimeoutError::Disconnected => anyhow!("{node} is stalled or has stopped"),
        };
        let (snapshot, places) = reply.recv_timeout(patience).map_err(unanswered).retryable()?;
        let is_on_disk = snapshot.keyed.as_ref().is_some_and(|keyed| keyed.format == Format::RocksDb);
        let folder = if is_on_disk { outline.backend.scratch()? } else { None };
        let storage: Arc<dyn Storage> = match &folder {
            Some(folder) => Arc::new(FolderStorage::new(folder.join("copy"))),
            None => Arc::new(MemoryStorage::default()),
        };
        let put = |name: &str, content: Content<'_>| StoredFile::store(&*storage, name, content);
        let mut builder = CheckpointBuilder::new("", 0, self.key_groups());
        builder.add(node, &self.schema(id), (index, instances), &snapshot, put)?;
        let checkpoint = builder
            .build(outline.clock.now(), false, |bytes| put("shares", &mut |out| Ok(out.write_all(bytes)?)))?;
        let _folder = folder.map(|folder| Box::new(folder) as _);
        Ok(Copied { saved: Saved { storage, name: String::new(), checkpoint }, places, _folder })
    }
}
