//! A sink's admin requests: reading its topic's limits, and creating the topic for markers.

use std::sync::Once;

use anyhow::anyhow;
use futures::executor::block_on;
use rdkafka::admin::{ConfigResource, NewTopic, ResourceSpecifier, TopicReplication};
use wasmill_core::message::excerpt;
use wasmill_core::retry::Failure;
use wasmill_core::time::Timestamp;
use wasmill_core::warn;
use wasmill_kafka::admin::{self, Admin};

use super::Spec;

/// How far the brokers' clocks may be behind this host's, in milliseconds.
const CLOCK_SKEW: i64 = 60_000;

/// What a topic will accept.
#[derive(Clone, Copy, Debug)]
pub(super) struct TopicRules {
    pub max_bytes: usize,
    pub is_compacted: bool,
    /// How far a timestamp may be ahead of the broker's clock, in milliseconds.
    pub max_ahead: i64,
}

impl Default for TopicRules {
    fn default() -> Self {
        Self { max_bytes: 1_000_000, is_compacted: false, max_ahead: 3_600_000 }
    }
}

impl TopicRules {
    /// `time`, or the present if the topic would refuse it as too far ahead. The result of a window that a drain
    /// closes early has such a time.
    pub fn acceptable(self, time: Timestamp) -> Timestamp {
        static WARNING: Once = Once::new();
        let now = jiff::Timestamp::now().as_millisecond();
        if time.saturating_sub(now) <= self.max_ahead.saturating_sub(CLOCK_SKEW).max(0) {
            return time;
        }
        WARNING.call_once(|| {
            warn!("some event times are further ahead than their topic's `message.timestamp.after.max.ms` allows, so \
                 those messages get the present time");
        });
        now
    }
}

/// A topic's settings. They are empty for a user who may not see them.
struct Config(Option<ConfigResource>);

impl Config {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.get(name)?.value.as_deref()
    }
}

fn describe(spec: &Spec, topic: &str) -> Result<Config, Failure> {
    let client: Admin = spec.brokers.client(&[])?;
    let answers = block_on(client.describe_configs(&[ResourceSpecifier::Topic(topic)], &admin::options()));
    let answers =
        answers.map_err(|error| Failure::Away(anyhow!("cannot ask for the topic's settings: {error}")))?;
    Ok(Config(answers.into_iter().find_map(Result::ok)))
}

/// A user who may not see the topic's settings gets the usual ones.
pub(super) fn topic_rules(spec: &Spec) -> Result<TopicRules, Failure> {
    let config = describe(spec, &spec.topic)?;
    let setting = |name| config.get(name);
    // Kafka has had the first since 3.6, and the second until 4.0.
    let bounds = ["message.timestamp.after.max.ms", "message.timestamp.difference.max.ms"];
    let max_ahead = bounds.into_iter().filter_map(|name| setting(name)?.parse().ok()).min();
    let limits = [setting("max.message.bytes"), spec.brokers.property("message.max.bytes")];
    let max_bytes = limits.into_iter().filter_map(|limit| limit?.parse().ok()).min();
    Ok(TopicRules {
        max_bytes: max_bytes.unwrap_or(TopicRules::default().max_bytes),
        is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        max_ahead: max_ahead.unwrap_or(TopicRules::default().max_ahead),
    })
}

/// Refuses a marker topic from which retention could remove a marker.
pub(super) fn check_marker_topic(spec: &Spec) -> Result<(), Failure> {
    let topic = &spec.marker_topic;
    match describe(spec, topic)?.get("cleanup.policy") {
        Some("compact") => {}
        Some(policy) => {
            return Err(Failure::Fatal(anyhow!(
                "the marker topic `{topic}` has `cleanup.policy={}`, so a marker could expire; give it \
                 `cleanup.policy=compact`, or name another in `marker_topic`",
                excerpt(policy.as_bytes())
            )));
        }
        None => warn!(
            "cannot see the settings of the marker topic `{topic}`; make sure that it has `cleanup.policy=compact`"
        ),
    }
    Ok(())
}

/// It is compacted, so that a marker never expires.
pub(super) fn create_marker_topic(spec: &Spec) -> Result<(), Failure> {
    let name = &spec.marker_topic;
    let topic = NewTopic::new(name, 1, TopicReplication::Fixed(-1)).set("cleanup.policy", "compact");
    admin::create_topic(&spec.brokers.client(&[])?, topic).map_err(|failure| {
        failure.context(format!(
            "cannot create the topic `{name}` for the sink's markers; create it with `cleanup.policy=compact`, or name \
             another in `marker_topic`"
        ))
    })
}
