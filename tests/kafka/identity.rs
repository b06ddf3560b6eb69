//! Offsets count only in the topic and the cluster that they were read in.

use std::ops::Range;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Job, Service, hosts, json};

use crate::{numbered, reader};

const SKIP: &str = "sources.in.on_lost_offsets=skip";

fn fill(topic: &Topic, numbers: Range<usize>) {
    topic.produce(numbered(numbers).iter().map(|row| json!({"value": row.to_string(), "partition": 0})));
}

/// Makes it anew, with one partition.
fn remake(topic: &Topic, numbers: Range<usize>) {
    topic.delete();
    fill(&Topic::create(topic.0, 1), numbers);
}

#[test]
fn a_topic_that_was_made_anew_is_refused_until_the_user_goes_on() {
    let _broker = broker::steady();
    let topic = Topic::create("anew-stopped", 2);
    fill(&topic, 0..10);
    let project = reader(topic.0, "stop = 'latest'\non_end = 'hold'");
    assert_eq!(project.run(&[]).succeeds().rows(), numbered(0..10));
    remake(&topic, 100..130);
    let refused =
        project.run(&[]).exits(2).says(&["`anew-stopped` was deleted and made anew", "on_lost_offsets"]);
    assert_eq!(refused.stdout, "");
    assert_eq!(project.run(&[SKIP]).succeeds().says(&["made anew"]).rows(), numbered(100..130));
    fill(&topic, 130..135);
    assert_eq!(project.run(&[]).succeeds().rows(), numbered(130..135));
}

#[test]
fn a_running_job_notices_and_reads_each_new_record_once() {
    let _broker = broker::steady();
    let topic = Topic::create("anew-running", 1);
    fill(&topic, 0..10);
    let [strict, skipping] = [(); 2].map(|()| reader(topic.0, ""));
    let [mut stopping, mut going] = [strict.start::<&str>(&[]), skipping.start(&[SKIP])];
    for (job, project) in [(&mut stopping, &strict), (&mut going, &skipping)] {
        job.wait_for_rows(10);
        let seen = project.checkpoints().pop();
        job.wait_until("it has a later checkpoint", |_| project.checkpoints().pop() != seen);
    }
    remake(&topic, 100..130);
    assert_eq!(stopping.wait().exits(1).says(&["made anew"]).rows(), numbered(0..10));
    going.wait_for_rows(40);
    assert_eq!(going.terminate().succeeds().rows(), [numbered(0..10), numbered(100..130)].concat());
}

#[test]
fn a_cluster_notices_too() {
    let _broker = broker::steady();
    let topic = Topic::create("anew-shared", 2);
    fill(&topic, 0..10);
    let project = hosts::project(
        "checkpoint = { dir = 'checkpoints', interval = '200ms' }
         sources.in = { type = 'kafka', brokers = BROKERS, topic = 'anew-shared' }
         sinks.out = { type = 'kafka', input = 'in', brokers = BROKERS, topic = 'copy-of-anew' }",
        "group = 'group-anew'\nsession_timeout = '6s'\nshared_folder = true",
    );
    let copy = Topic::create("copy-of-anew", 1);
    let start = |args: &[&str]| Job::spawn(hosts::command(&project, "a", args));
    let mut host = start(&[]);
    host.wait_until("it has copied the topic", |_| copy.rows().len() == 10);
    remake(&topic, 100..130);
    host.wait().exits(1).says(&["made anew"]);
    start(&[]).wait().exits(1).says(&["made anew", "on_lost_offsets"]);
    let mut host = start(&[SKIP]);
    host.wait_until("it has copied the new topic", |_| copy.rows().len() >= 40);
    host.terminate().succeeds();
    assert_eq!(copy.rows(), [numbered(0..10), numbered(100..130)].concat());
}

#[test]
fn offsets_of_another_cluster_are_refused() {
    let _broker = broker::steady();
    let topic = Topic::create("elsewhere", 1);
    fill(&topic, 0..10);
    let project = reader(topic.0, "stop = 'latest'\non_end = 'hold'");
    project.run(&[]).succeeds();
    let other = Service::start("kafka");
    let brokers = |node: &str| format!("{node}.brokers={}", other.variable("KAFKA_BROKERS"));
    crate::writer(topic.0, &numbered(100..130), "delivery = 'immediate'")
        .run(&[&brokers("sinks.out")])
        .succeeds();
    let moved = brokers("sources.in");
    project.run(&[&moved, SKIP]).exits(2).says(&["another Kafka cluster", "--drop-state in"]);
    assert_eq!(project.run(&[&moved, "--drop-state", "in"]).succeeds().rows(), numbered(100..130));
}
