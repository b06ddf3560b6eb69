//! Detects that a topic was deleted and recreated, which makes its stored offsets meaningless.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::time::Duration;

use anyhow::anyhow;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaAdminOp;
use serde::{Deserialize, Serialize};
use wasmill_core::message::excerpt;
use wasmill_core::retry::Failure;
use wasmill_kafka::client::{Consumer, PATIENCE, Probe};

use super::Spec;

/// The ids that Kafka gave a topic and its cluster. Brokers before 2.8 give a topic none, and version 0.1.0
/// stored neither. An id that is not known matches any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
}

/// By the topics' names.
pub(super) type Identities = BTreeMap<String, Identity>;

impl Identity {
    /// Those of the source's topics, as they are now.
    pub(super) fn of_all(spec: &Spec, probe: &Consumer) -> Result<Identities, Failure> {
        let cluster_id = probe.client().fetch_cluster_id(PATIENCE);
        let identify = |topic: &String| {
            let topic_id = topic_id(probe, topic, PATIENCE)
                .map_err(|code| probe.classify(&KafkaError::MetadataFetch(code)))?;
            Ok((topic.clone(), Self { cluster_id: cluster_id.clone(), topic_id }))
        };
        spec.topics.iter().map(identify).collect()
    }

    /// Whether `topic`, which is `self` now, is another than the one that was read as `earlier`. It is an error
    /// unless the source may go on from the new topic's oldest record.
    pub(super) fn replaces(&self, earlier: &Self, topic: &str, spec: &Spec) -> anyhow::Result<bool> {
        let name = &spec.name;
        if let Some(ids) = change(&earlier.cluster_id, &self.cluster_id) {
            return Err(anyhow!(
                "the offsets in `{topic}` are those of another Kafka cluster ({ids}). Check `brokers`, or give the \
                 offsets up with `--drop-state {name}`, which reads from `start` and keeps the operators' state"
            ));
        }
        match change(&earlier.topic_id, &self.topic_id) {
            Some(ids) if !spec.skips_lost => Err(anyhow!(
                "the topic `{topic}` was deleted and made anew ({ids}), so the job's offsets mean nothing there. To \
                 go on from its oldest record, set `sources.{name}.on_lost_offsets = \"skip\"`; to start over, use \
                 `--fresh`"
            )),
            ids => Ok(ids.is_some()),
        }
    }
}

fn change(old: &Option<String>, new: &Option<String>) -> Option<String> {
    let (old, new) = old.as_ref().zip(new.as_ref()).filter(|(old, new)| old != new)?;
    Some(format!("its id was {} and is {}", excerpt(old.as_bytes()), excerpt(new.as_bytes())))
}

/// The id in the form that Kafka's tools print.
pub(super) fn topic_id(probe: &Consumer, topic: &str, patience: Duration) -> Result<Option<String>, Code> {
    let id = describe(probe, &CString::new(topic).map_err(|_| Code::InvalidTopic)?, patience)?;
    let text = |id: u128| base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, id.to_be_bytes());
    Ok((id != 0).then(|| text(id)))
}

#[expect(
    unsafe_code,
    reason = "rdkafka does not wrap librdkafka's DescribeTopics, the only way to a topic's id"
)]
fn describe(probe: &Consumer, topic: &CStr, patience: Duration) -> Result<u128, Code> {
    let client = probe.client().native_ptr();
    let patience = patience.as_millis() as i32;
    // SAFETY: `probe` keeps the client alive, and librdkafka copies the name and the options. Each object is
    // destroyed once, after its last use. The description belongs to the event, which is read only if it holds
    // a result for the one topic.
    unsafe {
        let queue = native::rd_kafka_queue_new(client);
        let options =
            native::rd_kafka_AdminOptions_new(client, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let mut complaint = [0; 128];
        native::rd_kafka_AdminOptions_set_request_timeout(
            options,
            patience,
            complaint.as_mut_ptr(),
            complaint.len(),
        );
        let topics = native::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        native::rd_kafka_DescribeTopics(client, topics, options, queue);
        native::rd_kafka_TopicCollection_destroy(topics);
        native::rd_kafka_AdminOptions_destroy(options);
        let event = native::rd_kafka_queue_poll(queue, 2 * patience);
        native::rd_kafka_queue_destroy(queue);
        if event.is_null() {
            return Err(Code::OperationTimedOut);
        }
        let read = || {
            let result = native::rd_kafka_event_DescribeTopics_result(event);
            let code = Code::from(native::rd_kafka_event_error(event));
            if code != Code::NoError || result.is_null() {
                return Err(code);
            }
            let mut count = 0;
            let descriptions = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            if count != 1 {
                return Err(Code::UnknownTopicOrPartition);
            }
            let error = native::rd_kafka_TopicDescription_error(*descriptions);
            if !error.is_null() {
                return Err(native::rd_kafka_error_code(error).into());
            }
            let id = native::rd_kafka_TopicDescription_topic_id(*descriptions);
            let high = native::rd_kafka_Uuid_most_significant_bits(id) as u64;
            let low = native::rd_kafka_Uuid_least_significant_bits(id) as u64;
            Ok((u128::from(high) << 64) | u128::from(low))
        };
        let id = read();
        native::rd_kafka_event_destroy(event);
        id
    }
}
