//! The keys that say how to reach Kafka: `brokers` and `properties`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use wasmill_core::manifest::{FromManifest, Item, Json, Setting, Table, Value, schema};
use wasmill_core::message::Secrets;

use crate::client::{Consumer, Observer};
use crate::oauth::{self, Tokens};
use crate::{Handle, Kind};

/// Properties that the guarantees rest on, and what to do instead.
const RESERVED: &[(&[&str], &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], "set `brokers` instead"),
    (&["group.id"], "set a source's `group` instead"),
    (&["auto.offset.reset"], "set a source's `start` or `on_lost_offsets` instead"),
    (&["transactional.id"], "set a sink's `transaction_prefix` instead"),
    (&["isolation.level"], "only committed records are read"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.partition.eof"],
        "offsets are kept in checkpoints",
    ),
    (&["enable.idempotence", "delivery.report.only.error"], "without it records could be lost or doubled"),
];
const SECRET_WORDS: &[&str] = &["password", "secret", "passphrase", "pem", "jaas", "oauthbearer.config"];

/// A name that Kafka accepts for a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicName(pub String);

impl FromManifest for TopicName {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let name = String::from_manifest(item, folder)?;
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=249).contains(&name.len()) || !name.chars().all(is_legal) || name == "." || name == ".." {
            return Err("a topic's name is 1 to 249 letters, digits, dots, dashes and underscores".to_owned());
        }
        Ok(Self(name))
    }
}

/// The keys that say how to reach the brokers.
#[derive(Setting)]
pub struct BrokerSettings {
    /// `HOST:PORT`, several with commas, or a list.
    #[setting(required)]
    brokers: Option<Vec<String>>,
    /// librdkafka's properties, as for TLS, SASL and OAuth.
    properties: Properties,
}

impl BrokerSettings {
    /// Reports what is wrong with them.
    pub fn check(self, table: &Table<'_>) -> Option<Brokers> {
        let addresses = self.brokers?.join(",").replace(' ', "");
        if addresses.split(',').any(|broker| broker.is_empty() || broker.contains('@')) {
            let form =
                "expected addresses such as \"localhost:9092\"; a user and password go in `properties`";
            table.problem("brokers", form);
            return None;
        }
        let Properties(mut properties) = self.properties;
        let secrets = Arc::new(secrets_in(&properties));
        let login = table.report("properties", oauth::settings::login(&properties))?;
        properties.retain(|(name, _)| !oauth::settings::is_own(name));
        Some(Brokers { addresses, properties, secrets, tokens: login.map(|it| Arc::new(Tokens::new(it))) })
    }
}

#[derive(Default)]
struct Properties(Vec<(String, String)>);

impl Setting for Properties {
    fn schema() -> Json {
        let of_type = |name| schema::with(Json::Null, "type", name);
        schema::any_table(schema::any_of(["string", "number", "boolean", "object"].map(of_type)))
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        let mut properties = Vec::new();
        read_properties(&table.table(key)?, "", &mut properties);
        Some(Self(properties))
    }
}

/// How to make clients of one Kafka cluster.
pub struct Brokers {
    /// With commas between them.
    pub addresses: String,
    properties: Vec<(String, String)>,
    secrets: Arc<Secrets>,
    tokens: Option<Arc<Tokens>>,
}

impl Brokers {
    /// The value that the user gave to a property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A consumer in `group` that commits no offset unasked.
    pub fn consumer(&self, group: &str, defaults: &[(&str, &str)]) -> Result<Consumer> {
        self.client(&[&[("group.id", group), ("enable.auto.commit", "false")], defaults].concat())
    }

    /// A client with these properties, unless the user has given others.
    pub fn client<C: Kind>(&self, defaults: &[(&str, &str)]) -> Result<Handle<C>> {
        self.prepared_client(defaults, |_| {})
    }

    /// Like [`Brokers::client`], for one that is changed before it is shared.
    pub(crate) fn prepared_client<C: Kind>(
        &self,
        defaults: &[(&str, &str)],
        prepare: impl FnOnce(&mut C),
    ) -> Result<Handle<C>> {
        // Left to start itself, OpenSSL frees its state at exit, under any client that is still closing.
        openssl_sys::init();
        let common = [
            ("bootstrap.servers", self.addresses.as_str()),
            ("client.id", "wasmill"),
            ("reconnect.backoff.max.ms", "2000"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
        ];
        let given = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        for (name, value) in common.into_iter().chain(defaults.iter().copied()).chain(given) {
            config.set(name, value);
        }
        let is_debugging = self.property("debug").is_some();
        config.set_log_level(if is_debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning });
        let observer = Observer::new(self.secrets.clone(), self.tokens.clone(), is_debugging);
        let mut client = config.create_with_context(observer).map_err(|error| {
            anyhow!("`properties` do not make a client: {}", self.secrets.hide(&reason(error)))
        })?;
        prepare(&mut client);
        Handle::new(client, self.tokens.as_ref())
    }
}

fn secrets_in(properties: &[(String, String)]) -> Secrets {
    let mut secrets = Secrets::default();
    for (_, value) in
        properties.iter().filter(|(name, _)| SECRET_WORDS.iter().any(|word| name.contains(word)))
    {
        secrets.add(value);
    }
    secrets
}

/// A property's error without its value.
fn reason(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    }
}

/// TOML makes nested tables of a dotted name that is not in quotes, and so does `--set`.
fn read_properties(table: &Table<'_>, prefix: &str, properties: &mut Vec<(String, String)>) {
    for key in table.keys() {
        let name = format!("{prefix}{key}");
        let value = match table.item(key).map(|item| &item.value) {
            Some(Value::Table(_) | Value::Planned(_)) => {
                table.table(key).inspect(|inner| read_properties(inner, &format!("{name}."), properties));
                continue;
            }
            Some(Value::Text(path)) if name.ends_with(".location") && path != "probe" => {
                table.folder().join(path).display().to_string()
            }
            Some(Value::Text(text)) => text.clone(),
            Some(Value::Int(number)) => number.to_string(),
            Some(Value::Float(number)) => number.to_string(),
            Some(Value::Bool(flag)) => flag.to_string(),
            Some(Value::List(_)) | None => {
                table.problem(key, "expected text, a number, true or false");
                continue;
            }
        };
        let bare = name.strip_prefix("topic.").unwrap_or(&name);
        if let Some((_, why)) = RESERVED.iter().find(|(names, _)| names.contains(&bare)) {
            table.problem(key, format!("wasmill sets this property itself; {why}"));
        } else if !oauth::settings::is_own(&name)
            && let Err(error) = ClientConfig::new().set(&name, &value).create_native_config()
        {
            let secrets = secrets_in(&[(name.clone(), value.clone())]);
            table.problem(key, secrets.hide(&reason(error)));
        }
        properties.push((name, value));
    }
}
