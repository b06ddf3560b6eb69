//! Protobuf and Avro in topics, with Python's packages on the other side and a stand-in for the schema registry.

use std::time::Duration;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::peer::{Peer, with_schemas};
use wasmill_tests::registry::{LOGIN, Registry};
use wasmill_tests::{Project, Value, assert_same_rows, hosts, json, wait_until};

use crate::{reader, writer};

/// The keys or the values of a topic, each after `prefix`.
fn datums(topic: &Topic, part: &str, prefix: &[u8]) -> Vec<Vec<u8>> {
    let datum = |message: &Value| {
        let bytes = match &message[part] {
            Value::String(text) => text.clone().into_bytes(),
            numbers => serde_json::from_value(numbers.clone()).ok()?,
        };
        Some(bytes.strip_prefix(prefix).unwrap_or_else(|| panic!("{message}")).to_vec())
    };
    topic.messages().iter().filter_map(datum).collect()
}

/// What starts a datum of the newest schema of `subject`, and a peer's file of that schema.
fn newest(registry: &Registry, subject: &str, project: &Project) -> Vec<u8> {
    let newest = registry.versions(subject).pop().unwrap();
    project.write(subject, newest["schema"].as_str().unwrap());
    vec![0, 0, 0, 0, newest["id"].as_u64().unwrap() as u8]
}

/// Registers `shop/order.proto` under `subject`, as a producer would, and returns its id.
fn register_orders(registry: &Registry, subject: &str, project: &Project) -> u8 {
    let text = |name| std::fs::read_to_string(project.path(name)).unwrap();
    registry.register("money", &json!({"schema": text("shop/money.proto"), "schemaType": "PROTOBUF"}));
    let references = json!([{"name": "shop/money.proto", "subject": "money", "version": 1}]);
    let schema =
        json!({"schema": text("shop/order.proto"), "schemaType": "PROTOBUF", "references": references});
    registry.register(subject, &schema)
}

#[test]
fn protobuf_becomes_avro_and_protobuf_exactly_once_through_kills() {
    let _broker = broker::steady();
    let registry = Registry::start();
    let [input, avro, protobuf] = ["pb-in", "pb-avro", "pb-out"].map(|name| Topic::create(name, 1));
    let keys = registry.keys();
    let project = with_schemas(broker::project(&format!(
        r#"
        checkpoint = {{ dir = "checkpoints", interval = "100ms" }}
        operators.short = {{ type = "map", input = "in", keep = ["id", "status", "placed"] }}
        [sources.in]
        type = "kafka"
        brokers = BROKERS
        topic = "pb-in"
        stop = "latest"
        format = "protobuf"
        {keys}
        [sinks.avro]
        type = "kafka"
        input = "short"
        brokers = BROKERS
        topic = "pb-avro"
        format = "avro"
        schema = "order.avsc"
        key = "id"
        key_format = "avro"
        key_schema = '"long"'
        {keys}
        [sinks.protobuf]
        type = "kafka"
        input = "in"
        brokers = BROKERS
        topic = "pb-out"
        format = "protobuf"
        schema = "shop/order.proto"
        key = "id"
        key_format = "protobuf"
        key_schema = "shop/order.proto"
        key_message = "Key"
        {keys}"#
    )));
    let order = |id: i64| json!({"id": id.to_string(), "status": "PAID", "placed": "2024-03-01T09:30:00Z", "total": {"cents": "-5"}});
    let orders = Vec::from_iter((1..=300).map(order));
    let peer = Peer::protobuf(&project, "shop/order.proto", "shop.Order");
    let sent = peer.encode(&orders);
    let prefix = [0, 0, 0, 0, register_orders(&registry, "pb-in-value", &project), 0];
    input.produce(sent.iter().map(|datum| json!({"value": ([&prefix[..], datum].concat())})));
    let args = |start| vec![format!("sources.in.rate={}", if start == 0 { 20 } else { 1000 })];
    assert!(project.run_with_kills(2, Duration::from_millis(100), args) > 0);

    let prefix = newest(&registry, "pb-out-value", &project);
    assert_eq!(datums(&protobuf, "value", &[&prefix[..], &[0]].concat()), sent);
    let prefix = [&newest(&registry, "pb-out-key", &project)[..], &[2, 2]].concat();
    assert_eq!(datums(&protobuf, "key", &prefix)[299], [8, 0xac, 2]);
    let [registered] = &registry.versions("pb-out-value")[..] else {
        panic!("each start registers the same")
    };
    let money = "shop/money.proto";
    assert_eq!(registered["references"], json!([{"name": money, "subject": money, "version": 1}]));

    let prefix = newest(&registry, "pb-avro-value", &project);
    let rows = Peer::avro(&project, "pb-avro-value").decode(&datums(&avro, "value", &prefix));
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row["id"].clone())),
        Vec::from_iter((1..=300).map(Value::from))
    );
    assert_eq!(
        (&rows[0]["status"], &rows[0]["placed"]),
        (&json!("PAID"), &json!("2024-03-01 09:30:00+00:00"))
    );
    assert_eq!(datums(&avro, "key", &newest(&registry, "pb-avro-key", &project))[0], [2]);
}

