//! `properties.*`, which are those of Kafka's Java client, as the keys `brokers` and `properties`.

use wasmill_core::plan::Role;

use super::jaas;
use crate::error::Result;
use crate::graph::{Keys, Node, Setting};
use crate::script::Property;
use crate::tables::{Properties, Table};

/// A source or a sink that can reach the table's cluster.
pub fn node(table: &Table, role: Role) -> Result<Node> {
    let properties = &table.properties;
    let mut passed = Keys::new();
    for (name, property) in properties.under("properties.") {
        match name {
            // These become keys of the node.
            "bootstrap.servers" | "group.id" | "auto.offset.reset" => {}
            "isolation.level" => properties.word(&property.key, &[("read_committed", ())])?,
            "enable.auto.commit" => properties.word(&property.key, &[("false", ())])?,
            "sasl.jaas.config" => passed.extend(jaas::properties(property)?),
            "sasl.login.callback.handler.class" => jaas::check_handler(property)?,
            "max.request.size" => drop(passed.insert("message.max.bytes".to_owned(), property.into())),
            "ssl.endpoint.identification.algorithm" if property.value.is_empty() => {
                passed.insert(name.to_owned(), property.written("none"));
            }
            _ => {
                let same = [name];
                let names = tls_names(name, property, properties)?.unwrap_or(&same);
                passed.extend(names.iter().map(|name| (name.to_string(), property.into())));
            }
        }
    }
    let brokers = properties.required("properties.bootstrap.servers")?;
    let node = Node::new(role, "kafka", table.name.span).with("brokers", brokers);
    Ok(if passed.is_empty() { node } else { node.with("properties", Setting::Table(passed)) })
}

/// librdkafka's names for what Java's property `name` says of TLS, if that is one of those that differ.
fn tls_names(
    name: &str,
    property: &Property,
    properties: &Properties,
) -> Result<Option<&'static [&'static str]>> {
    let type_of = |store: &str| properties.get(&format!("properties.ssl.{store}.type"));
    let is_pem = |store| type_of(store).is_some_and(|it| it.value.eq_ignore_ascii_case("PEM"));
    let is_jks = || match type_of("keystore") {
        Some(given) => !given.value.eq_ignore_ascii_case("PKCS12"),
        None => property.value.ends_with(".jks"),
    };
    Ok(Some(match name {
        "ssl.truststore.type" | "ssl.keystore.type" => &[],
        "ssl.truststore.certificates" => &["ssl.ca.pem"],
        "ssl.truststore.location" if is_pem("truststore") => &["ssl.ca.location"],
        "ssl.truststore.location" | "ssl.truststore.password" => {
            return Err(property.mistake(
                "only a trust store in PEM is supported; write one with `keytool -list -rfc`, and set \
                 'properties.ssl.truststore.type' = 'PEM'",
            ));
        }
        "ssl.keystore.certificate.chain" => &["ssl.certificate.pem"],
        "ssl.keystore.key" => &["ssl.key.pem"],
        "ssl.keystore.location" if is_pem("keystore") => &["ssl.certificate.location", "ssl.key.location"],
        "ssl.keystore.location" if is_jks() => {
            return Err(property.mistake(
                "only a key store in PKCS12 or PEM is supported; convert it with `keytool -importkeystore \
                 -deststoretype PKCS12`",
            ));
        }
        _ => return Ok(None),
    }))
}
