//! The requests that create topics and read their settings.

use anyhow::anyhow;
use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use wasmill_core::retry::Failure;

use crate::Handle;
use crate::client::{Observer, PATIENCE};

/// A client for such requests.
pub type Admin = Handle<AdminClient<Observer>>;

/// The time limits of such a request.
pub fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE / 2))
}

/// Creates a topic, unless it exists. Its segments are small, since only whole ones leave the disk.
pub fn create_topic(admin: &Admin, topic: NewTopic<'_>) -> Result<(), Failure> {
    let topic = topic.set("segment.bytes", "52428800");
    match block_on(admin.create_topics([&topic], &options())).map(|mut results| results.pop()) {
        Ok(None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists)))) => Ok(()),
        Ok(Some(Err((_, code)))) | Err(KafkaError::AdminOp(code)) => {
            Err(admin.inner().context().classify(&KafkaError::Global(code)))
        }
        Err(error) => Err(Failure::Fatal(anyhow!("{error}"))),
    }
}