#[test]
fn message_indexes_choose_the_type() {
    let _broker = broker::steady();
    let (registry, topic) = (Registry::start(), Topic::create("pb-indexes", 1));
    let more =
        "stop = 'latest'\nformat = 'protobuf'\n[sinks.bad]\ntype = 'file'\ninput = 'in.errors'\npath = 'bad'";
    let project = with_schemas(reader("pb-indexes", &(registry.keys() + more)));
    let id = register_orders(&registry, "any", &project);
    let framed = |rest: &[u8]| json!({"value": ([&[0, 0, 0, 0, id], rest].concat())});
    let in_header = json!({"value": [8, 2], "headers": {"__value_schema_id": [0, 0, 0, 0, id, 2, 2]}});
    let messages = [
        framed(b"\x02\x02\x08\x01"),
        in_header,
        framed(b"\x04\x00\x00\x10\x03"),
        framed(b"\x02\x04"),
        framed(b""),
    ];
    topic.produce(messages.into_iter().chain([json!({"value": [8, 1]})]));
    assert_eq!(
        project.run(&[]).succeeds().rows(),
        [json!({"id": 1}), json!({"id": 2}), json!({"item": "", "count": 3})]
    );
    let causes = ["lead to no type", "lead to no type", "not Protobuf in the schema registry's wire format"];
    let bad = project.rows("bad");
    assert_eq!(bad.len(), causes.len());
    for ((row, cause), offset) in bad.iter().zip(causes).zip(3..) {
        assert!(row["error"].as_str().unwrap().contains(cause) && row["offset"] == offset, "{row}");
    }
    let only_keys = project.run(&["--fresh", "--overwrite", "sources.in.message=shop.Key"]);
    assert_eq!(only_keys.succeeds().rows().len(), 2);
}

#[test]
fn a_sink_takes_its_subjects_schema_or_says_why_it_cannot() {
    let _broker = broker::steady();
    let (registry, topic) = (Registry::start(), Topic::create("pb-latest", 1));
    let more = registry.keys() + "format = 'protobuf'\nmessage = 'Order.Line'";
    let project = with_schemas(writer("pb-latest", &[json!({"count": 3})], &more));
    project.run(&[]).exits(1).says(&["the subject `pb-latest-value`", "it has no schema"]);
    let frozen = ["sinks.out.subject=frozen", "sinks.out.schema=shop/order.proto"];
    project.run(&frozen).exits(1).says(&["409", "incompatible with an earlier schema"]);
    let refused = project.run(&["sinks.out.schema_registry_login=key:hunter2"]).exits(1).says(&["401"]);
    assert!(!refused.stderr.contains("hunter2"));
    let id = register_orders(&registry, "pb-latest-value", &project);
    project.run(&[]).succeeds();
    assert_eq!(datums(&topic, "value", &[0, 0, 0, 0, id, 4, 0, 0]), [[0x10, 3]]);
}

