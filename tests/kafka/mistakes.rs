//! Wrong addresses, topics, passwords and settings.

use std::net::TcpListener;

use wasmill_tests::Project;
use wasmill_tests::broker::{self, Topic, variable};

use crate::{numbered, reader, writer};

#[test]
fn a_wrong_address_or_topic_is_named() {
    let _broker = broker::steady();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // It is no broker: it hangs up on everyone.
    let address = silent.local_addr().unwrap().to_string();
    std::thread::spawn(move || silent.incoming().for_each(drop));
    Topic::create("payments", 1);
    let source = reader("paymnets", "");
    let sink = writer("paymnets", &numbered(0..1), "");
    source.run(&[&format!("sources.in.brokers={address}")]).exits(1).says(&[
        "source `in`",
        "cannot read",
        &address,
    ]);
    sink.run(&[&format!("sinks.out.brokers={address}")]).exits(1).says(&[
        "sink `out`",
        "cannot use",
        &address,
    ]);
    let secure = format!("sources.in.brokers={}", variable("KAFKA_SECURE_BROKERS"));
    source.run(&[&secure]).exits(1).says(&["security.protocol"]);
    let missing = ["there is no topic `paymnets`; did you mean `payments`?"];
    source.run(&[]).exits(1).says(&missing);
    sink.run(&["sinks.out.properties.allow.auto.create.topics=false"]).exits(1).says(&missing);
}

#[test]
fn tls_and_sasl_pass_through_and_the_password_stays_secret() {
    let _broker = broker::steady();
    let properties = format!(
        r#"properties = {{ "security.protocol" = "SASL_SSL", sasl.mechanism = "PLAIN", "ssl.ca.location" = "ca.pem", sasl.username = {:?} }}"#,
        variable("KAFKA_USER")
    );
    let source = reader("secure", &format!("stop = 'latest'\n{properties}"));
    let sink = writer("secure", &numbered(0..3), &properties);
    for (project, node, printed) in [(sink, "sinks.out", 0), (source, "sources.in", 3)] {
        project.write("ca.pem", std::fs::read(variable("KAFKA_CA")).unwrap());
        let run = |password: &str| {
            let brokers = format!("{node}.brokers={}", variable("KAFKA_SECURE_BROKERS"));
            let debug = format!("{node}.properties.debug=conf,security");
            let outcome =
                project.run(&[&brokers, &debug, &format!("{node}.properties.sasl.password={password}")]);
            let stored =
                project.files("checkpoints", "").into_iter().map(|file| std::fs::read(file).unwrap());
            for bytes in stored.chain([outcome.stderr.clone().into_bytes()]) {
                assert!(!String::from_utf8_lossy(&bytes).contains(password));
            }
            outcome
        };
        run("not-the-secret").exits(1).says(&["Invalid username or password", "`properties`"]);
        assert_eq!(run(variable("KAFKA_PASSWORD")).succeeds().rows(), numbered(0..printed));
    }
}

#[test]
fn check_reports_every_mistake_with_no_broker() {
    let project = Project::new(
        r#"
        [sources.in]
        type = "kafka"
        brokers = "me:hunter2@127.0.0.1:1"
        topic = "no spaces"
        start = "lates"
        format = "avro"
        on_tombstone = "keep"
        [sources.in.properties]
        "enable.auto.commit" = true
        "sasl.pasword" = "hunter2"
        "fetch.min.bytes" = "many"
        [sinks.out]
        type = "kafka"
        input = "in"
        tombstones = true
        "#,
    );
    project.check().exits(2).says(&[
        "a user and password go in `properties`",
        "a topic's name is",
        "did you mean `latest`?",
        "needs `schema_registry`",
        "a tombstone is only a key; give",
        "wasmill sets this property itself",
        "No such configuration property",
        "fetch.min.bytes",
        "`sinks.out` needs `brokers`",
        "`sinks.out` needs `topic`",
        "needs `key`",
    ]);
}

#[test]
fn a_job_that_would_repeat_its_output_needs_a_checkpoint_folder_or_the_users_word() {
    let _broker = broker::steady();
    let topic = Topic::create("forgetful", 1);
    topic.produce(numbered(0..3).iter().map(broker::message));
    let project = broker::project(
        "sources.in = { type = 'kafka', brokers = BROKERS, topic = 'forgetful', stop = 'latest' }
         sinks.out = { type = 'stdout', input = 'in' }",
    );
    assert_eq!(project.run(&[]).succeeds().rows(), numbered(0..3));
    let copy = format!(
        "sinks.copy={{ type = 'kafka', input = 'in', brokers = '{}', topic = 'forgetful-copy' }}",
        variable("KAFKA_BROKERS")
    );
    for setting in ["sources.in.group=readers", &copy] {
        project.run(&[setting]).exits(2).says(&["source `in`", "`checkpoint.dir`", "`resume = false`"]);
    }
    project.run(&[&copy, "sources.in.resume=false"]).succeeds();
    assert_eq!(Topic("forgetful-copy").rows(), numbered(0..3));
    project
        .run(&["sources.in.resume=false", "checkpoint.dir=kept"])
        .exits(2)
        .says(&["leave one of them out"]);
}
