//! Refuses the settings that a cluster does not support, when the manifest is checked.

use std::collections::BTreeSet;

use wasmill_core::manifest::{Problems, Table};
use wasmill_core::plan::{Node, Plan, Routing};
use wasmill_core::sink::InCluster;
use wasmill_core::watermark::TimeSpec;

use super::Cluster;
use crate::{Checkpointing, Guarantee, Part};

/// Reports each setting and node that cannot keep its promise in a cluster.
pub fn check(
    (cluster, checkpoint): (&Cluster, &Checkpointing),
    (plan, parts, times): (&Plan, &[Option<Part>], &[Option<TimeSpec>]),
    root: &Table<'_>,
    problems: &Problems,
) {
    if let Some(why) = objection_to_checkpoints(cluster, checkpoint) {
        let table = if root.has("checkpoint") { "checkpoint" } else { "cluster" };
        problems.add(&root.location(table), why);
    }
    for ((node, part), time) in plan.nodes.iter().zip(parts).zip(times) {
        for why in conflicts(cluster, node, part.as_ref(), time.as_ref()) {
            problems.add(&node.location, format!("{node} cannot run in a cluster: {why}"));
        }
    }
}

fn objection_to_checkpoints(cluster: &Cluster, checkpoint: &Checkpointing) -> Option<String> {
    let needs = "a host takes a partition's state over from `checkpoint.dir`, so a cluster needs";
    let Some(storage) = &checkpoint.storage else {
        return Some(format!("{needs} an s3:// URL there, or a folder that all hosts share"));
    };
    let place = storage.locate("");
    if storage.within("any").is_none() {
        Some(format!("{needs} an s3:// URL or a shared folder there, and cannot use {place}"))
    } else if !place.starts_with("s3://") && !cluster.has_shared_folder {
        Some(format!(
            "{needs} one that all hosts reach, and {place} is a folder of this machine. Use an s3:// URL, or set \
             `cluster.shared_folder = true` if every host mounts the same folder there"
        ))
    } else if checkpoint.savepoints.is_some() {
        Some("a cluster takes no savepoints on a schedule; leave `checkpoint.savepoints` out, and run `wasmill savepoint` from a timer".to_owned())
    } else if checkpoint.guarantee == Guarantee::AtMostOnce {
        Some("a cluster cannot withhold rows for `guarantee = \"at-most-once\"`; leave it out".to_owned())
    } else {
        None
    }
}

fn conflicts(cluster: &Cluster, node: &Node, part: Option<&Part>, time: Option<&TimeSpec>) -> Vec<String> {
    let mut found = Vec::new();
    let mut add = |is_so: bool, why: &str| found.extend(is_so.then(|| why.to_owned()));
    match part {
        Some(Part::Source(source)) => {
            let local = format!(
                "a `{}` source is local to one host, so no other could take it over; send its records to a Kafka \
                 topic and read that",
                node.kind
            );
            add(node.kind != "kafka", &local);
            add(
                source.holds_at_end,
                "its hosts would wait for ever under `on_end = \"hold\"`; leave that out",
            );
        }
        Some(Part::Sink(sink)) => match sink.in_cluster() {
            InCluster::Direct => {}
            InCluster::Topic(topic, _) => add(
                addresses(&topic.brokers) != addresses(&cluster.brokers.addresses),
                "a transaction cannot span two Kafka clusters; give it the `brokers` of `[cluster]`, or accept \
                 repeats with `delivery = \"immediate\"`",
            ),
            InCluster::Refused(why) if node.kind == "kafka" => add(true, &why),
            InCluster::Refused(why) if node.kind == "file" => {
                add(true, &format!("{why}. Write to a topic, and have a job on one host copy that to files"));
            }
            InCluster::Refused(why) => {
                let fix = "Write to a topic, or accept repeats with `delivery = \"immediate\"`";
                add(true, &format!("{why}. {fix}"));
            }
        },
        Some(Part::Operator(_)) | None => {}
    }
    add(
        time.is_some_and(|time| time.max_drift.is_some()),
        "one host cannot hold a split back for another's, as `max_drift` needs; leave that out",
    );
    add(
        time.is_some_and(|time| !time.range.is_all()),
        "`time.start` and `time.end` work only on one host; reprocess there, or leave them out",
    );
    add(
        time.is_some_and(|time| time.follow_clock),
        "one host cannot tell that all splits are idle, as `follow_clock` needs; leave that out",
    );
    add(
        node.shape.inputs.iter().any(|input| input.routing == Routing::Broadcast { first: true }),
        "the sources of other hosts cannot wait until its broadcast has been read first",
    );
    for table in node.shape.schema.tables.iter().filter(|table| table.kind == "union-list") {
        let name = &table.name;
        found.push(format!(
            "its partitions restore one by one, so none can be given all of the union list `{name}`"
        ));
    }
    found
}

fn addresses(list: &str) -> BTreeSet<&str> {
    list.split(',').collect()
}
