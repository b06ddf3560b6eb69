//! Joins a host to its group's current run, or begins a new run.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tracing::info;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::Saved;
use wasmill_core::message::{counted, excerpt};
use wasmill_core::retry::Failure;
use wasmill_core::sink::{Start, WriteAheadLog};
use wasmill_core::warn;
use wasmill_kafka::group::{Group, Recency, TopicPartition};

use super::Cluster;
use super::folder::{self, Folder};
use super::journal::{Entry, Journal};
use super::pointer::Pointer;
use super::run_spec::{RunSpec, StartSavepoint};
use super::stages::topic_name;
use crate::node::Part;
use crate::restore_point::{Loaded, RestorePoint};
use crate::{Pipeline, StartOptions, unique_name};

pub(super) struct Admission<'a> {
    pub pipeline: &'a Pipeline,
    pub cluster: &'a Cluster,
    pub options: &'a StartOptions,
    pub group: &'a Group,
    /// Listed before the journal is read, so that a run which it shows is in the journal.
    pub folder: &'a Folder,
}

fn identity(saved: &Saved) -> String {
    let checkpoint = &saved.checkpoint;
    format!("{}-{}-{:016x}", checkpoint.run, checkpoint.barrier, checkpoint.operator_state.checksum)
}

impl Admission<'_> {
    /// The run that this host is to take part in, once its topics are there. `None` if it was to start
    /// from a job that had finished.
    pub fn enter(&self, journal: &mut Journal) -> Result<Option<Arc<RunSpec>>> {
        let from = self.options.from.as_deref().map(Saved::open).transpose()?;
        if from.as_ref().is_some_and(|saved| saved.checkpoint.finished) {
            return Ok(None);
        }
        let old = journal.state.run_spec.clone();
        let wanted = from.as_ref().map(identity);
        // Every host may be given the same `--from`, at each of its starts.
        let is_wanted = |run_spec: &RunSpec| {
            wanted.is_none() || wanted == run_spec.from.as_ref().map(|it| it.identity.clone())
        };
        if self.options.fresh || !old.as_deref().is_some_and(is_wanted) {
            let begun = self.begin(journal, from);
            journal.catch_up()?;
            // Whatever was in the way may have been another host that began the run first.
            if journal.state.run_spec == old {
                begun?;
            }
        }
        let run_spec = journal.state.run_spec.clone().filter(|run_spec| is_wanted(run_spec));
        let run_spec = run_spec.context("another host has just begun a run from somewhere else")?;
        self.join(&run_spec).map(|()| Some(run_spec))
    }

    fn join(&self, run_spec: &RunSpec) -> Result<()> {
        let Cluster { group, partitions, replication_factor, .. } = self.cluster;
        let conflicts = run_spec.conflicts(self.pipeline, *partitions);
        if !conflicts.is_empty() {
            bail_usage!(
                "this host would misread the state of group `{group}`:\n  {}\n  Undo that, or run `wasmill stop \
                 --savepoint` with the old manifest and start the new one from that with `--from`.",
                conflicts.join("\n  ")
            );
        }
        if !self.options.drop_state.is_empty() && self.options.from.is_none() {
            bail_usage!(
                "in a cluster `--drop-state` needs `--from`, since all partitions must drop it together"
            );
        }
        self.folder.enter(group, run_spec)?;
        let log = &WriteAheadLog::default();
        let start = Start {
            run: &run_spec.run,
            branch: "",
            overwrite_all: false,
            checkpoint: 0,
            anew: true,
            overwrite: false,
            log,
        };
        self.pipeline.check_servers(|_| start)?;
        for (name, stage) in &run_spec.stages {
            let topic = topic_name(group, &run_spec.run, name);
            self.group.ensure_topic(&topic, stage.partitions, *replication_factor)?;
        }
        Ok(())
    }

    fn begin(&self, journal: &mut Journal, from: Option<Saved>) -> Result<()> {
        let old = journal.state.run_spec.clone();
        match &old {
            Some(old) => self.check_replaceable(old, from.as_ref())?,
            None if self.options.fresh || from.is_some() => {}
            None => self.check_unused()?,
        }
        let run_spec = self.new_run_spec(from.clone())?;
        let root = self.folder.storage();
        if let Some(saved) = &from {
            info!("starting from {}", saved.place());
            saved.save_to(&*folder::start_of(root, &run_spec.run)?)?;
        }
        self.folder.announce(&run_spec.run)?;
        let replaces = old.as_ref().map(|old| old.run.clone());
        let entry = Entry::Begin { replaces, run_spec: Box::new(run_spec.clone()) };
        journal.append(&entry)?;
        let removed = match &old {
            _ if journal.state.run() != Some(&run_spec.run) => {
                folder::empty(&*folder::start_of(root, &run_spec.run)?)
            }
            Some(old) => self.remove(old),
            None => Ok(()),
        };
        removed.unwrap_or_else(|error| warn!("cannot remove what an earlier run left: {error:#}"));
        Ok(())
    }

    fn remove(&self, old: &RunSpec) -> Result<()> {
        let topics: Vec<_> =
            old.stages.keys().map(|name| topic_name(&self.cluster.group, &old.run, name)).collect();
        self.folder.clear(old)?;
        Ok(self.group.delete_topics(&topics)?)
    }

    /// A group with no run starts empty only if the folder shows no earlier one.
    fn check_unused(&self) -> Result<()> {
        let place = self.folder.storage().locate("");
        let own = &self.cluster.group;
        let way_out = "Start from a savepoint with `--from`, or over with `--fresh`";
        match (self.folder.groups().next(), self.folder.newest_checkpoint()) {
            (Some(_), _) if self.folder.groups().any(|group| group == own) => Err(anyhow!(
                "{place} holds the state of group `{own}`, but the topic `{}` that leads to it is gone or empty. Are \
                 these the right `cluster.brokers`? {way_out}",
                Journal::topic(self.cluster)
            )),
            (Some(other), _) => bail_usage!(
                "{place} holds the state of group `{}`, not `{own}`. {way_out}",
                excerpt(other.as_bytes())
            ),
            (None, Some(_)) => bail_usage!("{place} holds the checkpoints of a single host. {way_out}"),
            (None, None) => Ok(()),
        }
    }

    fn check_replaceable(&self, old: &RunSpec, from: Option<&Saved>) -> Result<()> {
        let Cluster { group, session_timeout, .. } = self.cluster;
        let members = self.group.members()?;
        if members > 0 {
            bail_usage!(
                "group `{group}` has {} at work, so its run cannot be replaced. Stop them first, or leave out `--fresh` \
                 and `--from` to join them. A host that was killed counts for {} s more",
                counted(members as u64, "host"),
                session_timeout.as_secs()
            );
        }
        let Some(saved) = from.filter(|_| !self.options.overwrite) else { return Ok(()) };
        let partitions = old.stages.iter().flat_map(|(name, stage)| {
            let topic = topic_name(group, &old.run, name);
            (0..stage.partitions).map(move |index| TopicPartition { topic: topic.clone(), index })
        });
        let pointers = Pointer::fetch(self.group, &partitions.collect::<Vec<_>>(), Recency::Settled);
        let has_gone_on = |pointer: &Option<Pointer>| {
            pointer.as_ref().is_none_or(|it| it.released >= saved.checkpoint.barrier)
        };
        match pointers {
            Err(Failure::Away(error)) => Err(error),
            Ok(pointers) if saved.checkpoint.run == old.run && !pointers.iter().any(has_gone_on) => Ok(()),
            _ => bail_usage!(
                "the cluster may have gone on since {}, and would then write that output again. Start from a newer \
                 savepoint, or accept the repeats with `--overwrite`",
                saved.place()
            ),
        }
    }

    fn new_run_spec(&self, from: Option<Saved>) -> Result<RunSpec> {
        let pipeline = self.pipeline;
        let run = unique_name();
        let drops = &self.options.drop_state;
        let start_savepoint =
            from.as_ref().map(|saved| StartSavepoint { identity: identity(saved), drops: drops.clone() });
        let restore_point =
            RestorePoint::new(pipeline, from.map(Loaded::new).transpose()?, Some(drops), &run)?;
        let mut splits = BTreeMap::new();
        for (id, node) in pipeline.plan.nodes.iter().enumerate() {
            if restore_point.versions[id].is_some() {
                bail_usage!(
                    "{node} runs a component that `wasmill upgrade` gave it; name that in the manifest, since a \
                     cluster runs no other"
                );
            }
            if !restore_point.logs[id].files.is_empty() {
                bail_usage!(
                    "{node} has records in that checkpoint that may not have been sent; resume it on one host, and \
                     move it with `wasmill stop --savepoint`"
                );
            }
            if let Part::Source(_) = pipeline.parts[id] {
                splits.insert(node.name.clone(), restore_point.splits[id].clone());
            }
        }
        pipeline.check_servers(|sink| restore_point.start(sink, self.options.overwrite))?;
        let run_spec = RunSpec {
            run,
            partitions: self.cluster.partitions,
            key_groups: restore_point.key_groups,
            splits,
            stages: BTreeMap::new(),
            operators: BTreeMap::new(),
            from: start_savepoint,
            supersedes: self.folder.newest_checkpoint().cloned(),
        };
        Ok(run_spec.describing(pipeline, &restore_point.schemas(pipeline)))
    }
}