#[test]
fn a_host_of_a_cluster_registers_before_it_writes() {
    let _broker = broker::steady();
    let registry = Registry::start();
    let [input, output] = ["pb-cluster.in", "pb-cluster.out"].map(|name| Topic::create(name, 1));
    let single = format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '100ms' }}
         sources.in = {{ type = 'kafka', brokers = BROKERS, topic = 'pb-cluster.in', format = 'avro', schema = '\"int\"' }}
         [sinks.out]
         type = 'kafka'\ninput = 'in'\nbrokers = BROKERS\ntopic = 'pb-cluster.out'\nformat = 'avro'\nschema = '\"double\"'\n{}",
        registry.keys()
    );
    input.produce([json!({"value": [4]})]);
    let project = hosts::project(&single, "group = 'pb-cluster'\npartitions = 1\nshared_folder = true");
    let _host = project.start::<&str>(&[]);
    wait_until("the record is written", || !output.messages().is_empty());
    assert_eq!(datums(&output, "value", &[0, 0, 0, 0, 1]), [2.0_f64.to_le_bytes()]);
}

#[test]
fn tables_upsert_with_avro_and_protobuf() {
    let _broker = broker::steady();
    let registry = Registry::start();
    let project = with_schemas(Project::new(""));
    let cluster = format!("'properties.bootstrap.servers' = '{}'", broker::variable("KAFKA_BROKERS"));
    let confluent = |part: &str| {
        format!(
            "'{part}.format' = 'avro-confluent', '{part}.avro-confluent.url' = '{}',
             '{part}.avro-confluent.basic-auth.user-info' = '{LOGIN}'",
            registry.url
        )
    };
    let plain =
        "'key.format' = 'avro', 'value.format' = 'protobuf', 'value.protobuf.schema' = 'shop/order.proto'";
    let topics = [
        ("sql-confluent", format!("{}, {}", confluent("key"), confluent("value"))),
        ("sql-plain", plain.into()),
    ];
    let [confluent, plain] = topics.map(|(name, formats)| {
        let topic = Topic::create(name, 1);
        let table = format!(
            "CREATE TABLE t (id BIGINT PRIMARY KEY NOT ENFORCED, weight DOUBLE) WITH ('connector' = 'upsert-kafka',
               'topic' = '{name}', {cluster}, 'scan.bounded.mode' = 'latest-offset', {formats},
               'value.fields-include' = 'EXCEPT_KEY');"
        );
        let run = |query: &str| project.write("job.sql", format!("{table} {query}")).wasmill(&["run", "job.sql"]);
        run("INSERT INTO t SELECT id, SUM(n) FROM (VALUES (1, 0.5), (2, 4.0), (1, 1.0)) v(id, n) GROUP BY id").succeeds();
        let rows = wasmill_tests::final_rows(run("SELECT * FROM t").succeeds().rows());
        assert_same_rows(&rows, &[json!({"id": 1, "weight": 1.5}), json!({"id": 2, "weight": 4.0})]);
        topic
    });
    let prefix = newest(&registry, "sql-confluent-value", &project);
    let values = Peer::avro(&project, "sql-confluent-value").decode(&datums(&confluent, "value", &prefix));
    assert!(values.contains(&json!({"weight": 1.5})), "{values:?}");
    let key: Value = registry.versions("sql-confluent-key")[0]["schema"].as_str().unwrap().parse().unwrap();
    assert_eq!(key["fields"], json!([{"name": "id", "type": "long"}]));
    assert!(datums(&plain, "key", &[]).contains(&vec![4]));
}
