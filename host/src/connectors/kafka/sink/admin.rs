//! What a sink asks of the cluster's administration: its topic's limits, and a topic for markers.

use anyhow::anyhow;
use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::Spec;
use crate::connectors::Failure;
use crate::connectors::kafka::client::{Observer, PATIENCE};

/// What a topic will accept.
#[derive(Clone, Copy, Debug)]
pub(super) struct TopicRules {
    pub max_bytes: usize,
    pub is_compacted: bool,
}

impl Default for TopicRules {
    fn default() -> Self {
        Self { max_bytes: 1_000_000, is_compacted: false }
    }
}

fn admin(spec: &Spec) -> Result<(AdminClient<Observer>, AdminOptions), Failure> {
    let options = AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE / 2));
    Ok((spec.brokers.client(&[]).map_err(Failure::Fatal)?, options))
}

/// Asks for the topic's settings. A user who may not see them gets the usual ones.
pub(super) fn topic_rules(spec: &Spec) -> Result<TopicRules, Failure> {
    let (admin, options) = admin(spec)?;
    let answers = block_on(admin.describe_configs(&[ResourceSpecifier::Topic(&spec.topic)], &options));
    let answers =
        answers.map_err(|error| Failure::Away(anyhow!("cannot ask for the topic's settings: {error}")))?;
    let config = answers.into_iter().find_map(Result::ok);
    let setting = |name| config.as_ref()?.get(name)?.value.as_deref();
    let limits = [setting("max.message.bytes"), spec.brokers.property("message.max.bytes")];
    let max_bytes = limits.into_iter().filter_map(|limit| limit?.parse().ok()).min();
    Ok(TopicRules {
        max_bytes: max_bytes.unwrap_or(TopicRules::default().max_bytes),
        is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
    })
}

/// It is compacted, so that a marker never expires, and its segments are small, so that it stays short.
pub(super) fn create_marker_topic(spec: &Spec) -> Result<(), Failure> {
    let (admin, options) = admin(spec)?;
    let topic = NewTopic::new(&spec.marker_topic, 1, TopicReplication::Fixed(-1))
        .set("cleanup.policy", "compact")
        .set("segment.bytes", "52428800");
    let code = match block_on(admin.create_topics([&topic], &options)).map(|mut results| results.pop()) {
        Ok(None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists)))) => return Ok(()),
        Ok(Some(Err((_, code)))) | Err(KafkaError::AdminOp(code)) => code,
        Err(error) => return Err(Failure::Fatal(anyhow!("{error}"))),
    };
    Err(admin.inner().context().judge(&KafkaError::Global(code)).context(format!(
        "cannot create the topic `{}` for the sink's markers; create it with `cleanup.policy=compact`, or name \
         another in `marker_topic`",
        spec.marker_topic
    )))
}
