//! The owner of one of librdkafka's clients.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::producer::{BaseProducer, Producer as _};

use crate::client::Observer;
use crate::oauth::{Bearer, Credentials, Subscription, Tokens};

/// One of rdkafka's kinds of client.
pub trait Kind: FromClientConfigAndContext<Observer> + Send + Sync + 'static {
    /// What all kinds have inside.
    fn common(&self) -> &Client<Observer>;
}

impl Kind for BaseConsumer<Observer> {
    fn common(&self) -> &Client<Observer> {
        self.client()
    }
}

impl Kind for BaseProducer<Observer> {
    fn common(&self) -> &Client<Observer> {
        self.client()
    }
}

impl Kind for AdminClient<Observer> {
    fn common(&self) -> &Client<Observer> {
        self.inner()
    }
}

impl<C: Kind> Bearer for C {
    fn take(&self, credentials: &Credentials<'_>) {
        credentials.hand_to(self.common());
    }
}

/// A client, which under OAuth gets each new token until it is dropped.
pub struct Handle<C> {
    client: Arc<C>,
    _tokens: Option<Subscription>,
}

impl<C: Kind> Handle<C> {
    pub(crate) fn new(client: C, tokens: Option<&Arc<Tokens>>) -> Result<Self> {
        let client = Arc::new(client);
        Ok(Self { _tokens: tokens.map(|tokens| tokens.subscribe(client.clone())).transpose()?, client })
    }
}

impl<C> Deref for Handle<C> {
    type Target = Arc<C>;

    fn deref(&self) -> &Arc<C> {
        &self.client
    }
}
